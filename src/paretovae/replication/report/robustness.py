"""The fraction of the protocols in which each claim holds, and the main effect of each choice."""

from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from paretovae.replication.report.claims import CLAIMS, FAILS, HOLDS, MIN_R2, UNDECIDED
from paretovae.replication.report.layout import Cell, Layout, write_csv, write_formats
from paretovae.replication.report.metrics import (
    PLAIN_AUTOENCODER,
    PROPOSED_MODEL,
    SYMBOLS,
    Metric,
    format_settings,
)
from paretovae.replication.report.protocols import (
    DesignResults,
    build_closest_table,
    build_findings_table,
    evaluate_design,
)
from paretovae.replication.report.scores import parse_paper_values
from paretovae.replication.report.specs import DesignSpec

VERDICT_COLUMNS = {"holds": HOLDS, "fails": FAILS, "undecided": UNDECIDED}
COLUMN_SUFFIXES = {True: "", False: "_without_ae"}  # by `with_ae`
UNIT_FRACTIONS = {1: "all", 2: "half", 3: "a third", 4: "a quarter", 5: "a fifth"}
FRACTIONS_CAPTION = (
    "The fractions of the protocols, with the {recipe} recipe. By chance ParetoVAE would have the"
    " best mean in {chance}. The last column has the choice whose"
    " levels differ most in the fraction that holds, at its best level. With few seeds, undecided"
    " often means that there are too few."
)
EFFECTS_CAPTION = (
    "Each level against its choice's first: the change in each model's mean score, in ParetoVAE's"
    " lead over the best baseline, and in the fraction of protocols in which the claim holds. The"
    " SWD has the data's units, so its change is a factor between geometric means, and its lead is"
    " the baseline's SWD over ParetoVAE's."
)


def write_protocols(
    results: Path,
    designs: list[DesignSpec],
    paper_values: str,
    missing: str,
    scores_csv: Path,
    verdicts_csv: Path,
    fractions: list[Path],
    choices: list[Path],
    findings: list[Path],
    closest: list[Path],
) -> None:
    """Evaluate the claims under every protocol, and write two listings and the summary tables.

    `fractions`, `choices` and `findings` are one table each. `closest` is one table for each of
    `designs`, as a flat list of paths.
    """
    paper = parse_paper_values(paper_values)
    design_results = [evaluate_design(results, design, paper) for design in designs]
    choice_names = [choice for design in designs for choice, _ in design.choices]
    scores = pd.concat(result.scores for result in design_results)
    verdicts = pd.concat(result.verdicts for result in design_results)
    for path, frame, key in ((scores_csv, scores, "model"), (verdicts_csv, verdicts, "claim")):
        write_csv(path, _move_columns_first(frame, ["dataset", "protocol", key, *choice_names]))

    write_formats(*_build_fractions_table(design_results), fractions, missing)
    write_formats(*_build_effects_table(design_results), choices, missing)
    write_formats(*build_findings_table(design_results), findings, missing)
    for result, paths in zip(design_results, batched(closest, 3), strict=True):
        summary, layout = build_closest_table(result)
        write_formats(_move_columns_first(summary, ["protocol", "model"]), layout, paths)


