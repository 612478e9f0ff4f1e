"""The tables of scores: means in the poster's layout, and a listing of every seed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from paretovae.replication.report.layout import Cell, Layout, write_csv, write_formats
from paretovae.replication.report.metrics import SIGNIFICANCE_LEVEL, Metric, format_number
from paretovae.replication.report.scores import (
    aggregate_seeds,
    parse_paper_values,
    read_scores,
    select_digits,
)
from paretovae.replication.report.specs import BlockSpec

ARROWS = {"low": " ↓", "high": " ↑", "test": "", "none": ""}
RUN_KEYS = ["table", "dataset", "model", "run", "seed"]


def write_table(
    results: Path,
    kind: str,
    blocks: list[BlockSpec],
    metrics: list[Metric],
    changes: dict[str, Any],
    paper_values: str,
    with_paper: bool,
    missing: str,
    table: list[Path],
) -> None:
    """Write the means of `metrics`. `changes` are the recipe's settings that a study overrides."""
    parts = [read_scores(results, block, metrics) for block in blocks]
    scores, names = pd.concat(parts, ignore_index=True), [metric.name for metric in metrics]
    # An untrained control is shown only if it has at least one of the metrics.
    scores = scores[scores["model_label"].notna() | scores[names].notna().any(axis=1)]

    paper = parse_paper_values(paper_values)
    extra_columns = {name for block in blocks for row in block.rows for name in row.varied}
    if any(block.is_tuned for block in blocks):
        extra_columns.add("weight")
    if not with_paper:
        paper = paper[:0]
        extra_columns |= {"model_label", "note"}
    summary = aggregate_seeds(scores, paper, metrics, [*sorted(extra_columns), "folder"])
    labels = {block.dataset: block.label for block in blocks}
    layout = build_score_layout(summary, metrics, labels, changes)
    if kind != "images" and len(blocks) == 1:
        summary = summary.drop(columns="dataset")
    write_formats(summary, layout, table, missing)


def write_runs(
    results: Path, tables: dict[str, dict[str, BlockSpec]], metrics: list[str], csv: Path
) -> None:
    """Write every seed's scores in long format, from which any mean or interval can be recomputed.

    `tables` has the blocks by their values in the columns `table` and `dataset`.
    """
    frames = [] if tables else [pd.DataFrame(columns=[*RUN_KEYS, "metric", "value"])]
    for table, blocks in tables.items():
        parts = [read_scores(results, block).assign(dataset=name) for name, block in blocks.items()]
        scores = pd.concat(parts, ignore_index=True).assign(table=table)
        if "diverged" in scores:
            scores["diverged"] = scores["diverged"].map(lambda _: 1.0, na_action="ignore")
        names = [name for name in (*metrics, "diverged") if name in scores]
        frames.append(scores.melt(RUN_KEYS, names, var_name="metric").dropna(subset="value"))
    write_csv(csv, pd.concat(frames).astype({"value": float}))


def build_score_layout(
    summary: pd.DataFrame,
    metrics: Sequence[Metric],
    dataset_labels: Mapping[str, str],
    changes: Mapping[str, Any],
) -> Layout:
    """Return a row for each run of `summary`, followed by a row of the paper's values if any."""
    metrics = [metric._replace(digits=select_digits(metric, summary)) for metric in metrics]
    has_dataset_column, blocks = len(dataset_labels) > 1, []
    for dataset, runs in summary.groupby("dataset", sort=False):
        models, rows = runs[~runs["control"]], []
        for run in runs.to_dict("records"):
            cells = [_format_score(run, metric, models) for metric in metrics]
            rows.append([Cell(run["label"]), Cell("control" if run["control"] else "ours"), *cells])
            paper_cells = [_format_paper_value(run, metric) for metric in metrics]
            if any(cell.text for cell in paper_cells):
                rows.append([Cell(""), Cell("paper"), *paper_cells])
        if has_dataset_column:
            label = dataset_labels[str(dataset)]
            rows = [[Cell("" if i else label), *row] for i, row in enumerate(rows)]
        blocks.append(rows)

    headings = ["Data set", "Model", "Source"] if has_dataset_column else ["Model", "Source"]
    headings += [metric.heading + ARROWS[metric.best] for metric in metrics]
    return Layout(headings, blocks, _format_caption(summary, metrics, dataset_labels, changes))


def _format_score(run: Mapping[Any, Any], metric: Metric, models: pd.DataFrame) -> Cell:
    """The cell is bold if it equals the best mean among `models`, after rounding."""
    mean = run[metric.name]
    if pd.isna(mean):
        return Cell("")
    text = _format_mean(mean, run[f"{metric.name}_sd"], metric.digits)
    if metric.best == "test":
        return Cell(f"{text} {format_test_result(run[f'{metric.name}_median'])}")
    if run["control"] or metric.best == "none":
        return Cell(text)
    best = models[metric.name].min() if metric.best == "low" else models[metric.name].max()
    return Cell(text, bold=round(mean, metric.digits) == round(best, metric.digits))


def _format_paper_value(run: Mapping[Any, Any], metric: Metric) -> Cell:
    mean = run.get(f"{metric.name}_paper")
    if mean is None or pd.isna(mean):
        return Cell("")
    text = _format_mean(mean, run[f"{metric.name}_paper_sd"], metric.digits)
    return Cell(f"{text} {format_test_result(mean)}" if metric.best == "test" else text)


def _format_mean(mean: float, sd: float, digits: int) -> str:
    text = format_number(mean, digits)
    return text if pd.isna(sd) else f"{text} ± {sd:.{digits}f}"


def format_test_result(p_value: float) -> str:
    return "✓" if p_value > SIGNIFICANCE_LEVEL else "✗"


def _format_caption(
    summary: pd.DataFrame,
    metrics: Sequence[Metric],
    dataset_labels: Mapping[str, str],
    changes: Mapping[str, Any],
) -> str:
    seed_counts = " or ".join(map(str, sorted(set(summary[~summary["control"]]["seeds"]))))
    notes = summary.groupby("dataset", sort=False)["data"].first()
    if len(notes) > 1 and notes.nunique() == 1:
        dataset_labels, notes = {notes.index[0]: "All data"}, notes[:1]
    changes_text = ", ".join(f"{key} {value}" for key, value in changes.items() if key != "seeds")
    recipe = " or ".join(summary["recipe"].unique())
    sentences = [
        "One seed," if seed_counts == "1" else f"Mean ± sd over {seed_counts} seeds,",
        f"with the {recipe} recipe and {changes_text}."
        if changes_text
        else f"with the {recipe} recipe.",
        "Bold marks the best mean among our models.",
        *(f"{dataset_labels[str(dataset)]}: {note}." for dataset, note in notes.items()),
    ]
    if "diverged" in summary:
        sentences += [
            f"{run['label']} diverged in {run['diverged']} of {run['seeds']} seeds."
            for run in summary[summary["diverged"] > 0].to_dict("records")
        ]
    if any(metric.best == "test" for metric in metrics):
        sentences.append(
            "p is that of the linear-time MMD test, unless marked quadratic; ✓ means that its"
            f" median over our seeds (the paper's mean) is above {SIGNIFICANCE_LEVEL}."
        )
    return " ".join(sentences)
