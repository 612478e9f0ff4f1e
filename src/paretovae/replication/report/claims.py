"""The paper's claims about ParetoVAE, their decision rules, and the paired tests that they use."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import (  # Student's t CDF and its inverse; scipy.stats loads slowly
    stdtr,
    stdtrit,
)

from paretovae.replication.report.metrics import (
    CLAIM_METRICS,
    METRICS,
    PROPOSED_MODEL,
    RANKING_CLAIMS,
    SIGNIFICANCE_LEVEL,
    Metric,
)
from paretovae.replication.report.scores import format_diverged_rows

HOLDS, FAILS, UNDECIDED = "holds", "does not hold", "undecided"
MIN_R2 = 0.02  # below it, a model ranks the words without reconstructing documents
MIN_PSNR_GAIN = 3.0  # dB over the mean image, for a denoiser to count as working
NO_PAPER_VALUES = pd.DataFrame({"model": [], "metric": [], "value": []})


@dataclass(frozen=True)
class ModelScores:
    """The scores of all models on one data set.

    Attributes:
        records: one for each model and seed.
        paper: the paper's values.
        labels: the label of each trained model.
        baselines: the trained models other than ParetoVAE and the controls.
        excluded: the model that `drop_model` removed.
    """

    records: pd.DataFrame
    paper: pd.DataFrame
    labels: Mapping[str, str]
    baselines: list[str]
    excluded: str = ""

    @classmethod
    def from_records(cls, records: pd.DataFrame, paper: pd.DataFrame = NO_PAPER_VALUES) -> Self:
        models = records.dropna(subset="model_label").drop_duplicates("model").set_index("model")
        baselines = [name for name in models.index[~models["control"]] if name != PROPOSED_MODEL]
        return cls(records, paper, dict(models["model_label"]), baselines)

    def drop_model(self, model: str) -> Self:
        """Return a copy without `model`, which claims that name it then ignore."""
        return replace(
            self,
            records=self.records[self.records["model"] != model],
            labels={name: label for name, label in self.labels.items() if name != model},
            baselines=[name for name in self.baselines if name != model],
            excluded=model,
        )

    def pivot_metric(self, metric: str) -> pd.DataFrame:
        """Return `metric` with a row for each seed and a column for each model."""
        return self.records.pivot(index="seed", columns="model", values=metric)

    def find_collapsed_models(self) -> pd.Series:
        """Return the mean test R² of each text model for which it is below MIN_R2."""
        if "r2" not in self.records:
            return pd.Series(dtype=float)
        r2 = self.pivot_metric("r2")[list(self.labels)].mean()
        return r2[r2 < MIN_R2]

    def get_paper_values(self, metric: str) -> pd.Series:
        values = self.paper[self.paper["metric"] == metric].set_index("model")["value"]
        return values[values.index.isin(list(self.labels))]

    def format_values(self, values: pd.Series, digits: int = 3) -> str:
        """List `values`, which are indexed by model, with the models' labels."""
        return ", ".join(
            f"{self.labels[name]} {value:z.{digits}f}" for name, value in values.items()
        )


class ClaimResult(NamedTuple):
    """A verdict and its supporting values. The fields are columns of claims.csv.

    Attributes:
        paper: the paper's values, as text.
        ours: the replication's values, as text.
        against: the baseline that determines the verdict.
        effect: ParetoVAE's mean lead over that baseline, followed by its 95% interval.
        as_good: whether that interval is within the metric's equivalence margin.
    """

    paper: str
    ours: str
    verdict: str
    against: str = ""
    effect: float = np.nan
    effect_low: float = np.nan
    effect_high: float = np.nan
    as_good: bool = False


def compute_intervals(differences: pd.DataFrame) -> pd.DataFrame:
    """Return each column's `mean` over the rows (seeds), and its 95% t interval `low` to `high`."""
    mean = differences.mean()
    quantile = stdtrit(differences.count() - 1, 1 - SIGNIFICANCE_LEVEL / 2)
    half_width = differences.sem() * quantile
    return pd.DataFrame({"mean": mean, "low": mean - half_width, "high": mean + half_width})


def find_significant_columns(differences: pd.DataFrame) -> pd.Series:
    """Whether each column's mean differs from 0, by two-sided t tests with Holm's correction.

    Of k p-values in ascending order, the i-th is significant if it is below 0.05/(k − i + 1) and
    all preceding ones are significant.
    """
    t = (differences.mean() / differences.sem()).abs()
    p_values = pd.Series(2 * stdtr(differences.count() - 1, -t), t.index).sort_values()
    thresholds = SIGNIFICANCE_LEVEL / np.arange(len(p_values), 0, -1)
    return (p_values < thresholds).cummin().reindex(t.index)


def is_within_margin(interval: pd.Series, margin: float) -> bool:
    """The equivalence test: whether both endpoints of `interval` are within ±`margin`."""
    return bool(-margin < interval["low"] and interval["high"] < margin)


def format_interval(interval: Iterable[float], digits: int) -> str:
    """Format (mean, low, high). With a single seed the endpoints are NaN, and are omitted."""
    mean, low, high = interval
    if len({round(low, digits), round(high, digits), 0}) < 3:
        digits += 1  # the endpoints would round to the same value, or to zero
    endpoints = f" ({low:+.{digits}f} to {high:+.{digits}f})" if np.isfinite(low) else ""
    return f"{mean:+z.{digits}f}{endpoints}".replace("-", "−")


