"""A user's own models and metrics, in the tables, the verdicts, the findings and the figures."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paretovae.plots import style
from paretovae.replication.report.findings import write_findings
from paretovae.replication.report.layout import Layout, read_csv, write_csv
from paretovae.replication.report.metrics import Metric
from paretovae.replication.report.specs import QuestionSpec
from paretovae.replication.report.tables import write_runs, write_table
from paretovae.replication.report.verdicts import summarise_verdicts, write_claims

PAPER_VALUES = "dataset,model,metric,value,sd\nd,pareto,swd,0.7,0.01\n"
LABELS = ["NA", "007", "-KL", "_draft", r"$\oops$", "β-VAE"]


def build_seeds(name, mean, **scores):
    return [{name: mean * factor, **scores} for factor in (0.99, 1, 1.01)]


@pytest.fixture
def write_study(tmp_path, get_table_paths):
    def write_formats(block, *metrics):
        paths = get_table_paths("study")
        write_table(tmp_path, "table", [block], list(metrics), {}, PAPER_VALUES, False, "", paths)
        return paths

    return write_formats


@pytest.fixture
def get_answer(tmp_path, get_table_paths):
    def answer_question(block, rule, metric, information_rate=None):
        question = QuestionSpec("s", "Why?", [block], rule, [metric], information_rate)
        write_findings(tmp_path, [question], "", paths := get_table_paths("findings"))
        (answer,) = pd.read_csv(paths[0])["answer"]
        return answer

    return answer_question


@pytest.mark.parametrize(
    ("best", "means", "expected"),
    [
        ("low", (2e-5, 3e-5), ["**0.0000200 ± 0.0000002**", "0.0000300 ± 0.0000003"]),
        ("high", (-3e4, -2e4), ["−30000 ± 300", "**−20000 ± 200**"]),
        ("low", (0, 1.5), ["**0.00 ± 0.00**", "1.50 ± 0.02"]),
    ],
)
def test_table_shows_any_scale_and_bolds_by_direction(
    write_block, write_study, best, means, expected
):
    block = write_block(
        {"pareto": build_seeds("own", means[0]), "wae": build_seeds("own", means[1])}
    )
    lines = write_study(block, Metric("own", "own", best))[1].read_text("utf-8").splitlines()
    assert [line.split(" | ")[2].removesuffix(" |") for line in lines[2:4]] == expected


def test_runs_lists_own_metric(tmp_path, write_block):
    block = write_block({"wae": [{"own": 4}]})
    write_runs(tmp_path, {"mine": {"d": block}}, ["swd", "own"], path := tmp_path / "runs.csv")
    assert path.read_text().splitlines()[1:] == ["mine,d,wae,wae,0,own,4"]


@pytest.mark.parametrize(("best", "lead"), [("low", "+0.0000100"), ("high", "−0.0000100")])
def test_lead_follows_direction_without_a_scored_control(write_block, get_answer, best, lead):
    records = {"pareto": build_seeds("own", 2e-5), "wae": build_seeds("own", 3e-5)}
    block = write_block(records, controls=[{"model": "control", "label": "C", "swd": 1}])
    answer = get_answer(block, "lead", Metric("own", "own", best))
    assert answer.startswith(f"D, own: PARETO 0.0000200, WAE 0.0000300; lead {lead} (")


def test_finding_has_no_answer_if_a_seed_is_nan(write_block, get_answer):
    block = write_block({"pareto": [{"own": 1}, {"own": None}], "wae": [{"own": 2}, {"own": 2}]})
    assert "no answer" in get_answer(block, "spread", Metric("own", "own", "low"))


def test_finding_does_not_average_models_with_equal_labels(write_block, get_answer):
    block = write_block({"pareto": [{"own": 1}], "wae": [{"own": 3}]}, label="M", varied={"nu": 3})
    assert get_answer(block, "ends", Metric("own", "own", "low")) == "D, own: M: 1.00; M: 3.00."


@pytest.fixture
def negative_sweep(write_block):
    """The metric `own` is −10 × the rate for ParetoVAE, and twice that for the user's model."""
    rows = []
    for rate in (1, 3):
        records = {
            model: build_seeds("own", factor * rate, rate=rate)
            for model, factor in (("pareto", -10), ("wae", -20))
        }
        block = write_block(records, scoring=f"rate{rate}", varied={"latent": 5, "nu": rate})
        rows += [row._replace(run=f"{row.model}{rate}") for row in block.rows]
    return block._replace(rows=rows)


