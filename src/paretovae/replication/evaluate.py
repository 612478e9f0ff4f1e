"""The steps that score runs and controls, and select a trial by its scores. None imports torch."""

import logging
import math
from importlib import import_module
from pathlib import Path
from statistics import fmean
from typing import Any

from paretovae._support.files import read_json, write_json
from paretovae.errors import ParetoVAEError
from paretovae.replication.runs import (
    Kind,
    Noise,
    Options,
    Splits,
    VariantRuns,
    View,
    get_modality_module,
    get_seed_directory,
)

log = logging.getLogger(__name__)


def evaluate_runs(
    prepared: Path,
    reconstructions: Path,
    kind: Kind,
    noise: Noise | None,
    variants: list[VariantRuns],
    view: View,
    metrics: list[str],
    options: Options,
    scores: Path,
) -> None:
    """Write one row of scores for each run. A diverged run's row has its error message instead."""
    modality = import_module(get_modality_module(kind, "evaluate"))
    splits, rows = Splits(prepared, kind, noise), []
    for variant in variants:
        for seed in variant.seeds:
            directory = get_seed_directory(reconstructions / variant.name, seed)
            row = {"model": variant.name, "seed": seed, **read_json(directory / "measures.json")}
            if "diverged" not in row:
                row |= modality.score_outputs(splits, view.split, directory, metrics, options, seed)
            rows.append(row)
    write_json(scores, rows)


def evaluate_controls(
    prepared: Path,
    kind: Kind,
    noise: Noise | None,
    metrics: list[str],
    options: Options,
    scores: Path,
) -> None:
    """Write one row of scores for each seed and control: a baseline with no trained model."""
    modality = import_module(get_modality_module(kind, "evaluate"))
    splits = Splits(prepared, kind, noise)
    rows = [
        {"model": name, "seed": seed, **values}
        for seed in options["control_seeds"]
        for name, values in modality.score_controls(splits, metrics, options, seed).items()
    ]
    write_json(scores, rows)


def choose_trial(
    scores: list[Path],
    trials: list[tuple[str, dict[str, Any]]],
    search: str,
    metric: str,
    minimize: bool,
    max_information_rate: float | None,
    choice: Path,
) -> None:
    """Write the settings of the trial with the best mean `metric`, the first if tied.

    `trials` has a name and settings for each file of `scores`. A trial is excluded if any of its
    seeds diverged or scored NaN, or if its mean information rate exceeds `max_information_rate`.
    """
    candidates = []
    for (trial, settings), file in zip(trials, scores, strict=True):
        rows = [row for row in read_json(file) if row["model"] == trial]
        if any("diverged" in row or math.isnan(row[metric]) for row in rows):
            continue
        if (
            max_information_rate is None
            or fmean(row["rate"] for row in rows) <= max_information_rate
        ):
            candidates.append((fmean(row[metric] for row in rows), trial, settings))
    if not candidates:
        reason = "diverged"
        if max_information_rate is not None:
            reason += f" or has an information rate above {max_information_rate:g} nats"
        raise ParetoVAEError(f"every trial in {search} {reason}. Add a larger weight to that study")
    select_best = min if minimize else max
    score, trial, settings = select_best(candidates, key=lambda candidate: candidate[0])
    log.info("%s, with a %s of %.4g", trial, metric, score)
    write_json(choice, settings)
