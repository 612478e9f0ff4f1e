"""Data from a directory or a server, through to tables, figures and the published results."""

import hashlib
import json
import os
import re
import signal

import pandas as pd
import pytest
from examples import ROOT, write_celeba, write_svhn
from PIL import Image
from project import Project, wait_for_line
from server import CONTENT, create_graph_config, run_server

pytestmark = pytest.mark.slow

NOTICE = re.compile(r"gone is missing.* put edges\.txt in data/gone/")
QUICK = {"settings": {"steps": 20, "seeds": [0]}}


def write_checksums(directory):
    sums = {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in directory.glob("*/*")}
    lines = [f"{digest}  {path.relative_to(directory)}\n" for path, digest in sums.items()]
    (directory / "SHA256SUMS").write_text("".join(lines))


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "a project", demo=False)
    project.configure(compare=["pareto"], illustrations={"ccdf_points": 1000})
    return project


def test_svhn_and_celeba_run_to_their_table_and_figure_and_no_face_is_published(project):
    write_svhn(project.directory / "data/svhn")
    write_celeba(project.directory / "data/celeba")
    write_checksums(project.directory / "data")
    project.configure(
        use=["svhn", "celeba"], skip="mnist,cifar10,omniglot", kinds={"images": QUICK}
    )
    project.run("all publish")

    table = pd.read_csv(project.results / "tables/denoising.csv").set_index(["dataset", "model"])
    assert table[["psnr", "ssim"]].notna().all(axis=None)
    assert table.loc[("celeba", "pareto"), "psnr_paper"] == 25.13
    assert "45 of the 73,257" in table.loc[("svhn", "pareto"), "data"]
    with Image.open(project.results / "figures/denoising_celeba.png") as figure:
        assert figure.convert("L").getextrema() == (0, 255)

    assert (project.results / "report.html").read_text().count("<img") == 10
    published = {path.name for path in (project.directory / "docs/results/all").iterdir()}
    assert {"denoising.csv", "denoising_svhn.png", "README.md"} <= published
    assert {name for name in published if "celeba" in name} == {
        "losses_celeba.png",
        "latents_celeba.png",
    }
    index = (project.directory / "docs/results/README.md").read_text()
    assert "`studies` have other results for the default protocol" in index

    record = json.loads((project.results / "runs/svhn/pareto/seed0/provenance.json").read_text())
    content, file = (
        (project.directory / "data/svhn/test_32x32.mat").read_bytes(),
        record["data"]["files"]["test"],
    )
    assert file["checksum"] == f"sha256:{hashlib.sha256(content).hexdigest()}"
    assert (file["bytes"], file["accepted_by"]) == (len(content), "listed")
    assert record["device"].startswith("CPU")
    assert record["settings"]["run"]["steps"] == 20
    assert {"commit", "versions"} <= record.keys()


def test_a_missing_data_set_is_named_in_the_report_and_the_tables_until_it_is_supplied(project):
    with run_server("ok") as good, run_server(403) as refusing:
        datasets = {
            "here": create_graph_config(refusing, good),
            "gone": create_graph_config(refusing),
        }
        both = {"datasets": ["here", "gone"]}
        (project.directory / "mine.yaml").write_text(
            json.dumps({"datasets": datasets, "use": list(datasets), "tables": {"both": both}})
        )
        line = "all --configfile mine.yaml --config steps=10"
        output = project.run(line, succeeds=False)
    assert f"could not download edges.txt from {refusing}" in output
    assert "--config skip=gone" in output
    assert "Traceback" not in output
    assert not list(project.results.glob("data/**/gone/*"))

    def list_files_with_notice():
        files = [*project.results.glob("tables/*"), project.results / "report.html"]
        return {path.name for path in files if NOTICE.search(path.read_text())}

    def read_table(table):
        return pd.read_csv(project.results / f"tables/{table}.csv")

    assert NOTICE.search(output)
    assert list_files_with_notice() == {
        "both.md",
        "both.tex",
        "claims.md",
        "claims.tex",
        "report.html",
    }
    assert read_table("here")["data"][0].startswith("official files")
    assert set(read_table("both")["recipe"]) == {"laptop (steps = 10)"}
    assert set(read_table("claims")["dataset"]) == {"here"}

    (project.directory / "data/gone").mkdir(parents=True)
    (project.directory / "data/gone/edges.txt").write_bytes(CONTENT)
    again = project.list_jobs(line)
    assert {"download/gone/edges.txt", "table/both", "claims", "page"} <= again
    assert not [job for job in again if "here" in job]


