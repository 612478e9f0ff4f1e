"""The decision rules of the claims, on synthetic scores for each verdict."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from paretovae.replication.report.claims import (
    FAILS,
    HOLDS,
    UNDECIDED,
    ModelScores,
    evaluate_claim,
    format_interval,
)

MODELS = {"pareto": "ParetoVAE", "t3vae": "t³VAE", "vae": "VAE", "ae": "AE"}
LOW, HIGH, NOISY = [1.0, 1.1, 0.9], [2.1, 2.0, 2.0], [-5, 1.5, 9]


def build_scores(metric, *values, **other_metrics):
    rows = [
        {"model": model, "seed": seed, metric: value, f"{metric}_quadratic": 0.5}
        | {name: by_model[model] for name, by_model in other_metrics.items()}
        for model, seeds in zip([*MODELS, "mean_image"], values, strict=False)
        for seed, value in enumerate(seeds)
    ]
    scores = pd.DataFrame(rows)
    labels = scores["model"].map(MODELS)
    return ModelScores.from_records(scores.assign(model_label=labels, control=labels.isna()))


@pytest.mark.parametrize(
    ("values", "expected_if_minimized", "expected_if_maximized"),
    [
        ((LOW, HIGH, HIGH, HIGH), HOLDS, FAILS),
        ((HIGH, LOW, LOW, LOW), FAILS, HOLDS),
        ((LOW, HIGH, HIGH, NOISY), UNDECIDED, FAILS),
        ((HIGH, LOW, HIGH, LOW), FAILS, UNDECIDED),
        (([1], [2], [2], [2]), UNDECIDED, UNDECIDED),
    ],
)
def test_best_score_verdict_follows_metric_direction(
    values, expected_if_minimized, expected_if_maximized
):
    for claim, metric in (("best_swd", "swd"), ("best_tail_swd", "swd_tail")):
        assert evaluate_claim(claim, build_scores(metric, *values)).verdict == expected_if_minimized
    for claim, metric in (
        ("best_head", "head_jaccard"),
        ("best_tail", "tail_jaccard"),
        ("best_denoiser", "psnr"),
    ):
        assert evaluate_claim(claim, build_scores(metric, *values)).verdict == expected_if_maximized


def test_interval_against_deciding_baseline_matches_scipy():
    result = evaluate_claim("best_denoiser", build_scores("psnr", LOW, [-20, 5, 40], HIGH, LOW))
    assert (result.verdict, result.against) == (FAILS, "vae")
    expected = stats.ttest_rel(LOW, HIGH).confidence_interval()
    assert (result.effect_low, result.effect_high) == pytest.approx(expected)


def test_undecided_claim_names_baseline_with_inconclusive_interval():
    result = evaluate_claim("best_denoiser", build_scores("psnr", HIGH, LOW, [-9, 0, 9], LOW))
    assert (result.verdict, result.against) == (UNDECIDED, "vae")
    assert result.effect_low < 0


@pytest.mark.parametrize(
    ("interval", "expected"),
    [
        ((0.5, -0.104, 1.1), "+0.50 (−0.10 to +1.10)"),
        ((0.021, 0.019, 0.023), "+0.021 (+0.019 to +0.023)"),
        ((0.03, -0.002, 0.062), "+0.030 (−0.002 to +0.062)"),
        ((0.5, np.nan, np.nan), "+0.50"),
    ],
)
def test_interval_gains_digit_if_endpoints_round_to_equal_or_zero(interval, expected):
    assert format_interval(interval, 2) == expected


@pytest.mark.parametrize(
    ("passing", "graph_verdict", "text_verdict"),
    [
        ("1000", HOLDS, HOLDS),
        ("1100", HOLDS, FAILS),
        ("1001", FAILS, FAILS),
        ("0000", FAILS, FAILS),
    ],
)
def test_p_value_claims_use_median(passing, graph_verdict, text_verdict):
    values = [[0, 0.06, 0.06] if passes == "1" else [0.01, 0.05, 0.9] for passes in passing]
    assert evaluate_claim("tail_test", build_scores("p_tail", *values)).verdict == graph_verdict
    assert evaluate_claim("alone_passes", build_scores("tail_p", *values)).verdict == text_verdict


@pytest.mark.parametrize(
    ("gains", "verdict"), [((3, 2.9, 0, 0), HOLDS), ((9, 0, 0, 3), FAILS), ((2.9, 0, 0, 0), FAILS)]
)
def test_psnr_gain_claim_requires_3_db_over_mean_image(gains, verdict):
    values = 12 + np.array([*gains, 0])[:, None]
    assert evaluate_claim("alone_works", build_scores("psnr", *values)).verdict == verdict


def test_collapsed_text_model_is_flagged():
    r2 = {"pareto": 0.08, "t3vae": 0.02, "vae": 0.019, "ae": 0.1}
    assert evaluate_claim(
        "best_tail", build_scores("tail_jaccard", HIGH, LOW, LOW, LOW, r2=r2)
    ).ours.endswith("for VAE 0.019")


def test_control_is_not_baseline_but_its_p_value_is_tested():
    def build_ae_control_scores(metric, *values):
        scores = build_scores(metric, *values).records
        return ModelScores.from_records(scores.assign(control=scores["model"] == "ae"))

    assert (
        evaluate_claim(
            "best_swd", build_ae_control_scores("swd", LOW, HIGH, HIGH, [0, 0, 0])
        ).verdict
        == HOLDS
    )
    assert (
        evaluate_claim("tail_test", build_ae_control_scores("p_tail", [1], [1], [0], [1])).verdict
        == FAILS
    )


def build_differences(p, sign):
    """Return three values whose mean has `sign`, and the two-sided p-value `p` against 0."""
    values = sign * (np.array([-1, 0, 1]) + stats.t.isf(p / 2, 2) / 3**0.5)
    assert stats.ttest_1samp(values, 0).pvalue == pytest.approx(p)
    return values


@pytest.mark.parametrize(
    ("baselines", "verdict"),
    [
        ([(0.03, 1), (0.5, 1), (0.5, -1)], UNDECIDED),  # significant only without the correction
        ([(0.016, 1), (0.5, 1), (0.5, -1)], FAILS),  # below 0.05/3
        ([(0.024, 1), (0.001, -1), (0.5, -1)], FAILS),  # second in order, and below 0.05/2
        ([(0.026, 1), (0.001, -1), (0.5, -1)], UNDECIDED),
        ([(0.04, 1), (0.03, -1), (0.035, -1)], UNDECIDED),  # Holm stops at the first that fails
        ([(0.04, -1)] * 3, HOLDS),
    ],
)
def test_claim_fails_only_after_holm_correction(baselines, verdict):
    values = [[0, 0, 0], *(build_differences(p, sign) for p, sign in baselines)]
    assert evaluate_claim("best_denoiser", build_scores("psnr", *values)).verdict == verdict


@pytest.mark.parametrize(
    ("claim", "metric", "difference", "as_good"),
    [
        ("best_denoiser", "psnr", 0.29, True),
        ("best_denoiser", "psnr", 0.31, False),
        ("best_tail", "tail_jaccard", 0.011, False),
        ("best_swd", "swd", 1.9, True),
        ("best_swd", "swd", 2.1, False),
    ],
)
def test_equivalence_requires_both_endpoints_within_margin(claim, metric, difference, as_good):
    baseline = [20, 20, 20]
    assert (
        evaluate_claim(claim, build_scores(metric, np.add(baseline, difference), baseline)).as_good
        == as_good
    )
    assert not evaluate_claim(claim, build_scores(metric, [15, 20, 25], baseline)).as_good


def test_dropped_model_is_ignored_by_claims():
    assert (
        evaluate_claim("best_swd", build_scores("swd", LOW, HIGH, HIGH, [0, 0, 0])).verdict == FAILS
    )
    for claim, metric, values in (
        ("best_swd", "swd", (LOW, HIGH, HIGH, [0, 0, 0])),
        ("tail_test", "p_tail", ([1], [1], [0], [1])),
    ):
        assert (
            evaluate_claim(claim, build_scores(metric, *values).drop_model("ae")).verdict == HOLDS
        )