def test_equal_rate_interpolates_negative_metric(negative_sweep, get_answer):
    answer = get_answer(negative_sweep, "equal_rate", Metric("own", "own", "high"), 2)
    assert "PARETO: −20.0; WAE: −40.0." in answer
    assert answer.endswith(": holds.")


@pytest.mark.parametrize("name", ["study_rate", "study_nu"])
def test_curves_show_negative_metric(negative_sweep, write_study, run_notebook, name):
    metric = Metric("own", "own", "high")
    table_file, *_ = write_study(negative_sweep, metric, Metric("rate", "Rate", "none"))
    models = [["pareto", "ParetoVAE"], ["wae", "_draft"]]
    figure = run_notebook(name, table_file=table_file, metrics=[list(metric)], models=models)
    bottom, top = figure.axes[0].get_ylim()
    assert bottom < -60 < -10 < top
    assert [text.get_text().strip() for text in figure.legends[0].texts] == ["ParetoVAE", "_draft"]


def test_dots_show_each_label_as_text(write_block, write_study, run_notebook):
    records = {f"model{i}": build_seeds("own", (i + 1) * 1e-5) for i in range(len(LABELS))}
    block = write_block(records, controls=[{"model": "control", "label": "C", "swd": 1}])
    rows = [row._replace(label=label) for row, label in zip(block.rows, LABELS, strict=True)]
    metric = Metric("own", "own", "low")
    table_file, *_ = write_study(block._replace(rows=rows), metric, Metric("swd", "SWD", "low"))
    (ax,) = run_notebook(
        "study_dots",
        table_file=table_file,
        datasets=[["d", "D"]],
        metrics=[list(metric)],
        models=list(zip(records, LABELS, strict=True)),
    ).axes
    assert [text.get_text().replace(r"\$", "$") for text in ax.get_yticklabels()] == LABELS
    assert ax.texts[0].get_text() == "0.0000100"


@pytest.mark.parametrize("label", LABELS[:3])
def test_verdict_names_own_model(tmp_path, write_block, get_table_paths, run_notebook, label):
    block = write_block({"pareto": build_seeds("swd", 2), "wae": build_seeds("swd", 1)})
    block = block._replace(rows=[block.rows[0], block.rows[1]._replace(model_label=label)])
    paths = get_table_paths("claims")
    write_claims(tmp_path, [block], [None], {"d": ["best_swd"]}, PAPER_VALUES, "", paths)
    assert f"| does not hold: {label} is ahead |" in summarise_verdicts(paths[0])
    (legend,) = run_notebook("leads", table_file=paths[0], models=[["wae", label]]).legends
    assert legend.texts[0].get_text() == f"over {label}"


@given(st.lists(st.text("01.eNA'=-+@ ,\"", max_size=4), min_size=1))
def test_csv_round_trips_labels(tmp_path_factory, labels):
    path = tmp_path_factory.getbasetemp() / "labels.csv"
    write_csv(path, pd.DataFrame({"label": labels, "value": np.nan}))
    assert read_csv(path)["label"].tolist() == labels


def test_latex_spells_greek_letters():
    assert r"\caption{$\beta$-VAE, $\lambda$, $\Sigma$}" in Layout([], [], "β-VAE, λ, Σ").to_latex()


def test_each_model_has_its_own_style():
    names = [*style.MODEL_STYLES, *(f"model{index}" for index in range(20))]
    styles = list(style.build_line_styles(zip(names, names, strict=True)).values())
    assert len({each["color"] for each in styles[:11]}) == 11
    assert len({(each["color"], each["marker"]) for each in styles}) == len(names)
