"""One data set's scores and verdicts under each protocol, and those closest to the paper."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from paretovae.replication.report.claims import CLAIMS, MIN_R2, ModelScores, evaluate_claim
from paretovae.replication.report.layout import Layout, build_answers_table
from paretovae.replication.report.metrics import (
    PLAIN_AUTOENCODER,
    PROPOSED_MODEL,
    Metric,
    format_number,
    format_settings,
)
from paretovae.replication.report.scores import aggregate_seeds, read_scores
from paretovae.replication.report.specs import DesignSpec
from paretovae.replication.report.tables import build_score_layout

CLOSEST_COUNT = 3  # the number of protocols that are reported as closest to the paper
FINDINGS_CAPTION = (
    "A factor is the geometric mean, over the baselines' scores, of how far ours are from the"
    " paper's. ParetoVAE's scores are those with new seeds, wherever a protocol was repeated."
)


@dataclass(frozen=True)
class DesignResults:
    """Both frames have the columns `dataset`, `protocol` and `repeat`, and one for each choice.

    A protocol's initial runs have `repeat` False; its runs with new seeds have `repeat` True.

    Attributes:
        scores: a row for each protocol and model.
        verdicts: a row for each protocol and claim, with the AE and without it.
    """

    design: DesignSpec
    scores: pd.DataFrame
    verdicts: pd.DataFrame

    @property
    def initial_scores(self) -> pd.DataFrame:
        return self.scores[~self.scores["repeat"]]

    def get_initial_verdicts(self, claim: str, with_ae: bool) -> pd.DataFrame:
        rows = self.verdicts[~self.verdicts["repeat"]]
        return rows[(rows["claim"] == claim) & (rows["with_ae"] == with_ae)]

    def rank_protocols(self, repeat: bool = False) -> pd.DataFrame:
        """Return each protocol's `distance` and `agreement`, in ascending order of distance."""
        rows = self.scores[self.scores["repeat"] == repeat].drop_duplicates("protocol")
        ranked = rows.set_index("protocol").sort_values("distance", kind="stable")
        return ranked[["distance", "agreement"]]


def evaluate_design(results: Path, design: DesignSpec, paper: pd.DataFrame) -> DesignResults:
    paper = paper[paper["dataset"] == design.dataset]
    summaries, verdicts = [], []
    for protocol in design.protocols:
        keys = {"protocol": protocol.name, "repeat": protocol.is_repeat, **dict(protocol.levels)}
        records = read_scores(results, protocol.block, design.metrics)
        records["dataset"] = design.dataset
        summary = aggregate_seeds(records[~records["control"]], paper, design.metrics, ["folder"])
        means = summary.set_index("model")
        distance = _compute_distance_to_paper(means, design.metrics)
        agreement = _compute_rank_agreement(means, _get_ranking_metrics(design))
        summaries.append(summary.assign(**keys, distance=distance, agreement=agreement))

        scores = ModelScores.from_records(records, paper)
        verdicts += [
            {"dataset": design.dataset, **keys, "claim": claim, "with_ae": with_ae}
            | _build_verdict_row(claim, scores if with_ae else scores.drop_model(PLAIN_AUTOENCODER))
            for claim in design.claims
            for with_ae in (True, False)
        ]
    return DesignResults(design, pd.concat(summaries, ignore_index=True), pd.DataFrame(verdicts))


def _get_ranking_metrics(design: DesignSpec) -> list[Metric]:
    """Return the metrics in which the paper claims that ParetoVAE scores best."""
    return [CLAIMS[claim].metric for claim in design.claims if CLAIMS[claim].is_ranking_claim]


def _compute_distance_to_paper(means: pd.DataFrame, metrics: list[Metric]) -> float:
    """Return the mean |log(ours/paper's)| over the baselines' scores, except the noisy p-values.

    ParetoVAE is excluded, so that its scores under the closest protocols are a held-out test.
    """
    baselines, ratios = means.drop(PROPOSED_MODEL, errors="ignore"), []
    for metric in metrics:
        if metric.best != "test" and f"{metric.name}_paper" in means:
            rows = baselines.dropna(subset=f"{metric.name}_paper")
            ratios += list(rows[metric.name].clip(lower=0) / rows[f"{metric.name}_paper"])
    with np.errstate(divide="ignore"):
        return float(np.abs(np.log(ratios)).mean()) if ratios else np.nan


