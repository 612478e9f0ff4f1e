"""The config as Snakemake reads it. These are dry runs, so they are quick."""

import re

import pytest
import yaml
from examples import ROOT
from project import Project

CONFIG = yaml.safe_load((ROOT / "config/config.yaml").read_bytes())
SWEEP, STUDY = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/configuration.md").read_text(), re.S)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project", demo=False)


def test_the_readmes_command_plans_every_table_and_figure(project):
    jobs = project.list_jobs("--cores 8 --resources gpu=2 all --config skip=svhn,celeba")
    assert len([job for job in jobs if job.startswith("train/")]) == 25
    assert {"table/epinions", "table/wikitext", "table/denoising", "table/latents"} <= jobs
    images = ("mnist", "cifar10", "omniglot")
    datasets = ("epinions", "wikitext", *images)
    assert {job.removeprefix("figure/") for job in jobs if job.startswith("figure/")} == {
        *("sympareto_scatter", "sympareto_ccdf", "gamma_flat", "leads"),
        *("epinions_hexbin", "epinions_convergence"),
        *(f"{figure}_{name}" for figure in ("denoising", "samples") for name in images),
        *(f"{figure}_{name}" for figure in ("losses", "latents") for name in datasets),
    }


@pytest.mark.parametrize(
    "extra", ["", "--profile workflow/profiles/slurm", "--configfile config/gpu.yaml"]
)
def test_a_dry_run_on_empty_results_gives_a_plan(project, extra):
    assert {"train/celeba/pareto", "figure/denoising_svhn"} <= project.list_jobs(f"all {extra}")


def test_own_data_may_be_called_claims(project):
    project.configure(datasets={"claims": {"kind": "table", "path": "claims.csv"}})
    jobs = project.list_jobs("results/tables/claims.csv")
    assert {job.split("/")[1] for job in jobs if job.startswith("train/")} == {"claims"}
    assert "claims" in project.list_jobs("results/tables/paper_claims.csv")


def test_the_data_target_only_downloads(project):
    jobs = project.list_jobs("data")
    assert len(jobs) == 13
    assert all(job.startswith("download/") for job in jobs)


def test_the_docs_sweep_is_config_entries_alone(project):
    (project.directory / "sweep.yaml").write_text(SWEEP)
    jobs = project.list_jobs("results/tables/nu.csv --configfile sweep.yaml")
    models = ("pareto_nu2", "pareto", "pareto_nu10", "pareto_exact")
    assert {job for job in jobs if job.startswith("train/")} == {
        f"train/epinions/{m}" for m in models
    }


def test_the_docs_study_is_one_config_entry(project):
    (project.directory / "mine.yaml").write_text(STUDY)
    jobs = project.list_jobs("results/tables/wider.csv --configfile mine.yaml")
    assert {job for job in jobs if job.startswith("train/")} == {
        f"train/wikitext/{model}{end}" for model in ("pareto", "vae") for end in ("", "+latent-128")
    }


def test_a_run_setting_on_the_command_line_is_accepted_unless_it_has_no_effect(project):
    table = "results/tables/epinions.csv"
    assert "table/epinions" in project.list_jobs(f"{table} --config nu=10 seeds=[0,1] steps=10")
    (project.directory / "mine.yaml").write_text("settings: {sigma: 0.1}")
    output = project.run(f"{table} --configfile mine.yaml", succeeds=False)
    assert "settings.sigma has no effect" in output
    assert "Traceback" not in output


def test_a_study_may_prepare_its_data_with_any_text(project):
    source = {"name": "wikitext", "prepare": {"token": "[a-z]{2,}|/"}}
    project.configure(studies={"mine": {"question": "Why?", "datasets": [source]}})
    prepared = {
        job for job in project.list_jobs("all results/tables/mine.csv") if "prepare/w" in job
    }
    assert len(prepared) == 2


def test_a_new_model_and_a_new_data_set_are_config_entries(project):
    model = {"label": "Mine", "settings": {"latent_power": 2, "regulariser": "exact"}}
    fashion = {key: CONFIG["datasets"]["mnist"][key] for key in ("kind", "files")}
    project.configure(models={"mine": model}, compare=[*CONFIG["compare"], "mine"])
    project.configure(datasets={"fashion": fashion}, use=["epinions", "fashion"])
    made = {"train/fashion/mine", "table/denoising_fashion", "figure/denoising_fashion"}
    assert made | {"train/epinions/mine", "page"} <= project.list_jobs()


@pytest.mark.parametrize(
    "extra", ["--configfile config/gpu.yaml", "--profile workflow/profiles/slurm"]
)
def test_the_studies_fetch_nothing_that_all_does_not(project, extra):
    plain, studies = (project.list_jobs(f"{target} {extra}") for target in ("all", "studies"))
    assert {
        "table/epinions_tuned",
        "table/wikitext_tuned",
        "table/denoising_tuned",
    } <= studies - plain
    assert not [job for job in studies - plain if job.startswith("download/")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sikp": "svhn"}, "'sikp' was unexpected. Did you mean skip?"),
        ({"skip": "svhn,celba"}, "skip names 'celba', which does not exist. Did you mean celeba?"),
        (
            {"datasets": {"mnist": {"claims": ["best_head"]}}},
            "best_head, which is not for the kind",
        ),
        ({"compare": ["paretto"]}, "compare names 'paretto'"),
        (
            {"datasets": {"mnist": {"models": {"vea": {"steps": 5}}}}},
            "datasets.mnist.models names 'vea'",
        ),
        ({"datasets": {"minst": {"settings": {"steps": 5}}}}, "datasets.minst"),
        ({"datasets": {"mnist": {"setings": {}}}}, "'setings' was unexpected"),
        ({"kinds": {"text": {"settings": {"step": 5}}}}, "'step' was unexpected"),
        ({"settings": {"sigma": "small"}}, "at settings.sigma: Input should be a valid number"),
        ({"settings": {"nu": 2}}, "nu must be finite and above 2"),
        (
            {"datasets": {"epinions": {"files": {"edges": {"generator": "power_law_graph"}}}}},
            "got checksum, generator, url",
        ),
        (
            {"datasets": {"mnist": {"prepare": {"format": "cifar"}}}},
            "datasets.mnist.files must have the roles archive",
        ),
    ],
)
def test_a_mistake_is_refused_by_name_before_any_job(project, change, message):
    project.configure(**change)
    output = project.run("all", succeeds=False)
    assert message in output
    assert "Traceback" not in output
    assert not project.results.exists()
