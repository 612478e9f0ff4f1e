"""Mixtures of multivariate t distributions, and EM for interval-censored rows.

A component is the paper's joint distribution for p = 2 and a linear decoder. One Gamma variable
scales all coordinates of a row, which produces tail dependence.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, gammaln

from paretovae._support.arrays import Floats
from paretovae.tabular.intervals import (
    Indices,
    Link,
    Mask,
    ScoreIntervals,
    draw_uniforms,
    invert_truncated_normal,
)

MIN_LOG_PROBABILITY = -40.0  # smaller probabilities would become subnormal, which is slow
NORMAL_DF = 1e14  # represents a normal component
MIN_DF, MAX_DF = 2.0, 200.0
DF_MULTIPLIERS = np.array([1.0, 0.75, 1 / 0.75])
DF_UPDATE_PERIOD = 3  # in EM steps; with few columns this update dominates the cost
RIDGE = 2e-6  # above float32 rounding, so that duplicate columns leave a scatter invertible
MIN_RESAMPLED_WIDTH = 0.25  # in conditional standard deviations of the score


@dataclass(frozen=True)
class TMixture:
    """In component k, (w − means[k]) @ whitening[k] is standard t with df[k] degrees of freedom."""

    weights: Floats
    means: Floats
    whitening: Floats
    df: Floats

    @classmethod
    def from_scatters(cls, weights: Floats, means: Floats, scatters: Floats, df: Floats) -> Self:
        return cls(weights, means, np.linalg.inv(np.linalg.cholesky(scatters)).mT, df)

    @classmethod
    def from_mixtures(cls, mixtures: Sequence[Self], weights: Floats) -> Self:
        pairs = zip(weights, mixtures, strict=True)
        return cls(
            np.concatenate([weight * mixture.weights for weight, mixture in pairs]),
            np.concatenate([mixture.means for mixture in mixtures]),
            np.concatenate([mixture.whitening for mixture in mixtures]),
            np.concatenate([mixture.df for mixture in mixtures]),
        )

    @property
    def dimension(self) -> int:
        return self.means.shape[1]

    @cached_property
    def scatter_roots(self) -> Floats:
        return np.linalg.inv(self.whitening).astype(float)

    @cached_property
    def scatters(self) -> Floats:
        return self.scatter_roots.mT @ self.scatter_roots

    @cached_property
    def precisions(self) -> Floats:
        return self.whitening @ self.whitening.mT

    @cached_property
    def log_coefficients(self) -> Floats:
        """log(weight/√det scatter) of each component."""
        return np.log(self.weights) + np.log(np.diagonal(self.whitening, 0, 1, 2)).sum(1)

    def compute_distances(self, points: Floats) -> Floats:
        """Return squared Mahalanobis distances, as (components, points) in the points' dtype."""
        distances = np.empty((len(self.weights), len(points)), points.dtype)
        means, matrices = (array.astype(points.dtype) for array in (self.means, self.whitening))
        for mean, whitening, out in zip(means, matrices, distances, strict=True):
            whitened = whitening.T @ (points - mean).T
            np.einsum("in,in->n", whitened, whitened, out=out)
        return distances

    def compute_log_joint(self, distances: Floats) -> Floats:
        """Return log(weight·density) of each component at these squared distances."""
        log_joint = compute_t_log_density(distances, self.df[:, None], self.dimension)
        log_joint += self.log_coefficients[:, None].astype(log_joint.dtype)
        return log_joint

    def compute_responsibilities(self, distances: Floats) -> Floats:
        responsibilities = self.compute_log_joint(distances)
        normalize_logits(responsibilities)
        return responsibilities

    def compute_moments(self) -> tuple[Floats, Floats]:
        """Return the mean and the total scatter, within and between the components."""
        mean = self.weights @ self.means
        offsets = self.means - mean
        scatters = self.scatters + offsets[:, :, None] * offsets[:, None]
        return mean, np.tensordot(self.weights, scatters, 1)

    def log_prob(self, points: Floats) -> Floats:
        """Return the log-density of points with any batch shape."""
        distances = self.compute_distances(points.reshape(-1, self.dimension))
        return normalize_logits(self.compute_log_joint(distances)).reshape(points.shape[:-1])

    def sample(self, point_count: int, rng: np.random.Generator) -> Floats:
        components = rng.choice(len(self.weights), point_count, p=self.weights)
        points = rng.standard_normal((point_count, self.dimension))
        is_heavy = self.df[components] < NORMAL_DF
        df, radii = self.df[components[is_heavy]], np.ones(point_count)
        radii[is_heavy] = np.sqrt(df / rng.chisquare(df))
        points *= radii[:, None]
        for k, (mean, root) in enumerate(zip(self.means, self.scatter_roots, strict=True)):
            rows = np.flatnonzero(components == k)
            points[rows] = mean + points[rows] @ root
        return points

    def prune_components(self, min_weight: float) -> Self:
        is_retained = self.weights >= min(min_weight, self.weights.max())
        weights = self.weights[is_retained] / self.weights[is_retained].sum()
        return type(self)(
            weights, self.means[is_retained], self.whitening[is_retained], self.df[is_retained]
        )


