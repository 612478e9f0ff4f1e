"""The fit of a dense table: label order, marginals, rules, copula and network, in that order."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from paretovae._support.arrays import Floats
from paretovae.errors import InputError
from paretovae.tabular.autoencoder import FitConfig, ScoreAutoencoder
from paretovae.tabular.columns import MIN_GROUP_ROWS
from paretovae.tabular.copula import MixtureCopula
from paretovae.tabular.dense import DenseDistribution, mask_determined_cells, propagate_rules
from paretovae.tabular.discovery import find_rules
from paretovae.tabular.intervals import Indices, ScoreIntervals
from paretovae.tabular.marginal import Bounds, Marginal, encode_table, pool_tail_shapes
from paretovae.tabular.neural_copula import NeuralCopula, VaeCopula
from paretovae.tabular.rules import (
    LookupRule,
    PartialLookupRule,
    Ranges,
    Rule,
    SumRule,
    TieRule,
    ZeroRule,
)
from paretovae.tabular.schema import Schema
from paretovae.tabular.selection import (
    MIN_ROWS_PER_COLUMN,
    count_rows_in_budget,
    count_validation_rows,
)

# The marginals use all rows. The copula uses a subsample, whose sampling error is negligible.
MAX_COPULA_ROWS, MAX_COPULA_VALUES, MAX_COPULA_INTERVALS = 60_000, 10**7, 10**6
MAX_RANKING_ROWS, MAX_RANKING_VALUES = 50_000, 2 * 10**6
RANKING_PASSES = 3  # each column's label order depends on the others'
# A neural copula is tried if mixtures gain this many nats per row over the t copula.
MIN_MIXTURE_GAIN, MIN_NEURAL_COLUMNS = 3.0, 10
REFIT_GAIN = 0.05  # the fraction by which the refit to all rows increases the mixtures' gain
MIN_NEURAL_GAIN = 0.1  # about twice the standard error of its importance-sampled score
MIN_ERROR_REDUCTION = 0.02  # of PCA's validation error, for the network to give the latents


def fit_table(
    table: pd.DataFrame, schema: Schema, config: FitConfig
) -> tuple[Schema, DenseDistribution]:
    """Return the schema with its labels reordered, and the distribution of the encoded rows."""
    values, ranges = schema.encode(table), schema.parse_ranges(config.bounds, "bounds")
    rng = np.random.default_rng(config.seed)
    order = rng.permutation(np.flatnonzero(~np.isnan(values).all(1)))
    if len(order) < 2:
        raise InputError(f"X must have at least 2 rows with a value, got {len(order)}")
    for column, name, (low, high) in zip(values.T, schema.field_names, ranges, strict=True):
        if (is_outside := (column < low) | (column > high)).any():
            row = is_outside.argmax()
            raise InputError(
                f"X has {column[row]:g} in row {row}, column {name!r} (counted from 0),"
                f" which is outside its bounds {config.bounds[name]}"
            )
        column[: len(order)] = column[order]
    values = np.asfortranarray(values[: len(order)])
    ranks = _rank_labels(values, schema.label_counts)
    for j, column_ranks in ranks.items():
        values[:, j] = _relabel_column(values[:, j], column_ranks)
    schema = schema.reorder_labels(ranks)
    values, marginals, rules = _fit_marginals_and_rules(values, schema, ranges, config)
    return schema, _fit_dependence(values, len(schema.fields), marginals, rules, config, rng)


def _fit_marginals_and_rules(
    values: Floats, schema: Schema, bounds: list[Bounds], config: FitConfig
) -> tuple[Floats, list[Marginal], list[Rule]]:
    """Return `values` as the copula models them, with the marginals and the rules."""
    label_counts = schema.label_counts

    def fit_marginal(j: int, column: Floats) -> Marginal:
        if j in label_counts:
            return Marginal.fit_labels(column, label_counts[j])
        return Marginal.fit(column, bounds[j])

    marginals = [fit_marginal(j, column) for j, column in enumerate(values.T)]
    is_label = np.isin(np.arange(len(marginals)), list(label_counts))
    categorical = [j for j, name in enumerate(schema.field_names) if name in config.categorical]
    rules = find_rules(values, marginals, is_label, schema.pooled_indices, categorical)
    if rules:
        rules, values, auxiliary_counts = _apply_rules(rules, values, marginals)
        marginals += [Marginal.fit_labels(values[:, j], n) for j, n in auxiliary_counts.items()]
        for j in {rule.target for rule in rules if isinstance(rule, ZeroRule | TieRule)}:
            marginals[j] = fit_marginal(j, values[:, j])
        for j in {rule.target for rule in rules if isinstance(rule, PartialLookupRule)}:
            # The rows with rare keys may be few, so each label gets one pseudo-row.
            unmatched_values = np.append(values[:, j], np.arange(label_counts.get(j, 0)))
            if np.count_nonzero(~np.isnan(unmatched_values)) >= MIN_GROUP_ROWS:
                marginals[j] = fit_marginal(j, unmatched_values)
    return values, pool_tail_shapes(marginals, len(values) - np.isnan(values).sum(0)), rules


def _apply_rules(
    rules: list[Rule], values: Floats, marginals: list[Marginal]
) -> tuple[list[Rule], Floats, dict[int, int]]:
    """Mask the determined cells and append the auxiliary columns, with their label counts."""
    column_count = values.shape[1]
    one_hot = {
        index: rule
        for index, rule in enumerate(rules)
        if isinstance(rule, LookupRule) and rule.source >= column_count
    }
    counts = {rule.indicator: 2 for rule in rules if isinstance(rule, TieRule)}
    counts |= {rule.source: len(rule.keys) for rule in one_hot.values()}
    ranges = Ranges.from_values(values, column_count + len(counts))
    ranges = propagate_rules(rules, ranges, marginals)
    values = mask_determined_cells(rules, ranges, keep_totals=True)[0].get_values()

    rules = list(rules)
    for index, rule in one_hot.items():
        values[:, rule.targets] = np.nan  # or they would determine the order of their own labels
        ranks = _rank_labels(values, {rule.source: counts[rule.source]})[rule.source]
        values[:, rule.source] = _relabel_column(values[:, rule.source], ranks)
        rules[index] = replace(rule, table=rule.table[np.argsort(ranks)])
    return rules, values, dict(sorted(counts.items()))


def _fit_dependence(
    values: Floats,
    column_count: int,
    marginals: list[Marginal],
    rules: list[Rule],
    config: FitConfig,
    rng: np.random.Generator,
) -> DenseDistribution:
    lookup_targets = [j for rule in rules if isinstance(rule, LookupRule) for j in rule.targets]
    columns = np.setdiff1d(np.arange(len(marginals)), lookup_targets)
    subset = values[: min(MAX_COPULA_ROWS, MAX_COPULA_VALUES // len(columns)), columns]
    ranges = Ranges.from_values(subset, len(columns))
    intervals = encode_table([marginals[j] for j in columns], *ranges)
    max_rows = count_rows_in_budget(intervals, MAX_COPULA_INTERVALS)
    intervals = intervals.select_cells(slice(max(max_rows, MIN_ROWS_PER_COLUMN * len(columns))))
    is_total = np.isin(columns, [rule.target for rule in rules if isinstance(rule, SumRule)])
    mixture = MixtureCopula.fit(intervals, is_total, config.latent_size, rng)

    copula: MixtureCopula | NeuralCopula = mixture
    if config.method == "vae":
        # The network takes points, so the mixture draws one for each count, label or missing value.
        scores = mixture.sample_conditional_scores(intervals, 1, rng)
        max_latent_size = max(1, len(scores) // MIN_ROWS_PER_COLUMN)  # more would overfit the prior
        latent_size = config.get_latent_size(min(column_count, max_latent_size))
        copula, autoencoder = VaeCopula.train_with_autoencoder(
            scores, intervals.missing, latent_size, config
        )
    else:
        scores = mixture.estimate_scores(intervals)
        latent_size = config.get_latent_size(column_count)
        autoencoder, trained = _select_autoencoder(scores, latent_size, config)
        # A NeuralCopula would leave the rows with a total or a missing value to the mixture.
        if config.method == "auto" and not is_total.any() and not intervals.missing.any():
            reusable = trained if config.latent_size else None
            copula = _select_copula(mixture, intervals, reusable, config)
    distribution = DenseDistribution(
        marginals, column_count, columns, mixture, autoencoder, rules, row_count=len(values)
    )
    return distribution.replace_copula(copula, rng)


def _select_autoencoder(
    scores: Floats, latent_size: int, config: FitConfig
) -> tuple[ScoreAutoencoder, ScoreAutoencoder | None]:
    """Return whichever of PCA and the network validates better, and the network if trained."""
    pca = ScoreAutoencoder.fit_pca(scores, latent_size, config)
    if config.steps is None and latent_size >= scores.shape[1]:  # PCA is lossless
        return pca, None
    validation_count = count_validation_rows(len(scores))
    trained = pca.train_copy(scores[validation_count:], config)
    error, pca_error = (x.compute_error(scores[: max(1, validation_count)]) for x in (trained, pca))
    return trained if error < (1 - MIN_ERROR_REDUCTION) * pca_error else pca, trained


def _select_copula(
    mixture: MixtureCopula,
    intervals: ScoreIntervals,
    trained: ScoreAutoencoder | None,
    config: FitConfig,
) -> MixtureCopula | NeuralCopula:
    """Return a neural copula if it validates better. `trained` is reused if it is not None."""
    row_count, column_count = intervals.low.shape
    validation_count = count_validation_rows(row_count)
    is_nonlinear = mixture.gain > MIN_MIXTURE_GAIN and column_count >= MIN_NEURAL_COLUMNS
    if not validation_count or not (is_nonlinear or config.steps):
        return mixture
    scores = intervals.compute_quantile(0.5)
    train = scores[validation_count:]
    if trained is None:
        # The network beats the mixtures only near a manifold, which needs few latents.
        latent_size = config.latent_size or int(np.ceil(np.sqrt(column_count)))
        trained = ScoreAutoencoder.fit_pca(scores, latent_size, config).train_copy(train, config)
    neural_copula = NeuralCopula.fit(trained, train, mixture, config.seed)
    score = neural_copula.log_prob(intervals.select_cells(slice(validation_count))).mean()
    threshold = mixture.validation_score + REFIT_GAIN * mixture.gain + MIN_NEURAL_GAIN
    return neural_copula if score > threshold else mixture


def _rank_labels(values: Floats, label_counts: dict[int, int]) -> dict[int, Indices]:
    """Rank each column's labels along the first principal axis of their mean scores.

    A label column has one score, so similar labels must be adjacent for a correlation to fit.
    """
    ranks = {j: np.arange(label_count) for j, label_count in label_counts.items()}
    if values.shape[1] == 1 or max(label_counts.values(), default=0) <= 2:
        return ranks
    sample = values[: min(MAX_RANKING_ROWS, MAX_RANKING_VALUES // values.shape[1])]
    scores = _compute_rank_scores(sample)
    for j in [j for j, label_count in label_counts.items() if label_count > 2] * RANKING_PASSES:
        groups = pd.DataFrame(np.delete(scores, j, 1)).groupby(sample[:, j])
        labels = np.arange(float(label_counts[j]))
        counts = groups.size().reindex(labels, fill_value=0).to_numpy()[:, None]
        # One pseudo-row at the origin shrinks the mean of a rare label.
        means = groups.sum().reindex(labels, fill_value=0).to_numpy() / (counts + 1)
        direction = np.linalg.svd(np.sqrt(counts) * means, full_matrices=False)[2][0]
        ranks[j] = np.argsort(np.argsort(means @ direction, kind="stable"))
        scores[:, [j]] = _compute_rank_scores(_relabel_column(sample[:, j], ranks[j])[:, None])
    return ranks


def _relabel_column(indices: Floats, ranks: Indices) -> Floats:
    return np.where(np.isnan(indices), np.nan, ranks[np.nan_to_num(indices).astype(int)])


def _compute_rank_scores(table: Floats) -> Floats:
    frame = pd.DataFrame(table)
    scores = np.nan_to_num(ndtri((frame.rank() / (frame.count() + 1)).to_numpy()))
    return (scores - scores.mean(0)) / (scores.std(0) + 1e-9)
