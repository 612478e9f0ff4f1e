"""Each change reruns exactly the jobs that it concerns."""

import ast
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import nbformat
import pandas as pd
import pytest
import yaml
from bs4 import BeautifulSoup
from project import TINY, Project

from paretovae._support.files import remove_path
from paretovae.replication.execution.digest import PACKAGE, find_dependencies, get_module_file

pytestmark = pytest.mark.slow

DATASETS, MODELS = ("graph", "corpus"), ("pareto", "vae")
GRAPH_FIGURES = {"page", "figure/graph_hexbin", "figure/graph_convergence", "figure/losses_graph"}
GRAPH_FIGURES |= {"figure/latents_graph"}
ALL_FIGURES = GRAPH_FIGURES | {"figure/losses_corpus", "figure/latents_corpus"}
GRAPH_OUTPUTS = {"examples/graph_hexbin", "curves/graph_convergence"} | GRAPH_FIGURES
SUMMARIES = {"table/latents", "claims", "runs", "figure/leads", "page"}
ILLUSTRATIONS = {"figure/sympareto_scatter", "figure/sympareto_ccdf", "figure/gamma_flat"}


def name_jobs(rules, datasets=DATASETS, models=MODELS):
    return {"/".join(parts) for parts in product(rules.split(), datasets, models)}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("reruns") / "project")
    project.configure(use=list(DATASETS), datasets={"corpus": {"settings": TINY}})
    project.run("all")
    return project


@pytest.fixture
def project(finished, tmp_path):
    return finished.copy(tmp_path / "project")


def test_one_setting_of_one_model_on_one_data_set(project):
    project.configure(datasets={"graph": {"models": {"vae": {"sigma": 0.3}}}})
    chain = name_jobs("train reconstruct evaluate", ["graph"], ["vae"])
    assert project.list_jobs() == chain | {"table/graph"} | SUMMARIES | GRAPH_OUTPUTS


def test_the_objective_reruns_training(project):
    project.append_line("src/paretovae/losses.py")
    chains, tables = name_jobs("train reconstruct evaluate"), {"table/graph", "table/corpus"}
    assert project.list_jobs() == chains | tables | SUMMARIES | GRAPH_OUTPUTS | ALL_FIGURES


def test_a_change_to_reconstruction_is_noticed_though_its_outputs_are_gone(project):
    assert not list(project.results.glob("reconstructions/*/*"))
    project.append_line("src/paretovae/replication/modalities/text/reconstruct.py")
    chains = name_jobs("reconstruct evaluate", ["corpus"])
    assert project.list_jobs() == chains | {"table/corpus", "figure/latents_corpus"} | SUMMARIES


def test_comments_and_docstrings_rerun_nothing(project):
    for path in project.directory.glob("src/**/*.py"):
        project.append_line(path, '# A comment.\n"""A docstring."""')
    assert project.list_jobs() == set()


def test_a_metric_reruns_the_evaluations_that_use_it(project):
    project.append_line("src/paretovae/metrics/wasserstein.py")
    scores = name_jobs("reconstruct evaluate", ["graph"]) | {
        "controls/graph",
        "curves/graph_convergence",
    }
    outputs = {"table/graph", "figure/graph_convergence", "figure/latents_graph"}
    assert project.list_jobs() == scores | outputs | SUMMARIES


def test_a_notebook_reruns_its_figure_and_the_style_all_figures(project):
    project.append_line("notebooks/hexbin.py")
    assert project.list_jobs() == {"figure/graph_hexbin", "page"}
    project.append_line("src/paretovae/plots/style.py")
    assert project.list_jobs() == ALL_FIGURES | ILLUSTRATIONS | {"figure/leads"}


def test_a_label_reruns_no_model(project):
    project.configure(models={"vae": {"label": "Gaussian VAE"}})
    assert project.list_jobs() == {"table/graph", "table/corpus"} | SUMMARIES | ALL_FIGURES


def test_cores_devices_resources_key_order_and_touch_rerun_nothing(project):
    config = project.directory / "config/config.yaml"
    project.configure(resources={"train": {"mem_mb": 123}})
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_bytes()), sort_keys=True))
    for part in ("src", "notebooks", "workflow", "config"):
        for path in (project.directory / part).rglob("*"):
            path.touch()
    assert project.list_jobs("all --cores 7") == set()
    assert project.list_jobs("all --resources gpu=2", CUDA_VISIBLE_DEVICES="4,5") == set()
    assert project.list_jobs("all --profile workflow/profiles/slurm") == set()


def test_results_without_snakemakes_records_are_not_trusted(project):
    shutil.rmtree(project.directory / ".snakemake")
    assert name_jobs("train") | {"illustrate"} <= project.list_jobs()


