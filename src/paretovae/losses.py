"""The loss and the distributions that an `Objective` defines, for x in R^n and z in R^m.

    joint   p(x, z) ∝ [1 + (‖z‖_p^p + ‖x − μ_θ(z)‖_r^r / σ^r) / ν]^(−N),   N = (ν+m)/p + n/r

docs/mathematics.md has the derivation. The ELBO is the limit ν → ∞.
"""

import math
from dataclasses import asdict
from typing import Self

import torch
from torch import Generator, Size, Tensor, nn
from torch.distributions import Distribution, Independent

from paretovae._support.arrays import require_positive_integer
from paretovae.distributions import (
    FAMILIES,
    KERNEL_INTEGRALS,
    LIGHT_TAILED_FAMILIES,
    LocationScale,
    abs_power,
    make_distribution,
    promote_to_float,
    sample_radial_factor,
    sample_standard_noise,
)
from paretovae.divergence import should_validate_values
from paretovae.errors import InputError
from paretovae.registry import REGULARISERS
from paretovae.regularisers import LossFormula
from paretovae.settings import Objective


class GammaLoss(nn.Module):
    """The paper's loss, for any encoder and decoder: (‖x − μ_θ(z)‖_r^r / σ^r + weight·R) / r.

    The error is summed over an example's values and averaged over the batch. Half-precision and
    integer inputs are promoted to float32.

    Args:
        n_features: n, the number of values in one example, such as 784 for 1 × 28 × 28 pixels.
        n_components: m, the number of values in one latent.
        nu: ν, the prior's degrees of freedom, above `latent_power`.
        sigma: σ, the decoder's scale.
        latent_power: p, 1 for symPareto latents, or 2 for Student's t as in the t³VAE.
        data_power: r, 2 for the squared error or 1 for the absolute one.
        regulariser: R, as the paper's `bound` or in its `exact` form. For baselines, `kl` gives
            the ELBO with Laplace or normal latents, and `none` the error alone. A plug-in's
            name gives ‖x − μ_θ(z)‖_r^r / (r·σ^r) + weight·penalty, on a new sample of q.
        weight: a factor on the regulariser.

    Attributes:
        gamma: γ = −1/((ν + m)/p + n/r).
        encoder_df: the encoder's degrees of freedom, ν + p·n/r.
        decoder_df: the decoder's, r·(ν + m)/p.
        k: the encoder's scale that minimizes R. Trained latents have about this scale, not 1.

    Examples:
        >>> loss = GammaLoss(n_features=6, n_components=2)
        >>> x, decoder = torch.rand(5, 6), nn.Linear(2, 6)
        >>> q = loss.encoder(torch.zeros(5, 2), torch.ones(5, 2))
        >>> loss(x, decoder(q.rsample()), q).shape
        torch.Size([])
    """

    def __init__(
        self,
        n_features: int,
        n_components: int,
        nu: float = 3.1,
        sigma: float = 1.0,
        *,
        latent_power: int = 1,
        data_power: int = 2,
        regulariser: str = "bound",
        weight: float = 1.0,
    ) -> None:
        super().__init__()
        require_positive_integer(n_features, "n_features")
        require_positive_integer(n_components, "n_components")
        self.n_features, self.n_components = int(n_features), int(n_components)
        self.objective = Objective(latent_power, data_power, regulariser, nu, sigma, weight)

        p, r, n, m = latent_power, data_power, self.n_features, self.n_components
        is_heavy_tailed = self.objective.heavy_tailed
        self.nu = float(nu) if is_heavy_tailed else math.inf
        exponent = (self.nu + m) / p + n / r
        self.gamma = -1 / exponent
        self.encoder_df = self.nu + p * n / r
        self.decoder_df = r * (self.nu + m) / p
        self.k = self._compute_optimal_scale() if is_heavy_tailed else 1.0
        if regulariser in REGULARISERS.builtin_names:
            weight = weight * self.k**p / (r if is_heavy_tailed else p)  # the ELBO's KL is R/p
        self.formula = LossFormula(
            regulariser,
            power=p,
            error_scale=r * sigma**r,
            weight=weight,
            encoder_df=self.encoder_df,
            moment_ratio=1 / (1 - p / self.encoder_df),
            volume_scale=p * (exponent - 1),
        )

    @classmethod
    def from_objective(cls, objective: Objective, n_features: int, n_components: int) -> Self:
        """Build the loss from the fields of `objective`."""
        return cls(n_features, n_components, **asdict(objective))

    def forward(self, x: Tensor, output: Tensor, q: Distribution, ramp: float = 1.0) -> Tensor:
        """Compute the loss of a batch. Call it as `loss(x, output, q)`.

        Args:
            x: the targets. Their last dimensions contain the `n_features` values of one example.
            output: the decoder's output for `q.rsample()`, shaped like `x` or flat. For
                `q.rsample((count,))` it has one more leading dimension.
            q: the result of `encoder` for this batch.
            ramp: a warm-up factor on the regulariser.

        Returns:
            The mean over the batch and the samples, as a scalar.
        """
        loc, log_scale = self._normalize_parameters(q)
        residuals = self.compute_residuals(x, output, q)
        if not (ramp.numel() == 1 if isinstance(ramp, Tensor) else 0 <= ramp < math.inf):
            raise InputError(f"ramp must be a finite non-negative scalar, got {ramp}")
        error = abs_power(residuals, self.objective.data_power).sum() / len(residuals)
        return self.formula.compute_loss(error, loc, log_scale, ramp).total.squeeze()

    def encoder(
        self, loc: Tensor, scale: Tensor, validate_args: bool | None = None
    ) -> LocationScale:
        """q(z|x) = F_p(μ_φ, s_φ, ν_q), from the encoder network's two outputs.

        Args:
            loc: μ_φ. Its last dimensions contain the `n_components` values of one latent.
            scale: s_φ > 0, broadcastable to `loc`. It is neither a variance nor a logarithm.
            validate_args: False skips the value checks, which synchronize with the GPU.

        Returns:
            A torch distribution with `loc` and `scale`, whose `rsample()` is shaped like `loc`.
        """
        loc = promote_to_float(loc, "loc")
        scale = promote_to_float(torch.as_tensor(scale, device=loc.device), "scale")
        _, event_shape = split_shape(loc.shape, self.n_components, "loc", "n_components")
        if 0 in loc.shape:
            raise InputError(f"loc must not be empty, got shape {tuple(loc.shape)}")
        if not _is_broadcastable(scale.shape, loc.shape):
            raise InputError(
                f"scale must broadcast to the shape of loc, {tuple(loc.shape)},"
                f" got {tuple(scale.shape)}"
            )
        power = self.objective.latent_power
        return make_distribution(
            power, self.encoder_df, loc, scale, len(event_shape), validate_args
        )

    def regulariser(self, q: Distribution) -> Tensor:
        """R without its weight, which for the ELBO is p·KL.

        Args:
            q: the result of `encoder`.

        Returns:
            One value per example, of shape `q.batch_shape`.
        """
        normalized = self.formula.compute_regulariser(*self._normalize_parameters(q))
        return self.k**self.objective.latent_power * normalized.reshape(q.batch_shape)

    def prior(self, like: Tensor | None = None) -> LocationScale:
        """p(z) = F_p(0, 1, ν). Its samples are far larger than trained latents, of scale k.

        Args:
            like: a tensor whose dtype and device the distribution takes.

        Returns:
            A torch distribution over flat latents.
        """
        zeros = torch.zeros(self.n_components)
        if like is not None:
            zeros = zeros.to(like if like.is_floating_point() else like.device)
        return make_distribution(self.objective.latent_power, self.nu, zeros, zeros + 1)

    def decoder(self, output: Tensor, z: Tensor) -> LocationScale:
        """p(x|z) = F_r(μ_θ, s, ν_d), with s^r = σ^r (ν + ‖z‖_p^p) / ν_d.

        Args:
            output: μ_θ(z), of shape (…, `n_features`).
            z: the latents, of shape (…, `n_components`).

        Returns:
            A torch distribution over flat examples.
        """
        p, r = self.objective.latent_power, self.objective.data_power
        output, z = promote_to_float(output, "output"), promote_to_float(z, "z")
        _require_last_dimension(output, self.n_features, "output", "n_features")
        _require_last_dimension(z, self.n_components, "z", "n_components")
        if not _is_broadcastable(z.shape[:-1], output.shape[:-1]):
            raise InputError(
                f"z must have the batch shape of output, {tuple(output.shape[:-1])},"
                f" got {tuple(z.shape[:-1])}"
            )
        scale = torch.full_like(output, self.objective.sigma)
        if self.objective.heavy_tailed:
            norm = abs_power(z, p).sum(-1, keepdim=True)
            scale = scale * ((self.nu + norm) / self.decoder_df) ** (1 / r)
        return make_distribution(r, self.decoder_df, output, scale)

    def encoder_noise(self, like: Tensor, generator: Generator | None = None) -> Tensor:
        """Sample ε such that μ_φ + s_φ·ε follows q(z|x). It is 0 if there is no regulariser.

        Args:
            like: a tensor of shape (…, `n_components`), whose dtype and device ε takes.
            generator: the random generator, instead of torch's default.

        Returns:
            A tensor shaped like `like`.
        """
        template = promote_to_float(like, "like")
        _require_last_dimension(template, self.n_components, "like", "n_components")
        if self.objective.regulariser == "none":
            return torch.zeros_like(like)
        p = self.objective.latent_power
        noise = sample_standard_noise(template, p, generator)
        if self.objective.heavy_tailed:
            df = template.new_full((*like.shape[:-1], 1), self.encoder_df)
            noise *= sample_radial_factor(df, p, generator)
        return noise.to(like.dtype) if like.is_floating_point() else noise

    def compute_residuals(self, x: Tensor, output: Tensor, q: Distribution) -> Tensor:
        """μ_θ(z) − x, of shape (samples, rows, n), for the arguments of `forward`."""
        x, output = promote_to_float(x, "x"), promote_to_float(output, "output")
        _require_same_layout(x.shape, output.shape, q.batch_shape, self.n_features)
        x = x.reshape(-1, self.n_features)
        return output.reshape(-1, *x.shape) - x

    def _compute_optimal_scale(self) -> float:
        """k^p = (ν/ν_q) [Γ(ν_q/p − 1) / (Γ(ν/p − 1) (σ c_r)^n ν^(n/r))]^(1/(ν_q/p − 1))."""
        p, r, sigma = self.objective.latent_power, self.objective.data_power, self.objective.sigma
        nu, nu_q = self.nu, self.encoder_df
        log_bracket = (
            math.lgamma(nu_q / p - 1)
            - math.lgamma(nu / p - 1)
            - self.n_features * (math.log(sigma * KERNEL_INTEGRALS[r]) + math.log(nu) / r)
        )
        return math.exp((math.log(nu / nu_q) + log_bracket / (nu_q / p - 1)) / p)

    def _normalize_parameters(self, q: Distribution) -> tuple[Tensor, Tensor]:
        """μ_φ/k and log(s_φ/k), of shape (rows, m), for a `q` that `encoder` returned."""
        loc, scale = self.flatten_parameters(q)
        return loc / self.k, (scale / self.k).log()

    def flatten_parameters(self, q: Distribution) -> tuple[Tensor, Tensor]:
        """The location and the scale of `q`, of shape (rows, m), after a check of its family."""
        base = q.base_dist if isinstance(q, Independent) else q
        families = FAMILIES if self.objective.heavy_tailed else LIGHT_TAILED_FAMILIES
        family = families[self.objective.latent_power]
        if not isinstance(base, family) or q.event_shape.numel() != self.n_components:
            raise InputError(f"q must be a result of this loss's encoder(loc, scale), got {q}")
        if (
            hasattr(base, "df")
            and should_validate_values(base)
            and (base.df != self.encoder_df).any()
        ):
            raise InputError(f"q must have the encoder's df {self.encoder_df:g}, got {base.df}")
        loc, scale = (
            promote_to_float(tensor, "q").reshape(-1, self.n_components)
            for tensor in (base.loc, base.scale)
        )
        return loc, scale