def check_best_score(scores: ModelScores, metric: Metric) -> ClaimResult:
    """Test whether ParetoVAE is better than every baseline, by differences paired by seed.

    The claim holds if all intervals are positive: an intersection-union test, which requires no
    correction. It fails if any baseline is significantly better, after Holm's correction.
    """
    values, sign, digits = scores.pivot_metric(metric.name), metric.sign, metric.digits
    leads = -sign * values[scores.baselines].sub(values[PROPOSED_MODEL], axis=0)
    intervals = compute_intervals(leads)
    negative = intervals[find_significant_columns(leads) & (intervals["mean"] < 0)]
    inconclusive = intervals[~(intervals["low"] > 0)]  # includes NaN, from a single seed
    if len(negative):
        verdict, candidates = FAILS, negative
    elif len(inconclusive):
        verdict, candidates = UNDECIDED, inconclusive
    else:
        verdict, candidates = HOLDS, intervals
    baseline = str(candidates["mean"].idxmin())
    lead = intervals.T[baseline]

    our_values = scores.format_values(values[[PROPOSED_MODEL, baseline]].mean(), digits)
    our_values += f"; lead {format_interval(lead, digits)}"
    if is_equivalent := is_within_margin(lead, metric.get_margin(values[baseline].mean())):
        our_values += ", which is inside the margin"
    if len(collapsed := scores.find_collapsed_models()):
        our_values += f". Test R² is below {MIN_R2} for {scores.format_values(collapsed)}"
    top_two = (sign * scores.get_paper_values(metric.name)).nlargest(2) * sign
    paper_values = scores.format_values(top_two, digits)
    return ClaimResult(
        paper_values,
        our_values,
        verdict,
        baseline,
        lead["mean"],
        lead["low"],
        lead["high"],
        is_equivalent,
    )


def check_p_values(
    scores: ModelScores, metric: Metric, failing_models: Sequence[str] | None = None
) -> ClaimResult:
    """Test whether ParetoVAE's median p-value exceeds the significance level, and no other does.

    `failing_models` are the other models; by default they are all baselines.
    """
    models = [
        name
        for name in (PROPOSED_MODEL, *(failing_models or scores.baselines))
        if name != scores.excluded
    ]
    if missing_models := [name for name in models if name not in scores.labels]:
        return ClaimResult("", f"{missing_models[0]} was not run", UNDECIDED)
    linear = scores.pivot_metric(metric.name)[models].median()
    our_values = f"median p: {scores.format_values(linear)}"
    for suffix, heading in (("quadratic", "Quadratic test"), ("totals", "On word totals")):
        if f"{metric.name}_{suffix}" in scores.records:
            medians = scores.pivot_metric(f"{metric.name}_{suffix}")[models].median()
            our_values += f". {heading}: {scores.format_values(medians)}"
    paper_values = scores.format_values(
        scores.get_paper_values(metric.name).reindex(models).dropna()
    )
    return ClaimResult(
        paper_values, our_values, _check_only_proposed_passes(linear > SIGNIFICANCE_LEVEL)
    )


def check_psnr_gains(scores: ModelScores, metric: Metric) -> ClaimResult:
    """Test whether only ParetoVAE exceeds the mean image's PSNR by at least MIN_PSNR_GAIN."""
    psnr = scores.pivot_metric(metric.name).mean()
    gains = psnr[[PROPOSED_MODEL, *scores.baselines]] - psnr["mean_image"]
    paper_values = scores.format_values(scores.get_paper_values(metric.name), metric.digits)
    our_values = f"dB over the mean image ({MIN_PSNR_GAIN:g} is working): "
    our_values += scores.format_values(gains, digits=1)
    return ClaimResult(
        paper_values, our_values, _check_only_proposed_passes(gains >= MIN_PSNR_GAIN)
    )


def _check_only_proposed_passes(passed: pd.Series) -> str:
    return HOLDS if list(passed.index[passed]) == [PROPOSED_MODEL] else FAILS


class Claim(NamedTuple):
    """`source` is "poster", or "second-hand" for a third party's summary of the paper."""

    name: str
    text: str
    rule: Callable[[ModelScores, Metric], ClaimResult] = check_best_score
    source: str = "poster"

    @property
    def metric(self) -> Metric:
        return METRICS[CLAIM_METRICS[self.name]]

    @property
    def is_ranking_claim(self) -> bool:
        return self.name in RANKING_CLAIMS


CLAIMS = {
    claim.name: claim
    for claim in (
        Claim("best_swd", "it has the best SWD"),
        Claim("best_tail_swd", "it has the best tail SWD"),
        Claim(
            "tail_test",
            "its tail test passes, and the VAE's and the AE's fail",
            partial(check_p_values, failing_models=["vae", "ae"]),
        ),
        Claim("best_head", "it has the best head Jaccard"),
        Claim("best_tail", "it has the best tail Jaccard"),
        Claim("alone_passes", "it alone passes the tail test", check_p_values),
        Claim("best_denoiser", "it has the best PSNR", source="second-hand"),
        Claim("alone_works", "it alone works", check_psnr_gains),
    )
}


def evaluate_claim(claim: str, scores: ModelScores) -> ClaimResult:
    """Apply the rule of `claim`. It is undecided if a model is missing or a run diverged."""
    if PROPOSED_MODEL not in scores.labels or not scores.baselines:
        return ClaimResult("", "it takes ParetoVAE and a baseline", UNDECIDED)
    if diverged := format_diverged_rows(scores.records):
        return ClaimResult("", diverged, UNDECIDED)
    return CLAIMS[claim].rule(scores, CLAIMS[claim].metric)
