"""Each study's answer to its question. A rule formats the scores as sentences, for any outcome."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from paretovae.replication.report.claims import (
    MIN_PSNR_GAIN,
    ModelScores,
    check_best_score,
    compute_intervals,
    format_interval,
    is_within_margin,
)
from paretovae.replication.report.layout import build_answers_table, write_formats
from paretovae.replication.report.metrics import (
    PROPOSED_MODEL,
    Metric,
    format_number,
    format_settings,
)
from paretovae.replication.report.scores import format_diverged_rows, read_scores, select_digits
from paretovae.replication.report.specs import QuestionSpec

CAPTION = "Means over the seeds. In brackets is the 95% interval of a difference, paired by seed."


def write_findings(
    results: Path, questions: list[QuestionSpec], missing: str, table: list[Path]
) -> None:
    """Write the answers to `questions`, for each data set and metric."""
    rows = [
        {"study": question.study, "question": question.question, "answer": answer}
        for question in questions
        for answer in _answer_question(results, question)
    ]
    write_formats(*build_answers_table(rows, CAPTION), table, missing)


def _answer_question(results: Path, question: QuestionSpec) -> Iterator[str]:
    rule = RULES[question.rule]
    arguments = [question.information_rate] if rule is describe_equal_rate else []
    for block in question.blocks:
        scores = read_scores(results, block)
        if diverged := format_diverged_rows(scores):
            yield f"{block.label}: no answer, since {diverged}."
            continue
        for metric in question.metrics:
            prefix, digits = f"{block.label}, {metric.heading}", select_digits(metric, scores)
            if metric.best != "none" and scores[metric.name][~scores["control"]].isna().any():
                yield f"{prefix}: no answer, since it is NaN for some runs."
                continue
            for sentence in rule(scores, metric._replace(digits=digits), *arguments):
                yield f"{prefix}: {sentence}."


def describe_spread(scores: pd.DataFrame, metric: Metric) -> Iterator[str]:
    """Report ParetoVAE's mean, the range of the baselines' means, and the trained controls."""
    is_proposed, is_control = scores["model"] == PROPOSED_MODEL, scores["control"]
    means = scores[~is_proposed & ~is_control].groupby("run")[metric.name].mean()
    low, high = (format_number(mean, metric.digits) for mean in (means.min(), means.max()))
    parts = [
        _format_means(scores[is_proposed], metric),
        f"the baselines: {low} to {high}",
        _format_means(scores[is_control].dropna(subset="model_label"), metric),
    ]
    yield "; ".join(filter(None, parts))


def describe_seed_counts(scores: pd.DataFrame, metric: Metric) -> Iterator[str]:
    """Count each row's seeds with a gain ≥ MIN_PSNR_GAIN, since a mean masks a collapsed seed."""
    threshold = scores.loc[scores["run"] == "mean_image", metric.name].mean() + MIN_PSNR_GAIN
    for note, rows in scores[~scores["control"]].groupby("note", sort=False):
        counts = ", ".join(
            f"{runs['model_label'].iloc[0]} {(runs[metric.name] >= threshold).sum()} of {len(runs)}"
            for _, runs in rows.groupby("model", sort=False)
        )
        yield f"{note}, the seeds {MIN_PSNR_GAIN:g} dB above the mean image are: {counts}"


def describe_lead(scores: pd.DataFrame, metric: Metric) -> Iterator[str]:
    """Report ParetoVAE's lead over the deciding baseline, and the best control's mean."""
    controls = scores[scores["control"]].dropna(subset=metric.name)
    best_runs = (metric.sign * controls.groupby("run")[metric.name].mean()).nlargest(1).index
    relabelled = scores.assign(model_label=scores["label"].mask(scores["control"]))
    result = check_best_score(ModelScores.from_records(relabelled), metric)
    parts = [result.ours, _format_means(controls[controls["run"].isin(best_runs)], metric)]
    yield "; ".join(filter(None, parts))


def describe_ablation(scores: pd.DataFrame, metric: Metric) -> Iterator[str]:
    """Report the difference between each row that has `isolates` and the next, paired by seed."""
    values = scores.pivot(index="seed", columns="run", values=metric.name)
    rows = scores.drop_duplicates("run").itertuples()
    pairs = [(row, next_row) for row, next_row in pairwise(rows) if row.isolates]
    differences = pd.DataFrame(
        {row.isolates: values[row.run] - values[next_row.run] for row, next_row in pairs}
    )
    sentences = []
    if len(pairs) > 1:
        total = compute_intervals(differences.dropna().sum(axis=1).to_frame()).iloc[0]
        sentences.append(f"{format_interval(total, metric.digits)} in all")

    margin = metric.get_margin(values[pairs[-1][1].run].mean())
    significant: list[str] = []
    negligible: list[str] = []
    undecided: list[str] = []
    for cause, interval in compute_intervals(differences).iterrows():
        text = f"{cause} {format_interval(interval, metric.digits)}"
        if is_within_margin(interval, margin):
            negligible.append(text)
        elif interval["low"] > 0 or interval["high"] < 0:
            significant.append(text)
        else:
            undecided.append(text)
    groups = {
        "Due to": significant,
        f"No effect, to within ±{margin:.2g}": negligible,
        "Undecided": undecided,
    }
    sentences += [f"{heading}: {'; '.join(texts)}" for heading, texts in groups.items() if texts]
    yield ". ".join(sentences)


