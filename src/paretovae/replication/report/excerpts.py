"""The generated blocks of the README: short forms of the published tables, and their provenance."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from paretovae.replication.report.layout import Cell, Layout, read_csv
from paretovae.replication.report.metrics import METRICS, Metric, format_number
from paretovae.replication.report.tables import ARROWS, format_test_result

EXCERPT = re.compile(r"(<!-- results: ([^>]*) -->\n).*?(<!-- end -->)", re.DOTALL)
NOT_PUBLISHED = "This was not run.\n"


def update_excerpts(page: str, tables_directory: Path, provenance: str) -> str:
    """Regenerate each block of `page` from `<!-- results: … -->` to `<!-- end -->`.

    The marker has the word `provenance`, or else a table's name and these options:
        metrics=a,b: the columns.
        controls=a,b: the rows to show in addition to the models.
        datasets=a:Label,b:Label: the data sets of a table that has several.
    """

    def replace_excerpt(match: re.Match[str]) -> str:
        name, *words = match[2].split()
        options = {key: value.split(",") for key, value in (word.split("=") for word in words)}
        if name == "provenance":
            excerpt = provenance
        elif (path := tables_directory / f"{name}.csv").exists():
            excerpt = render_comparison(read_csv(path), **options)
        else:
            excerpt = NOT_PUBLISHED
        return match[1] + excerpt + match[3]

    return EXCERPT.sub(replace_excerpt, page)


def render_comparison(
    table: pd.DataFrame,
    metrics: Sequence[str],
    controls: Sequence[str] = (),
    datasets: Sequence[str] = (),
) -> str:
    """Return a Markdown table with a row for each model, and cells such as "0.048 (0.044)"."""
    table = table[~table["control"] | table["model"].isin(controls)]
    labels = table.drop_duplicates("model").set_index("model")["label"]
    blocks = {} if datasets else {"": table}
    for name, _, label in (dataset.partition(":") for dataset in datasets):
        if len(block := table[table["dataset"] == name]):
            blocks[label] = block
    columns = {
        f"{label} {METRICS[name].heading}{ARROWS[METRICS[name].best]}": _format_column(
            block.set_index("model"), METRICS[name]
        )
        for label, block in blocks.items()
        for name in metrics
        if name in block
    }
    if not columns:
        return NOT_PUBLISHED
    rows = [
        [Cell(label), *(column.get(str(model), Cell("")) for column in columns.values())]
        for model, label in labels.items()
    ]
    return Layout(["Ours (paper)", *columns], [rows], caption="").to_markdown().strip() + "\n"


def _format_column(runs: pd.DataFrame, metric: Metric) -> dict[str, Cell]:
    """Return each model's cell. It is bold for the best of our means, controls excluded."""
    name, cells = metric.name, {}
    best_mean = metric.sign * (metric.sign * runs[name][~runs["control"]]).max()
    for model, run in runs.iterrows():
        paper_value = run.get(f"{name}_paper", float("nan"))
        ours, paper = (_format_value(value, metric) for value in (run[name], paper_value))
        if metric.best == "test":
            ours = ours and f"{ours} {format_test_result(run[f'{name}_median'])}"
            paper = paper and f"{paper} {format_test_result(paper_value)}"
        is_ranked = metric.best in ("low", "high") and not run["control"] and bool(ours)
        is_best = is_ranked and ours == _format_value(best_mean, metric)
        cells[str(model)] = Cell(f"{ours} ({paper})" if paper else ours, bold=is_best)
    return cells


def _format_value(value: float, metric: Metric) -> str:
    """Round a decimal tie such as 17.555 away from zero, whatever its binary representation."""
    return format_number(value * (1 + 1e-12), metric.digits)
