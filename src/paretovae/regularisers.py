"""The regularisers R, and the loss formula that adds one to the reconstruction error."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import torch
from torch import Tensor

from paretovae.distributions import abs_power, compute_triangle_correction, make_distribution
from paretovae.registry import REGULARISERS, register_regulariser

Coefficient = Tensor | float  # a stack has one value per run, of shape (runs, 1, 1)


class LossTerms(NamedTuple):
    """The `total` loss and its reconstruction `error` term."""

    total: Tensor
    error: Tensor


class LossFormula(NamedTuple):
    """loss = ‖x − μ_θ(z)‖_r^r / `error_scale` + `weight`·R/k^p, for one run or a stack of runs.

    R is minimal at the encoder scale k, so every `loc` and `log_scale` below is normalized: μ/k and
    log(s/k). This preserves float32 precision when k is small. The ELBO ignores the last 3 fields.
    A plug-in's penalty replaces the batch mean of R/k^p.
    """

    regulariser: str  # a key of REGULARISERS
    power: int  # p
    error_scale: Coefficient  # r·σ^r
    weight: Coefficient
    encoder_df: Coefficient  # ν_q
    moment_ratio: Coefficient  # ν_q/(ν_q − p)
    volume_scale: Coefficient  # p·(N − 1)

    @classmethod
    def stack(cls, formulas: Sequence[Self], like: Tensor) -> Self:
        """Stack the coefficients of several runs, with the dtype and device of `like`."""
        regularisers, powers, *coefficients = zip(*formulas, strict=True)
        tensors = (like.new_tensor(values).view(-1, 1, 1) for values in coefficients)
        return cls(regularisers[0], powers[0], *tensors)

    def compute_loss(
        self,
        error: Tensor,
        loc: Tensor,
        log_scale: Tensor,
        warmup_factor: Coefficient,
        latent: Tensor | None = None,
    ) -> LossTerms:
        """The batch means, of shape (…, 1, 1). `loc` is (…, rows, m), and `error` a batch sum.

        `latent` is the z/k that was decoded. Without it, a plug-in gets a new sample.
        """
        row_count = loc.shape[-2]
        error = error.reshape(*loc.shape[:-2], 1, 1) / (row_count * self.error_scale)
        is_disabled = not isinstance(warmup_factor, Tensor) and warmup_factor == 0
        if self.regulariser == "none" or is_disabled:
            return LossTerms(error, error)
        if self.regulariser not in REGULARISERS.builtin_names:
            penalty = self._call_plugin(loc, log_scale, latent)
            return LossTerms(error + penalty * (warmup_factor * self.weight), error)
        penalty = self.compute_regulariser(loc, log_scale).sum(-2, keepdim=True)
        return LossTerms(error + penalty * (warmup_factor * self.weight / row_count), error)

    def compute_regulariser(self, loc: Tensor, log_scale: Tensor) -> Tensor:
        """R/k^p of each row, of shape (…, rows, 1)."""
        entry = REGULARISERS.plugins[self.regulariser]
        if self.regulariser not in REGULARISERS.builtin_names:
            raise entry.make_error("has one value per batch, not one per example")
        return entry.function(self, loc, log_scale)

    def _call_plugin(self, loc: Tensor, log_scale: Tensor, latent: Tensor | None) -> Tensor:
        """Call `function(z, q, prior)`. The prior is the standard member of q's family."""
        plugin = REGULARISERS[self.regulariser]
        make = partial(make_distribution, self.power, float(self.encoder_df), validate_args=False)
        zeros = loc.new_zeros(loc.shape[-1])
        q, prior = make(loc, log_scale.exp()), make(zeros, zeros + 1)
        penalty = plugin(q.rsample() if latent is None else latent, q, prior)
        if not isinstance(penalty, Tensor):
            raise plugin.make_error(f"must return a scalar tensor, got {type(penalty).__name__}")
        if penalty.dim() != 0:
            raise plugin.make_error(
                f"must return a scalar tensor, got shape {tuple(penalty.shape)}"
            )
        return penalty


# A built-in regulariser maps (formula, loc, log_scale) to one value per row. It builds no
# distribution, so that it is fast and works on a stack.
@register_regulariser("bound", heavy_tailed=True)
def compute_gamma_regulariser(
    formula: LossFormula, loc: Tensor, log_scale: Tensor, exact: bool = False
) -> Tensor:
    """‖μ‖_p^p + ν_q/(ν_q − p) · [Σ(ρ_i − 1) − pM·expm1(Σ log ρ_i / pM)], ρ_i = s_i^p, M = N − 1.

    For p = 1 this bounds E|z| by |μ| + E|z − μ|, as the paper does. `exact` uses E|z| itself.
    """
    loc_term = abs_power(loc, formula.power)
    log_rho = _multiply_by_power(log_scale, formula.power)
    scale_term = log_rho.expm1()
    if exact and formula.power == 1:
        correction = compute_triangle_correction(loc_term, log_scale.exp(), formula.encoder_df)
        scale_term = scale_term + correction
    volume_term = (log_rho.sum(-1, keepdim=True) / formula.volume_scale).expm1()
    moments = (loc_term + formula.moment_ratio * scale_term).sum(-1, keepdim=True)
    return moments - volume_term * (formula.moment_ratio * formula.volume_scale)


register_regulariser("exact", heavy_tailed=True)(partial(compute_gamma_regulariser, exact=True))


@register_regulariser("kl")
def compute_kl_regulariser(formula: LossFormula, loc: Tensor, log_scale: Tensor) -> Tensor:
    """p·KL to the standard Laplace or normal distribution: E‖z‖_p^p − m − Σ log ρ_i."""
    loc_term = abs_power(loc, formula.power)
    log_rho = _multiply_by_power(log_scale, formula.power)
    scale_term = log_rho.expm1()
    if formula.power == 1:  # E|z| = |μ| + s·exp(−|μ|/s)
        scale = log_scale.exp()
        scale_term = scale_term + scale * torch.expm1(-(loc_term / scale))
    log_volume = log_rho.sum(-1, keepdim=True)
    return (loc_term + scale_term).sum(-1, keepdim=True) - log_volume


@register_regulariser("none")
def compute_zero_regulariser(formula: LossFormula, loc: Tensor, log_scale: Tensor) -> Tensor:
    return torch.zeros_like(loc[..., :1])


def _multiply_by_power(values: Tensor, power: int) -> Tensor:
    return values if power == 1 else power * values  # per-operation overhead dominates small steps
