"""Statistics of a model's latents. None depends on a unit's scale, which differs by objective."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Cauchy, Normal

from paretovae._support.randomness import use_seed
from paretovae.metrics.tails import hill_index
from paretovae.model import Autoencoder
from paretovae.replication.modalities.loading import load_batches
from paretovae.replication.runs import Splits

MAX_ROWS = 4096
BATCH_SIZE = 64
MIN_ACTIVE_VARIANCE_RATIO = 0.01
NEAR_ZERO_THRESHOLD = 0.1
HILL_FRACTION = 0.01
SURVIVAL_THRESHOLDS = np.geomspace(0.01, 100, 41)
INITIAL_COMPONENT_SCALES = (0.1, 0.5, 1.0, 3.0)  # in standard deviations of the unit
EM_ITERATIONS = 30
UNITS_PER_FIT = 16  # keeps the responsibilities in the CPU's cache


def measure_latents(
    model: Autoencoder, splits: Splits, split: str, metrics: Collection[str]
) -> dict[str, Any]:
    """Compute the latent statistics and `rate_bound` on `split`, if `metrics` requires them."""
    measures: dict[str, Any] = {}
    if {"unit_count", "active_units", "near_zero_fraction", "tail_index"} & {*metrics}:
        loc, latents, _ = _encode_split(model, splits, split)
        measures |= describe_latents(loc, latents)
    if "rate_bound" in metrics:
        measures["rate_bound"] = math.inf
        if model.objective.regulariser != "none":
            _, training_latents, _ = _encode_split(model, splits, "train")
            _, latents, log_probs = _encode_split(model, splits, split)
            measures["rate_bound"] = estimate_rate_bound(training_latents, latents, log_probs)
    return measures


def describe_latents(loc: Tensor, latents: Tensor) -> dict[str, Any]:
    """Describe the posterior's locations μ, given one sample z of it for each row.

    Unit j is active if Var μ_j > 0.01·Var z_j. The other statistics pool |μ_j| / RMS(μ_j) over the
    active units alone, so that a collapsed unit does not count as a sparse one.
    """
    active = loc[:, loc.var(0) > MIN_ACTIVE_VARIANCE_RATIO * latents.var(0)]
    magnitudes = (active / active.square().mean(0).sqrt()).abs().flatten().numpy()
    counts = {"unit_count": loc.shape[1], "active_units": active.shape[1]}
    if not magnitudes.size:
        return counts | {"near_zero_fraction": math.nan, "tail_index": math.nan}
    return counts | {
        "near_zero_fraction": float(np.mean(magnitudes < NEAR_ZERO_THRESHOLD)),
        "tail_index": hill_index(magnitudes, HILL_FRACTION),
        "latent_survival": [(t, float(np.mean(magnitudes > t))) for t in SURVIVAL_THRESHOLDS],
    }


def estimate_rate_bound(training_latents: Tensor, latents: Tensor, log_probs: Tensor) -> float:
    """E KL(q(z|x) ‖ r(z)) = I(x; z) + KL(q(z) ‖ r(z)) ≥ I(x; z), in nats.

    r is a product of one density per unit, fitted to `training_latents`. The mean is over other
    `latents`, with `log_probs` = log q(z|x), so overfitting can only loosen the bound.
    """
    pairs = zip(*(z.T.split(UNITS_PER_FIT) for z in (training_latents, latents)), strict=True)
    log_prior = sum(_compute_fitted_log_density(*pair).sum(0) for pair in pairs)
    return (log_probs - log_prior).mean().item()


def _compute_fitted_log_density(train: Tensor, held_out: Tensor) -> Tensor:
    """Fit a Gaussian mixture to each row of `train` by EM, and evaluate it at that of `held_out`.

    scikit-learn would fit one unit at a time, and an image has hundreds.
    """
    mean, sd = train.mean(1, keepdim=True), train.std(1, keepdim=True)
    x, y = (((values - mean) / sd).float()[:, None] for values in (train, held_out))
    scale = torch.tensor(INITIAL_COMPONENT_SCALES)[:, None]
    components, log_weights = Normal(x.median(2, keepdim=True).values, scale), torch.zeros(())
    for _ in range(EM_ITERATIONS):
        responsibilities = (components.log_prob(x) + log_weights).softmax(1) + 1e-12
        counts = responsibilities.sum(2, keepdim=True)
        loc = (responsibilities * x).sum(2, keepdim=True) / counts
        variance = (responsibilities * (x - loc).square()).sum(2, keepdim=True) / counts
        components = Normal(loc, variance.clamp(min=1e-8).sqrt(), validate_args=False)
        log_weights = (counts / (x.shape[2] + 1)).log()
    # A Cauchy component with the weight of one row limits the cost of an outlier.
    outlier_term = Cauchy(0.0, 1.0).log_prob(y) - math.log(x.shape[2] + 1)
    terms = torch.cat([components.log_prob(y) + log_weights, outlier_term], 1)
    return terms.logsumexp(1) - sd.log()


def _encode_split(model: Autoencoder, splits: Splits, split: str) -> tuple[Tensor, Tensor, Tensor]:
    """The location, a sample and its log-density, for up to MAX_ROWS rows with input noise."""
    loader, parts = load_batches(splits, next(model.parameters()).device, split), []
    # A random stream for each split, so that no result depends on which others are computed.
    with use_seed(model.seed, 0, 1 + (split == "train"), device=loader.device):
        for indices in torch.randperm(loader.rows)[:MAX_ROWS].to(loader.device).split(BATCH_SIZE):
            batch, _ = loader.make_training_pair(loader.select_rows(indices))
            loc, log_scale = model.compute_normalized_posterior(batch)
            latents = model.bottleneck.sample_latent(loc, log_scale)
            posterior = model.bottleneck.make_posterior(loc, log_scale.exp())
            parts.append((loc, latents, posterior.log_prob(latents)))
    loc, latents, log_probs = (torch.cat(part).cpu().double() for part in zip(*parts, strict=True))
    return loc, latents, log_probs
