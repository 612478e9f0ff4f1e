"""Constraints between columns that all training rows satisfy, and that samples preserve.

A rule may use an *auxiliary* column, which is numbered after the table's columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from paretovae._support.arrays import Floats
from paretovae.tabular.columns import Field
from paretovae.tabular.intervals import Indices, Mask, find_unique_rows


class Ranges(NamedTuple):
    """The closed range of each cell: `low` = `high` for a value, (−∞, ∞) for a missing one."""

    low: Floats
    high: Floats

    @classmethod
    def from_values(cls, values: Floats, column_count: int) -> Self:
        """Treat NaN as missing, and pad with missing columns up to `column_count`."""
        low, high = (np.full((len(values), column_count), x, order="F") for x in (-np.inf, np.inf))
        for array in (low, high):
            np.copyto(array[:, : values.shape[1]], values, where=~np.isnan(values))
        return cls(low, high)

    def copy(self) -> Self:
        return type(self)(self.low.copy(order="F"), self.high.copy(order="F"))

    def select_rows(self, rows: Indices | slice) -> Self:
        return type(self)(self.low[rows], self.high[rows])

    def get_values(self, columns: int | Indices | slice = np.s_[:]) -> Floats:
        """Return the values, with NaN where a range is not a point."""
        low, high = self.low[:, columns], self.high[:, columns]
        return np.where(low == high, low, np.nan)

    def contains_value(self, column: int, value: Floats | float) -> Mask:
        return (self.low[:, column] <= value) & (value <= self.high[:, column])

    def is_bounded(self, column: int) -> Mask:
        return np.isfinite(self.low[:, column]) | np.isfinite(self.high[:, column])

    def intersect_range(
        self, rows: Mask, column: int, low: Floats | float, high: Floats | float
    ) -> None:
        """Intersect in place, ignoring NaN and rows whose intersection is empty."""
        low, high = np.fmax(self.low[:, column], low), np.fmin(self.high[:, column], high)
        rows = rows & (low <= high)
        self.low[rows, column], self.high[rows, column] = low[rows], high[rows]

    def set_missing(self, rows: Mask, column: int) -> None:
        self.low[rows, column], self.high[rows, column] = -np.inf, np.inf


class Rule:
    """A constraint enforced by rejection, unless a subclass computes a cell from the others."""

    def narrow_ranges(self, ranges: Ranges) -> None:
        """Intersect `ranges` in place with what the rule implies."""

    def mask_determined_cells(self, ranges: Ranges, free_ranges: Ranges) -> Mask | bool:
        """Mask the determined cells of `free_ranges`. Return the rows that lose information."""
        return False

    def repair_rows(self, rows: Floats, ranges: Ranges) -> None:
        """Compute the determined cells of sampled `rows` in place."""

    def find_violations(self, rows: Floats) -> Mask:
        """Return the rows that violate the rule. A missing value violates none."""
        return np.zeros(len(rows), bool)

    def can_assign_value(self, column: int, low: float, high: float) -> bool:
        """Return whether the rule gives `column` values in this range that its marginal omits."""
        return False

    def format_descriptions(self, names: Sequence[str], fields: Sequence[Field]) -> list[str]:
        """Return the rule's entries of `ParetoVAE.rules_`."""
        return []


@dataclass(frozen=True)
class SupportRule(Rule):
    """The support of a column whose values another rule may assign."""

    column: int
    bounds: Floats

    def find_violations(self, rows: Floats) -> Mask:
        return (rows[:, self.column] < self.bounds[0]) | (rows[:, self.column] > self.bounds[1])


