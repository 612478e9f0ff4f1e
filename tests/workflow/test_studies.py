"""The real studies, cut down to two models, two values and a few steps, on generated data."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from bs4 import BeautifulSoup
from project import Project

pytestmark = pytest.mark.slow

KEPT = ("epinions_tuned", "epinions_search", "study_nu", "study_samples_epinions")
MODELS = ["pareto", "vae"]
SUMMARIES = {"claims", "runs", "figure/leads", "page"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("studies") / "project")
    path = project.directory / "config/studies.yaml"
    real = yaml.safe_load(path.read_bytes())["studies"]
    studies = {name: real[name] | {"datasets": ["graph"], "settings": {}} for name in KEPT}
    weights = [{"models": MODELS, "vary": {"weight": [1, 0.1]}}]
    studies["epinions_search"] |= {"settings": {"split": "validation"}, "rows": weights}
    studies["epinions_tuned"] |= {"rows": [{"models": MODELS}]}
    studies["epinions_tuned"]["choose"]["most_rate"] = 9
    studies["study_nu"] |= {"rows": [{"models": ["pareto"], "vary": {"nu": [3.1]}}]}
    studies["study_samples_epinions"]["rows"] = [
        {"models": ["pareto"], "settings": {"output": "mixture"}, "note": "mixture"}
    ]
    studies["study_rate"] = studies["epinions_search"] | {
        "rows": [weights[0] | {"vary": {"weight": [1, 0.1], "latent": [2]}}],
        "finding": real["study_rate"]["finding"],
        "figure": "rate",
    }
    studies["study_causes"] = {
        "question": "Why <b>so</b>?",
        "datasets": ["graph"],
        "rows": [{"models": ["pareto"], "isolates": "the loss"}, {"models": ["vae"]}],
        "finding": {"rule": "ladder", "metrics": ["swd"]},
        "figure": "dots",
    }
    noisy = [{"name": "shapes", "prepare": {"noise_kind": "gaussian", "targets": "noisy"}}]
    studies["study_noise"] = real["study_noise"] | {"datasets": noisy, "rows": [{"models": MODELS}]}
    studies["study_noise"]["settings"] = {"steps": 10, "seeds": [0]}
    path.write_text(yaml.safe_dump({"studies": studies, "recheck_seeds": [7, 8]}))
    project.run("studies")
    return project


@pytest.fixture
def project(finished, tmp_path):
    return finished.copy(tmp_path / "project")


def read_table(project, name):
    return pd.read_csv(project.results / f"tables/{name}.csv")


def test_a_tuned_model_is_trained_with_its_best_trials_weight(finished):
    trials, tuned = read_table(finished, "epinions_search"), read_table(finished, "epinions_tuned")
    assert list(tuned)[:2] == ["model", "swd"]
    for row in tuned[~tuned["control"]].itertuples():
        own = trials[trials["model"] == row.model]
        record = finished.results / f"{row.folder}/seed1/provenance.json"
        trained = json.loads(record.read_bytes())["settings"]["run"]["weight"]
        assert row.weight == trained == own["weight"][own["swd_tail"].idxmin()]
    assert tuned["model"].tolist() == [*MODELS, "real_sample"]


def test_a_search_never_opens_the_test_data(finished, project):
    (project.results / "prepared/graph/test.npy").unlink()
    for name in ("scores", "choices"):
        shutil.rmtree(project.results / name)
    choice = "choices/epinions_tuned/vae.json"
    project.run(f"results/{choice} --allowed-rules reconstruct evaluate choose")
    assert project.hash_results()[choice] == finished.hash_results()[choice]


def test_equal_runs_are_trained_once(finished):
    trained = [path.parent.name for path in finished.results.glob("runs/graph/**/seed0")]
    ends = ("", "+weight-0.1", "+choice-epinions_tuned")
    assert sorted(trained) == sorted(model + end for model in MODELS for end in ends)


def test_the_verdicts_and_the_report_include_the_studies(finished):
    claims = read_table(finished, "claims")
    assert claims["tuned"].tolist() == [False] * 3 + [True] * 3
    means = read_table(finished, "epinions_tuned")["swd"]
    assert np.isclose(claims["effect"][3], means[1] - means[0], atol=1e-5)
    for row, name in ((0, "graph_recheck"), (3, "epinions_tuned_recheck")):
        means = read_table(finished, name)["swd"]
        assert np.isclose(claims["recheck_effect"][row], means[1] - means[0], atol=1e-5)
    assert claims["changes"].equals(claims["recheck"] != claims["verdict"])

    page = BeautifulSoup((finished.results / "report.html").read_bytes(), "html.parser")
    assert {"Verdicts", "Studies"} <= {heading.text for heading in page.select("h2")}
    assert len(page.select(".summary tbody tr")) == 3
    assert "Why <b>so</b>?" in page.select_one("#study_findings").text
    assert len(page.select("figure figcaption")) == 8 + 5
    assert not page.select("a")


def test_the_report_includes_each_study_whose_table_is_there(project):
    assert project.list_jobs("all") == project.list_jobs("studies") == set()
    assert project.list_jobs("all --config skip=studies") == SUMMARIES
    (project.results / "tables/study_causes.csv").unlink()
    assert project.list_jobs("all") == {"findings", "runs", "page"}


def test_one_more_trial_trains_that_trial_and_the_tuned_models(project):
    rows = [{"models": MODELS, "vary": {"weight": [1, 0.1, 0.5]}}]
    project.configure(studies={"epinions_search": {"rows": rows}})
    trained = {job for job in project.list_jobs("studies") if job.startswith("train/")}
    rechecks = {job for job in trained if "+choice-" in job and job.endswith("+seeds-7_8")}
    assert len(rechecks) == 2
    assert trained - rechecks == {
        f"train/graph/{m}+{end}" for m in MODELS for end in ("weight-0.5", "choice-epinions_tuned")
    }


def test_snakemakes_own_report_has_the_figures_and_their_captions(project):
    project.run("studies --report snakemake.html")
    page = (project.directory / "snakemake.html").read_text()
    assert "study_rate.png" in page
    assert "the lower curve is the better model" in page


def run_sweep(project, **vary):
    rows = [{"models": ["pareto"], "vary": vary}]
    entry = {"question": "?", "datasets": ["graph"], "rows": rows, "columns": ["swd_tail"]}
    project.configure(studies={"sweep": entry | {"settings": {"steps": 30}}})
    return project.run("results/tables/sweep.csv")


def test_a_new_row_trains_only_itself_and_matches_a_clean_run(project, tmp_path):
    clean = project.copy(tmp_path / "clean")
    run_sweep(project, sigma=[0.1, 0.2, 0.3])
    output = run_sweep(project, sigma=[0.1, 0.15, 0.2, 0.3])
    assert output.count("copied from") == 6
    assert "sigma-0.15+steps-30 on graph, seed 0 and 1 more: step 30" in output
    run_sweep(clean, sigma=[0.1, 0.15, 0.2, 0.3])
    pd.testing.assert_frame_equal(read_table(project, "sweep"), read_table(clean, "sweep"))


def test_a_row_that_diverges_is_counted_and_affects_no_other(project):
    assert "the loss became nan" in run_sweep(project, learning_rate=[0.01, 1e20, 0.02])
    rows = read_table(project, "sweep")[:3]
    assert rows["diverged"].tolist() == [0, 2, 0]
    assert rows["swd_tail"].notna().tolist() == [True, False, True]
    assert "diverged in 2 of 2 seeds" in (project.results / "tables/sweep.md").read_text()
    assert not list((project.results / rows["folder"][1]).glob("*/model.safetensors"))


def test_a_table_of_five_hundred_rows(project):
    project.configure(datasets={"graph": {"settings": {"seeds": [0], "batch_size": 8}}})
    run_sweep(project, weight=[(1 + i) / 512 for i in range(500)])
    assert read_table(project, "sweep")["swd_tail"][:500].nunique() > 400
