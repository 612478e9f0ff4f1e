"""The endpoints of a marginal distribution: a cap, a truncation or a generalised Pareto tail.

`fit_endpoint` fits the upper endpoint. The lower one is the upper endpoint of the negated column.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from paretovae._support.arrays import Floats
from paretovae.tabular.histogram import MIN_ATOM_COUNT, compute_bin_edge, find_cluster_starts
from paretovae.tabular.intervals import Indices, Mask

MIN_SHAPE_EXCESSES = 10  # with fewer distinct excesses the tail is exponential
MAX_SHAPE = 2.5  # tail index 0.4, so that one outlier cannot make samples overflow
MIN_POOLED_TAILS = 5  # fewer tails cannot estimate the variance of their shapes
MIN_EXCESSES, MAX_EXCESSES, MAX_TAIL_FRACTION = 50, 5_000, 0.15
# Deviance that the outermost values may lose when the threshold is lowered. Between two correct
# fits it is at most χ² with two degrees of freedom, of which this is the 90% quantile.
MAX_DEVIANCE = 4.6
MIN_SCALE_STEPS = 5  # a tail whose scale spans fewer grid steps is too discrete to extend
# The shape is −1 where a density is truncated, and about −0.15 in a normal sample.
TRUNCATED_SHAPE, NORMAL_SHAPE = -0.4, -0.2
MARGIN_VALUES = 8  # the range of this many outermost values bounds the distance to a truncation
TRUNCATED_TAIL_COUNT = 0.25  # pseudo-count above the maximum of a truncated column
MAX_DECADE_MARGIN = 0.1  # of a power of ten; a larger margin often contains one by coincidence
MIN_EXPECTED_COUNT = 4  # at the next integer, for its absence to indicate a cap: e⁻⁴ < 2%


@dataclass(frozen=True)
class Tail:
    """P(excess > e) = mass · (1 + shape·e/scale)^(−1/shape). The tail index is 1/shape.

    Attributes:
        sign: 1 for the upper tail, −1 for the lower.
        bound: an asymptote, such as 0 for a positive column. The excess is then logarithmic.
    """

    sign: int
    threshold: float
    mass: float
    bound: float | None
    scale: float = 1.0
    shape: float = 0.0

    def fit(self, exceedances: Floats, can_be_heavy: bool) -> Self:
        """Return a copy with the scale and shape of `exceedances`, the values past `threshold`."""
        excess = np.sort(self.compute_excess(exceedances))
        # A negative shape would bound the tail, and no sample could exceed the observed maximum.
        if can_be_heavy and np.count_nonzero(np.diff(excess)) >= MIN_SHAPE_EXCESSES - 1:
            scale, shape = fit_generalised_pareto(excess)
            if shape > 0:
                return replace(self, scale=scale, shape=shape).replace_shape(min(shape, MAX_SHAPE))
        return replace(self, scale=float(excess.mean()), shape=0.0)

    def replace_shape(self, shape: float) -> Self:
        """Keep scale·(1 + shape), whose estimate is orthogonal to that of the shape."""
        return replace(self, scale=self.scale * (1 + self.shape) / (1 + shape), shape=shape)

    def is_exceedance(self, x: Floats) -> Mask:
        return self.sign * x > self.sign * self.threshold

    def compute_excess(self, x: Floats) -> Floats:
        if self.bound is None:
            return self.sign * (x - self.threshold)
        return -np.log(np.maximum((x - self.bound) / (self.threshold - self.bound), 0))

    def compute_log_survival(self, x: Floats) -> Floats:
        e = self.compute_excess(x) / self.scale
        return np.log(self.mass) - (np.log1p(self.shape * e) / self.shape if self.shape else e)

    def log_prob(self, x: Floats) -> Floats:
        inverse_hazard = self.scale + self.shape * self.compute_excess(x)
        if self.bound is not None:
            inverse_hazard = inverse_hazard * np.abs(x - self.bound)
        return self.compute_log_survival(x) - np.log(inverse_hazard)

    def compute_quantile(self, log_survival: Floats) -> Floats:
        hazard = np.minimum(np.log(self.mass) - log_survival, 100)
        e = self.scale * (np.expm1(self.shape * hazard) / self.shape if self.shape else hazard)
        if self.bound is None:
            return self.threshold + self.sign * e
        return self.bound + (self.threshold - self.bound) * np.exp(-np.minimum(e, 300))


class Limit(NamedTuple):
    """An upper limit: a bound from the user, or zero for a column that never changes sign."""

    position: float
    is_explicit: bool


class Endpoint(NamedTuple):
    """The histogram's last edge, and the tail beyond it, whose `mass` is still a row count."""

    edge: float
    tail: Tail | None = None

    def flip_sign(self) -> "Endpoint":
        if (tail := self.tail) is not None:
            bound = None if tail.bound is None else -tail.bound
            tail = replace(tail, sign=-1, threshold=-tail.threshold, bound=bound)
        return Endpoint(-self.edge, tail)