@dataclass(frozen=True)
class OrderRule(Rule):
    """`smaller` ≤ `larger`, enforced by rejection, or by clipping `smaller` if `clips` is set."""

    smaller: int
    larger: int
    clips: bool = False

    def narrow_ranges(self, ranges: Ranges) -> None:
        all_rows = np.ones(len(ranges.low), bool)
        ranges.intersect_range(all_rows, self.smaller, -np.inf, ranges.high[:, self.larger])
        ranges.intersect_range(all_rows, self.larger, ranges.low[:, self.smaller], np.inf)

    def repair_rows(self, rows: Floats, ranges: Ranges) -> None:
        if self.clips:
            maximum = np.maximum(rows[:, self.larger], ranges.low[:, self.smaller])
            rows[:, self.smaller] = np.minimum(rows[:, self.smaller], maximum)

    def find_violations(self, rows: Floats) -> Mask:
        return rows[:, self.smaller] > rows[:, self.larger]

    def format_descriptions(self, names: Sequence[str], fields: Sequence[Field]) -> list[str]:
        return [f"{names[self.smaller]} ≤ {names[self.larger]}"]


@dataclass(frozen=True)
class TieRule(Rule):
    """`target` = `source` where the auxiliary column `indicator` is 1."""

    target: int
    source: int
    indicator: int

    def narrow_ranges(self, ranges: Ranges) -> None:
        difference = ranges.get_values(self.target) - ranges.get_values(self.source)
        indicator = 1.0 * (difference == 0)
        ranges.intersect_range(~np.isnan(difference), self.indicator, indicator, indicator)

    def mask_determined_cells(self, ranges: Ranges, free_ranges: Ranges) -> bool:
        free_ranges.set_missing(ranges.get_values(self.indicator) == 1, self.target)
        return False

    def repair_rows(self, rows: Floats, ranges: Ranges) -> None:
        is_tied = rows[:, self.indicator] == 1
        is_reversed = is_tied & ranges.is_bounded(self.target)
        is_reversed &= np.isnan(ranges.get_values(self.source))
        is_reversed &= ranges.contains_value(self.source, rows[:, self.target])
        rows[is_reversed, self.source] = rows[is_reversed, self.target]
        rows[is_tied, self.target] = rows[is_tied, self.source]

    def can_assign_value(self, column: int, low: float, high: float) -> bool:
        return column == self.target

    def format_descriptions(self, names: Sequence[str], fields: Sequence[Field]) -> list[str]:
        return [f"{names[self.target]} often equals {names[self.source]}"]


@dataclass(frozen=True)
class ZeroRule(Rule):
    """`target` = 0 where `source` = `value`, or where `source` ≠ `value` if `is_equal` is False.

    Attributes:
        nonzero_range: the smallest range of `source` that contains all other rows.
    """

    target: int
    source: int
    value: float
    is_equal: bool
    nonzero_range: Floats

    def is_active(self, source: Floats) -> Mask:
        return ((source == self.value) == self.is_equal) & ~np.isnan(source)

    def narrow_ranges(self, ranges: Ranges) -> None:
        ranges.intersect_range(self.is_active(ranges.get_values(self.source)), self.target, 0, 0)
        is_nonzero = ~ranges.contains_value(self.target, 0)
        ranges.intersect_range(is_nonzero, self.source, *self.nonzero_range)

    def mask_determined_cells(self, ranges: Ranges, free_ranges: Ranges) -> Mask:
        source, can_be_zero = ranges.get_values(self.source), ranges.contains_value(self.target, 0)
        is_ambiguous = np.isnan(source)
        if self.is_equal:
            is_ambiguous &= ranges.contains_value(self.source, self.value)
        free_ranges.set_missing(can_be_zero & (self.is_active(source) | is_ambiguous), self.target)
        return can_be_zero & is_ambiguous & ranges.is_bounded(self.target)

    def repair_rows(self, rows: Floats, ranges: Ranges) -> None:
        rows[self.is_active(rows[:, self.source]), self.target] = 0

    def find_violations(self, rows: Floats) -> Mask:
        return self.is_active(rows[:, self.source]) & (np.abs(rows[:, self.target]) > 0)

    def can_assign_value(self, column: int, low: float, high: float) -> bool:
        return column == self.target and low <= 0 <= high

    def format_descriptions(self, names: Sequence[str], fields: Sequence[Field]) -> list[str]:
        labels, operator = fields[self.source].labels, "=" if self.is_equal else "≠"
        value = f"{self.value:g}" if labels is None else labels[int(self.value)]
        return [f"{names[self.target]} = 0 where {names[self.source]} {operator} {value}"]