def describe_equal_rate(
    scores: pd.DataFrame, metric: Metric, information_rate: float
) -> Iterator[str]:
    """Compare the models at `information_rate`, by interpolation of each seed's runs.

    A relative metric is positive, and its logarithm is interpolated.
    """
    rate = "rate" if "rate" in scores else "rate_bound"

    def interpolate_metric(curve: pd.DataFrame) -> float:
        curve = curve.sort_values(rate)
        values = np.log(curve[metric.name]) if metric.relative else curve[metric.name]
        value = np.interp(information_rate, curve[rate], values, left=np.nan, right=np.nan)
        return float(np.exp(value) if metric.relative else value)

    models = scores[~scores["control"]]
    for latent, runs in models.groupby("latent") if "latent" in models else [(None, models)]:
        curves = runs.groupby(["model", "model_label", "seed"], sort=False)[[rate, metric.name]]
        points = curves.apply(interpolate_metric).reset_index(name=metric.name)
        points = points.assign(run=points["model"], label=points["model_label"], control=False)
        size = "" if latent is None else f"m = {latent:g} and "
        prefix = f"at {size}a {rate.replace('_', ' ')} of {information_rate:g}"
        if len(out_of_range := points["label"][points[metric.name].isna()]):
            yield f"{prefix}, undecided, since the runs of {out_of_range.iloc[0]} do not span it"
        else:
            yield f"{prefix}, {_format_means(points, metric)}. {_format_lead(points, metric)}"


def describe_endpoints(scores: pd.DataFrame, metric: Metric) -> Iterator[str]:
    """Report the first and the last run of each model's sweep."""
    swept = scores[scores["varied"].map(bool, na_action="ignore").eq(True)]
    endpoints = swept.groupby("model", sort=False)["run"].agg(["first", "last"])
    yield _format_means(swept[swept["run"].isin(endpoints.to_numpy().ravel())], metric)


def describe_sweep(scores: pd.DataFrame, metric: Metric) -> Iterator[str]:
    """Report ParetoVAE's lead at each point of its sweep. An unswept baseline applies to all."""
    models = scores[~scores["control"]]
    points = models["varied"].map(lambda varied: ", ".join(format_settings(varied)))
    for point in points[models["model"] == PROPOSED_MODEL].unique():
        compared_runs = models[points.isin([point, ""])]
        if compared_runs["model"].nunique() == models["model"].nunique():
            yield f"at {point}, {_format_lead(compared_runs, metric)}"


def describe_samples(scores: pd.DataFrame, metric: Metric) -> Iterator[str]:
    """Report ParetoVAE, the controls, and each latent sampler's best baseline by tail SWD."""
    baselines = scores[(scores["model"] != PROPOSED_MODEL) & ~scores["control"]]
    errors = baselines.groupby(["note", "run"], as_index=False)["swd_tail"].mean()
    best_runs = errors.sort_values("swd_tail").drop_duplicates("note")["run"]
    omitted_runs = set(baselines["run"]) - set(best_runs)
    yield _format_means(scores[~scores["run"].isin(omitted_runs)], metric)


def _format_means(scores: pd.DataFrame, metric: Metric) -> str:
    means = scores.groupby(["run", "label"], sort=False)[metric.name].mean().dropna().droplevel(0)
    return "; ".join(
        f"{label}: {format_number(mean, metric.digits)}" for label, mean in means.items()
    )


def _format_lead(records: pd.DataFrame, metric: Metric) -> str:
    scores = ModelScores.from_records(records)
    result = check_best_score(scores, metric)
    lead = format_interval((result.effect, result.effect_low, result.effect_high), metric.digits)
    return f"ParetoVAE's lead over {scores.labels[result.against]} is {lead}: {result.verdict}"


# The keys are the values of a study's `finding.rule` in the config.
RULES: dict[str, Callable[..., Iterator[str]]] = {
    "spread": describe_spread,
    "working": describe_seed_counts,
    "lead": describe_lead,
    "ladder": describe_ablation,
    "equal_rate": describe_equal_rate,
    "ends": describe_endpoints,
    "sweep": describe_sweep,
    "samples": describe_samples,
}
