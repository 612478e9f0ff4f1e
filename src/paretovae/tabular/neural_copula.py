"""Copulas that sample and score through the paper's network, which `method_` calls "vae"."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self, override

import numpy as np
import torch
from scipy import stats
from scipy.special import logsumexp, ndtr, ndtri

from paretovae._support.arrays import Floats
from paretovae._support.randomness import use_seed
from paretovae.model import Autoencoder
from paretovae.tabular.autoencoder import (
    INPUT_DF,
    FitConfig,
    ScoreAutoencoder,
    decode_in_blocks,
    encode_in_blocks,
    iterate_blocks,
    run_decoder,
)
from paretovae.tabular.copula import Group, MixtureCopula, find_incomplete_columns
from paretovae.tabular.intervals import (
    Link,
    Mask,
    ScoreIntervals,
    compute_log_normal_mass,
    convert_to_t_scores,
)
from paretovae.tabular.mixture import TMixture
from paretovae.tabular.selection import (
    MIN_ROWS_PER_COLUMN,
    count_validation_rows,
    fit_latent_mixture,
)

MAX_LATENT_ROWS, SURROGATE_ROWS = 8_000, 8_000
CALIBRATION_ROWS, CALIBRATION_VALUES, CALIBRATION_KNOTS = 200_000, 4 * 10**6, 29
PROPOSAL_DF = 10
# The variance of a standard normal truncated to mass p is at most about a + (1 − a)p², with this a:
# 1 on the real line, and 0.36 on a half-line.
MIN_TRUNCATED_VARIANCE = 0.15
MIN_DIFFERENCE_STEP = 0.05
# Importance sampling underestimates a row with more intervals of this mass, or a larger score.
MAX_WIDE_INTERVALS, MIN_WIDE_MASS, MAX_NETWORK_SCORE = 8, 0.25, 4.5


@dataclass(frozen=True)
class NeuralCopula:
    """The scores under `link` are w = μ_θ(z) + `noise_std`·s(z)·ε, with z ~ `prior` and normal ε.

    As in the paper's decoder, the noise grows with the latent: s(z)² = (ν + ‖z‖²)/(ν + m), where
    ‖z‖ is the Mahalanobis distance under the prior's mean and scatter.

    Attributes:
        seed: fixes the importance samples.
        mixture: handles missing values and conditions, for which it has closed forms.
    """

    IMPORTANCE_SAMPLES: ClassVar[int] = 64

    model: Autoencoder
    prior: TMixture
    noise_std: Floats
    df: float
    link: Link
    seed: int
    mixture: MixtureCopula | None = None

    @classmethod
    def fit(
        cls,
        autoencoder: ScoreAutoencoder,
        scores: Floats,
        mixture: MixtureCopula | None,
        seed: int,
        df: float = INPUT_DF,
        validation_count: int = 0,
    ) -> Self:
        """Fit the prior and the noise to `scores`.

        The paper's prior is not used, because decoded draws from it have the wrong tails. A network
        can memorize a small table, so the noise is at least its error on the first
        `validation_count` rows, on which it was not trained.
        """
        rng, model, link = np.random.default_rng(seed), autoencoder.model, autoencoder.link
        inputs = link.forward(scores[:MAX_LATENT_ROWS])
        with use_seed(seed):
            latents = encode_in_blocks(model, inputs, sample=True)
        copula = cls(model, fit_latent_mixture(latents, rng), np.ones(1), df, link, seed, mixture)
        errors = (inputs - decode_in_blocks(model, latents)) / copula._compute_noise_scale(latents)
        variance = np.square(errors).mean(0)
        if validation_count:
            variance = np.maximum(variance, np.square(errors[:validation_count]).mean(0))
        copula = replace(copula, noise_std=np.sqrt(variance) + 1e-6)
        return replace(copula, link=copula._calibrate_link(rng))

    @cached_property
    def surrogate(self) -> MixtureCopula:
        """`mixture`, or for a model of format 1, a mixture fitted to this copula's samples."""
        if self.mixture:
            return self.mixture
        rng = np.random.default_rng(self.seed)
        samples = ScoreIntervals.from_points(self.sample(SURROGATE_ROWS, rng))
        return MixtureCopula.fit(samples, np.zeros(len(self.noise_std), bool), None, rng)

    def sample(self, row_count: int, rng: np.random.Generator) -> Floats:
        return self.link.inverse(self._sample_outputs(row_count, rng))

    def sample_conditional_scores(
        self, intervals: ScoreIntervals, draw_count: int, rng: np.random.Generator
    ) -> Floats:
        return self.surrogate.sample_conditional_scores(intervals, draw_count, rng)

    def estimate_scores(self, intervals: ScoreIntervals) -> Floats:
        if intervals.missing.any():
            return self.surrogate.estimate_scores(intervals)
        return intervals.compute_quantile(0.5)

    def log_prob(self, intervals: ScoreIntervals) -> Floats:
        use_surrogate = self._find_surrogate_rows(intervals)
        result = np.empty(len(use_surrogate))
        if use_surrogate.any():
            result[use_surrogate] = self.surrogate.log_prob(intervals.select_cells(use_surrogate))
        others = self.link.transform_intervals(intervals.select_cells(~use_surrogate))
        result[~use_surrogate] = self._estimate_log_evidence(others)
        return result

    def _find_surrogate_rows(self, intervals: ScoreIntervals) -> Mask:
        """Return the rows that `surrogate` scores, instead of the network."""
        return intervals.missing.any(1)

    def _calibrate_link(self, rng: np.random.Generator) -> Link:
        """Return the link to the sample quantiles of w, whose marginals are not exactly t."""
        sample_count = min(CALIBRATION_ROWS, CALIBRATION_VALUES // len(self.noise_std))
        max_score = -ndtri(20 / sample_count)
        knots = np.linspace(-max_score, max_score, CALIBRATION_KNOTS)
        ranks = (ndtr(knots) * sample_count).astype(int)
        quantiles = np.sort(self._sample_outputs(sample_count, rng).T)[:, ranks]
        # Beyond the samples, the quantiles grow as those of the t distribution.
        tail_knots = np.linspace(max_score, 8, 20)[1:]
        tail_quantiles = convert_to_t_scores(tail_knots, INPUT_DF)
        tail_ratios = tail_quantiles / convert_to_t_scores(knots[-1:], INPUT_DF)
        min_quantile, median, max_quantile = (
            quantiles[:, [index]] for index in (0, CALIBRATION_KNOTS // 2, -1)
        )
        lower = min_quantile + (min_quantile - median) * (tail_ratios - 1)[::-1]
        upper = max_quantile + (max_quantile - median) * (tail_ratios - 1)
        knots = np.concatenate([-tail_knots[::-1], knots, tail_knots])
        return Link(knots, np.hstack([lower, quantiles, upper]))

    def _estimate_log_evidence(self, intervals: ScoreIntervals) -> Floats:
        """Return log mean p(w|z) p(z) / q(z), with a t proposal q fitted to each row."""
        # All rows use the same draws, so a row's score does not depend on its index. Their errors
        # are then correlated, and quasi-random draws keep them small.
        m = self.prior.dimension
        sobol = stats.qmc.Sobol(m + 1, seed=self.seed)
        uniforms = sobol.random(self.IMPORTANCE_SAMPLES).clip(1e-9, 1 - 1e-9)
        radii = np.sqrt(PROPOSAL_DF / stats.chi2.ppf(uniforms[:, :1], PROPOSAL_DF))
        draws = radii * ndtri(uniforms[:, 1:])
        log_proposal = stats.multivariate_t.logpdf(draws, np.zeros(m), df=PROPOSAL_DF)

        result = intervals.log_jacobian.sum(1) - np.log(len(draws))
        for rows in iterate_blocks(self.model, len(result), len(draws)):
            block = intervals.select_cells(rows)
            mode, cholesky = self._approximate_posterior(block)
            latents = mode[:, None] + draws @ cholesky.mT
            outputs = run_decoder(self.model, latents)
            std = self.noise_std * self._compute_noise_scale(latents)
            low, high = ((edge[:, None] - outputs) / std for edge in block[:2])
            is_point = (block.low == block.high)[:, None]
            log_likelihood = compute_log_normal_mass(low, high) - is_point * np.log(std)
            log_joint = log_likelihood.sum(2) + self.prior.log_prob(latents)
            result[rows] += logsumexp(log_joint - log_proposal, 1) + np.linalg.slogdet(cholesky)[1]
        return result

    def _approximate_posterior(self, intervals: ScoreIntervals) -> tuple[Floats, Floats]:
        """Return the mode of p(z|w) and its covariance's Cholesky factor, by Gauss–Newton.

        It starts from the encoder, whose diagonal posterior is too inaccurate in many dimensions.
        """
        target, mass = intervals.compute_quantile(0.5), ndtr(intervals.high) - ndtr(intervals.low)
        interval_variance = np.minimum(
            np.square(intervals.high - intervals.low) / 12,
            MIN_TRUNCATED_VARIANCE + (1 - MIN_TRUNCATED_VARIANCE) * mass**2,
        )
        mode, log_scale = (
            x.numpy() for x in self.model.compute_normalized_posterior(torch.tensor(target))
        )
        noise_variance = np.square(self.noise_std * self._compute_noise_scale(mode))
        precision = ~intervals.missing / (noise_variance + interval_variance)

        # Central differences, since a ReLU network's gradient at one point is not representative.
        steps = np.maximum(np.exp(log_scale), MIN_DIFFERENCE_STEP)[:, :, None]
        shifts = steps * np.eye(mode.shape[1])
        forward, backward = (run_decoder(self.model, mode[:, None] + x) for x in (shifts, -shifts))
        jacobian = (forward - backward) / (2 * steps)
        weighted = jacobian * precision[:, None]
        prior_mean, prior_precision = self._prior_moments
        covariance = np.linalg.inv(weighted @ jacobian.mT + prior_precision)
        for _ in range(2):
            gradient = np.einsum("rmn,rn->rm", weighted, target - run_decoder(self.model, mode))
            gradient -= (mode - prior_mean) @ prior_precision
            mode = mode + np.einsum("rij,rj->ri", covariance, gradient)
        return mode, np.linalg.cholesky(covariance)

    @cached_property
    def _prior_moments(self) -> tuple[Floats, Floats]:
        """The prior's mean and precision."""
        mean, scatter = self.prior.compute_moments()
        return mean, np.linalg.inv(scatter).astype(np.float64)

    def _compute_noise_scale(self, latents: Floats) -> Floats:
        mean, precision = self._prior_moments
        distances = (((latents - mean) @ precision) * (latents - mean)).sum(-1, keepdims=True)
        return np.sqrt((self.df + distances) / (self.df + self.prior.dimension))

    def _sample_outputs(self, row_count: int, rng: np.random.Generator) -> Floats:
        latents = self.prior.sample(row_count, rng)
        outputs = decode_in_blocks(self.model, latents)
        std = self.noise_std * self._compute_noise_scale(latents)
        return outputs + std * rng.standard_normal(outputs.shape)


@dataclass(frozen=True)
class VaeCopula(NeuralCopula):
    """A neural copula in which every result derives from the network, for `method="vae"`.

    The network's conditional distributions have no closed form, so `mixture` approximates them: it
    is fitted to the network's outputs instead of to the table.
    """

    IMPORTANCE_SAMPLES: ClassVar[int] = 512  # missing values and labels make the weights uneven

    @classmethod
    def train_with_autoencoder(
        cls, scores: Floats, missing: Mask, latent_size: int, config: FitConfig
    ) -> tuple[Self, ScoreAutoencoder]:
        """Train one network for both, on `scores` whose `missing` cells have been imputed."""
        validation_count = count_validation_rows(len(scores))
        train = scores[validation_count:]
        trained = ScoreAutoencoder.fit_pca(train, latent_size, config).train_copy(train, config)
        copula = cls.fit(trained, scores, None, config.seed, config.objective.nu, validation_count)
        # The scores of an incomplete column are not normal, so its calibration is undone.
        link, dimension = copula.link, scores.shape[1]
        link.values[find_incomplete_columns(missing)] = convert_to_t_scores(link.knots, INPUT_DF)

        rng = np.random.default_rng([config.seed, 2])
        outputs = copula._sample_outputs(max(SURROGATE_ROWS, MIN_ROWS_PER_COLUMN * dimension), rng)
        group = Group(np.arange(dimension), fit_latent_mixture(outputs, rng), link)
        return replace(copula, mixture=MixtureCopula(dimension, [group])), trained

    @override
    def _find_surrogate_rows(self, intervals: ScoreIntervals) -> Mask:
        low, high, _ = intervals
        wide_counts = (ndtr(high) - ndtr(low) > MIN_WIDE_MASS).sum(1)
        is_extreme = (np.maximum(low, -high) > MAX_NETWORK_SCORE).any(1)
        return is_extreme | (wide_counts > MAX_WIDE_INTERVALS) | (intervals.missing.mean(1) > 0.5)
