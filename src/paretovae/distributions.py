"""The symmetric Pareto and the multivariate t: one family, with power p = 1 or 2."""

import math
from typing import Any, ClassVar, Self

import torch
from torch import Generator, Size, Tensor
from torch.distributions import Distribution, Independent, Laplace, Normal, constraints, register_kl
from torch.distributions.utils import broadcast_all
from torch.types import _size

from paretovae.errors import InputError

# c_p = ∫ exp(−|x|^p) dx
KERNEL_INTEGRALS = {1: 2.0, 2: math.sqrt(math.pi)}


def abs_power(x: Tensor, power: int) -> Tensor:
    """|x|^p."""
    return x.abs() if power == 1 else x.square()


def sample_standard_noise(like: Tensor, power: int, generator: Generator | None = None) -> Tensor:
    """Independent Laplace (p = 1) or normal (p = 2) samples, of density ∝ exp(−|x|^p / p)."""
    if power == 2:
        return torch.empty_like(like).normal_(generator=generator)
    # The inverse CDF, with |u| < 1 so that the logarithm stays finite.
    limit = 1 - torch.finfo(like.dtype).eps
    u = torch.empty_like(like).uniform_(-limit, limit, generator=generator)
    return u.abs().neg_().log1p_().copysign_(u)


def sample_radial_factor(df: Tensor, power: int, generator: Generator | None = None) -> Tensor:
    """(ν / pW)^(1/p), W ~ Gamma(ν/p, 1), which makes the standard noise heavy-tailed."""
    if power == 1:
        return df / torch._standard_gamma(df, generator)
    return sample_radial_factor(df / 2, 1, generator).sqrt()


def to_float64(tensor: Tensor) -> Tensor:
    """Cast to float64. MPS has no float64, so an MPS tensor is first moved to the CPU."""
    return (tensor.cpu() if tensor.device.type == "mps" else tensor).double()


def promote_to_float(tensor: Tensor, name: str) -> Tensor:
    """Cast an integer or half-precision tensor to float32. Wider floats are returned as is."""
    if not isinstance(tensor, Tensor) or tensor.is_complex():
        actual = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
        raise InputError(f"{name} must be a real tensor, got {actual}")
    return tensor if tensor.dtype in (torch.float32, torch.float64) else tensor.float()