def fit_endpoint(
    values: Floats,
    counts: Indices,
    is_atom: Mask,
    half_step: float,
    limit: Limit | None,
    decade: float,
) -> Endpoint:
    """Fit the upper endpoint. `decade` is the position of the next power of ten."""
    maximum = float(values[-1] + half_step)
    is_capped = is_atom[-1] or (half_step and _has_integer_cap(values, counts))
    if is_capped or (limit and maximum >= limit.position) or np.count_nonzero(~is_atom) < 2:
        return Endpoint(maximum)

    endpoint = _fit_open_endpoint(values[~is_atom], counts[~is_atom], half_step, limit, decade)
    last_atom = int(np.flatnonzero(is_atom).max(initial=0))
    if endpoint.tail is None or not is_atom[last_atom] or values[last_atom] < endpoint.edge:
        return endpoint
    # The tail starts after the last atom. Above any threshold it is again generalised Pareto.
    tail, edge = endpoint.tail, _compute_threshold(values, last_atom + 1, half_step)
    scale = tail.scale + tail.shape * float(tail.compute_excess(np.array(edge)))
    mass = float(counts[last_atom + 1 :].sum())
    return Endpoint(edge, replace(tail, threshold=edge, mass=mass, scale=scale))


def fit_generalised_pareto(excess: Floats) -> tuple[float, float]:
    """Return (scale, shape) of sorted excesses, by the estimator of Zhang and Stephens (2009).

    It averages θ = shape/scale over a grid, weighted by the profile likelihood. Unlike maximum
    likelihood it needs no optimiser, and is stable with a few dozen points.
    """
    n = len(excess)
    grid_size = 20 + int(np.sqrt(n))
    quartile = excess[int(n / 4 + 0.5) - 1]
    offsets = np.sqrt(grid_size / (np.arange(grid_size) + 0.5)) - 1
    thetas = offsets / (3 * quartile) - 1 / excess[-1]
    thetas = thetas[thetas != 0]
    shapes = np.log1p(thetas[:, None] * excess).mean(1)
    theta = thetas @ softmax(n * (np.log(thetas / shapes) - shapes))
    shape = np.log1p(theta * excess).mean()
    return float(shape / theta), float(shape)


def shrink_shapes(tails: Sequence[Tail], excess_counts: Floats) -> list[Tail]:
    """Shrink the shapes of several columns' tails towards their mean, by empirical Bayes.

    Among thirty similar columns the largest estimate is biased upwards, and its samples would far
    exceed the data. A shape moves by at most 1.5 standard errors, which preserves outliers.
    """
    if len(tails) < MIN_POOLED_TAILS:
        return list(tails)
    shapes = np.array([tail.shape for tail in tails])
    variances = (1 + shapes) ** 2 / excess_counts
    # Dependent columns have correlated errors, so their shapes vary less than `variances` implies.
    prior_variance = max(shapes.var(ddof=1) - variances.mean() / 2, 0)
    weights = 1 / (prior_variance + variances.mean() * excess_counts.mean() / excess_counts)
    mean = np.average(shapes, weights=weights)
    shift = (mean - shapes) * variances / (variances + prior_variance)
    shapes = shapes + np.clip(shift, -1.5 * np.sqrt(variances), 1.5 * np.sqrt(variances))
    return [tail.replace_shape(float(shape)) for tail, shape in zip(tails, shapes, strict=True)]


def _compute_threshold(values: Floats, start: int, half_step: float) -> float:
    """Return a threshold just below `values[start]`."""
    edge = compute_bin_edge(values[start - 1], values[start], half_step)
    return float(min(edge, np.nextafter(values[start], -np.inf)))


