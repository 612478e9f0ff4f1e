"""The marginal distribution of one column, and the map between its values and normal scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from paretovae._support.arrays import Floats
from paretovae.tabular.histogram import compute_cumulative_counts, find_atoms
from paretovae.tabular.intervals import LOG_SQRT_TWO_PI, Indices, Mask, ScoreIntervals
from paretovae.tabular.tails import MIN_SHAPE_EXCESSES, Limit, Tail, fit_endpoint, shrink_shapes

type Bounds = tuple[float, float]
UNBOUNDED = (-np.inf, np.inf)

MIN_INTERVAL_WIDTH = 1e-4  # a narrower score interval is treated as a point
LOG_ZERO = -100.0  # replaces −∞, so that one impossible row cannot make a mean score infinite
OUT_OF_SUPPORT_SCORE, MAX_SCORE = 5.0, 30.0
MAX_DISCRETE_IQR = 200  # in grid steps; a column with a larger IQR contains rounded amounts
ATOM_WIDTH = 0.1  # of the IQR
MAX_EXACT_INTEGER = 2.0**53
MAX_DECIMALS = 9
MIN_GRID_VALUES = 10  # fewer distinct values can have a common step by coincidence
GRID_FIT_TOLERANCE = 0.002  # in steps: the error of a grid such as days/365.25 at seven digits
GRID_MATCH_TOLERANCE = 0.01  # in steps


@dataclass(frozen=True)
class Grid:
    """The values origin + i·step, rounded to `decimals` digits unless that is None."""

    step: float = 1.0
    origin: float = 0.0
    decimals: int | None = 0

    def to_position(self, x: Floats) -> Floats:
        return (x - self.origin) / self.step

    def to_value(self, position: Floats) -> Floats:
        x = self.origin + position * self.step
        return x if self.decimals is None else x.round(self.decimals)


@dataclass(frozen=True)
class Marginal:
    """A CDF that is linear between (`knots`, `levels`), jumps at a repeated knot and has tails.

    Attributes:
        knots: grid positions if there is a grid, as are the tails' thresholds and `atoms`.
        is_discrete: whether the column contains counts or labels, so off-grid values have mass 0.
        atoms: the point masses of a continuous column.
        atom_widths: each atom's mass is divided by its width to give a density. Mixing masses and
            densities would make the ranking of rows depend on the units.
        rule_width: the same width for a value that a rule determines, in the column's units.
    """

    knots: Floats
    levels: Floats
    tails: list[Tail]
    grid: Grid | None
    is_discrete: bool
    atoms: Floats = field(default_factory=lambda: np.empty(0))
    atom_widths: Floats = field(default_factory=lambda: np.empty(0))
    rule_width: float = 1.0

    @classmethod
    def fit(cls, x: Floats, bounds: Bounds = UNBOUNDED) -> Self:
        """Fit to the values of `x` that are not NaN."""
        values, counts = np.unique(x[~np.isnan(x)], return_counts=True)
        minimum, maximum, grid = values[0], values[-1], _find_grid(values)
        if grid:
            values, starts = np.unique(np.rint(grid.to_position(values)), return_index=True)
            counts = np.add.reduceat(counts, starts)
        half_step = 0.5 if grid else 0.0
        is_atom = find_atoms(values, counts, half_step)
        lower, upper = (
            fit_endpoint(
                sign * values[::sign],
                counts[::sign],
                is_atom[::sign],
                half_step,
                *_find_limit_and_decade(grid, sign, extreme, bound),
            )
            for sign, extreme, bound in ((-1, minimum, bounds[0]), (1, maximum, bounds[1]))
        )
        lower = lower.flip_sign()
        lower_mass, upper_mass = (side.tail.mass if side.tail else 0.0 for side in (lower, upper))
        is_interior = (values >= lower.edge) & (values <= upper.edge)
        interior = (values[is_interior], counts[is_interior], is_atom[is_interior])
        knots, cumulative = compute_cumulative_counts(
            *interior, half_step, (lower.edge, upper.edge), (lower_mass, upper_mass)
        )
        total_count = lower_mass + cumulative[-1] + upper_mass
        tails = [
            replace(tail, mass=tail.mass / total_count) for tail in (upper.tail, lower.tail) if tail
        ]

        is_regular = ~is_atom if np.count_nonzero(~is_atom) > 1 else np.ones_like(is_atom)
        iqr = _compute_iqr(values[is_regular], counts[is_regular])
        is_discrete = grid is not None and iqr < MAX_DISCRETE_IQR
        levels, step = (lower_mass + cumulative) / total_count, grid.step if grid else 1.0
        marginal = cls(knots, levels, tails, grid, is_discrete, rule_width=step)
        if is_discrete:
            return marginal
        width = ATOM_WIDTH * iqr or 1.0
        return marginal._add_atoms(values[is_atom], counts[is_atom] / total_count, width)

    @classmethod
    def fit_labels(cls, indices: Floats, label_count: int) -> Self:
        """Fit a categorical distribution on 0, …, `label_count` − 1."""
        counts = np.bincount(indices[~np.isnan(indices)].astype(int), minlength=label_count)
        levels = np.concatenate([[0], counts.cumsum()]) / counts.sum()
        knots = np.linspace(-0.5, label_count - 0.5, label_count + 1)
        return cls(knots, levels, [], Grid(), is_discrete=True)

    @property
    def support(self) -> Floats:
        """The minimum and maximum value."""
        endpoints = self._endpoints
        return self.grid.to_value(endpoints + np.array([0.5, -0.5])) if self.grid else endpoints

    def encode_values(self, x: Floats) -> ScoreIntervals:
        """Return the score interval of each value."""
        with np.errstate(all="ignore"):
            position, is_on_grid = self._find_positions(x)
            low = self._compute_score(position - self._half_step, "left")
            has_masses = self.grid is not None or len(np.unique(self.knots)) < len(self.knots)
            high = self._compute_score(position + self._half_step, "right") if has_masses else low
            is_point = ~(high - low > MIN_INTERVAL_WIDTH) | ~is_on_grid
            is_in_support = np.isfinite(low + high)
            fallback = np.where(low + high < 0, -OUT_OF_SUPPORT_SCORE, OUT_OF_SUPPORT_SCORE)
            score = np.where(is_in_support, (low + high) / 2, fallback).clip(-MAX_SCORE, MAX_SCORE)
            log_jacobian = self._compute_log_density(position) + score**2 / 2 + LOG_SQRT_TWO_PI
        has_density = np.isfinite(log_jacobian) & is_in_support & is_on_grid
        log_jacobian = np.where(is_point, np.where(has_density, log_jacobian, LOG_ZERO), 0)
        if len(self.atoms):
            nearest = np.searchsorted(self.atoms, position).clip(max=len(self.atoms) - 1)
            log_jacobian -= (self.atoms[nearest] == position) * np.log(self.atom_widths)[nearest]
        if self.grid:
            log_jacobian -= np.log(self.grid.step)
        low, high = np.where(is_point, score, low), np.where(is_point, score, high)
        missing = np.isnan(x)
        low[missing], high[missing], log_jacobian[missing] = -np.inf, np.inf, 0
        return ScoreIntervals(low, high, log_jacobian)

    def encode_ranges(self, low: Floats, high: Floats) -> ScoreIntervals:
        """Return the score interval of each closed range, which is a value where `low` = `high`."""
        intervals = self.encode_values(np.where(low == high, low, np.nan))
        is_range = (low != high) & (np.isfinite(low) | np.isfinite(high))
        if not is_range.any():
            return intervals
        low, high = low[is_range], high[is_range]
        with np.errstate(all="ignore"):
            if self.grid:
                first, last = (np.rint(self.grid.to_position(x)) for x in (low, high))
                low = first + (self.grid.to_value(first) < low) - 0.5
                high = last - (self.grid.to_value(last) > high) + 0.5
            low, high = self._compute_score(low, "left"), self._compute_score(high, "right")
        is_empty, fallback = ~(low < high), low.clip(-OUT_OF_SUPPORT_SCORE, OUT_OF_SUPPORT_SCORE)
        intervals.low[is_range] = np.where(is_empty, fallback, low)
        intervals.high[is_range] = np.where(is_empty, fallback, high)
        intervals.log_jacobian[is_range] = is_empty * LOG_ZERO
        return intervals

    def decode_scores(self, scores: Floats) -> Floats:
        position = np.interp(ndtr(scores), self.levels, self.knots)
        for tail in self.tails:
            in_tail = tail.sign * scores > -ndtri(tail.mass)
            position[in_tail] = tail.compute_quantile(log_ndtr(-tail.sign * scores[in_tail]))
        if self.grid is None:
            return position
        # The endpoints are half-integers, which could round outwards.
        low, high = np.clip(self._endpoints, -MAX_EXACT_INTEGER, MAX_EXACT_INTEGER)
        return self.grid.to_value(position.clip(low + 0.25, high - 0.25).round())

    def round_to_grid(self, x: Floats) -> Floats:
        return x if self.grid is None else self.grid.to_value(np.rint(self.grid.to_position(x)))

    @property
    def _half_step(self) -> float:
        return 0.5 if self.grid else 0.0

    @property
    def _endpoints(self) -> Floats:
        endpoints = self.knots[[0, -1]]
        for tail in self.tails:
            endpoints[int(tail.sign > 0)] = tail.sign * np.inf if tail.bound is None else tail.bound
        return endpoints

    def _find_positions(self, x: Floats) -> tuple[Floats, Mask]:
        """Return the nearest grid positions, and whether each value counts as on the grid."""
        if self.grid is None:
            return x, np.ones(x.shape, bool)
        position = self.grid.to_position(x)
        nearest = np.rint(position)
        if self.is_discrete:
            return nearest, np.abs(position - nearest) < GRID_MATCH_TOLERANCE
        return nearest, (x == np.rint(x)) | (self.grid.decimals != 0)

    def _compute_score(self, position: Floats, side: Literal["left", "right"]) -> Floats:
        """Return Φ⁻¹(P(X < x)) for the left side, and Φ⁻¹(P(X ≤ x)) for the right."""
        knots, levels = self.knots, self.levels
        index = np.searchsorted(knots, position, side)
        left, right = np.maximum(index - 1, 0), np.minimum(index, len(knots) - 1)
        weight = np.where(left == right, 0, (position - knots[left]) / (knots[right] - knots[left]))
        score = ndtri(levels[left] * (1 - weight) + levels[right] * weight)
        for tail in self.tails:
            in_tail = tail.is_exceedance(position)
            log_survival = tail.compute_log_survival(position[in_tail])
            log_survival[~np.isfinite(log_survival)] = -np.inf
            score[in_tail] = -tail.sign * ndtri_exp(log_survival)
        return score

    def _compute_log_density(self, position: Floats) -> Floats:
        slopes = np.concatenate([[0], np.diff(self.levels) / np.diff(self.knots), [0]])
        bins = np.searchsorted(self.knots, position, "right") - (position == self.knots[-1])
        log_density = np.log(slopes)[bins]
        for tail in self.tails:
            in_tail = tail.is_exceedance(position)
            log_density[in_tail] = tail.log_prob(position[in_tail])
        return log_density

    def _add_atoms(self, atoms: Floats, masses: Floats, width: float) -> Self:
        """Give a rare atom a smaller width, so that its density is not below its neighbours'."""
        offset = 2 * self._half_step or np.maximum(1e-6 * width, np.spacing(np.abs(atoms)))
        with np.errstate(all="ignore"):
            densities = np.exp([self._compute_log_density(atoms + x) for x in (-offset, offset)])
            widths = np.fmin(width, masses / densities.min(0))
        return replace(self, atoms=atoms, atom_widths=widths, rule_width=width * self.rule_width)