class HeavyTailedDistribution(Distribution):
    """The distribution F_p(μ, s, ν) on R^d.

        f(x) = Γ((ν+d)/p) / (Γ(ν/p) (c_p ν^(1/p))^d ∏ s_i) · (1 + ‖(x−μ)/s‖_p^p / ν)^(−(ν+d)/p)

    The coordinates are uncorrelated but not independent: they tend to be large together.
    """

    power: ClassVar[int]
    arg_constraints = {  # noqa: RUF012 (torch declares it as an instance attribute)
        "df": constraints.positive,
        "loc": constraints.real_vector,
        "scale": constraints.independent(constraints.positive, 1),
    }
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float,
        scale: Tensor | float = 1.0,
        validate_args: bool | None = None,
        *,
        event_dims: int = 1,
    ) -> None:
        if not isinstance(df, Tensor) and not 0 < df < math.inf:
            raise InputError(f"df must be finite and above 0, got {df}")
        loc, scale = broadcast_all(
            _convert_parameter(loc, "loc"), _convert_parameter(scale, "scale")
        )
        if not 0 < event_dims <= loc.dim():
            raise InputError(
                f"loc or scale must have event_dims = {event_dims} ≥ 1 dimensions,"
                f" got shape {tuple(loc.shape)}"
            )
        self._event_axes = tuple(range(-event_dims, 0))
        # In at least float32: bfloat16 would round 3.1 to 3.09, and float16 overflows at 65,504.
        df_dtype = torch.promote_types(loc.dtype, torch.float32)
        df = torch.as_tensor(df, dtype=df_dtype, device=loc.device)
        self.loc, self.scale, _ = torch.broadcast_tensors(loc, scale, self._unsqueeze_event(df))
        batch_shape, event_shape = self.loc.shape[:-event_dims], self.loc.shape[-event_dims:]
        self.df = df.expand(batch_shape)
        if event_dims > 1:
            self.support = constraints.independent(constraints.real, event_dims)
        super().__init__(batch_shape, event_shape, validate_args)

    def expand(self, batch_shape: _size, _instance: Any = None) -> Self:
        """Broadcast the distribution to `batch_shape`."""
        loc = self.loc.expand(*batch_shape, *self.event_shape)
        event_dims = len(self.event_shape)
        return type(self)(self.df, loc, self.scale, self._validate_args, event_dims=event_dims)

    def rsample(self, sample_shape: _size = Size()) -> Tensor:
        """Sample with gradients with respect to `df`, `loc` and `scale`."""
        shape = self._extended_shape(sample_shape)
        # One radial factor per event: one per coordinate would make the coordinates independent.
        radius = sample_radial_factor(self.df.expand(shape[: -len(self.event_shape)]), self.power)
        noise = sample_standard_noise(self.df.new_empty(shape), self.power)
        sample = self.loc + self.scale * noise * self._unsqueeze_event(radius)
        return sample.to(torch.promote_types(self.loc.dtype, self.scale.dtype))

    def log_prob(self, value: Tensor) -> Tensor:
        """The log-density of each event. It is −inf at ±inf, and in at least float32."""
        if self._validate_args:
            self._validate_sample(value)
        residual = promote_to_float(value, "value") - self.loc
        scale, limits = promote_to_float(self.scale, "scale"), torch.finfo(residual.dtype)
        # A large residual is rescaled, since its power would overflow. At that size the 1 in the
        # density is lost to rounding, so the factor can be moved out of the logarithm. The factor
        # stays a normal number, so that an infinite residual is never multiplied by 0.
        log_limit = math.log(limits.max) / (2 * self.power)
        log_max_residual = (residual.abs().log() - scale.log()).detach().amax(self._event_axes)
        log_rescaling = (log_max_residual - log_limit).clamp(0, int(-math.log(limits.tiny)))
        standardized = residual * self._unsqueeze_event(torch.exp(-log_rescaling)) / scale
        distance = abs_power(standardized, self.power).sum(self._event_axes)
        log_base = torch.log1p(distance / self.df) + self.power * log_rescaling
        return (-self.log_normalizer - self.exponent * to_float64(log_base)).to(distance)

    def entropy(self) -> Tensor:
        """−E log f(X), in nats."""
        # E log(1 + ‖X‖_p^p / ν) = ψ((ν+d)/p) − ψ(ν/p)
        exponent = self.exponent
        mean_log = exponent.digamma() - (to_float64(self.df) / self.power).digamma()
        return (self.log_normalizer + exponent * mean_log).to(self.df)

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def mean(self) -> Tensor:
        return torch.where(self._unsqueeze_event(self.df) > 1, self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        nu = self._unsqueeze_event(self.df)
        standard_variance = 2 * nu**2 / ((nu - 1) * (nu - 2)) if self.power == 1 else nu / (nu - 2)
        variance = torch.where(
            nu > 2, standard_variance * promote_to_float(self.scale, "scale") ** 2, math.inf
        )
        return torch.where(nu > 1, variance, math.nan)

    @property
    def exponent(self) -> Tensor:
        """(ν + d)/p, in float64."""
        return (to_float64(self.df) + self.event_shape.numel()) / self.power

    @property
    def log_normalizer(self) -> Tensor:
        """−log f(μ), in float64: at large ν or d its two log-gammas cancel to a few digits."""
        nu, p, d = to_float64(self.df), self.power, self.event_shape.numel()
        log_gamma_ratio = (nu / p).lgamma() - self.exponent.lgamma()
        log_volume = d * (math.log(KERNEL_INTEGRALS[p]) + nu.log() / p)
        return log_gamma_ratio + log_volume + to_float64(self.scale).log().sum(self._event_axes)

    def _unsqueeze_event(self, values: Tensor) -> Tensor:
        """Append singleton dimensions, so that one value per event broadcasts over the event."""
        return values.reshape(*values.shape, *[1] * len(self._event_axes))


class SymPareto(HeavyTailedDistribution):
    """The symmetric Pareto distribution. It has ℓ1 contours, and tends to Laplace as ν → ∞.

        f(x) ∝ (1 + ‖(x − μ)/s‖₁ / ν)^(−(ν+d))

    Args:
        df: ν, the degrees of freedom and the tail index, above 0.
        loc: μ. Its last dimension is the event.
        scale: s, above 0, which is broadcast with `loc`.
        validate_args: whether to check the values, as in any torch distribution.
        event_dims: the number of trailing dimensions that form one event.

    Attributes:
        mean: `loc`, or NaN where ν ≤ 1.
        variance: per coordinate. It is infinite where 1 < ν ≤ 2, and NaN where ν ≤ 1.

    Examples:
        >>> q = SymPareto(3.1, torch.zeros(5, 3), torch.ones(3))
        >>> q.log_prob(q.rsample()).shape
        torch.Size([5])
    """

    power = 1


class MultivariateT(HeavyTailedDistribution):
    """Student's t with a diagonal scale. It has ℓ2 contours, and tends to the normal as ν → ∞.

        f(x) ∝ (1 + ‖(x − μ)/s‖₂² / ν)^(−(ν+d)/2)

    Args:
        df: ν, the degrees of freedom and the tail index, above 0.
        loc: μ. Its last dimension is the event.
        scale: s, above 0, which is broadcast with `loc`.
        validate_args: whether to check the values, as in any torch distribution.
        event_dims: the number of trailing dimensions that form one event.

    Attributes:
        mean: `loc`, or NaN where ν ≤ 1.
        variance: per coordinate. It is infinite where 1 < ν ≤ 2, and NaN where ν ≤ 1.

    Examples:
        >>> MultivariateT(4, torch.zeros(2)).variance
        tensor([2., 2.])
    """

    power = 2


class LightTailedDistribution(Independent):  # type: ignore[type-arg]
    """The limit ν → ∞: independent Laplace or normal coordinates, with `loc` and `scale`."""

    @property
    def loc(self) -> Tensor:
        return self.base_dist.loc

    @property
    def scale(self) -> Tensor:
        return self.base_dist.scale


LocationScale = HeavyTailedDistribution | LightTailedDistribution
FAMILIES: dict[int, type[HeavyTailedDistribution]] = {1: SymPareto, 2: MultivariateT}
LIGHT_TAILED_FAMILIES: dict[int, type[Laplace | Normal]] = {1: Laplace, 2: Normal}


def make_distribution(
    power: int,
    df: float,
    loc: Tensor,
    scale: Tensor,
    event_dims: int = 1,
    validate_args: bool | None = None,
) -> LocationScale:
    """F_p(loc, scale, df), where `df` may be infinite."""
    if df == math.inf:
        base = LIGHT_TAILED_FAMILIES[power](loc, scale, validate_args)
        return LightTailedDistribution(base, event_dims, validate_args)
    return FAMILIES[power](df, loc, scale, validate_args, event_dims=event_dims)


def compute_triangle_correction(abs_loc: Tensor, scale: Tensor, df: Tensor | float) -> Tensor:
    """The exact E|z| minus its triangle-inequality bound, scaled, for a symPareto z.

    (E|z| − |μ| − E|z − μ|)·(ν − 1)/ν = s·expm1(−(ν − 1)·log1p(|μ| / sν))
    """
    return scale * torch.expm1(-((df - 1) * torch.log1p(abs_loc / scale / df)))


@register_kl(HeavyTailedDistribution, Independent)  # type: ignore[untyped-decorator]
def _compute_kl_to_light_tails(q: HeavyTailedDistribution, p: Any) -> Tensor:
    """KL = −E_q log p − H(q), where −log p is a moment of q. It is infinite if that moment is.

    There is no elementary form between two heavy-tailed distributions, or from t to Laplace.
    """
    base, df = p.base_dist, q._unsqueeze_event(q.df)
    if q.event_shape != p.event_shape:
        raise InputError(
            "q and p must have the same event shape,"
            f" got {tuple(q.event_shape)} and {tuple(p.event_shape)}"
        )
    if isinstance(base, Normal):
        order, squared_shift = 2, (q.loc - base.loc).square()
        moment = (squared_shift + q.variance) / (2 * base.scale**2)
        log_normalizer = (math.sqrt(2 * math.pi) * base.scale).log()
    elif isinstance(base, Laplace) and q.power == 1:
        order, shift = 1, (q.loc - base.loc).abs()
        spread = (q.scale + compute_triangle_correction(shift, q.scale, df)) * df / (df - 1)
        moment, log_normalizer = (shift + spread) / base.scale, (2 * base.scale).log()
    else:
        raise NotImplementedError(
            f"KL({type(q).__name__} ‖ {type(base).__name__}) has no closed form"
        )
    cross_entropy = torch.where(df > order, moment + log_normalizer, math.inf)
    return cross_entropy.sum(q._event_axes) - q.entropy()


def _convert_parameter(value: Tensor | float, name: str) -> Tensor | float:
    """Convert to a float tensor. A Python number stays one, to adopt the other argument's dtype."""
    if isinstance(value, (int, float)):  # the compiler of torch 2.6 does not support a union here
        return float(value)
    tensor = torch.as_tensor(value)
    if tensor.is_complex():
        raise InputError(f"{name} must be real, got {tensor.dtype}")
    return tensor if tensor.is_floating_point() else tensor.to(torch.get_default_dtype())