def _compute_rank_agreement(means: pd.DataFrame, metrics: list[Metric]) -> float:
    """Return the fraction of concordant pairs of models, among those not tied in the paper."""
    concordant = []
    for name in (metric.name for metric in metrics if f"{metric.name}_paper" in means):
        values = means[[name, f"{name}_paper"]].dropna(subset=f"{name}_paper").to_numpy()
        for first, second in combinations(values, 2):
            difference, paper_difference = first - second
            if paper_difference:  # heaviside propagates the NaN of a diverged model
                concordant.append(np.heaviside(difference * paper_difference, 0))
    return float(np.mean(concordant)) if concordant else np.nan


def _build_verdict_row(claim: str, scores: ModelScores) -> dict[str, Any]:
    result, metric = evaluate_claim(claim, scores), CLAIMS[claim].metric
    best_mean = max_mean = np.nan
    if result.against:
        means = scores.pivot_metric(metric.name).mean()
        best_baseline = (metric.sign * means[scores.baselines]).max()
        best_mean = float(metric.sign * means[PROPOSED_MODEL] > best_baseline)
        max_mean = means[[PROPOSED_MODEL, result.against]].max()
    return {
        "verdict": result.verdict,
        "against": result.against,
        "lead": result.effect,
        "lead_low": result.effect_low,
        "lead_high": result.effect_high,
        "flagged": PROPOSED_MODEL in scores.find_collapsed_models(),
        "best_mean": best_mean,
        "larger": max_mean,  # normalises leads whose units differ between protocols
    }


def build_closest_table(result: DesignResults) -> tuple[pd.DataFrame, Layout]:
    """Tabulate the scores of the repeated protocols or, if there are none, of the closest ones."""
    design = result.design
    repeated = [protocol.name for protocol in design.protocols if protocol.is_repeat]
    names = repeated or list(result.rank_protocols().index[:CLOSEST_COUNT])
    summary = pd.concat(_select_protocol(result.scores, name, bool(repeated)) for name in names)
    layout = build_score_layout(
        summary.assign(dataset=summary["protocol"]),
        design.metrics,
        dataset_labels={name: name for name in names},
        changes={},
    )
    headings = ["Protocol", *layout.headings[1:]] if len(names) > 1 else layout.headings
    caption = " ".join([layout.caption, *(f"{_format_levels(design, name)}." for name in names)])
    return summary, replace(layout, headings=headings, caption=caption)


def build_findings_table(design_results: Sequence[DesignResults]) -> tuple[pd.DataFrame, Layout]:
    questions = (
        ("closest", "Which protocols give the paper's baselines?", _describe_closest_protocols),
        ("ranking", "Does any give the paper's whole ranking?", _describe_rank_agreement),
    )
    rows = [
        {"study": study, "question": question, "answer": f"{result.design.label}: {answer}."}
        for study, question, describe_result in questions
        for result in design_results
        for answer in describe_result(result)
    ]
    return build_answers_table(rows, FINDINGS_CAPTION)


def _describe_closest_protocols(result: DesignResults) -> Iterator[str]:
    initial, repeated = (result.rank_protocols(repeat)["distance"] for repeat in (False, True))
    if initial.isna().all():
        yield "the paper has no baselines to compare with"
    for rank, name in enumerate(initial.dropna().index[:CLOSEST_COUNT], 1):
        repeat = name in repeated
        repeat_note = f"{np.exp(repeated[name]):.2f} with new seeds" if repeat else "not repeated"
        yield (
            f"number {rank}, {_format_levels(result.design, name)}. Its baselines are a factor of"
            f" {np.exp(initial[name]):.2f} from the paper's ({repeat_note})"
            f"{_format_max_residuals(result, name, repeat)}."
            f" {_format_proposed_scores(result, name, repeat)}"
        )


