"""The default copula: independent groups of columns, each with a mixture of t distributions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc, eval_legendre, ndtr, ndtri

from paretovae._support.arrays import Floats
from paretovae.tabular import selection, truncated_t
from paretovae.tabular.intervals import (
    Indices,
    Link,
    Mask,
    ScoreIntervals,
    compute_log_normal_mass,
    draw_uniforms,
)
from paretovae.tabular.mixture import TMixture, append_coordinates

MAX_IGNORED_MISSING_FRACTION = 0.05
PAIR_SIGNIFICANCE = 0.05  # family-wise, for the dependence of two columns
GROUP_SIGNIFICANCE = 0.01  # for the dependence of one group on all other columns
MAX_RANK_FEATURES = 1_200


@dataclass(frozen=True)
class Group:
    """Columns whose scores, under `link`, follow `mixture`."""

    columns: Indices
    mixture: TMixture
    link: Link

    def transform_intervals(self, intervals: ScoreIntervals) -> ScoreIntervals:
        return self.link.transform_intervals(intervals.select_cells(np.s_[:, self.columns]))


@dataclass(frozen=True)
class MixtureCopula:
    """A distribution of normal scores. A column in no group is independent of all others.

    Attributes:
        validation_score: the mean log-likelihood of the validation rows, before the refit.
        gain: its improvement over a single t distribution for each group.
    """

    dimension: int
    groups: list[Group]
    validation_score: float = 0.0
    gain: float = 0.0

    @classmethod
    def fit(
        cls,
        intervals: ScoreIntervals,
        is_derived: Mask,
        factor_count: int | None,
        rng: np.random.Generator,
    ) -> Self:
        """Fit the copula. `is_derived` columns, such as totals, are regressed on the others."""
        groups, score, gain = [], 0.0, 0.0
        row_count, dimension = intervals.low.shape
        # `factor_count` limits the factors of the entire row, so it allows no partition.
        has_factor_limit = factor_count and factor_count < dimension
        partition = [np.arange(dimension)] if has_factor_limit else _partition_columns(intervals)
        for columns in partition:
            input_columns = columns[~is_derived[columns]]
            derived_columns = columns[is_derived[columns]]
            if len(columns) < 2 or not len(input_columns):
                continue
            input_intervals = intervals.select_cells(np.s_[:, input_columns])
            if len(input_columns) > 1:
                fit = selection.fit_mixture(input_intervals, factor_count, rng)
            else:
                fit = selection.fit_t_copula(input_intervals, rng)
            mixture, points = fit.mixture, fit.points
            if len(derived_columns):
                targets = intervals.select_cells(np.s_[:, derived_columns])
                link = Link(fit.link.knots, fit.link.values[:1].repeat(len(derived_columns), 0))
                levels = draw_uniforms(rng, *targets.low.shape)
                responses = link.forward(targets.compute_quantile(levels))
                is_complete = ~targets.missing.any(1)
                mixture = append_coordinates(mixture, points[is_complete], responses[is_complete])
                points = np.hstack([points, responses])
            columns = np.concatenate([input_columns, derived_columns])
            link = _fit_marginal_link(mixture, points, intervals.missing[:, columns])
            groups.append(Group(columns, mixture, link))
            score, gain = score + fit.validation_score, gain + fit.gain
        copula = cls(dimension, groups)
        validation_count = max(1, selection.count_validation_rows(row_count))
        validation = intervals.select_cells(slice(validation_count))
        score += copula._compute_ungrouped_log_prob(validation).mean()
        return replace(copula, validation_score=score, gain=gain)

    @classmethod
    def fit_t_copula(cls, intervals: ScoreIntervals, rng: np.random.Generator) -> Self:
        """Fit one t copula to all columns, as a baseline."""
        dimension = intervals.low.shape[1]
        if dimension == 1:
            return cls(dimension, [])
        fit = selection.fit_t_copula(intervals, rng)
        link = _fit_marginal_link(fit.mixture, fit.points, intervals.missing)
        return cls(dimension, [Group(np.arange(dimension), fit.mixture, link)])

    def log_prob(self, intervals: ScoreIntervals) -> Floats:
        log_probs = self._compute_ungrouped_log_prob(intervals)
        for group in self.groups:
            group_intervals = group.transform_intervals(intervals)
            log_probs += selection.compute_log_prob(group.mixture, group_intervals)
        return log_probs

    def sample(self, row_count: int, rng: np.random.Generator) -> Floats:
        scores = np.empty((row_count, self.dimension), order="F")
        ungrouped = self._ungrouped_columns
        scores[:, ungrouped] = rng.standard_normal((row_count, len(ungrouped)))
        for group in self.groups:
            scores[:, group.columns] = group.link.inverse(group.mixture.sample(row_count, rng))
        return scores

    def sample_conditional_scores(
        self, intervals: ScoreIntervals, draw_count: int, rng: np.random.Generator
    ) -> Floats:
        """Return `draw_count` consecutive rows of scores within each row's intervals."""
        repeated = intervals.select_cells(np.arange(len(intervals.low)).repeat(draw_count))
        scores, ungrouped = np.empty(repeated.low.shape), self._ungrouped_columns
        levels = draw_uniforms(rng, len(scores), len(ungrouped))
        scores[:, ungrouped] = repeated.select_cells(np.s_[:, ungrouped]).compute_quantile(levels)
        for group in self.groups:
            low, high, _ = group.transform_intervals(intervals)
            points = truncated_t.sample_truncated_points(group.mixture, low, high, draw_count, rng)
            scores[:, group.columns] = group.link.inverse(points.reshape(len(scores), -1))
        return scores.clip(repeated.low, repeated.high)

    def estimate_scores(self, intervals: ScoreIntervals) -> Floats:
        """Return each interval's median, and for a missing value its conditional median."""
        scores, missing = intervals.compute_quantile(0.5), intervals.missing
        for group in self.groups:
            rows = np.flatnonzero(missing[:, group.columns].any(1))
            if len(rows):
                low, high, _ = group.transform_intervals(intervals.select_cells(rows))
                points = truncated_t.find_central_points(group.mixture, low, high)
                cells = np.ix_(rows, group.columns)
                scores[cells] = np.where(missing[cells], group.link.inverse(points), scores[cells])
        return scores

    def _compute_ungrouped_log_prob(self, intervals: ScoreIntervals) -> Floats:
        low, high, log_jacobian = intervals.select_cells(np.s_[:, self._ungrouped_columns])
        return (compute_log_normal_mass(low, high) + log_jacobian).sum(1)

    @property
    def _ungrouped_columns(self) -> Indices:
        grouped = [column for group in self.groups for column in group.columns]
        return np.setdiff1d(np.arange(self.dimension), grouped)