@pytest.mark.parametrize(
    ("path", "operation", "job"),
    [
        ("runs/graph/vae/seed1/model.safetensors", "delete", "train/graph/vae"),
        ("runs/graph/vae/seed1/model.safetensors", "overwrite", "train/graph/vae"),
        ("runs/corpus/vae/seed0", "delete", "train/corpus/vae"),
        ("prepared/corpus/test.npz", "delete", "prepare/corpus"),
        ("scores/graph/vae.json", "delete", "evaluate/graph/vae"),
        ("figures/leads.pdf", "delete", "figure/leads"),
        ("figures/graph_hexbin.pdf", "overwrite", "figure/graph_hexbin"),
    ],
)
def test_a_deleted_or_damaged_result_is_built_again(project, path, operation, job):
    path = project.results / path
    if operation == "delete":
        remove_path(path)
    else:
        path.write_bytes(bytes(path.stat().st_size))
    jobs = project.list_jobs()
    assert job in jobs
    assert "illustrate" not in jobs


def test_a_repaired_result_has_the_original_bytes_and_is_then_up_to_date(finished, project):
    (project.results / "runs/corpus/vae/seed1/model.safetensors").write_bytes(b"junk")
    project.run("all")
    assert project.hash_results() == finished.hash_results()
    assert project.list_jobs() == set()


def test_deleting_the_data_to_free_disk_space_reruns_nothing(project):
    for name in ("data", "prepared"):
        shutil.rmtree(project.results / name)
    assert project.list_jobs() == set()


def test_a_failed_job_is_retried_although_the_later_results_exist(project):
    project.configure(datasets={"graph": {"prepare": {"skip": 10**6}}})
    project.run("results/tables/graph.csv", succeeds=False)
    assert "prepare/graph" in project.list_jobs("results/tables/graph.csv")


def test_a_figure_does_not_depend_on_the_users_environment(finished, project, tmp_path):
    (startup := tmp_path / "ipython/profile_default/startup").mkdir(parents=True)
    (startup / "exit.py").write_text("import os; os._exit(1)")
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\nimage.origin: lower\nfont.size: 30")
    (long_directory := tmp_path / ("scratch" * 20)).mkdir()
    project.run(
        "results/figures/graph_hexbin.png --force",
        MATPLOTLIBRC=tmp_path / "matplotlibrc",
        MPLBACKEND="no such backend",
        IPYTHONDIR=tmp_path / "ipython",
        PYTHONSTARTUP=startup / "exit.py",
        TMPDIR=long_directory,
    )
    assert project.hash_results() == finished.hash_results()


def test_another_number_of_cores_gives_the_same_bytes(finished, project):
    shutil.rmtree(project.results)
    project.run("results/tables/graph.csv results/tables/corpus.csv --cores 1")
    assert "tables/corpus.csv" in project.hash_results()
    assert project.hash_results().items() <= finished.hash_results().items()


def test_all_notebooks_at_once_several_times(finished, project):
    for _ in range(2):
        project.run("all --cores 8 --forcerun figure")
        assert project.hash_results() == finished.hash_results()


def test_the_report_is_self_contained_and_has_the_verdicts_after_the_poster(finished):
    page = BeautifulSoup((finished.results / "report.html").read_bytes(), "html.parser")
    headings = [heading.text for heading in page.select("h2")]
    assert headings[0] == "The symPareto distribution"
    assert headings.index("Verdicts") == 3
    verdicts = pd.read_csv(finished.results / "tables/claims.csv")["verdict"].tolist()
    assert [cell.text for cell in page.select("#claims strong")] == verdicts
    assert len(verdicts) == 6
    assert [image["src"][:10] for image in page.select("[src], link")] == ["data:image"] * 10
    assert "generated data" in page.select_one(".notice").text


def test_an_executed_notebook_runs_again_from_its_own_directory_and_shows_its_figure(project):
    directory, figure = project.results / "notebooks", project.results / "figures/graph_hexbin.png"
    before, notebook = figure.read_bytes(), nbformat.read(directory / "graph_hexbin.ipynb", 4)
    assert "image/png" in notebook.cells[-1].outputs[-1].data
    figure.unlink()
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    subprocess.run([sys.executable, "-c", code], cwd=directory, env=project.env, check=True)
    assert figure.read_bytes() == before


def test_a_failed_notebook_is_kept_and_leaves_no_figure(project):
    with (project.directory / "notebooks/hexbin.py").open("a") as file:
        file.write("raise KeyError('on purpose')\n")
    assert "KeyError: 'on purpose'" in project.run("all", succeeds=False)
    assert "on purpose" in (project.results / "notebooks/graph_hexbin.ipynb").read_text()
    assert not list(project.results.glob("figures/*hexbin*"))


@pytest.mark.parametrize("module", ["train", "modalities.text.evaluate", "report.tables"])
def test_the_digest_covers_all_modules_that_python_loads(module):
    files = "[m.__file__ for name, m in sys.modules.items() if name.startswith('paretovae')]"
    code = f"import sys, paretovae.replication.{module}; print({files})"
    loaded = ast.literal_eval(subprocess.check_output([sys.executable, "-c", code], text=True))
    # Packages load their public names, which a step that does not import them cannot use.
    unused = find_dependencies([PACKAGE / "metrics/__init__.py"]) if "evaluate" in module else set()
    modules = {path for path in map(Path, loaded) if path.name != "__init__.py"}
    assert modules - unused <= find_dependencies(
        [get_module_file(f"paretovae.replication.{module}")]
    )