def _require_same_layout(x_shape: Size, output_shape: Size, q_shape: Size, n_features: int) -> None:
    """Reject shapes whose values a reshape would pair wrongly, such as permuted channels.

    The batch dimensions and the example dimensions must each be equal or flattened into one.
    """
    x_batch, x_example = split_shape(x_shape, n_features, "x", "n_features")
    if x_batch.numel() != q_shape.numel() or not _is_same_layout(x_batch, q_shape):
        raise InputError(
            f"x and q must have the same batch shape, got {tuple(x_batch)} and {tuple(q_shape)}"
        )
    if 0 in x_shape or 0 in output_shape:
        raise InputError(
            f"x and output must not be empty, got shapes {tuple(x_shape)} and {tuple(output_shape)}"
        )
    if output_shape == x_shape:
        return
    _, per_draw = split_shape(output_shape, x_shape.numel(), "output", "x.numel()")
    batch, example = split_shape(per_draw, n_features, "output", "n_features")
    if not (_is_same_layout(batch, x_batch, q_shape) and _is_same_layout(example, x_example)):
        raise InputError(
            f"output must be flat or have the shape of x, {tuple(x_shape)},"
            f" got {tuple(output_shape)}"
        )


def split_shape(shape: Size, size: int, name: str, size_name: str) -> tuple[Size, Size]:
    """Split off the fewest trailing dimensions that contain `size` values."""
    for index in reversed(range(len(shape))):
        if shape[index:].numel() == size:
            return shape[:index], shape[index:]
    raise InputError(
        f"the last dimensions of {name} must contain {size_name} = {size} values,"
        f" got shape {tuple(shape)}"
    )


def _is_same_layout(*shapes: Size) -> bool:
    """Whether the shapes that are not flat are equal, ignoring dimensions of size 1."""
    squeezed = [[size for size in shape if size != 1] for shape in shapes]
    nested = [shape for shape in squeezed if len(shape) > 1]
    return all(shape == nested[0] for shape in nested)


def _is_broadcastable(shape: Size, target: Size) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, expected) for size, expected in pairs)


def _require_last_dimension(tensor: Tensor, size: int, name: str, size_name: str) -> None:
    if tensor.shape[-1:] != (size,):
        raise InputError(
            f"the last dimension of {name} must be {size_name} = {size},"
            f" got shape {tuple(tensor.shape)}"
        )
