"""Reading the scores of each seed, and aggregating them over the seeds."""

from collections import defaultdict
from collections.abc import Sequence
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd

from paretovae._support.files import read_json
from paretovae.replication.report.metrics import METRICS, Metric
from paretovae.replication.report.specs import BlockSpec


def read_scores(results: Path, block: BlockSpec, metrics: Sequence[Metric] = ()) -> pd.DataFrame:
    """Return a record for each seed of each row of `block`, followed by those of its controls.

    Each of `metrics` has a column even if every run diverged.
    """
    directory = results / "scores" / block.dataset
    by_variant = defaultdict(list)
    for scoring in {row.scoring for row in block.rows}:
        for record in read_json(directory / f"{scoring}.json"):
            if block.seeds is None or record["seed"] in block.seeds:
                by_variant[scoring, record["model"]].append(record)

    records = []
    for row in block.rows:
        columns = row._asdict() | row.varied | {"folder": row.directory}
        for record in by_variant[row.scoring, row.variant]:
            label = f"{row.label}, weight {record['weight']:g}" if row.tuned else row.label
            label += ", default recipe" if record.get("is_default_recipe") else ""
            records.append(record | columns | {"label": label})
    if block.has_controls:
        records += [
            record | {"run": record["model"], "control": True, "tuned": False, "isolates": ""}
            for record in read_json(directory / "controls.json")
        ]

    info = read_json(results / "prepared" / block.splits / "info.json")
    note = "; ".join([info["note"], *info.get("left_out", [])])
    scores = pd.DataFrame(records).assign(dataset=block.dataset, recipe=block.recipe, data=note)
    return scores.assign(**{metric.name: np.nan for metric in metrics if metric.name not in scores})


def parse_paper_values(text: str) -> pd.DataFrame:
    """Return a record for each `dataset`, `model` and `metric`, with its `value` and `sd`."""
    return pd.read_csv(StringIO(text), dtype={"value": float, "sd": float})


def format_diverged_rows(scores: pd.DataFrame) -> str:
    """Return a text such as "VAE, σ = 0.01 diverged", or an empty string if no run diverged."""
    if "diverged" not in scores or scores["diverged"].isna().all():
        return ""
    return f"{'; '.join(scores.dropna(subset='diverged')['label'].unique())} diverged"


def select_digits(metric: Metric, scores: pd.DataFrame) -> int:
    """Return the number of decimals to show. A plug-in metric can have any scale.

    It gets three significant digits in its smallest mean over the runs of `scores`.
    """
    if metric.name in METRICS:
        return metric.digits
    means = scores.groupby(["dataset", "run"])[metric.name].mean().abs()
    magnitudes = np.log10(means[(means > 0) & np.isfinite(means)])
    if magnitudes.empty:
        return metric.digits
    # A mean that is negligible beside the largest may be round-off.
    return max(0, 2 - int(np.floor(max(magnitudes.min(), magnitudes.max() - 6))))


def aggregate_seeds(
    scores: pd.DataFrame,
    paper: pd.DataFrame,
    metrics: Sequence[Metric],
    extra_columns: Sequence[str] = (),
) -> pd.DataFrame:
    """Return each run's mean and standard deviation over the seeds, and the paper's values.

    A seed that diverged makes the mean NaN. `extra_columns` are copied from `scores`, and must be
    constant within a run.
    """
    runs = scores.groupby(["dataset", "model", "run"], sort=False)
    published = paper.set_index(["dataset", "model"])
    summary = pd.DataFrame(index=runs.size().index)
    models = summary.index.droplevel("run")
    for metric in metrics:
        name = metric.name
        summary[name] = runs[name].mean(skipna=False)
        summary[f"{name}_sd"] = runs[name].std(skipna=False)
        if metric.best == "test":
            summary[f"{name}_median"] = runs[name].median(skipna=False)
        if len(values := published[published["metric"] == name]):
            summary[f"{name}_paper"] = values["value"].reindex(models).to_numpy()
            summary[f"{name}_paper_sd"] = values["sd"].reindex(models).to_numpy(np.float64)
    summary["seeds"] = runs.size()
    if "diverged" in scores:
        summary["diverged"] = runs["diverged"].count()
    constants = runs[["label", "recipe", "data", "control", *extra_columns]].first()
    return (
        summary.join(constants)
        .assign(run=summary.index.get_level_values("run"))
        .droplevel("run")
        .reset_index()
    )
