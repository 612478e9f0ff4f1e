"""The studies' answers, on synthetic scores for each outcome."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from paretovae.replication.report.findings import RULES, write_findings
from paretovae.replication.report.metrics import METRICS
from paretovae.replication.report.specs import QuestionSpec


def build_run(model, values, name=None, **columns):
    name = name or model
    row = {"model": model, "run": name, "label": name, "model_label": model, "isolates": ""}
    row |= {"control": False, "varied": {}, **columns}
    return [row | {"seed": seed, "psnr": x, "swd_tail": x} for seed, x in enumerate(values)]


def build_control(name, values):
    return build_run(name, values, control=True, model_label=None, varied=None)


def apply_rule(rule, metric, *runs, **options):
    scores = pd.DataFrame([row for rows in runs for row in rows])
    return list(RULES[rule](scores, METRICS[metric], **options))


def test_ablation_differences_sum_to_total_despite_extra_control_seeds():
    top, middle, bottom = [9, 9.2, 9.4], [9.5, 8.7, 9.7], [4, 4.5, 4.1]
    runs = (
        build_run("a", top, isolates="loss"),
        build_run("b", middle, isolates="weight"),
        build_run("c", bottom),
    )
    (answer,) = apply_rule(
        "ladder", "psnr", *runs, build_run("d", [0, 0, 0]), build_control("e", [1] * 5)
    )
    low, high = stats.ttest_rel(top, bottom).confidence_interval()
    assert answer.startswith(f"+5.00 ({low:+.2f} to {high:+.2f}) in all.")
    assert "Due to: weight +5.10" in answer
    assert "Undecided: loss −0.10" in answer


def test_ablation_reports_no_effect_if_interval_is_within_margin():
    runs = build_run("a", [9.1, 9.11, 9.09, 9.1], isolates="loss"), build_run("b", [9, 9, 9, 9])
    (answer,) = apply_rule("ladder", "psnr", *runs)
    assert answer.startswith("No effect, to within ±0.3: loss +0.10")


def test_sweep_is_evaluated_at_points_common_to_swept_baselines():
    rows = [
        build_run(model, [psnr, psnr + 0.01 * nu], f"{model}{nu}", varied={"nu": nu})
        for model, nu, psnr in [("pareto", 1, 9), ("pareto", 3, 5), ("pareto", 9, 8)]
    ]
    rows += [build_run("t3vae", [x, x], f"t{nu}", varied={"nu": nu}) for nu, x in ((3, 9), (9, 1))]
    low, high = apply_rule(
        "sweep", "psnr", *rows, build_run("vae", [6, 6]), build_control("real", [0])
    )
    assert re.fullmatch("at ν = 3, .* over t3vae .*: does not hold", low)
    assert re.fullmatch("at ν = 9, .* over vae .*: holds", high)


def build_curve(model, scale, information_rates):
    """Return three seeds with the error scale·e^(−rate)."""
    return [
        row
        for rate in information_rates
        for row in build_run(
            model,
            scale * np.exp(-rate) * np.array([1, 1.01, 0.99]),
            f"{model}{rate}",
            rate=rate,
            latent=2,
        )
    ]


@pytest.mark.parametrize(("scale", "verdict"), [(1, ": holds"), (3, ": does not hold")])
def test_equal_rate_interpolates_models_to_same_information_rate(scale, verdict):
    curves = build_curve("pareto", scale, [4, 0.9]), build_curve("vae", 2, [0.1, 1.2])
    (answer,) = apply_rule("equal_rate", "swd_tail", *curves, information_rate=1)
    assert f"{scale / np.e:.3f}" in answer
    assert answer.endswith(verdict)


def test_equal_rate_does_not_extrapolate():
    curves = build_curve("pareto", 1, [1.1, 2]), build_curve("vae", 2, [0.1, 1.2])
    assert "undecided" in apply_rule("equal_rate", "swd_tail", *curves, information_rate=1)[0]


def test_spread_covers_baselines_and_excludes_controls():
    rows = (
        build_run("pareto", [9]),
        build_run("vae", [1, 3]),
        build_run("ae", [4]),
        build_run("ceiling", [7], control=True),
    )
    (answer,) = apply_rule("spread", "psnr", *rows, build_control("mean_image", [0]))
    assert answer == "pareto: 9.00; the baselines: 2.00 to 4.00; ceiling: 7.00"


def test_seed_counts_report_a_single_collapsed_seed():
    rows = (
        build_run("pareto", [22, 12, 22], note="no warm-up"),
        build_run("vae", [15, 14.9, 12], note="no warm-up"),
    )
    (answer,) = apply_rule("working", "psnr", *rows, build_control("mean_image", [12]))
    assert answer.endswith("pareto 2 of 3, vae 1 of 3")


def test_lead_names_best_baseline_and_best_control():
    rows = build_run("pareto", [5, 5]), build_run("vae", [1, 1]), build_run("t3vae", [7, 7])
    (answer,) = apply_rule(
        "lead", "psnr", *rows, build_control("median", [6]), build_control("mean", [2])
    )
    assert "t3vae 7.00; lead −2.00" in answer
    assert "median" in answer
    assert "mean" not in answer


def test_samples_reports_best_baseline_of_each_sampler():
    rows = [
        build_run(model, [error], f"{model} {note}", note=note)
        for note, errors in (("prior", [5, 9, 7]), ("mixture", [3, 1, 2]))
        for model, error in zip(("pareto", "vae", "ae"), errors, strict=True)
    ]
    (answer,) = apply_rule("samples", "psnr", *rows, build_control("real", [0]))
    labels = [part.partition(":")[0] for part in answer.split("; ")]
    assert labels == ["pareto prior", "ae prior", "pareto mixture", "vae mixture", "real"]


def test_ends_reports_first_and_last_run_of_sweep():
    rows = [build_run("pareto", [nu], f"ν{nu}", varied={"nu": nu}) for nu in (2, 5, 9)]
    (answer,) = apply_rule("ends", "psnr", *rows, build_run("vae", [0]), build_control("real", [0]))
    assert answer == "ν2: 2.00; ν9: 9.00"


def test_step_answers_for_each_dataset_unless_run_diverged(tmp_path, write_block, get_table_paths):
    blocks = [
        write_block({"pareto": [{"psnr": 9}], "vae": [{"psnr": 2}]}),
        write_block({"pareto": [{"psnr": 9}], "vae": [{"diverged": "nan"}]}, "e"),
    ]
    question, paths = (
        QuestionSpec("s", "Why?", blocks, "spread", [METRICS["psnr"]]),
        get_table_paths("f"),
    )
    write_findings(tmp_path, [question], "", paths)
    assert paths[1].read_text("utf-8").splitlines()[2:4] == [
        "| Why? | D, PSNR in dB: PARETO: 9.00; the baselines: 2.00 to 2.00. |",
        "|  | E: no answer, since VAE diverged. |",
    ]


def test_step_passes_information_rate_to_equal_rate(tmp_path, write_block, get_table_paths):
    rows = []
    for rate, error in [(1, 4), (3, 1)]:
        records = {model: [{"swd": error, "rate": rate}] for model in ("pareto", "vae")}
        block = write_block(records, scoring=f"rate{rate}", varied={"latent": 5})
        rows += block.rows
    question = QuestionSpec(
        "s", "Why?", [block._replace(rows=rows)], "equal_rate", [METRICS["swd"]], 2
    )
    write_findings(tmp_path, [question], "", paths := get_table_paths("f"))
    (answer,) = pd.read_csv(paths[0])["answer"]
    assert answer.startswith("D, SWD: at m = 5 and a rate of 2, PARETO: 2.000; VAE: 2.000.")