@dataclass(frozen=True)
class Prior:
    """The shrinkage target for components with few rows.

    Attributes:
        target: one t distribution. Each scatter is shrunk towards a multiple of its scatter.
        pseudo_count: the weight of the target, in rows.
        factor_count: if set, each scatter is a diagonal matrix plus one of this rank.
    """

    target: TMixture
    pseudo_count: float
    factor_count: int | None = None


class CensoredRows:
    """Linked scores in which each interval contains a point that stochastic EM resamples.

    Points drawn once and independently would attenuate the dependence, so each EM step makes one
    Gibbs sweep under the current mixture.
    """

    def __init__(self, intervals: ScoreIntervals, scores: Floats, link: Link) -> None:
        self.points = np.asfortranarray(link.forward(scores))
        is_wide = find_wide_intervals(intervals, scores)
        self.censored_rows = np.flatnonzero(is_wide.any(1))
        self.censored_columns = []
        for j in np.flatnonzero(is_wide.any(0)):
            rows, column_link = np.flatnonzero(is_wide[:, j]), Link(link.knots, link.values[[j]])
            low, high = (column_link.forward(edge[rows, j, None])[:, 0] for edge in intervals[:2])
            self.censored_columns.append((j, rows, low, high))

    def resample_points(
        self,
        mixture: TMixture,
        responsibilities: Floats,
        distances: Floats,
        rng: np.random.Generator,
    ) -> None:
        """Draw each row's component and Gamma scale, and then its conditionally normal points."""
        row_count, censored = len(self.points), self.censored_rows
        components, radii = np.zeros(row_count, np.intp), np.ones(row_count)
        uniforms = rng.random(len(censored))
        components[censored] = sample_categorical(responsibilities[:, censored], uniforms)
        df = mixture.df[components[censored]]
        squared_scale = df + distances[components[censored], censored]
        radii[censored] = np.sqrt(squared_scale / rng.chisquare(df + mixture.dimension))
        for j, rows, low, high in self.censored_columns:
            diagonal, k = mixture.precisions[:, j, j], components[rows]
            slopes = mixture.precisions[:, j] / diagonal[:, None]
            if len(rows) > row_count / 8:  # a gather would cost more than the full product
                residual = (slopes @ self.points.T)[k, rows]
            else:
                residual = np.einsum("ri,ri->r", slopes[k], self.points[rows])
            mean = self.points[rows, j] - residual + (slopes * mixture.means).sum(1)[k]
            scale, levels = radii[rows] * (diagonal**-0.5)[k], draw_uniforms(rng, len(rows))
            noise, _ = invert_truncated_normal((low - mean) / scale, (high - mean) / scale, levels)
            self.points[rows, j] = mean + scale * noise


