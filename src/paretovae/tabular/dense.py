"""The joint distribution of a dense table: marginals, rules and a copula."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from paretovae._support.arrays import Floats
from paretovae._support.progress import track_progress
from paretovae.errors import InputError
from paretovae.tabular.autoencoder import ScoreAutoencoder
from paretovae.tabular.copula import MixtureCopula
from paretovae.tabular.intervals import Indices, Mask, ScoreIntervals
from paretovae.tabular.marginal import LOG_ZERO, Marginal, encode_table
from paretovae.tabular.neural_copula import NeuralCopula
from paretovae.tabular.rules import OrderRule, Ranges, Rule, SumRule

BLOCK_VALUES, MIN_BLOCK_ROWS = 2**18, 4_096  # each marginal is called once for a block
ACCEPTANCE_DRAWS = 20_000  # estimate the acceptance rate to within 1%
MIN_ACCEPTANCE_RATE = 0.5  # below it, rejection distorts the marginals, so orders clip instead
IMPUTE_DRAWS = (1, 8, 64, 512)  # for each row, in successive rounds of rejection sampling
MASKED_DRAWS = 256  # estimate the probability of the cells that rules mask from the copula
# Sampling fails after this many values at an acceptance rate below ABORT_ACCEPTANCE_RATE.
MAX_REJECTED_VALUES, ABORT_ACCEPTANCE_RATE = 2 * 10**7, 1e-3
VIOLATION_EXPONENT = 4  # violating an exact rule of n rows divides the density by n⁴


@dataclass(frozen=True)
class DenseDistribution:
    """Rows are sampled from the copula, repaired by the rules, and rejected if they violate one.

    Attributes:
        marginals: of the table's `column_count` columns, then of the rules' auxiliary columns.
        copula_columns: all columns except the targets of complete lookups.
        acceptance_rate: the fraction of repaired rows that violate no rule.
        row_count: the number of training rows.
    """

    marginals: list[Marginal]
    column_count: int
    copula_columns: Indices
    copula: MixtureCopula | NeuralCopula
    autoencoder: ScoreAutoencoder
    rules: list[Rule]
    acceptance_rate: float = 1.0
    row_count: int = 1

    @property
    def latent_size(self) -> int:
        return self.autoencoder.model.network.latent_size

    def replace_copula(
        self, copula: MixtureCopula | NeuralCopula, rng: np.random.Generator
    ) -> Self:
        """Return a copy with `copula` and its estimated acceptance rate."""
        result = replace(self, copula=copula)
        if not self.rules:
            return result
        draw_count = min(ACCEPTANCE_DRAWS, 8 * self._block_rows)
        acceptance_rate = result._propose_rows(draw_count, rng)[1].mean()
        if acceptance_rate < MIN_ACCEPTANCE_RATE:
            result = result._enable_clipping()
            acceptance_rate = result._propose_rows(draw_count, rng)[1].mean()
        return replace(result, acceptance_rate=max(acceptance_rate, 1 / draw_count))

    def compute_intervals(self, values: Floats, keep_totals: bool = False) -> ScoreIntervals:
        """Return the score intervals of `values`, which are the copula's input."""
        free_ranges, _ = mask_determined_cells(self.rules, self._infer_ranges(values), keep_totals)
        return self._encode_ranges(free_ranges)

    def encode(self, values: Floats) -> Floats:
        blocks = self._split_rows(len(values))
        intervals = (self.compute_intervals(values[block], keep_totals=True) for block in blocks)
        scores = map(self.copula.estimate_scores, intervals)
        return np.concatenate([self.autoencoder.encode(block) for block in scores])

    def decode(self, latents: Floats) -> Floats:
        rows = self._decode_scores(self.autoencoder.decode(latents))
        self._enable_clipping()._repair_rows(rows, self._make_unbounded_ranges(len(rows)))
        return rows[:, : self.column_count]

    def sample(
        self, row_count: int, rng: np.random.Generator, given: Ranges | None = None
    ) -> Floats:
        """Draw by rejection sampling. `given` is one row of ranges for the table's columns."""
        if given is not None:
            ranges = self._make_unbounded_ranges(1).copy()
            ranges.low[:, : self.column_count], ranges.high[:, : self.column_count] = given
            given = propagate_rules(self.rules, ranges, self.marginals)
        blocks, accepted_count, proposed_count = [], 0, 0
        while accepted_count < row_count:
            expected_draws = (
                (row_count - accepted_count) * (proposed_count + 1) / (accepted_count + 1)
            )
            draw_count = int(min(expected_draws, 8 * self._block_rows))
            if given is None:
                rows, is_valid = self._propose_rows(draw_count, rng)
            else:
                rows, is_valid = self._propose_conditional_rows(given, draw_count, rng)
            blocks.append(rows[is_valid, : self.column_count])
            accepted_count += len(blocks[-1])
            proposed_count += draw_count
            max_values = MAX_REJECTED_VALUES if accepted_count else MAX_REJECTED_VALUES / 10
            if (
                accepted_count < ABORT_ACCEPTANCE_RATE * proposed_count
                and proposed_count * len(self.marginals) > max_values
            ):
                raise InputError(
                    f"only {accepted_count:,} of {proposed_count:,} sampled rows satisfied `given`"
                    " and the table's rules. The conditions may contradict the rules"
                )
        return np.concatenate(blocks)[:row_count]

    def impute(
        self, values: Floats, pooled_indices: Mapping[int, int], rng: np.random.Generator
    ) -> Floats:
        """Sample the missing values. A pooled label is rejected, as it is only a placeholder."""
        result, incomplete_rows = values.copy(), np.flatnonzero(np.isnan(values).any(1))
        ranges = self._infer_ranges(values[incomplete_rows])
        pending = np.arange(len(incomplete_rows))
        for draw_count in IMPUTE_DRAWS:
            is_imputed = np.zeros(len(pending), bool)
            for block in self._split_rows(len(pending), draw_count):
                indices, given = incomplete_rows[pending[block]], ranges.select_rows(pending[block])
                rows, is_valid = self._propose_conditional_rows(given, draw_count, rng)
                for j, index in pooled_indices.items():
                    is_missing = np.isnan(values[indices, j]).repeat(draw_count)
                    is_pooled = is_missing & (rows[:, j] == index)
                    is_valid &= ~is_pooled
                    # If every draw is rejected, the adjacent label is the most similar.
                    rows[is_pooled, j] = min(abs(index - 1), self.marginals[j].support[1])
                is_valid = is_valid.reshape(-1, draw_count)
                first_valid = is_valid.argmax(1) + draw_count * np.arange(len(is_valid))
                result[indices] = rows[first_valid, : self.column_count]
                is_imputed[block] = is_valid.any(1)
            # No draw is valid for a row whose observed values violate a rule.
            is_infeasible = _find_violations(self.rules, ranges.select_rows(pending).get_values())
            pending = pending[~is_imputed & ~is_infeasible]
        return np.where(np.isnan(values), result, values)

    def log_prob(self, values: Floats, seed: int, verbose: bool) -> Floats:
        blocks = track_progress("scoring", self._split_rows(len(values)), verbose)
        return np.concatenate([self._compute_log_prob(values[block], seed) for block in blocks])

    def intersects_support(self, column: int, low: float, high: float) -> bool:
        """Return whether the column's support intersects the range."""
        if any(rule.can_assign_value(column, low, high) for rule in self.rules):
            return True
        marginal = self.marginals[column]
        log_jacobian = marginal.encode_ranges(np.array([low]), np.array([high])).log_jacobian[0]
        step = marginal.grid.step if marginal.grid and low == high else 1.0
        return not np.isclose(log_jacobian + np.log(step), LOG_ZERO)

    def _compute_log_prob(self, values: Floats, seed: int) -> Floats:
        ranges = self._infer_ranges(values)
        free_ranges, is_lossy = mask_determined_cells(self.rules, ranges)
        result = self.copula.log_prob(self._encode_ranges(free_ranges))
        if not self.rules:
            return result

        # A determined cell counts as an atom, so that units do not change the ranking of rows.
        free_values = free_ranges.get_values(np.s_[: self.column_count])
        is_determined = ~np.isnan(values) & np.isnan(free_values)
        result -= is_determined @ self._log_rule_widths
        rng, lossy_rows = np.random.default_rng(seed), np.flatnonzero(is_lossy)
        for block in self._split_rows(len(lossy_rows), MASKED_DRAWS):
            given = ranges.select_rows(lossy_rows[block])
            _, is_valid = self._propose_conditional_rows(given, MASKED_DRAWS, rng)
            valid_counts = is_valid.reshape(-1, MASKED_DRAWS).sum(1)
            result[lossy_rows[block]] += np.log(np.maximum(valid_counts, 0.1) / MASKED_DRAWS)

        # An order that n rows satisfy fails in about 1 of n new rows, so violations get that mass.
        rows, rejection_rate = ranges.get_values(), 1 - self.acceptance_rate
        violation_weight = min(1, 1 / (self.row_count * max(rejection_rate, 1e-12)))
        order_rules = [rule for rule in self.rules if isinstance(rule, OrderRule)]
        exact_rules = [rule for rule in self.rules if not isinstance(rule, OrderRule)]
        result += _find_violations(order_rules, rows) * np.log(violation_weight)
        result -= _find_violations(exact_rules, rows) * VIOLATION_EXPONENT * np.log(self.row_count)
        return result - np.log(self.acceptance_rate + violation_weight * rejection_rate)

    def _propose_rows(self, row_count: int, rng: np.random.Generator) -> tuple[Floats, Mask]:
        """Return repaired rows, and which of them satisfy all rules."""
        rows = self._decode_scores(self.copula.sample(row_count, rng))
        self._repair_rows(rows, self._make_unbounded_ranges(row_count))
        return rows, ~_find_violations(self.rules, rows)

    def _propose_conditional_rows(
        self, ranges: Ranges, draw_count: int, rng: np.random.Generator
    ) -> tuple[Floats, Mask]:
        """Return `draw_count` repaired rows for each row of `ranges`, and their validity mask."""
        free_ranges, _ = mask_determined_cells(self.rules, ranges)
        intervals = self._encode_ranges(free_ranges)
        scores = self.copula.sample_conditional_scores(intervals, draw_count, rng)
        row_indices = np.arange(len(ranges.low)).repeat(draw_count)
        ranges, observed = ranges.select_rows(row_indices), free_ranges.get_values()[row_indices]
        rows = np.where(np.isnan(observed), self._decode_scores(scores), observed)
        self._repair_rows(rows, ranges)
        is_in_range = ((ranges.low <= rows) & (rows <= ranges.high)).all(1)
        return rows, is_in_range & ~_find_violations(self.rules, rows)

    def _enable_clipping(self) -> Self:
        rules = [replace(r, clips=True) if isinstance(r, OrderRule) else r for r in self.rules]
        return replace(self, rules=rules)

    def _infer_ranges(self, values: Floats) -> Ranges:
        ranges = Ranges.from_values(values, len(self.marginals))
        return propagate_rules(self.rules, ranges, self.marginals)

    def _repair_rows(self, rows: Floats, ranges: Ranges) -> None:
        for rule in 2 * self.rules:  # a later rule may change the inputs of an earlier one
            rule.repair_rows(rows, ranges)
            if isinstance(rule, SumRule):
                for j in (*rule.sources, rule.target):
                    is_sampled = np.isnan(ranges.get_values(j))
                    rows[is_sampled, j] = self.marginals[j].round_to_grid(rows[is_sampled, j])

    def _encode_ranges(self, ranges: Ranges) -> ScoreIntervals:
        marginals = [self.marginals[j] for j in self.copula_columns]
        return encode_table(marginals, *(edge[:, self.copula_columns] for edge in ranges))

    def _decode_scores(self, scores: Floats) -> Floats:
        rows = np.zeros((len(scores), len(self.marginals)), order="F")
        for j, column in zip(self.copula_columns, scores.T, strict=True):
            rows[:, j] = self.marginals[j].decode_scores(column)
        return rows

    def _make_unbounded_ranges(self, row_count: int) -> Ranges:
        shape = (row_count, len(self.marginals))
        return Ranges(np.broadcast_to(-np.inf, shape), np.broadcast_to(np.inf, shape))

    @cached_property
    def _log_rule_widths(self) -> Floats:
        widths = np.log([marginal.rule_width for marginal in self.marginals[: self.column_count]])
        widths[[rule.target for rule in self.rules if isinstance(rule, SumRule)]] = 0
        return widths

    @property
    def _block_rows(self) -> int:
        return max(BLOCK_VALUES // len(self.marginals), MIN_BLOCK_ROWS)

    def _split_rows(self, row_count: int, draw_count: int = 1) -> list[slice]:
        block_size = max(1, self._block_rows // draw_count)
        return [slice(start, start + block_size) for start in range(0, row_count, block_size)]


def propagate_rules(rules: list[Rule], ranges: Ranges, marginals: list[Marginal]) -> Ranges:
    """Narrow `ranges` in place by a forward and a backward pass over `rules`, and return it."""
    for rule in [*rules, *reversed(rules)]:
        if not isinstance(rule, SumRule):
            rule.narrow_ranges(ranges)
            continue
        columns = np.append(rule.sources, rule.target)
        was_missing = np.isnan(ranges.get_values(columns))
        rule.narrow_ranges(ranges)
        for j, missing in zip(columns, was_missing.T, strict=True):
            is_solved = missing & (ranges.low[:, j] == ranges.high[:, j])
            rounded = marginals[j].round_to_grid(ranges.low[is_solved, j])
            ranges.low[is_solved, j] = ranges.high[is_solved, j] = rounded
    return ranges


def mask_determined_cells(
    rules: list[Rule], ranges: Ranges, keep_totals: bool = False
) -> tuple[Ranges, Mask]:
    """Return the ranges that the copula models, and the rows for which those lose information."""
    free_ranges, is_lossy = ranges.copy() if rules else ranges, np.zeros(len(ranges.low), bool)
    for rule in rules:
        if not (keep_totals and isinstance(rule, SumRule)):
            is_lossy |= rule.mask_determined_cells(ranges, free_ranges)
    return free_ranges, is_lossy


def _find_violations(rules: Sequence[Rule], rows: Floats) -> Mask:
    violations = np.zeros(len(rows), bool)
    for rule in rules:
        violations |= rule.find_violations(rows)
    return violations