@dataclass(frozen=True)
class SumRule(Rule):
    """`target` = `constant` + Σ coefficient·source, within an absolute and a relative tolerance."""

    target: int
    sources: Indices
    coefficients: Floats
    constant: float
    atol: float
    rtol: float

    def compute_total(self, sources: Floats) -> Floats:
        return self.constant + sources @ self.coefficients

    def narrow_ranges(self, ranges: Ranges) -> None:
        sources = ranges.get_values(self.sources)
        missing = np.isnan(sources)
        total, missing_counts = self.compute_total(np.where(missing, 0, sources)), missing.sum(1)
        ranges.intersect_range(missing_counts == 0, self.target, total, total)
        # A single missing term inherits the range of the total.
        residuals = np.stack([ranges.low[:, self.target], ranges.high[:, self.target]]) - total
        for index, source in enumerate(self.sources):
            bounds = np.sort(residuals / self.coefficients[index], 0)
            ranges.intersect_range(missing[:, index] & (missing_counts == 1), source, *bounds)

    def mask_determined_cells(self, ranges: Ranges, free_ranges: Ranges) -> bool:
        free_ranges.set_missing(np.isnan(ranges.get_values(self.sources)).sum(1) <= 1, self.target)
        return False

    def repair_rows(self, rows: Floats, ranges: Ranges) -> None:
        """Compute the total, or if it is constrained, add the residual to the largest term."""
        sources, missing = rows[:, self.sources], np.isnan(ranges.get_values(self.sources))
        constrained = np.flatnonzero(ranges.is_bounded(self.target) & (missing.sum(1) > 1))
        term = np.where(missing, np.abs(sources * self.coefficients), -1)[constrained].argmax(1)
        residual = rows[constrained, self.target] - self.compute_total(sources[constrained])
        rows[constrained, self.sources[term]] += residual / self.coefficients[term]
        given, total = ranges.get_values(self.target), self.compute_total(rows[:, self.sources])
        rows[:, self.target] = np.where(np.isnan(given), total, given)

    def find_violations(self, rows: Floats) -> Mask:
        sources, target = rows[:, self.sources], rows[:, self.target]
        magnitude = np.abs(sources) @ np.abs(self.coefficients) + abs(self.constant)
        return np.abs(target - self.compute_total(sources)) > self.atol + self.rtol * magnitude

    def format_descriptions(self, names: Sequence[str], fields: Sequence[Field]) -> list[str]:
        terms = [
            (coefficient, f"{abs(coefficient):.6g} × ".removeprefix("1 × ") + names[source])
            for source, coefficient in zip(self.sources, self.coefficients, strict=True)
        ]
        if self.constant:
            terms.insert(0, (self.constant, f"{abs(self.constant):.6g}"))
        formula = " ".join(f"{'+' if sign > 0 else '−'} {term}" for sign, term in terms)
        return [f"{names[self.target]} = {formula.removeprefix('+ ')}"]