def find_wide_intervals(intervals: ScoreIntervals, scores: Floats) -> Mask:
    """Return the intervals within which the other columns are informative."""
    subset = scores[: 2_000 + 4 * scores.shape[1]]
    covariance = (subset.T @ subset + np.eye(subset.shape[1])) / max(len(subset), 1)
    conditional_std = np.diag(np.linalg.inv(covariance)) ** -0.5
    return intervals.high - intervals.low > MIN_RESAMPLED_WIDTH * conditional_std


def run_em(
    mixture: TMixture,
    rows: CensoredRows,
    prior: Prior,
    steps: int,
    rng: np.random.Generator,
    fit_df: bool = True,
) -> TMixture:
    """Run EM from `mixture`. If points are resampled, average the last third of the iterates."""
    iterates = []
    for step in range(steps):
        points: NDArray[Any] = rows.points.astype(np.float32)
        distances, df = mixture.compute_distances(points), mixture.df
        responsibilities = mixture.compute_responsibilities(distances)
        if fit_df and step % DF_UPDATE_PERIOD == DF_UPDATE_PERIOD - 1:
            df = _update_df(mixture, responsibilities, distances, prior.target.df[0])
        nu = df[:, None].astype(np.float32)
        weights = responsibilities * (nu + mixture.dimension) / (nu + distances)
        updated = run_m_step(points, responsibilities, weights, df, prior)
        if rows.censored_columns:
            rows.resample_points(mixture, responsibilities, distances, rng)
            if 3 * step >= 2 * steps:
                iterates.append((updated.weights, updated.means, updated.scatters, updated.df))
        mixture = updated
    if iterates:
        return TMixture.from_scatters(*(np.mean(x, 0) for x in zip(*iterates, strict=True)))
    return mixture


def run_m_step(
    points: Floats, responsibilities: Floats, weights: Floats, df: Floats, prior: Prior
) -> TMixture:
    """Fit the components. `weights` are the responsibilities times the expected Gamma variable."""
    dimension = points.shape[1]
    counts, totals = responsibilities.sum(1).astype(float) + 1e-9, weights.sum(1) + 1e-9
    means = weights @ points / totals[:, None]
    # Dividing by the total weight instead of the count has the same fixed point, and is faster.
    grams = [_compute_gram(points - mean, w) for mean, w in zip(means, weights, strict=True)]
    scatters = np.array(grams, float) / totals[:, None, None]
    scatters = (scatters + scatters.mT) / 2
    scales = np.einsum("kij,ij->k", scatters, prior.target.precisions[0]) / dimension
    scales = (counts * scales + 1) / (counts + 1)
    shrinkage = (prior.pseudo_count / (counts + prior.pseudo_count))[:, None, None]
    scatters += shrinkage * (scales[:, None, None] * prior.target.scatters - scatters)
    scatters += RIDGE * np.eye(dimension) * (1e-3 + scatters * np.sqrt(dimension))
    if prior.factor_count is not None and prior.factor_count < dimension - 1:
        scatters = np.stack([fit_factor_model(matrix, prior.factor_count) for matrix in scatters])
    return TMixture.from_scatters(counts / counts.sum(), means.astype(float), scatters, df)


def fit_factor_model(scatter: Floats, factor_count: int, steps: int = 3) -> Floats:
    """Approximate `scatter` by a low-rank plus a diagonal matrix, by Lawley's equations."""
    variances = np.diag(scatter)
    if not factor_count:
        return np.diag(variances)
    uniquenesses = variances / 2
    for _ in range(steps):
        std = np.sqrt(uniquenesses)
        eigenvalues, eigenvectors = np.linalg.eigh(scatter / np.outer(std, std))
        factor_scales = np.sqrt((eigenvalues[-factor_count:] - 1).clip(0))
        loadings = std[:, None] * eigenvectors[:, -factor_count:] * factor_scales
        uniquenesses = np.maximum(variances - np.square(loadings).sum(1), 1e-4 * variances)
    return loadings @ loadings.T + np.diag(uniquenesses)


