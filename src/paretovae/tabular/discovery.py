"""Discovery of the rules that all rows satisfy, and that independent columns would violate.

The rows are shuffled, so most candidates fail on the first rows, and few are tested on all.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count

import numpy as np
import pandas as pd

from paretovae._support.arrays import Floats
from paretovae.tabular.columns import MIN_GROUP_ROWS
from paretovae.tabular.intervals import Indices, Mask
from paretovae.tabular.marginal import Marginal
from paretovae.tabular.rules import (
    LookupRule,
    OrderRule,
    PartialLookupRule,
    Rule,
    SumRule,
    SupportRule,
    TieRule,
    ZeroRule,
)

# Expected violations under independence. Observing none then has probability e⁻¹².
MIN_EVIDENCE = 12
PREFILTER_ROWS, SAMPLE_ROWS, SAMPLE_VALUES = 64, 50_000, 4 * 10**6
MAX_NUMERIC_KEYS = 200  # distinct values of a numeric lookup source
MAX_CONDITION_LABELS = 30  # labels of a zero rule's source
MIN_TIE_FRACTION = 0.01
SUM_ROWS, MIN_RESIDUAL_DF = 2_000, 15
MAX_RELATIVE_RESIDUAL = 2e-3  # of a column regressed on the others, for it to be a candidate sum
MIN_T_STATISTIC = 6  # of a term's coefficient
SUM_RTOLS = (1e-12, 1e-6)  # for float64, and for float32 or seven digits


def find_rules(
    values: Floats,
    marginals: Sequence[Marginal],
    is_label: Mask,
    pooled_indices: Mapping[int, int],
    categorical: Collection[int],
) -> list[Rule]:
    """Return the rules in the order in which they repair a row.

    A lookup stores a key with fewer than MIN_GROUP_ROWS rows only for a `categorical` column.
    """
    column_count = values.shape[1]
    auxiliary_columns = count(column_count)
    sample = values[: min(SAMPLE_ROWS, SAMPLE_VALUES // column_count)]
    cardinality = pd.DataFrame(sample).nunique().to_numpy()
    is_free = cardinality > 1  # not yet the target of a rule

    is_binary = is_free & ~is_label & (cardinality == 2)
    one_hot_rules = list(_find_one_hot_groups(values, is_binary, auxiliary_columns))
    for group in one_hot_rules:
        is_free[group.targets] = False
    lookups, candidates = _find_lookups(
        values, cardinality, is_label, is_free, pooled_indices, categorical
    )
    numeric_columns = np.flatnonzero(is_free & ~is_label)
    sum_rules = _find_sums(values, numeric_columns, marginals)
    is_free[[rule.target for rule in sum_rules]] = False
    zero_rules = _find_zero_rules(values, sample, cardinality, is_label, is_free)
    # Sums and zero rules also apply to rare keys, so they have priority, as has a coarser source.
    partial_lookups: list[PartialLookupRule] = []
    for candidate in reversed(candidates):
        source, target = candidate.source, candidate.target
        has_zeros = _depends_on(source, target, zero_rules) or any(
            r.target == target for r in zero_rules
        )
        if is_free[source] and is_free[target] and not has_zeros:
            partial_lookups.insert(0, candidate)
            is_free[target] = False
    order_rules = _find_orders(values, sample, numeric_columns, sum_rules)
    is_continuous = is_free & [not marginal.is_discrete for marginal in marginals]
    tie_rules = list(_find_ties(sample, order_rules, is_continuous, auxiliary_columns))

    assigned_columns = {j for rule in sum_rules for j in (rule.target, *rule.sources)}
    assigned_columns |= {j for rule in tie_rules for j in (rule.target, rule.source)}
    support_rules = [SupportRule(int(j), marginals[j].support) for j in sorted(assigned_columns)]
    return [
        *partial_lookups,
        *one_hot_rules,
        *lookups,
        *zero_rules,
        *tie_rules,
        *sum_rules,
        *order_rules,
        *support_rules,
    ]


def _find_one_hot_groups(
    values: Floats, is_binary: Mask, auxiliary_columns: Iterator[int]
) -> Iterator[LookupRule]:
    columns = np.flatnonzero(is_binary)
    columns = columns[[np.isin(np.nan_to_num(values[:, j]), (0, 1)).all() for j in columns]]
    indicators = (values[:, columns] == 1).astype(np.float32)
    pair_counts, remaining = indicators.T @ indicators, list(range(len(columns)))
    while remaining:
        group = [remaining.pop(0)]
        for other in remaining:
            if not pair_counts[other, group].any():
                group.append(other)
        frequencies = np.diag(pair_counts)[group] / len(values)
        evidence = len(values) * (frequencies.sum() ** 2 - frequencies @ frequencies) / 2
        if len(group) > 2 and evidence >= MIN_EVIDENCE:
            remaining = [j for j in remaining if j not in group]
            has_zero_row = (values[:, columns[group]] == 0).all(1).any()
            table = np.eye(len(group) + has_zero_row, len(group))
            keys = np.arange(float(len(table)))
            yield LookupRule(next(auxiliary_columns), columns[group], keys, table)


def _find_lookups(
    values: Floats,
    cardinality: Indices,
    is_label: Mask,
    is_free: Mask,
    pooled_indices: Mapping[int, int],
    categorical: Collection[int],
) -> tuple[list[LookupRule], list[PartialLookupRule]]:
    """Return complete lookups, whose targets are cleared in `is_free`, and partial candidates."""
    lookups, partial_lookups, can_be_target = [], [], is_free.copy()
    for source in np.argsort(-cardinality, kind="stable").tolist():
        if not is_free[source] or (cardinality[source] > MAX_NUMERIC_KEYS and not is_label[source]):
            continue
        targets = np.flatnonzero(can_be_target & (cardinality <= cardinality[source]))
        min_rows = 1 if source in categorical else MIN_GROUP_ROWS
        mappings = _iterate_mappings(
            values, source, targets[targets != source], pooled_indices.get(source), min_rows
        )
        # Targets with the same keys share one rule, which narrows the source by all of them.
        complete_lookups: dict[tuple[float, ...], dict[int, Floats]] = defaultdict(dict)
        for target, keys, outputs in mappings:
            # Rare keys need no entry if the nearest stored key gives their value.
            nearest_key_rule = LookupRule(source, np.array([target]), keys, outputs[:, None])
            if (
                np.abs(nearest_key_rule.compute_targets(values[:, source]) - values[:, [target]])
                > 0
            ).any():
                partial_lookups.append(PartialLookupRule(target, source, keys, outputs))
            else:
                complete_lookups[tuple(keys)][target] = outputs
                is_free[target] = can_be_target[target] = can_be_target[source] = False
        for key_tuple, columns in complete_lookups.items():
            table = np.stack(list(columns.values()), 1)
            lookups.append(LookupRule(source, np.array(list(columns)), np.array(key_tuple), table))
    return lookups, partial_lookups


def _iterate_mappings(
    values: Floats, source: int, targets: Indices, pooled_index: int | None, min_rows: int
) -> Iterator[tuple[int, Floats, Floats]]:
    """Yield each target that is a function of `source`, with its keys of `min_rows` and values."""
    for row_count in (PREFILTER_ROWS, 30 * PREFILTER_ROWS, len(values)):
        if not len(targets):
            return
        frame = pd.DataFrame(values[:row_count, targets], columns=targets)
        groups = frame.groupby(values[:row_count, source])
        table = groups.min()
        is_varying = table < groups.max()
        targets = targets[~is_varying.to_numpy()[table.index != pooled_index].any(0)]
    counts = groups.count()
    for target in targets.tolist():
        is_stored = (counts[target] >= min_rows) & ~is_varying[target]
        outputs, row_counts = table.loc[is_stored, target], counts.loc[is_stored, target].to_numpy()
        # Each key's first row defines its value, and each later row could have differed.
        frequencies = pd.Series(values[:, target]).value_counts(normalize=True).reindex(outputs)
        evidence = (row_counts - 1) @ (1 - frequencies.to_numpy())
        is_majority = 2 * row_counts.sum() >= np.count_nonzero(~np.isnan(values[:, target]))
        if is_majority and evidence >= MIN_EVIDENCE:
            yield target, outputs.index.to_numpy(), outputs.to_numpy()


def _find_sums(values: Floats, columns: Indices, marginals: Sequence[Marginal]) -> list[SumRule]:
    """Find linear relations. The target is the largest column, and is no term of another sum."""
    sample = values[: 10 * SUM_ROWS]
    columns = columns[np.argsort(np.isnan(sample[:, columns]).sum(0), kind="stable")]
    # The longest prefix of columns that has enough complete rows.
    is_complete = np.logical_and.accumulate(~np.isnan(sample[:, columns]), 1)
    column_count = int((is_complete.sum(0) > np.arange(len(columns)) + MIN_RESIDUAL_DF).sum())
    if column_count < 2:
        return []
    sample = sample[is_complete[:, column_count - 1]][: SUM_ROWS + column_count]
    scales = np.abs(sample).mean(0)
    columns = np.array(
        [j for j in np.sort(columns[:column_count]) if np.ptp(sample[:, j])], np.intp
    )
    columns = columns[np.argsort(scales[columns], kind="stable")]

    # Rows are normalized, or the largest rows of a heavy tail would dominate the regression.
    design = np.hstack([np.ones((len(sample), 1)), sample[:, columns] / scales[columns]])
    design /= np.abs(design).max(1, keepdims=True)
    residuals = np.abs(np.diag(np.linalg.qr(design, "r"))) / np.linalg.norm(design, axis=0)
    basis, sums = [0], []
    for index, target in enumerate(columns, 1):
        rule = None
        if residuals[index] < MAX_RELATIVE_RESIDUAL:
            terms = np.array(basis)[_find_significant_terms(design[:, basis], design[:, index])]
            sources = np.sort(columns[terms[terms > 0] - 1])
            rule = _fit_exact_sum(values, sample, int(target), sources, marginals)
        if rule:
            sums.append(rule)
        else:
            basis.append(index)
    return sums


def _find_significant_terms(design: Floats, target: Floats) -> Mask:
    inverse = np.linalg.pinv(design)
    coefficients = inverse @ target
    noise = max(np.std(target - design @ coefficients), 1e-11 * np.abs(target).max())
    return np.abs(coefficients) > MIN_T_STATISTIC * noise * np.linalg.norm(inverse, axis=1)


def _fit_exact_sum(
    values: Floats, sample: Floats, target: int, sources: Indices, marginals: Sequence[Marginal]
) -> SumRule | None:
    """Return the sum with the fewest significant digits that all rows satisfy, if one exists."""
    if not len(sources):
        return None
    terms = sample[:, sources] - sample[:, sources].mean(0)
    scale, response = np.abs(terms).max(0), sample[:, target] - sample[:, target].mean()
    estimates = np.linalg.lstsq(terms / scale, response)[0] / scale
    # Continuous values may have been rounded individually. Counts must sum exactly.
    term_marginals = (marginals[j] for j in (target, *sources))
    steps = np.array([m.grid.step if m.grid and not m.is_discrete else 0.0 for m in term_marginals])
    for rtol in SUM_RTOLS:
        for digits in (1, 2, 3, 4, 6, 16):
            coefficients = np.array([float(f"{estimate:.{digits}g}") for estimate in estimates])
            offset = np.median(sample[:, target] - sample[:, sources] @ coefficients)
            atol = float(steps @ np.abs([1, *coefficients]) / 2)
            for constant in (0.0, float(f"{offset:.{digits}g}")):
                rule = SumRule(target, sources, coefficients, constant, atol, rtol)
                if not any(rule.find_violations(rows).any() for rows in (sample, values)):
                    return rule
    return None


def _find_zero_rules(
    values: Floats, sample: Floats, cardinality: Indices, is_label: Mask, is_free: Mask
) -> list[ZeroRule]:
    targets = np.flatnonzero((sample == 0).any(0) & ~is_label & is_free)
    candidates = [
        ZeroRule(-1, int(j), float(value), is_equal, np.empty(0))
        for j in np.flatnonzero(is_free)
        for value in _list_condition_values(sample[:, j], is_label[j], cardinality[j])
        for is_equal in ((True, False) if cardinality[j] > 2 else (True,))
    ]
    if not len(targets) or not candidates:
        return []
    is_active = np.array([rule.is_active(sample[:, rule.source]) for rule in candidates])
    is_zero, is_nonzero = sample[:, targets] == 0, np.abs(sample[:, targets]) > 0
    is_valid = is_active.astype(np.float32) @ is_nonzero.astype(np.float32) == 0
    min_evidence = MIN_EVIDENCE + np.log(is_valid.size) / 2

    rules: list[ZeroRule] = []
    # If zeros imply each other, the column of higher cardinality is the target.
    for target_index in np.argsort(-cardinality[targets], kind="stable"):
        target, unexplained = int(targets[target_index]), is_zero[:, target_index].copy()
        valid_indices = np.flatnonzero(is_valid[:, target_index])
        nonzero_count = is_nonzero[:, target_index].sum()
        for index in valid_indices[np.argsort(-is_active[valid_indices].sum(1), kind="stable")]:
            candidate, explained_count = candidates[index], (is_active[index] & unexplained).sum()
            source, value, is_equal = candidate.source, candidate.value, candidate.is_equal
            row_count = nonzero_count + unexplained.sum()
            is_significant = explained_count * nonzero_count >= min_evidence * row_count
            if not is_significant or _depends_on(source, target, rules):
                continue
            nonzero_range = _compute_nonzero_range(values[:, source], value, is_equal)
            rule = ZeroRule(target, source, value, is_equal, nonzero_range)
            if not rule.find_violations(values).any():
                rules.append(rule)
                unexplained &= ~is_active[index]
    return rules[::-1]


def _list_condition_values(column: Floats, is_label: bool, cardinality: int) -> Floats:
    """Return all values of a low-cardinality column, and otherwise 0 if it occurs."""
    if cardinality <= (MAX_CONDITION_LABELS if is_label else 2):
        return np.unique(column[~np.isnan(column)])
    return np.zeros(int((column == 0).any() and not is_label))


def _depends_on(column: int, ancestor: int, rules: Sequence[ZeroRule]) -> bool:
    sources = (rule.source for rule in rules if rule.target == column)
    return column == ancestor or any(_depends_on(source, ancestor, rules) for source in sources)


def _compute_nonzero_range(source: Floats, value: float, is_equal: bool) -> Floats:
    if not is_equal:
        return np.array([value, value])
    low = np.nextafter(value, np.inf) if np.nanmin(source) == value else -np.inf
    return np.array([low, np.nextafter(value, -np.inf) if np.nanmax(source) == value else np.inf])


def _find_orders(
    values: Floats, sample: Floats, columns: Indices, sums: Sequence[SumRule]
) -> list[OrderRule]:
    duplicate_columns = [
        rule.target for rule in sums if list(rule.coefficients) == [1] and not rule.constant
    ]
    columns = np.setdiff1d(columns, duplicate_columns)
    table = sample[:, columns]
    is_ordered = ~np.eye(len(columns), dtype=bool)
    for row in table[:PREFILTER_ROWS]:
        is_ordered &= ~(row[:, None] > row)
    # Columns with disjoint ranges are trivially ordered.
    maxima = np.fmax.reduce(table, 0, initial=-np.inf)
    is_ordered &= maxima[:, None] > np.fmin.reduce(table, 0, initial=np.inf)
    for j in np.flatnonzero(is_ordered.any(1)):
        others = np.flatnonzero(is_ordered[j])
        is_ordered[j, others] = ~(table[:, [j]] > table[:, others]).any(0)
    # Transitive reduction: a ≤ b ≤ c implies a ≤ c if b has no missing values.
    is_strict = is_ordered & ~is_ordered.T
    complete_edges = (is_strict & ~np.isnan(table).any(0)).astype(np.float32)
    is_ordered &= complete_edges @ is_strict.astype(np.float32) == 0

    terms = {(int(j), r.target) for r in sums if r.coefficients.min() > 0 for j in r.sources}
    orders = []
    for smaller, larger in columns[np.argwhere(is_ordered)].tolist():
        pairs = sample[:, [smaller, larger]]
        pairs = pairs[(np.abs(pairs) > 0).all(1)]  # simultaneous zeros belong to a ZeroRule
        evidence = np.searchsorted(np.sort(pairs[:, 1]), pairs[:, 0]).sum() / max(len(pairs), 1)
        rule = OrderRule(smaller, larger)
        is_candidate = evidence >= MIN_EVIDENCE and (smaller, larger) not in terms
        if is_candidate and not rule.find_violations(values).any():
            orders.append(rule)
    # In descending order, so that one pass repairs an entire chain.
    return sorted(orders, key=lambda rule: -np.nanmean(sample[:, rule.larger]))


def _find_ties(
    sample: Floats,
    orders: Sequence[OrderRule],
    is_continuous: Mask,
    auxiliary_columns: Iterator[int],
) -> Iterator[TieRule]:
    """Find ordered continuous columns that are often equal, which a copula cannot represent."""
    targets, min_count = set(), max(MIN_GROUP_ROWS, MIN_TIE_FRACTION * len(sample))
    for rule in orders:
        smaller, larger = sample[:, rule.smaller], sample[:, rule.larger]
        tie_count = np.count_nonzero((smaller == larger) & (smaller != 0))
        is_frequent = min(tie_count, np.count_nonzero(smaller < larger)) >= min_count
        is_eligible = is_continuous[[rule.smaller, rule.larger]].all()
        if is_frequent and is_eligible and rule.smaller not in targets:
            targets.add(rule.smaller)
            yield TieRule(rule.smaller, rule.larger, next(auxiliary_columns))
