"""The workflow as a Snakemake module, in a directory that has none of its files."""

import subprocess

import pandas as pd
import pytest
import yaml
from examples import ROOT
from git import Git
from project import BIN, TINY, Project

SNAKEFILE = """
configfile: "config.yaml"

rule mine:
    input: "results/demo/tables/graph.csv", "results/demo/figures/graph_hexbin.png"

module paretovae:
    snakefile: {source}
    config: config
    {extra}

use rule * from paretovae as paretovae_*

rule my_studies:
    input: rules.paretovae_studies.input
"""


def run_parent(directory, line, source=None, extra="", **config):
    source = source or repr(str(ROOT / "Snakefile"))
    (directory / "Snakefile").write_text(SNAKEFILE.format(source=source, extra=extra))
    demo = yaml.safe_load((ROOT / "config/demo.yaml").read_bytes())
    demo["datasets"]["graph"]["settings"] = TINY
    config = demo | {"compare": ["pareto"], "samples": "the parent's own key"} | config
    (directory / "config.yaml").write_text(yaml.safe_dump(config))
    command = [BIN / "snakemake", *line.split(), "--cores", "2"]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    return result.returncode, result.stdout + result.stderr


@pytest.mark.parametrize("target", ["paretovae_studies", "my_studies"])
def test_the_report_includes_the_studies_that_a_target_rule_requests(tmp_path, target):
    status, output = run_parent(tmp_path, f"{target} -n")
    assert status == 0, output
    assert "rule paretovae_findings" in output
    assert "ignores the config keys samples" in output


def test_a_prefix_is_refused_with_the_alternative(tmp_path):
    status, output = run_parent(tmp_path, "-n", extra='prefix: "elsewhere"')
    assert status != 0
    assert "Set the config key `results`" in output


@pytest.mark.slow
@pytest.mark.skipif(Git().version_info < (2, 47), reason="GitPython requires a later git")
def test_a_module_from_github_builds_a_table_and_a_figure(tmp_path, monkeypatch):
    """Snakemake fetches such a module with git, which is redirected to a local repository."""
    repository = Project(tmp_path / "repository", demo=False).directory
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{repository}.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "https://localhost/owner/paretovae")
    monkeypatch.setenv("GITHUB_TOKEN", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for arguments in ("init -q", "add .", "commit -qm Release", "tag v1"):
        subprocess.run([*git, *arguments.split()], cwd=repository, check=True)
    (parent := tmp_path / "parent").mkdir()
    source = 'github("owner/paretovae", path="Snakefile", tag="v1", host="localhost")'

    status, output = run_parent(parent, "", source)
    assert status == 0, output
    assert pd.read_csv(parent / "results/demo/tables/graph.csv")["model"][0] == "pareto"
    assert (parent / "results/demo/figures/graph_hexbin.pdf").exists()
    assert "Nothing to be done" in run_parent(parent, "", source)[1]