def _fit_open_endpoint(
    values: Floats, counts: Indices, half_step: float, limit: Limit | None, decade: float
) -> Endpoint:
    counts_above = counts[::-1].cumsum()[::-1]
    # A tail lies within the outer half of the last cluster.
    cluster_size = counts_above[find_cluster_starts(values, half_step).max(initial=0)]
    row_count, min_start = counts_above[0], np.searchsorted(-counts_above, -cluster_size / 2)

    def fit_tail(tail_size: float) -> tuple[Tail, Floats]:
        start = int(np.clip(np.searchsorted(-counts_above, -tail_size), min_start, len(values) - 1))
        threshold = _compute_threshold(values, start, half_step)
        exceedances = values[start:].repeat(counts[start:])
        tail = Tail(1, threshold, float(len(exceedances)), limit.position if limit else None)
        return tail.fit(exceedances, can_be_heavy=limit is None or limit.is_explicit), exceedances

    tail_size = max(np.sqrt(row_count), min(MIN_EXCESSES, row_count / 8))
    tail, outermost = fit_tail(tail_size)
    if len(np.unique(outermost)) < MIN_SHAPE_EXCESSES:
        return Endpoint(tail.threshold, _fit_geometric_tail(tail, outermost) if half_step else tail)
    if _is_truncated(outermost - tail.threshold):
        return _fit_truncated_endpoint(outermost, half_step, limit, decade)

    # More excesses reduce the shape's variance, so the size doubles while the outermost still fit.
    threshold = tail.threshold
    baseline = _compute_log_likelihood(tail, threshold, outermost)
    while (tail_size := 2 * tail_size) <= min(MAX_TAIL_FRACTION * row_count, MAX_EXCESSES):
        candidate, _ = fit_tail(tail_size)
        deviance = 2 * (baseline - _compute_log_likelihood(candidate, threshold, outermost))
        scale = _get_linear_scale(candidate)
        if deviance > MAX_DEVIANCE or scale < 2 * half_step * MIN_SCALE_STEPS:
            break
        if not candidate.shape and scale > _get_linear_scale(tail):
            break  # a light tail's hazard increases, so a lower threshold would inflate its scale
        tail = candidate
    return Endpoint(tail.threshold, tail)


def _has_integer_cap(values: Floats, counts: Indices) -> bool:
    """Return whether the maximum is so frequent that the next integer would have been observed."""
    last_count, previous_count = counts[-1], counts[-2]
    if (
        last_count >= MIN_ATOM_COUNT
        and last_count**2 / max(previous_count, last_count) >= MIN_EXPECTED_COUNT
    ):
        return True
    # Ratings decay towards their maximum as counts do, but their minimum is not their mode.
    is_rating = values[0] != 0 and counts[0] < counts.max()
    return bool(is_rating and last_count >= max(MIN_ATOM_COUNT, 0.01 * counts.sum()))


def _is_truncated(excess: Floats) -> bool:
    _, shape = fit_generalised_pareto(excess)
    return bool(shape < min(TRUNCATED_SHAPE, NORMAL_SHAPE - 2 / np.sqrt(len(excess))))


def _fit_truncated_endpoint(
    outermost: Floats, half_step: float, limit: Limit | None, decade: float
) -> Endpoint:
    """Truncate at a limit or a power of ten within the margin, or else add an exponential tail.

    Samples then exceed the maximum of n rows about once in 4n rows.
    """
    maximum = float(outermost[-1] + half_step)
    margin = max(float(outermost[-1] - outermost[-MARGIN_VALUES]), 2 * half_step)
    margin = margin or abs(maximum) * 1e-9
    if margin > MAX_DECADE_MARGIN * abs(decade):
        decade = np.inf
    if (nearest_limit := min(decade, limit.position if limit else np.inf)) <= maximum + margin:
        return Endpoint(max(nearest_limit, maximum))
    bound = limit.position if limit else None
    scale = margin / 3 / (1 if bound is None else bound - maximum)
    return Endpoint(maximum, Tail(1, maximum, TRUNCATED_TAIL_COUNT, bound, scale))


def _fit_geometric_tail(tail: Tail, exceedances: Floats) -> Tail:
    mean_steps = (np.floor(exceedances - tail.threshold).sum() + 0.5) / len(exceedances)
    scale = 1 / np.log1p(1 / mean_steps)
    return replace(tail, scale=float(scale * tail.scale / _get_linear_scale(tail)))


def _get_linear_scale(tail: Tail) -> float:
    """Return the scale at the threshold in the column's units, also for a logarithmic excess."""
    return tail.scale * (1 if tail.bound is None else tail.bound - tail.threshold)


def _compute_log_likelihood(tail: Tail, threshold: float, exceedances: Floats) -> float:
    """Return the log-likelihood of `exceedances`, conditional on exceeding `threshold`."""
    return float(
        (tail.log_prob(exceedances) - tail.compute_log_survival(np.array(threshold))).sum()
    )