def find_incomplete_columns(missing: Mask) -> Mask:
    """Return the columns whose `Marginal`, which describes their observed rows, may be biased."""
    return missing.mean(0) > MAX_IGNORED_MISSING_FRACTION


def _fit_marginal_link(mixture: TMixture, points: Floats, missing: Mask) -> Link:
    """Return the link to the mixture's marginals, under which each score is exactly normal.

    For an incomplete column, the mixture's marginal is refitted to the observed rows.
    """
    weights = mixture.weights[:, None].repeat(mixture.dimension, 1)
    means, scales = mixture.means.copy(), np.sqrt(np.diagonal(mixture.scatters, 0, 1, 2))
    incomplete_columns = np.flatnonzero(find_incomplete_columns(missing) & ~missing.all(0))
    if len(incomplete_columns):
        responsibilities = mixture.compute_responsibilities(mixture.compute_distances(points))
    for j in incomplete_columns:
        observed, x = responsibilities[:, ~missing[:, j]], points[~missing[:, j], j]
        mean, scale, df = means[:, j, None], scales[:, j, None], mixture.df[:, None]
        counts = observed.sum(1, keepdims=True) + 1  # the component itself is one pseudo-row
        for _ in range(10):
            row_weights = observed * (df + 1) / (df + np.square((x - mean) / scale))
            mean = ((row_weights @ x + means[:, j]) / (row_weights.sum(1) + 1))[:, None]
            sum_of_squares = (row_weights * np.square(x - mean)).sum(1) + scales[:, j] ** 2
            scale = np.sqrt(sum_of_squares[:, None] / counts)
        weights[:, j] = (observed.sum(1) + mixture.weights) / (len(x) + 1)
        means[:, j], scales[:, j] = mean[:, 0], scale[:, 0]
    return Link.from_mixtures(weights, means, scales, mixture.df)


def _partition_columns(intervals: ScoreIntervals) -> list[Indices]:
    """Return independent groups of columns, by testing correlations of rank polynomials.

    A joint fit would give independent groups tail dependence through their common scale, and would
    need a component for each pair of their components.
    """
    dimension, observed = intervals.low.shape[1], ~intervals.missing
    ranks = ndtr(intervals.low) + ndtr(intervals.high) - 1
    degrees = np.arange(1, np.clip(MAX_RANK_FEATURES // dimension, 2, 4) + 1)
    features = np.stack([eval_legendre(degree, ranks).astype(np.float32) for degree in degrees], 1)
    features -= (features * observed[:, None]).sum(0) / np.maximum(observed.sum(0), 1)
    features = (features * observed[:, None]).reshape(len(ranks), -1)
    features[np.abs(features) < 1e-5] = 0  # the rounding error of a constant column
    squares = np.square(features)
    z = (features.T @ features) / np.sqrt(squares.T @ squares + 1e-20)
    z = z.reshape(len(degrees), dimension, len(degrees), dimension)

    test_count = len(degrees) ** 2 * dimension**2 / 2
    critical_value = -ndtri(PAIR_SIGNIFICANCE / test_count / 2)
    _, labels = connected_components(np.abs(z).max((0, 2)) > critical_value)
    # Many weak correlations can be jointly significant where no single one is.
    gram = features[:, :dimension].T @ features[:, :dimension]
    r_squared = np.square(gram) / (np.outer(np.diag(gram), np.diag(gram)) + 1e-20)
    merged_labels, total_r_squared = [], r_squared.sum()
    for label in range(labels.max() + 1):
        is_member = labels == label
        statistics = np.square(z[0, :, 0][is_member][:, ~is_member])
        # Correlated columns give redundant evidence, which reduces the degrees of freedom.
        within_r_squared = r_squared[is_member][:, is_member].sum()
        outside_r_squared = total_r_squared - 2 * r_squared[is_member].sum() + within_r_squared
        inflation = max(1, within_r_squared * outside_r_squared / max(statistics.size, 1))
        p_value = chdtrc(statistics.size / inflation, statistics.sum() / inflation)
        if statistics.size and p_value < GROUP_SIGNIFICANCE:
            merged_labels.append(label)
    if merged_labels:
        target_label = merged_labels[0] if len(merged_labels) > 1 else np.bincount(labels).argmax()
        labels[np.isin(labels, merged_labels)] = target_label
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]