def encode_table(marginals: Sequence[Marginal], low: Floats, high: Floats) -> ScoreIntervals:
    """Apply `Marginal.encode_ranges` to each column."""
    result = ScoreIntervals(*(np.empty(low.shape, order="F") for _ in range(3)))
    for j, marginal in enumerate(marginals):
        column = marginal.encode_ranges(low[:, j], high[:, j])
        result.low[:, j], result.high[:, j], result.log_jacobian[:, j] = column
    return result


def pool_tail_shapes(marginals: Sequence[Marginal], row_counts: Indices) -> list[Marginal]:
    """Shrink together the shapes of the unbounded continuous tails on each side."""
    tails = [list(marginal.tails) for marginal in marginals]
    for sign in (1, -1):
        indices = [
            (j, index)
            for j, marginal in enumerate(marginals)
            for index, tail in enumerate(marginal.tails)
            if tail.sign == sign and tail.bound is None and not marginal.is_discrete
            if tail.mass * row_counts[j] >= MIN_SHAPE_EXCESSES
        ]
        excess_counts = np.array([tails[j][index].mass * row_counts[j] for j, index in indices])
        pooled = shrink_shapes([tails[j][index] for j, index in indices], excess_counts)
        for (j, index), tail in zip(indices, pooled, strict=True):
            tails[j][index] = tail
    return [replace(marginal, tails=tails[j]) for j, marginal in enumerate(marginals)]