def test_robustness_and_studies_are_published_without_all(project):
    write_svhn(project.directory / "data/svhn")
    write_checksums(project.directory / "data")
    (project.directory / "config/studies.yaml").write_text("recheck_seeds: [7]")
    design = {"seeds": [0], "choices": {"sigma": [0.5, 0.1]}}
    project.configure(use=["svhn"], compare=["pareto", "ae"], kinds={"images": QUICK})
    project.configure(robustness={"svhn": design})
    published = project.directory / "docs/results"
    expected = {path: path.read_bytes() for path in (published / "all").iterdir()}

    project.run("publish_robustness publish_studies")
    assert not (project.results / "figures/denoising_svhn.png").exists()
    assert {path: path.read_bytes() for path in (published / "all").iterdir()} == expected
    for part, tables in (
        ("robustness", {"protocols/default", "protocols/p1"}),
        ("studies", {"denoising_svhn", "denoising_svhn_recheck"}),
    ):
        assert set(pd.read_csv(published / part / "runs.csv.gz")["table"]) == tables
    assert "other results for the default protocol" in (project.directory / "README.md").read_text()


def test_with_no_data_at_all_the_report_still_says_what_to_do(project):
    with run_server(403) as url:
        project.configure(datasets={"gone": create_graph_config(url)}, use=["gone"])
        project.run("all publish", succeeds=False)
    page = (project.results / "report.html").read_text()
    assert NOTICE.search(page)
    assert "generated data" not in page.partition("<h2>")[0]
    assert (project.directory / "README.md").read_bytes() == (ROOT / "README.md").read_bytes()


@pytest.mark.parametrize("other_cause", ["a failed job", "Ctrl-C"])
def test_no_summary_is_built_when_more_than_data_is_missing(project, other_cause):
    with run_server(403) as refusing, run_server("timeout") as silent:
        other = (
            create_graph_config(silent)
            if other_cause == "Ctrl-C"
            else {"kind": "graph", "path": "no.txt"}
        )
        project.configure(datasets={"gone": create_graph_config(refusing), "other": other})
        project.configure(tables={"both": {"datasets": ["gone", "other"]}})
        with project.start_snakemake("results/tables/both.csv") as run:
            if other_cause == "Ctrl-C":
                wait_for_line(run, "Error in rule download")
                os.killpg(run.pid, signal.SIGINT)
            output, _ = run.communicate(timeout=60)
    assert run.returncode != 0
    assert "Building the tables" not in output


def test_a_slow_server_keeps_no_core_from_the_others(project):
    with run_server("timeout") as first, run_server("timeout") as second:
        project.configure(
            datasets={"a": create_graph_config(first), "b": create_graph_config(second)},
            use=["a", "b"],
        )
        with project.start_snakemake("data results/illustrations --cores 1") as run:
            assert "illustrate" in wait_for_line(run, "Finished jobid")
            assert (first.offsets, second.offsets) == ([0], [0])


def test_results_follow_the_copy_in_the_data_directory_and_outlive_it(project, tmp_path):
    (directory := tmp_path / "copies/mine").mkdir(parents=True)
    target, env = "results/prepared/mine", {"PARETOVAE_DATA": str(directory.parent)}
    (directory / "edges.txt").write_bytes(CONTENT + b"1 2\n")
    write_checksums(directory.parent)
    with run_server(403) as url:
        project.configure(datasets={"mine": create_graph_config(url)})
        project.run(target, **env)
    project.configure(datasets={"mine": create_graph_config(url, f"{url}?mirror")})
    assert project.list_jobs(target, **env) == project.list_jobs(target) == set()

    (directory / "edges.txt").write_bytes(CONTENT)
    write_checksums(directory.parent)
    assert project.list_jobs(target, **env) == {"download/mine/edges.txt", "prepare/mine"}


def test_generated_data_is_never_published(tmp_path):
    assert "graph is generated data" in Project(tmp_path / "demo").run("publish", succeeds=False)