def append_coordinates(mixture: TMixture, points: Floats, responses: Floats) -> TMixture:
    """Add `responses` by regression in each component. The marginal of `points` is unchanged."""
    distances, d = mixture.compute_distances(points), mixture.dimension
    responsibilities = mixture.compute_responsibilities(distances)
    weights = responsibilities * (mixture.df + d)[:, None] / (mixture.df[:, None] + distances)
    rows = np.hstack([points, responses])
    # Every row gets a small weight in every component, so that no component is empty.
    weights += weights.sum(0) * rows.shape[1] / len(rows) / 10
    means, scatters = [], []
    for weight, mean, scatter in zip(weights, mixture.means, mixture.scatters, strict=True):
        centre = weight @ rows / weight.sum()
        joint = _compute_gram(rows - centre, weight) / weight.sum() + 1e-5 * np.eye(rows.shape[1])
        slopes = np.linalg.solve(joint[:d, :d], joint[:d, d:])
        embedding = np.hstack([np.eye(d), slopes])
        means.append(centre + (mean - centre[:d]) @ embedding)
        scatters.append(embedding.T @ scatter @ embedding)
        scatters[-1][d:, d:] += joint[d:, d:] - joint[d:, :d] @ slopes
    return TMixture.from_scatters(mixture.weights, np.array(means), np.array(scatters), mixture.df)


def compute_t_log_density(distances: Floats, df: Floats, dimension: int) -> Floats:
    """Return log[Γ((ν+d)/2) / (Γ(ν/2)(νπ)^(d/2)) · (1 + distance/ν)^(−(ν+d)/2)]."""
    if dimension == 0:
        return np.zeros_like(distances)
    # The beta function is accurate at any ν, where two log-gammas would cancel.
    half_dimension, dtype = dimension / 2, distances.dtype
    log_normalizer = (
        gammaln(half_dimension)
        - betaln(df / 2, half_dimension)
        - half_dimension * np.log(np.pi * df)
    )
    result = distances * (1 / df).astype(dtype)
    # EM uses float32, in which log is ten times as fast as log1p.
    result = np.log(result + 1) if dtype == np.float32 else np.log1p(result)
    result *= (-(df + dimension) / 2).astype(dtype)
    result += log_normalizer.astype(dtype)
    return result


def normalize_logits(logits: Floats) -> Floats:
    """Apply softmax along the first axis in place, and return the log-sum-exp."""
    maximum = logits.max(0)
    logits -= maximum
    np.exp(np.maximum(logits, MIN_LOG_PROBABILITY, out=logits), out=logits)
    total = logits.sum(0)
    logits /= total
    return maximum + np.log(total)


def sample_categorical(probabilities: Floats, uniforms: Floats) -> Indices:
    """Invert the CDF along the first axis of `probabilities` at `uniforms`."""
    indices = np.zeros(np.broadcast_shapes(probabilities.shape[1:], uniforms.shape), np.intp)
    cumulative = np.zeros(probabilities.shape[1:], probabilities.dtype)
    for probability in probabilities[:-1]:
        cumulative += probability
        indices += cumulative < uniforms
    return indices


def _compute_gram(points: Floats, weights: Floats) -> Floats:
    return (points.T * weights) @ points


def _update_df(
    mixture: TMixture, responsibilities: Floats, distances: Floats, prior_df: float
) -> Floats:
    """Return the MAP choice among neighbouring ν, with the prior log ν ~ N(log `prior_df`, 1)."""
    candidates = np.clip(mixture.df * DF_MULTIPLIERS[:, None], MIN_DF, MAX_DF)
    log_posteriors = []
    for df in candidates:
        log_densities = compute_t_log_density(distances, df[:, None], mixture.dimension)
        log_likelihood = np.einsum("kn,kn->k", responsibilities, log_densities)
        log_posteriors.append(log_likelihood - np.log(df / prior_df) ** 2 / 2)
    return np.take_along_axis(candidates, np.argmax(log_posteriors, 0)[None], 0)[0]