@dataclass(frozen=True)
class LookupRule(Rule):
    """`targets` are the row of `table` at the key nearest to `source`.

    One-hot columns are the targets of an auxiliary label column.
    """

    source: int
    targets: Indices
    keys: Floats
    table: Floats

    def compute_targets(self, source: Floats) -> Floats:
        targets = self.table[np.searchsorted((self.keys[1:] + self.keys[:-1]) / 2, source)]
        return np.where(np.isnan(source)[:, None], np.nan, targets)

    def narrow_ranges(self, ranges: Ranges) -> None:
        missing = np.isnan(ranges.get_values(self.source))
        target_ranges = np.hstack([edge[missing][:, self.targets] for edge in ranges])
        unique, inverse = find_unique_rows(target_ranges)
        key_ranges = np.reshape([self._find_key_range(row) for row in unique], (-1, 2))
        bounds = np.full((2, len(missing)), np.nan)
        bounds[:, missing] = key_ranges[inverse].T
        ranges.intersect_range(missing, self.source, *bounds)
        columns = self.compute_targets(ranges.get_values(self.source)).T
        for target, values in zip(self.targets, columns, strict=True):
            ranges.intersect_range(~np.isnan(values), target, values, values)

    def mask_determined_cells(self, ranges: Ranges, free_ranges: Ranges) -> Mask:
        is_constrained = np.any([ranges.is_bounded(target) for target in self.targets], 0)
        return is_constrained & np.isnan(ranges.get_values(self.source))

    def repair_rows(self, rows: Floats, ranges: Ranges) -> None:
        rows[:, self.targets] = self.compute_targets(rows[:, self.source])

    def find_violations(self, rows: Floats) -> Mask:
        targets, source = rows[:, self.targets], rows[:, self.source]
        # Complete targets that match no key leave the source missing.
        unmatched = np.isnan(source) & ~np.isnan(targets).any(1)
        unmatched[unmatched] = [not (self.table == row).all(1).any() for row in targets[unmatched]]
        return unmatched | (np.abs(targets - self.compute_targets(source)) > 0).any(1)

    def format_descriptions(self, names: Sequence[str], fields: Sequence[Field]) -> list[str]:
        targets = [names[target] for target in self.targets]
        if self.source < len(names):
            return [f"{target} follows from {names[self.source]}" for target in targets]
        quantifier = "exactly" if self.table.any(1).all() else "at most"
        return [f"{quantifier} one of {', '.join(targets)} is 1"]

    def _find_key_range(self, target_ranges: Floats) -> tuple[float, float]:
        """Return the smallest source range with all keys whose targets are in (lows, highs)."""
        low, high = np.split(target_ranges, 2)
        matches = np.flatnonzero(((low <= self.table) & (self.table <= high)).all(1))
        if not len(matches):
            return np.nan, np.nan
        if len(matches) == 1:
            return self.keys[matches[0]], self.keys[matches[0]]
        # The first and last keys also cover all values beyond them.
        keys = np.concatenate([[-np.inf], self.keys[1:-1], [np.inf]])
        return keys[matches[0]], keys[matches[-1]]


@dataclass(frozen=True)
class PartialLookupRule(Rule):
    """`target` = `values[i]` where `source` = `keys[i]`. For rare keys the copula samples it."""

    target: int
    source: int
    keys: Floats
    values: Floats

    def compute_target(self, source: Floats) -> Floats:
        index = np.searchsorted(self.keys, source).clip(max=len(self.keys) - 1)
        return np.where(self.keys[index] == source, self.values[index], np.nan)

    def narrow_ranges(self, ranges: Ranges) -> None:
        values = self.compute_target(ranges.get_values(self.source))
        ranges.intersect_range(~np.isnan(values), self.target, values, values)

    def mask_determined_cells(self, ranges: Ranges, free_ranges: Ranges) -> Mask:
        source, values = ranges.get_values(self.source), np.sort(self.values)
        low, high = ranges.low[:, self.target], ranges.high[:, self.target]
        can_match = np.searchsorted(values, low) < np.searchsorted(values, high, "right")
        is_determined = ~np.isnan(self.compute_target(source))
        free_ranges.set_missing(is_determined | (np.isnan(source) & can_match), self.target)
        return np.isnan(source) & ranges.is_bounded(self.target)

    def repair_rows(self, rows: Floats, ranges: Ranges) -> None:
        values = self.compute_target(rows[:, self.source])
        np.copyto(rows[:, self.target], values, where=~np.isnan(values))

    def find_violations(self, rows: Floats) -> Mask:
        return np.abs(rows[:, self.target] - self.compute_target(rows[:, self.source])) > 0

    def can_assign_value(self, column: int, low: float, high: float) -> bool:
        return column == self.target and bool(((low <= self.values) & (self.values <= high)).any())

    def format_descriptions(self, names: Sequence[str], fields: Sequence[Field]) -> list[str]:
        target, source = names[self.target], names[self.source]
        return [f"{target} follows from {source}, except for its rare values"]