def _describe_rank_agreement(result: DesignResults) -> Iterator[str]:
    initial = result.rank_protocols()["agreement"].dropna()
    if initial.empty:
        yield "the paper has no ranking to compare with"
        return
    ranking_claims = [claim for claim in result.design.claims if CLAIMS[claim].is_ranking_claim]
    verdicts = pd.concat(
        result.get_initial_verdicts(claim, with_ae=True) for claim in ranking_claims
    )
    best_count = verdicts.groupby("protocol")["best_mean"].min().sum()
    most_concordant = initial.index[initial == initial.max()]
    yield (
        f"{'yes' if initial.max() == 1 else 'no'}."
        f" ParetoVAE is first in every score in {best_count:.0f} of {len(initial)} protocols, and"
        f" {(initial == 1).sum()} have the paper's whole ranking. At most {initial.max():.0%} of"
        f" its pairs of models are in its order, in {', '.join(most_concordant)}"
    )
    repeated = result.rank_protocols(repeat=True)["agreement"].dropna()
    for name in repeated.index:
        if name in most_concordant or name not in initial.index[:CLOSEST_COUNT]:
            yield (
                f"{_format_levels(result.design, name)}. With new seeds {repeated[name]:.0%} of"
                f" the pairs are in order. {_format_proposed_scores(result, name, repeat=True)}"
            )


def _select_protocol(frame: pd.DataFrame, protocol: str, repeat: bool) -> pd.DataFrame:
    return frame[(frame["protocol"] == protocol) & (frame["repeat"] == repeat)]


def _format_levels(design: DesignSpec, name: str) -> str:
    """List the levels in which the protocol `name` differs from the defaults."""
    levels = next(protocol.levels for protocol in design.protocols if protocol.name == name)
    defaults = {choice: default for choice, (default, *_) in design.choices}
    changed = {choice: level for choice, level in levels if level != defaults[choice]}
    return f"{name} has {', '.join(format_settings(changed)) or 'no change'}"


def _format_max_residuals(result: DesignResults, protocol: str, repeat: bool) -> str:
    """List the baselines' maximum |ours − paper's|, for the metrics that have fixed units."""
    means = (
        _select_protocol(result.scores, protocol, repeat).set_index("model").drop(PROPOSED_MODEL)
    )
    parts = [
        f"{heading} {format_number((means[name] - means[f'{name}_paper']).abs().max(), 2)}"
        for name, heading, best, *_ in result.design.metrics
        if best == "high" and f"{name}_paper" in means
    ]
    return f", and their largest differences are {', '.join(parts)}" if parts else ""


def _format_proposed_scores(result: DesignResults, protocol: str, repeat: bool) -> str:
    """List ParetoVAE's scores, each with the paper's value, its rank and its verdict."""
    means = _select_protocol(result.scores, protocol, repeat).set_index("model")
    if "diverged" in means and means["diverged"].any():
        return "Some runs diverged there"
    verdicts = _select_protocol(result.verdicts, protocol, repeat)
    verdict_by_metric = {
        CLAIMS[str(row.claim)].metric: row.verdict
        for row in verdicts[verdicts["with_ae"]].itertuples()
        if CLAIMS[str(row.claim)].is_ranking_claim
    }
    parts = []
    for metric in _get_ranking_metrics(result.design):
        score, paper_score = (
            format_number(means.loc[PROPOSED_MODEL].get(column, np.nan), metric.digits)
            for column in (metric.name, f"{metric.name}_paper")
        )
        rank = (-metric.sign * means[metric.name]).rank(method="min")[PROPOSED_MODEL]
        parts.append(
            f"{metric.heading} {score} (paper {paper_score}), rank {rank:.0f} of {len(means)},"
            f" {verdict_by_metric[metric]}"
        )
    if verdicts["flagged"].any():
        parts.append(f"but it reconstructs next to nothing, with a test R² below {MIN_R2}")
    return f"ParetoVAE there: {'; '.join(parts)}"
