"""The table of verdicts on the paper's claims, and its summary for the pages."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from paretovae.replication.report.claims import (
    CLAIMS,
    FAILS,
    HOLDS,
    UNDECIDED,
    ClaimResult,
    ModelScores,
    evaluate_claim,
)
from paretovae.replication.report.layout import Cell, Layout, read_csv, write_formats
from paretovae.replication.report.metrics import PLAIN_AUTOENCODER
from paretovae.replication.report.scores import parse_paper_values, read_scores
from paretovae.replication.report.specs import BlockSpec

CAPTION = (
    "The claims about ParetoVAE, with the {recipe} recipe. Models have the default protocol unless"
    " marked tuned. We lack the authors' code and settings, so a verdict speaks of our stated"
    " protocol, not of their runs."
    " A lead is ParetoVAE's over the baseline that decides, with its 95% interval over the seeds."
)
HEADINGS = ["Claim", "Verdict", "Other seeds", "Without the AE", "Ours", "Paper"]
ALIGNMENT = "p{4cm}lllp{7cm}p{4cm}"
SUMMARY_HEADINGS = ["Claim about ParetoVAE", "Default protocol", "Without the AE", "Tuned"]
COUNT_LABELS = {HOLDS: "hold", FAILS: "do not hold", UNDECIDED: "undecided"}


def write_claims(
    results: Path,
    blocks: list[BlockSpec],
    rechecks: Sequence[BlockSpec | None],
    claims: dict[str, list[str]],
    paper_values: str,
    missing: str,
    table: list[Path],
) -> None:
    """Write the verdict on each claim that `claims` lists for a block's data set.

    `rechecks` is parallel to `blocks`: the same rows with other seeds, or None if not run.
    """
    paper, groups, notes = parse_paper_values(paper_values), [], {}
    for block, recheck in zip(blocks, rechecks, strict=True):
        records = read_scores(results, block)
        scores = ModelScores.from_records(records, paper[paper["dataset"] == block.dataset])
        recheck_scores = None
        if recheck:
            recheck_scores = ModelScores.from_records(read_scores(results, recheck))
        names = claims.get(block.dataset, [])
        groups.append([_build_row(claim, block, scores, recheck_scores) for claim in names])
        notes[block.dataset] = f"{block.label}: {records['data'].iloc[0]}."
    recipes = " or ".join(dict.fromkeys(block.recipe for block in blocks))
    caption = " ".join([CAPTION.format(recipe=recipes), *notes.values()])
    cells = [[_format_row(row) for row in group] for group in groups]
    frame = pd.DataFrame([row for group in groups for row in group])
    write_formats(frame, Layout(HEADINGS, cells, caption, ALIGNMENT), table, missing)


def _build_row(
    claim: str, block: BlockSpec, scores: ModelScores, recheck_scores: ModelScores | None
) -> dict[str, Any]:
    result = evaluate_claim(claim, scores)
    without_ae = evaluate_claim(claim, scores.drop_model(PLAIN_AUTOENCODER))
    recheck = recheck_without_ae = ClaimResult("", "", "")
    if recheck_scores:
        recheck = evaluate_claim(claim, recheck_scores)
        recheck_without_ae = evaluate_claim(claim, recheck_scores.drop_model(PLAIN_AUTOENCODER))
    label = f"{block.label}, tuned" if block.is_tuned else block.label
    controls = scores.labels.keys() - scores.baselines
    row = {
        "claim": f"{label}: {CLAIMS[claim].text}",
        **result._asdict(),
        **scores.records[["dataset", "recipe", "data"]].iloc[0].to_dict(),
        "rule": claim,
        "source": CLAIMS[claim].source,
        "tuned": block.is_tuned,
        "ae_is_control": CLAIMS[claim].is_ranking_claim and PLAIN_AUTOENCODER in controls,
        "against_label": scores.labels.get(result.against, ""),
    }
    for prefix, other_result in (
        ("without_ae", without_ae),
        ("recheck", recheck),
        ("without_ae_recheck", recheck_without_ae),
    ):
        row[prefix] = other_result.verdict
        row[f"{prefix}_against_label"] = scores.labels.get(other_result.against, "")
        for field in ("effect", "effect_low", "effect_high", "as_good"):
            row[f"{prefix}_{field}"] = getattr(other_result, field)
    row["changes"] = recheck.verdict not in ("", result.verdict)
    row["without_ae_changes"] = recheck_without_ae.verdict not in ("", without_ae.verdict)
    return row


def _format_row(row: dict[str, Any]) -> list[Cell]:
    source_note = " (second-hand)" if row["source"] == "second-hand" else ""
    ae_note = " (AE left out)" if row["ae_is_control"] else ""
    return [
        Cell(row["claim"] + source_note + ae_note),
        Cell(row["verdict"], bold=True),
        Cell(f"changes: {row['recheck']}" if row["changes"] else row["recheck"]),
        Cell(_append_recheck(row["without_ae"], row["without_ae"], row["without_ae_recheck"])),
        Cell(row["ours"]),
        Cell(row["paper"]),
    ]


def summarise_verdicts(claims_csv: Path) -> str:
    """Return a Markdown table of each claim's verdict: by default, without the AE and tuned."""
    frame = read_csv(claims_csv)
    is_tuned, rows = frame["tuned"], []
    for _, group in frame.groupby(["dataset", "rule"], sort=False):
        default, *tuned = group.to_dict("records")
        texts = [
            default["claim"] + (" (s)" if default["source"] == "second-hand" else ""),
            _format_verdict(default),
            _format_verdict(default, without_ae=True),
        ]
        if is_tuned.any():
            texts.append(_format_verdict(tuned[0]) if tuned else "not tuned")
        rows.append(list(map(Cell, texts)))

    headings = SUMMARY_HEADINGS[: len(rows[0])]
    untuned = frame[~is_tuned]
    columns = [untuned["verdict"], untuned["without_ae"], frame["verdict"][is_tuned]]
    notes = list(map(_format_verdict_counts, headings[1:], columns))
    if len(rechecked := frame[frame["recheck"] != ""]):
        changes = [*rechecked["changes"], *rechecked["without_ae_changes"][~rechecked["tuned"]]]
        notes.append(f"Other seeds checked {len(changes)} verdicts, and changed {sum(changes)}.")
    if (frame["source"] == "second-hand").any():
        notes.append("(s) marks a claim that is second-hand. The others are the poster's.")
    return Layout(headings, [rows], caption=" ".join(notes)).to_markdown()


def _format_verdict(row: Mapping[Any, Any], without_ae: bool = False) -> str:
    """Return a text such as "does not hold: AE is ahead" for a row of claims.csv."""
    prefix = "without_ae_" if without_ae else ""
    verdict = row["without_ae" if without_ae else "verdict"]
    baseline = row[f"{prefix}against_label"]
    text = f"{verdict}: {baseline} is ahead" if verdict == FAILS and baseline else verdict
    if row[f"{prefix}as_good"]:
        text += f": as good as {baseline}" if verdict == UNDECIDED else ", but within the margin"
    text = _append_recheck(text, verdict, row[f"{prefix}recheck"])
    return f"{text} (AE left out)" if row["ae_is_control"] and not without_ae else text


def _append_recheck(text: str, verdict: str, recheck: str) -> str:
    """Append `recheck`, the verdict with other seeds, if it exists and differs from `verdict`."""
    return text if recheck in ("", verdict) else f"{text}; with other seeds, {recheck}"


def _format_verdict_counts(heading: str, verdicts: pd.Series) -> str:
    counts = [f"{label} {(verdicts == verdict).sum()}" for verdict, label in COUNT_LABELS.items()]
    return f"{heading}: {', '.join(counts)}."
