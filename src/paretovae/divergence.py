"""The γ-power divergence in closed form within a family, and its geodesics by quadrature."""

import math

import torch
from torch import Tensor
from torch.distributions import Distribution

from paretovae.distributions import HeavyTailedDistribution, compute_triangle_correction, to_float64
from paretovae.errors import InputError


def gamma_divergence(q: HeavyTailedDistribution, p: HeavyTailedDistribution) -> Tensor:
    """D_γ(q‖p) at γ = −power/(ν + d), which tends to KL(q‖p) as ν → ∞.

    With N = −1/γ, and e_i = E_q|(x_i − μ_i)/s_i|^power · (ν − power)/ν for p's μ and s:

        D_γ = N·‖p‖_(1+γ) · [Σ(e_i − 1) / (power·(N − 1)) − expm1(Σ log(s_q/s_p) / (N − 1))]

    Args:
        q: a `SymPareto` with `df` above 1, or a `MultivariateT` with `df` above 2.
        p: a distribution of the same class, `df` and event shape. Batch shapes are broadcast.

    Returns:
        A differentiable tensor of the batch shape, in at least float32.

    Raises:
        InputError: if the distributions do not match, or `df` is too small.

    Examples:
        >>> from paretovae import SymPareto
        >>> q, p = SymPareto(4, torch.ones(2)), SymPareto(4, torch.zeros(2))
        >>> round(gamma_divergence(q, p).item(), 3), gamma_divergence(p, p).item()
        (1.465, 0.0)
    """
    _require_comparable(q, p)
    power, d = p.power, p.event_shape.numel()
    q_loc, q_scale, p_loc, p_scale = (
        to_float64(tensor).flatten(-len(p.event_shape))
        for tensor in (q.loc, q.scale, p.loc, p.scale)
    )
    nu, exponent = to_float64(p.df), p.exponent
    shift, ratio = (q_loc - p_loc) / p_scale, q_scale / p_scale

    excess = shift.abs() ** power * (1 - power / nu[..., None]) + (ratio**power - 1)
    if power == 1:
        excess = excess + compute_triangle_correction(shift.abs(), ratio, nu[..., None])
    log_volume = ratio.log().sum(-1)
    bracket = excess.sum(-1) / (power * (exponent - 1)) - torch.expm1(log_volume / (exponent - 1))

    # ‖p‖_(1+γ)^(N−1) = (1 + d/(ν − power))^N / p(μ)
    log_norm = (p.log_normalizer + exponent * torch.log1p(d / (nu - power))) / (exponent - 1)
    dtype = torch.promote_types(q.df.dtype, p.df.dtype)
    return (exponent * log_norm.exp() * bracket).to(q.loc.device, dtype)


def should_validate_values(distribution: Distribution) -> bool:
    """Reading a value synchronizes with the device, so value checks follow `validate_args`."""
    return distribution._validate_args and not torch.compiler.is_compiling()


def _require_comparable(q: HeavyTailedDistribution, p: HeavyTailedDistribution) -> None:
    is_heavy_tailed = all(isinstance(argument, HeavyTailedDistribution) for argument in (q, p))
    if not is_heavy_tailed or q.power != p.power:
        raise InputError(
            "q and p must both be SymPareto or both MultivariateT,"
            f" got {type(q).__name__} and {type(p).__name__}"
        )
    if q.event_shape != p.event_shape:
        raise InputError(
            "q and p must have the same event shape,"
            f" got {tuple(q.event_shape)} and {tuple(p.event_shape)}"
        )
    if not should_validate_values(q):
        return
    if not torch.allclose(q.df.float(), p.df.float(), rtol=1e-6):
        raise InputError(f"q and p must have the same df, got {q.df} and {p.df}")
    if not (p.df > p.power).all():
        raise InputError(f"df must be above {p.power} for a finite divergence, got {p.df.min():g}")


def make_quadrature_grid(node_count: int = 4001, limit: float = 1e12) -> tuple[Tensor, Tensor]:
    """Nodes x = sinh(u) on [−limit, limit], which are densest near 0, and their weights."""
    u = torch.linspace(-math.asinh(limit), math.asinh(limit), node_count, dtype=torch.float64)
    return u.sinh(), u.cosh() * (u[1] - u[0])


def compute_gamma_geodesic(
    log_p: Tensor, log_q: Tensor, weights: Tensor, gamma: float, t: float
) -> Tensor:
    """The log-density of the normalized ((1−t) p^γ + t q^γ)^(1/γ) at the quadrature nodes."""
    _require_valid_gamma(gamma)
    if not 0 <= t <= 1:
        raise InputError(f"t must be in [0, 1], got {t}")
    log_p_weight, log_q_weight = log_p.new_tensor([1 - t, t]).log()
    log_mean = torch.logaddexp(log_p_weight + gamma * log_p, log_q_weight + gamma * log_q) / gamma
    return log_mean - _integrate_in_log_space(log_mean, weights)[..., None]


def _integrate_in_log_space(log_values: Tensor, weights: Tensor) -> Tensor:
    return (log_values + weights.log()).logsumexp(-1)


def _require_valid_gamma(gamma: float) -> None:
    if gamma <= -1 or gamma == 0:
        raise InputError(f"gamma must be non-zero and above −1, got {gamma}")
