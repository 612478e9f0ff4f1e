"""Checks on a resolved config, so that a biased or invalid study fails before training."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise

from paretovae.errors import InputError
from paretovae.replication.config.comparisons import Comparison, Row
from paretovae.replication.config.loader import require_known_names
from paretovae.replication.config.variants import get_unused_reason
from paretovae.replication.report.metrics import (
    METRICS,
    PROPOSED_MODEL,
    get_plugin_metrics,
    get_valid_metrics,
)

# Yields each requirement that a study's rows on one data set do not meet.
type Check = Callable[[Comparison, list[Row]], Iterator[str]]


def validate_comparison(study: Comparison, search: Comparison | None) -> None:
    """`search` is the study that `study` chooses its weights among, if it is tuned."""
    _validate_rows(study)
    if search:
        _validate_search(study, search)
    _validate_changes(study)
    finding, figure = study.config.finding, study.config.figure
    for block in study.blocks:
        if finding and (requirement := next(FINDING_CHECKS[finding.rule](study, block.rows), None)):
            raise InputError(f"{study.key}.finding: the rule {finding.rule} requires {requirement}")
        if figure and (requirement := next(_check_figure(study, block.rows), None)):
            raise InputError(f"{study.key}.figure: the figure {figure} requires {requirement}")


def _validate_rows(comparison: Comparison) -> None:
    for row in comparison.rows:
        row.variant.validate_settings()
        _, output, top_latents = row.view
        if output not in ("reconstruction", "posterior") and comparison.kind not in (
            "graph",
            "table",
        ):
            raise InputError(f"{comparison.key}: the output {output} is for graphs and tables")
        if top_latents is not None and (top_latents < 1 or comparison.kind != "images"):
            raise InputError(f"{comparison.key}: top_latents must be positive, and is for images")
        if (
            comparison.kind == "images"
            and output != "posterior"
            and "rate_bound" in comparison.columns
        ):
            raise InputError(f"{comparison.key}: rate_bound on images requires `output: posterior`")
    # A verdict compares models, so it requires exactly one row for each.
    is_keyed_by_model = comparison.config.verdicts or comparison.is_recheck
    counts = Counter(
        f"{row.variant.model if is_keyed_by_model else row.name} on {row.variant.dataset.name}"
        for row in comparison.rows
    )
    if duplicates := [name for name, count in counts.items() if count > 1]:
        raise InputError(f"{comparison.key} has two rows for {duplicates[0]}")


def _validate_search(tuned: Comparison, search: Comparison) -> None:
    """Reject a search that leaks test data, or gives one model more trials than another."""
    key = f"{tuned.key}.choose.among"
    if not search.is_search:
        raise InputError(f"{key} must name a study whose rows all have `split: validation`")
    rows = [row for row in search.rows if not row.is_default_trial]
    trials_by_model = [
        [row.varied for row in rows if row.variant.model == model]
        for model in {row.variant.model for row in tuned.rows if row.variant.tuned_by}
    ]
    if any(trials != trials_by_model[0] or not trials for trials in trials_by_model):
        raise InputError(f"{key} must name a study that gives every model the same trials")
    if len(search.blocks) > 1 or any(list(row.varied) != ["weight"] for row in rows):
        raise InputError(f"{key} must name a study that varies only the weight, on one data set")
    require_known_names(key, tuned.choice_metrics, get_valid_metrics(search.kind))


def _validate_changes(study: Comparison) -> None:
    """A setting that a study changes must affect at least one of its rows."""
    reasons: dict[str, list[str | None]] = defaultdict(list)
    for row in study.rows:
        for setting, value in row.variant.changes.items():
            if setting == "weight" and row.variant.tuned_by:
                reasons[setting].append("`choose` selects its value")
            else:
                reasons[setting].append(
                    get_unused_reason(setting, value, study.kind, row.variant.settings)
                )
    for setting, row_reasons in reasons.items():
        if all(row_reasons):
            raise InputError(f"{study.key} changes {setting} to no effect: {row_reasons[0]}")


def _check_spread(study: Comparison, rows: list[Row]) -> Iterator[str]:
    models = {row.variant.model for row in _drop_controls(rows)}
    if PROPOSED_MODEL not in models or len(models) < 2:
        yield f"the model {PROPOSED_MODEL} and another, neither as a control"


def _check_seed_counts(study: Comparison, rows: list[Row]) -> Iterator[str]:
    if study.finding_metrics != ["psnr"]:
        yield "images, and the metric psnr alone"
    if study.is_search:
        yield "the test split, on which the mean image is scored"
    counts = Counter((row.variant.model, row.group.note) for row in _drop_controls(rows))
    if set(counts.values()) != {1}:
        yield "one row for each model and note"


def _check_lead(study: Comparison, rows: list[Row]) -> Iterator[str]:
    yield from _check_ranking(study, rows)
    if len({row.variant.model for row in rows}) < len(rows):
        yield "one row for each model, and so no `vary`"
    if study.is_search and not any(row.group.control for row in rows):
        yield "a control, or the test split"


def _check_ablation(study: Comparison, rows: list[Row]) -> Iterator[str]:
    pairs = [(row, next_row) for row, next_row in pairwise(rows) if row.group.isolates]
    if not pairs or rows[-1].group.isolates:
        yield "rows with `isolates`, each followed by another row"
    if len({row.group.isolates for row, _ in pairs}) < len(pairs):
        yield "a unique `isolates` for each step, and so one row in each such group"
    paired_rows = [row for pair in pairs for row in pair]
    yield from _check_shared_seeds(paired_rows)
    if {"rate", "rate_bound"} & {*study.finding_metrics}:
        yield from _check_finite_rates(paired_rows)


def _check_equal_rate(study: Comparison, rows: list[Row]) -> Iterator[str]:
    if study.kind != "graph" and "rate_bound" not in study.columns:
        yield "a graph, or else rate_bound among the columns"
    rows = _drop_controls(rows)
    if not rows or (study.kind == "graph" and any("latent" not in row.varied for row in rows)):
        yield "`latent` under `vary`, with at least one value"
    if len({"latent" in row.varied for row in rows}) > 1:
        yield "`latent` under `vary` in all rows or in none"
    yield from _check_finite_rates(rows)
    for latent in {row.varied.get("latent") for row in rows}:
        curve_rows = [row for row in rows if row.varied.get("latent") == latent]
        yield from _check_ranking(study, curve_rows)
        if min(Counter(row.variant.model for row in curve_rows).values()) < 2:
            yield "two or more rows for each model and `latent`, such as a sweep of the weight"


def _check_endpoints(study: Comparison, rows: list[Row]) -> Iterator[str]:
    if not any(row.varied for row in rows):
        yield "rows with `vary`"


def _check_sweep(study: Comparison, rows: list[Row]) -> Iterator[str]:
    yield from _check_ranking(study, rows)
    if not all(row.varied for row in rows if row.variant.model == PROPOSED_MODEL):
        yield f"`vary` for {PROPOSED_MODEL}"
    point_counts = Counter((row.variant.model, *row.varied.items()) for row in rows)
    row_kinds = {(row.variant.model, bool(row.varied)) for row in rows}
    if max(point_counts.values()) > 1 or len(row_kinds) > len({row.variant.model for row in rows}):
        yield "one sweep or one row for each model"


def _check_samples(study: Comparison, rows: list[Row]) -> Iterator[str]:
    if study.kind not in ("graph", "table"):
        yield "a graph or a table"


def _check_ranking(study: Comparison, rows: list[Row]) -> Iterator[str]:
    yield from _check_spread(study, rows)
    yield from _check_shared_seeds(_drop_controls(rows))
    for name in study.finding_metrics:
        if (METRICS | get_plugin_metrics())[name].best not in ("low", "high"):
            yield f"metrics that are minimized or maximized, got {name}"


def _check_shared_seeds(rows: list[Row]) -> Iterator[str]:
    if not set.intersection(*(set(row.variant.seeds) for row in rows)):
        yield "a seed that all its rows share"


def _check_finite_rates(rows: list[Row]) -> Iterator[str]:
    for row in rows:
        if row.variant.settings["regulariser"] == "none":
            yield f"a finite rate, which {row.label} does not have. Set `control: true`"


def _check_figure(study: Comparison, rows: list[Row]) -> Iterator[str]:
    figure = study.config.figure
    if not _drop_controls(rows):
        yield "a row that is not a control"
    if figure != "dots" and len(study.blocks) > 1:
        yield "one data set"
    if figure == "samples":
        yield from _check_samples(study, rows)
        if study.is_search:
            yield "the test split"
        return
    plotted_metrics = (
        [*study.finding_metrics, "rate"] if figure == "rate" else study.finding_metrics
    )
    if missing_metrics := [name for name in plotted_metrics if name not in study.columns]:
        yield f"{missing_metrics[0]} among the columns"
    swept_settings = {"rate": "latent", "nu": "nu"}
    swept_settings["curves"] = "weight" if "rate_bound" in study.columns else "top_latents"
    swept_setting = swept_settings.get(figure or "")
    if swept_setting and not any(swept_setting in row.varied for row in rows):
        yield f"`{swept_setting}` under `vary`"


def _drop_controls(rows: list[Row]) -> list[Row]:
    return [row for row in rows if not row.group.control]


FINDING_CHECKS: dict[str, Check] = {
    "spread": _check_spread,
    "working": _check_seed_counts,
    "lead": _check_lead,
    "ladder": _check_ablation,
    "equal_rate": _check_equal_rate,
    "ends": _check_endpoints,
    "sweep": _check_sweep,
    "samples": _check_samples,
}
