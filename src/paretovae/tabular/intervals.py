"""Cells as intervals of normal scores Φ⁻¹(F(x)), and monotone transforms of those scores.

Scores do not depend on a column's units or tails. A continuous value is a point. A count, a label,
an atom or a range covers an interval, and a missing value covers the real line.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtr, ndtri, stdtr, stdtrit

from paretovae._support.arrays import Floats

type Mask = NDArray[np.bool_]
type Indices = NDArray[np.intp]

LOG_SQRT_TWO_PI = np.log(2 * np.pi) / 2
MIN_MASS = 1e-300  # keeps the log-mass of an interval finite
LINK_KNOTS = np.linspace(-8, 8, 321)  # out to a tail probability of 10⁻¹⁵


class ScoreIntervals(NamedTuple):
    """For a point, `low` = `high`, and `log_jacobian` = log(d score/dx) adds to the log-density."""

    low: Floats
    high: Floats
    log_jacobian: Floats

    @classmethod
    def from_points(cls, scores: Floats) -> Self:
        return cls(scores, scores, np.zeros_like(scores))

    @property
    def missing(self) -> Mask:
        return (self.low == -np.inf) & (self.high == np.inf)

    def select_cells(self, index: Any) -> Self:
        return type(self)(*(array[index] for array in self))

    def compute_quantile(self, level: Floats | float) -> Floats:
        """Return the quantile of the standard normal distribution truncated to each interval."""
        scores = self.low.copy(order="K")
        is_interval = self.low != self.high
        levels = np.broadcast_to(level, is_interval.shape)[is_interval]
        low, high = self.low[is_interval], self.high[is_interval]
        scores[is_interval] = invert_truncated_normal(low, high, levels)[0]
        return scores


@dataclass(frozen=True)
class Link:
    """A piecewise linear map from normal scores to the heavy-tailed scale of a joint distribution.

    Column j passes through (`knots`, `values[j]`), and is extrapolated linearly at both ends.
    """

    knots: Floats
    values: Floats

    @classmethod
    def make_identity(cls, column_count: int) -> Self:
        endpoints = np.array([-1.0, 1.0])
        return cls(endpoints, np.tile(endpoints, (column_count, 1)))

    @classmethod
    def from_student_t(cls, df: float, column_count: int) -> Self:
        return cls(LINK_KNOTS, np.tile(convert_to_t_scores(LINK_KNOTS, df), (column_count, 1)))

    @classmethod
    def from_mixtures(cls, weights: Floats, means: Floats, scales: Floats, df: Floats) -> Self:
        """Map each column to a univariate t mixture. All but `df` are (components, columns)."""
        t_scores = np.stack([convert_to_t_scores(LINK_KNOTS[::4], value) for value in df])
        values = []
        for weight, mean, scale in zip(weights.T, means.T, scales.T, strict=True):
            # The CDF is evaluated at the components' quantiles and inverted in asinh(w), in which
            # a power-law tail is nearly linear.
            grid = np.sort(np.arcsinh(mean[:, None] + scale[:, None] * t_scores), axis=None)
            grid = np.append(grid[: -1 : max(1, len(df) // 4)], grid[-1])
            standardized = (np.sinh(grid) - mean[:, None]) / scale[:, None]
            tail_mass = stdtr(df[:, None], -np.abs(standardized))
            cdf = weight @ np.where(standardized < 0, tail_mass, 1 - tail_mass)
            survival = weight @ np.where(standardized > 0, tail_mass, 1 - tail_mass)
            scores = np.sign(cdf - survival) * -ndtri(np.minimum(cdf, survival).clip(MIN_MASS))
            is_increasing = np.diff(np.maximum.accumulate(scores), prepend=-np.inf) > 0
            quantiles, _ = _interpolate_linearly(
                LINK_KNOTS, scores[is_increasing], grid[is_increasing]
            )
            values.append(np.sinh(quantiles))
        return cls(LINK_KNOTS, np.array(values))

    def forward(self, scores: Floats) -> Floats:
        points = np.empty_like(scores)
        for j, values in enumerate(self.values):
            points[:, j] = _interpolate_linearly(scores[:, j], self.knots, values)[0]
        return points

    def inverse(self, points: Floats) -> Floats:
        scores = np.empty_like(points)
        for j, values in enumerate(self.values):
            scores[:, j] = _interpolate_linearly(points[:, j], values, self.knots)[0]
        return scores

    def transform_intervals(self, intervals: ScoreIntervals) -> ScoreIntervals:
        """Apply `forward` to both endpoints, and add its log-Jacobian for points."""
        result = ScoreIntervals(*(array.copy(order="F") for array in intervals))
        columns = zip(*(array.T for array in result), self.values, strict=True)
        for low, high, log_jacobian, values in columns:
            is_interval = low != high
            upper = _interpolate_linearly(high[is_interval], self.knots, values)[0]
            low[:], slope = _interpolate_linearly(low, self.knots, values)
            high[:] = low
            high[is_interval] = upper
            log_jacobian += ~is_interval * np.log(slope)
        return result


def convert_to_t_scores(scores: Floats, df: float) -> Floats:
    return -np.sign(scores) * stdtrit(df, ndtr(-np.abs(scores)))


def invert_truncated_normal(low: Floats, high: Floats, level: Floats) -> tuple[Floats, Floats]:
    """Return the `level` quantile of N(0, 1) truncated to [low, high], and the interval's mass."""
    # Reflected into the lower half, where Φ has full relative precision.
    is_upper = low > -high
    sign = 1.0 - 2.0 * is_upper
    mass_below = ndtr(np.minimum(low, -high))
    mass = np.maximum(ndtr(np.minimum(high, -low)) - mass_below, MIN_MASS)
    quantile = sign * ndtri(mass_below + (is_upper + sign * level) * mass)
    return np.minimum(np.maximum(quantile, low), high), mass


def compute_log_normal_mass(low: Floats, high: Floats) -> Floats:
    """Return log(Φ(high) − Φ(low)), or log φ(low) where the two are equal."""
    result = -np.square(low) / 2 - LOG_SQRT_TWO_PI
    if (is_interval := low != high).any():
        a, b = low[is_interval], high[is_interval]
        log_lower_cdf, log_upper_cdf = log_ndtr(np.minimum(a, -b)), log_ndtr(np.minimum(b, -a))
        result[is_interval] = log_upper_cdf + np.log(
            np.maximum(-np.expm1(log_lower_cdf - log_upper_cdf), MIN_MASS)
        )
    return result


def draw_uniforms(rng: np.random.Generator, *shape: int) -> Floats:
    """Draw from the open unit interval, so that normal quantiles are finite."""
    return rng.uniform(1e-12, 1 - 1e-12, shape)


def find_unique_rows(table: NDArray[Any]) -> tuple[NDArray[Any], Indices]:
    """Return the unique rows and their inverse index, several times faster than `np.unique`."""
    order = np.lexsort(table.T) if table.shape[1] else np.arange(len(table))
    sorted_rows, is_first = table[order], np.ones(len(table), bool)
    is_first[1:] = (sorted_rows[1:] != sorted_rows[:-1]).any(1)
    inverse = np.empty(len(table), np.intp)
    inverse[order] = is_first.cumsum() - 1
    return sorted_rows[is_first], inverse


def _interpolate_linearly(x: Floats, knots: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Return the value and the slope at `x`, extrapolating outside `knots`."""
    segment = np.searchsorted(knots[1:-1], x)
    slope = (np.diff(values) / np.diff(knots))[segment]
    return values[segment] + slope * (x - knots[segment]), slope