def _find_limit_and_decade(
    grid: Grid | None, sign: int, extreme: float, bound: float
) -> tuple[Limit | None, float]:
    """Return one side's limit and next power of ten, as positions multiplied by `sign`."""

    def to_position(x: float) -> float:
        if grid is None:
            return sign * x
        return float(np.floor(sign * grid.to_position(np.array(x)) + 1e-6)) + 0.5

    limit = Limit(to_position(bound), is_explicit=True) if np.isfinite(bound) else None
    if limit is None and sign * extreme <= 0:
        # A column without zeros approaches zero as closely as its grid allows.
        nearest = -sign * grid.step * 1e-3 if grid and extreme else 0.0
        limit = Limit(to_position(nearest), is_explicit=False)
    if extreme == 0:
        return limit, np.inf
    round_exponent = np.ceil if sign * extreme > 0 else np.floor
    return limit, to_position(np.sign(extreme) * 10.0 ** round_exponent(np.log10(abs(extreme))))


def _compute_iqr(values: Floats, counts: Indices) -> float:
    cumulative = counts.cumsum()
    lower, upper = values[np.searchsorted(cumulative, cumulative[-1] * np.array([0.25, 0.75]))]
    return float(upper - lower)


def _find_grid(values: Floats) -> Grid | None:
    """Return the coarsest grid that contains these sorted, distinct values."""
    decimals = _count_decimals(values)
    decimal_grid = None if decimals is None else _find_decimal_grid(values, decimals)
    if len(values) < MIN_GRID_VALUES:
        return decimal_grid
    spacings = np.diff(values)
    if decimal_grid and spacings.min() < 1.5 * decimal_grid.step:
        return decimal_grid
    with np.errstate(all="ignore"):
        positions = np.concatenate([[0], np.rint(spacings / spacings.min()).cumsum()])
        step = (values[-1] - values[0]) / positions[-1]
        error = np.abs((values - values[0]) / step - positions).max()
    is_resolvable = positions[-1] < GRID_FIT_TOLERANCE * MAX_EXACT_INTEGER / 1e3
    if not (error < GRID_FIT_TOLERANCE and is_resolvable):
        return decimal_grid
    if decimal_grid and abs(step / decimal_grid.step - 1) < GRID_FIT_TOLERANCE:
        return decimal_grid
    return Grid(float(step), float(values[np.abs(values).argmin()]), decimals)


def _count_decimals(values: Floats) -> int | None:
    """Return the number of decimal digits of the values, if it is below their dtype's precision."""
    magnitude = np.abs(values).max()
    if magnitude >= MAX_EXACT_INTEGER:
        return None
    if (values == values.round()).all():
        return 0
    is_float32 = (values == values.astype(np.float32)).all()
    precision = float(np.finfo(np.float32).eps if is_float32 else 4 * np.finfo(np.float64).eps)
    for decimals in range(1, MAX_DECIMALS + 1):
        if magnitude * 10**decimals * precision > 0.25:  # the tolerance would accept any value
            break
        # A subsample rejects most candidates cheaply.
        if all(
            (np.abs(subset - subset.round(decimals)) <= precision * np.abs(subset)).all()
            for subset in (values[:: 1 + len(values) // 50], values)
        ):
            return decimals
    return None


def _find_decimal_grid(values: Floats, decimals: int) -> Grid:
    scale = 10**decimals
    integers = np.rint(values * scale).astype(np.int64)
    step = max(1, int(np.gcd.reduce(np.diff(integers)))) if len(values) >= MIN_GRID_VALUES else 1
    return Grid(step / scale, int(integers[0]) % step / scale, decimals)