def _move_columns_first(frame: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    return frame[list(dict.fromkeys([*columns, *frame.columns]))]


def _build_fractions_table(design_results: Sequence[DesignResults]) -> tuple[pd.DataFrame, Layout]:
    groups = [
        [_compute_fractions(result, claim) for claim in result.design.claims]
        for result in design_results
    ]
    recipes = dict.fromkeys(name for result in design_results for name in result.scores["recipe"])
    chance = _format_chance(set(design_results[0].scores["model"]))
    sentences = [FRACTIONS_CAPTION.format(recipe=" or ".join(recipes), chance=chance)]
    sentences += [_format_run_counts(result) for result in design_results]
    headings = ["Claim", "Baselines", "Holds", "Undecided", "Fails", "Best mean", "Holds most with"]
    cells = [
        [_format_fractions(row, with_ae) for row in group for with_ae in (True, False)]
        for group in groups
    ]
    layout = Layout(headings, cells, " ".join(sentences), alignment="p{5cm}lrrrrp{3cm}")
    return pd.DataFrame([row for group in groups for row in group]), layout


def _format_chance(models: set[str]) -> str:
    """Return the fraction of the protocols in which one of `models` is the best by chance."""
    counts = len(models), len(models - {PLAIN_AUTOENCODER})
    with_ae, without_ae = (UNIT_FRACTIONS.get(count, f"1/{count}") for count in counts)
    suffix = f", or {without_ae} without the AE" if PLAIN_AUTOENCODER in models else ""
    return f"{with_ae} of them{suffix}"


def _compute_fractions(result: DesignResults, claim: str) -> dict[str, Any]:
    design = result.design
    row: dict[str, Any] = {"claim": f"{design.label}: {CLAIMS[claim].text}"}
    for with_ae, suffix in COLUMN_SUFFIXES.items():
        verdicts = result.get_initial_verdicts(claim, with_ae)
        for column, verdict in VERDICT_COLUMNS.items():
            row[column + suffix] = (verdicts["verdict"] == verdict).mean()
        row[f"best_mean{suffix}"] = verdicts["best_mean"].mean()
        row[f"best_with{suffix}"] = _find_deciding_level(verdicts, list(dict(design.choices)))
    row |= {"protocols": len(verdicts), "dataset": design.dataset}
    return row | {"rule": claim, "source": CLAIMS[claim].source}


def _compute_level_fractions(verdicts: pd.DataFrame, choice: str) -> pd.Series:
    """Return, for each level of `choice`, the fraction of its `verdicts` that hold."""
    return (verdicts["verdict"] == HOLDS).groupby(verdicts[choice]).mean()


def _find_deciding_level(verdicts: pd.DataFrame, choices: list[str]) -> str:
    """Return the best level, such as "ν = 30", of the choice whose fractions have the widest range.

    Tied choices are all listed. The string is empty if every range is 0.
    """
    fractions = {choice: _compute_level_fractions(verdicts, choice) for choice in choices}
    ranges = {choice: round(values.max() - values.min(), 9) for choice, values in fractions.items()}
    deciding_choices = [choice for choice in choices if 0 < ranges[choice] == max(ranges.values())]
    return ", ".join(
        format_settings({choice: fractions[choice].idxmax() for choice in deciding_choices})
    )


def _format_fractions(row: dict[str, Any], with_ae: bool) -> list[Cell]:
    suffix, columns = COLUMN_SUFFIXES[with_ae], ("holds", "undecided", "fails", "best_mean")
    return [
        Cell(row["claim"] if with_ae else ""),
        Cell("all" if with_ae else "no AE"),
        *(Cell(_format_percent(row[column + suffix])) for column in columns),
        Cell(row[f"best_with{suffix}"]),
    ]


def _format_run_counts(result: DesignResults) -> str:
    scores = result.initial_scores
    runs = scores.drop_duplicates("folder")  # protocols can share a trained model
    diverged_count = int(runs["diverged"].sum()) if "diverged" in runs else 0
    text = (
        f"{result.design.label}: {scores['protocol'].nunique()} protocols with"
        f" {scores['seeds'].max()} seeds;"
        f" {diverged_count} of {runs['seeds'].sum():,} runs diverged."
    )
    # A collapsed text model returns the mean document, which can have the best word ranking.
    verdicts = result.verdicts[~result.verdicts["repeat"]]
    if collapsed_protocols := set(verdicts["protocol"][verdicts["flagged"]]):
        text += f" ParetoVAE's test R² is below {MIN_R2} in {len(collapsed_protocols)}"
        if holding_protocols := set(verdicts["protocol"][verdicts["verdict"] == HOLDS]):
            overlap_count = len(collapsed_protocols & holding_protocols)
            text += f", and in {overlap_count} of the {len(holding_protocols)}"
            text += " in which a claim holds"
        text += "."
    return text


def _build_effects_table(design_results: Sequence[DesignResults]) -> tuple[pd.DataFrame, Layout]:
    groups = [
        list(_compute_effects(result, claim))
        for result in design_results
        for claim in result.design.claims
    ]
    labels = {
        str(row.model): str(row.label)
        for result in design_results
        for row in result.scores.itertuples()
    }
    labels |= {"lead": "Lead", "lead_without_ae": "Lead, no AE"}
    headings = ["Claim", "Choice", *labels.values(), "Holds", "Holds, no AE"]
    cells = [
        [_format_effects(row, list(labels), with_claim=i == 0) for i, row in enumerate(group)]
        for group in groups
    ]
    frame = pd.DataFrame([row for group in groups for row in group])
    return frame, Layout(headings, cells, EFFECTS_CAPTION)


def _compute_effects(result: DesignResults, claim: str) -> Iterator[dict[str, Any]]:
    """Yield the mean change of the scores from each choice's default level to each other level."""
    design, metric = result.design, CLAIMS[claim].metric
    levels = result.initial_scores.drop_duplicates("protocol").set_index("protocol")
    scores = _compute_leads(result, metric) if CLAIMS[claim].is_ranking_claim else levels[[]]
    keys = {
        "claim": f"{design.label}: {CLAIMS[claim].text}",
        "dataset": design.dataset,
        "metric": metric.name,
        "unit": "factor" if metric.relative else "difference",
    }
    for choice, (default, *other_levels) in design.choices:
        means = scores.groupby(levels[choice]).mean().reindex([default, *other_levels])
        for level in other_levels:
            change = means.loc[level] - means.loc[default]
            row: dict[str, Any] = {**keys, "choice": choice, "from": default, "to": level}
            row |= dict(np.exp(change) if metric.relative else change)
            for with_ae, suffix in COLUMN_SUFFIXES.items():
                verdicts = result.get_initial_verdicts(claim, with_ae)
                fractions = _compute_level_fractions(verdicts, choice)
                row[f"holds_from{suffix}"] = fractions.get(default, np.nan)
                row[f"holds_to{suffix}"] = fractions.get(level, np.nan)
            yield row


def _compute_leads(result: DesignResults, metric: Metric) -> pd.DataFrame:
    """Return each protocol's scores by model, and ParetoVAE's lead with and without the AE.

    A relative metric is converted to logarithms, so that its differences are log ratios.
    """
    scores = result.initial_scores.pivot(index="protocol", columns="model", values=metric.name)
    if metric.relative:
        scores = scores.apply(np.log)
    signed = metric.sign * scores
    baselines = signed.drop(columns=PROPOSED_MODEL)
    regularised = baselines.drop(columns=PLAIN_AUTOENCODER, errors="ignore")
    return scores.assign(
        lead=signed[PROPOSED_MODEL] - baselines.max(axis=1),
        lead_without_ae=signed[PROPOSED_MODEL] - regularised.max(axis=1),
    )


def _format_effects(row: dict[str, Any], columns: list[str], with_claim: bool) -> list[Cell]:
    texts = [
        row["claim"] if with_claim else "",
        f"{SYMBOLS.get(row['choice'], row['choice'])}: {row['from']} to {row['to']}",
        *(_format_change(row.get(column, np.nan), row["unit"]) for column in columns),
    ]
    for suffix in COLUMN_SUFFIXES.values():
        fractions = row[f"holds_from{suffix}"], row[f"holds_to{suffix}"]
        texts.append(" to ".join(map(_format_percent, fractions)))
    return list(map(Cell, texts))


def _format_change(change: float, unit: str) -> str:
    if pd.isna(change):
        return ""
    return f"×{change:.2f}" if unit == "factor" else f"{change:+z.3f}".replace("-", "−")


def _format_percent(fraction: float) -> str:
    return "" if pd.isna(fraction) else f"{fraction:.0%}"
