"""The real designs, cut down to a few protocols and steps, on generated data."""

import numpy as np
import pandas as pd
import pytest
import yaml
from bs4 import BeautifulSoup
from project import Project
from scipy import stats

pytestmark = pytest.mark.slow

MODELS = ["pareto", "ae"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("robustness") / "project")
    real = yaml.safe_load((project.directory / "config/robustness.yaml").read_bytes())["robustness"]
    kept = {key: real["epinions"]["choices"][key] for key in ("scaling", "schedule")}
    graph = {"seeds": [0, 1], "choices": kept, "count": 3, "columns": real["epinions"]["columns"]}
    graph["always"] = {"lab": {"scaling": "raw", "schedule": "constant and best"}}
    ours, lab = real["omniglot"]["choices"]["network"]
    shapes = {"seeds": [0], "choices": {"network": [ours, lab | {"steps": 5}]}}
    shapes["repeat"] = {"protocols": [{"network": "lab"}], "seeds": [5]}
    project.configure(
        use=["graph", "shapes"],
        compare=MODELS,
        datasets={"shapes": {"settings": {"steps": 5}}},
        robustness={"graph": graph, "shapes": shapes},
    )
    project.run("robustness")
    return project


def read_table(project, name):
    return pd.read_csv(project.results / f"tables/{name}.csv")


def test_every_protocol_has_every_model_and_every_claim_its_fractions(finished):
    scores = read_table(finished, "protocols")
    assert list(scores)[:5] == ["dataset", "protocol", "model", "scaling", "schedule"]
    assert scores["model"].tolist() == MODELS * (3 + 2 + 1)
    fractions = read_table(finished, "robustness")
    assert fractions["protocols"].tolist() == [3, 3, 3, 2, 2]
    assert np.allclose(fractions[["holds", "fails", "undecided"]].sum(axis=1), 1, atol=1e-5)


def test_a_reader_can_get_each_interval_from_the_runs(finished):
    runs = read_table(finished, "runs")
    assert list(runs) == ["table", "dataset", "model", "run", "seed", "metric", "value"]
    leads = read_table(finished, "protocol_verdicts").query("claim == 'best_swd' and with_ae")
    assert len(leads) == 3
    for lead in leads.itertuples():
        own = runs[(runs["table"] == f"protocols/{lead.protocol}") & (runs["metric"] == "swd")]
        values = own.pivot(index="seed", columns="model", values="value")[MODELS].dropna()
        expected = stats.ttest_rel(values["ae"], values["pareto"]).confidence_interval()
        assert (lead.lead_low, lead.lead_high) == pytest.approx(expected, rel=1e-3, abs=1e-4)


def test_each_run_keeps_its_error_and_its_regulariser_apart(finished):
    pareto, plain = (
        pd.read_csv(finished.results / f"runs/graph/{model}/seed0/losses.csv") for model in MODELS
    )
    assert pareto["step"].tolist() == [50, 60]
    assert (pareto["regulariser"] > 0).all()
    assert (plain["regulariser"] == 0).all()
    assert np.allclose(pareto["error"] + pareto["regulariser"], pareto["loss"], rtol=1e-4)


def test_the_report_has_the_curves_and_the_collapse_and_all_keeps_them(finished):
    page = BeautifulSoup((finished.results / "report.html").read_bytes(), "html.parser")
    shown = {image["alt"] for image in page.select("figure img")}
    assert {"robustness_graph", "robustness_shapes", "shapes_collapse", "leads"} <= shown
    finished.run("all")
    assert finished.list_jobs("all robustness") == set()
    assert finished.list_jobs("all --config skip=robustness") == {"runs", "page"}


def test_a_protocol_keeps_its_provenance_and_is_trained_again_only_to_be_scored(finished, tmp_path):
    project = finished.copy(tmp_path / "project")
    rows = read_table(project, "protocols").query("dataset == 'shapes' and model == 'pareto'")
    default, drawn, plotted = (project.results / directory for directory in rows["folder"])
    has_model = [any(path.rglob("model.safetensors")) for path in (default, drawn, plotted)]
    assert has_model == [True, False, True]
    assert (drawn / "seed0/provenance.json").exists()
    assert not list(project.results.glob("temporary_runs/*/*"))

    def list_training_jobs(options=""):
        jobs = project.list_jobs(f"robustness {options}")
        return {job for job in jobs if job.startswith("train/")}

    job = f"train/shapes/{drawn.name}"
    assert job in list_training_jobs("--config keep_models=true")
    (project.results / f"scores/shapes/{drawn.name}.json").unlink()
    assert list_training_jobs() == {job}
