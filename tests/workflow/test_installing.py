"""What happens before the first job: the platform's check, `make`, and the jobs' environment."""

import re
import runpy
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from examples import ROOT

from paretovae.replication.execution.deployment import write_conda_environment

CHECK = runpy.run_path(ROOT / "workflow/check_platform.py")


@pytest.mark.parametrize(
    ("system", "machine", "release", "expected"),
    [
        ("Linux", "x86_64", (2, 36), None),  # Debian 12
        ("Linux", "aarch64", (2, 28), None),
        ("Darwin", "arm64", (14, 0), None),
        ("Linux", "x86_64", (2, 17), "with 2.17"),  # CentOS 7
        ("Linux", "x86_64", (), "another C library"),  # Alpine
        ("Linux", "ppc64le", (2, 34), "is ppc64le"),
        ("Darwin", "x86_64", (15, 1), "is x86_64"),
        ("Darwin", "arm64", (13, 6), "with 13.6"),
    ],
)
def test_an_unsupported_system_is_named(system, machine, release, expected):
    error = CHECK["get_system_error"](system, machine, release)
    assert error is None if expected is None else expected in error


def test_python_has_a_lower_limit_and_no_upper_limit():
    get_error = CHECK["get_python_error"]
    assert "is 3.13.9" in get_error((3, 13, 9))
    assert "is 3.14.1" in get_error((3, 14, 1))
    assert [get_error(version) for version in [(3, 14, 0), (3, 15, 1), (3, 20, 0)]] == [None] * 3


def test_every_file_requires_the_same_python():
    version = (ROOT / ".python-version").read_text().strip()
    assert CHECK["format_version"](CHECK["MIN_PYTHON"]) == version
    assert f'requires-python = ">={version}"' in (ROOT / "pyproject.toml").read_text()
    assert f"python>={version}\n" in (ROOT / "environment.yml").read_text()


@pytest.mark.parametrize(
    ("usable", "expected"),
    [
        (["python3", "python3.14", "python3.15"], "python3.14"),
        (["python3", "python3.15"], "python3"),
        (["python3.15"], "python3.15"),
    ],
)
def test_make_prefers_the_pinned_python_and_accepts_a_later_one(usable, expected, tmp_path):
    """An interpreter that is too old prints nothing, and a pyenv shim without its version fails."""
    for name in ("python3", "python3.12", "python3.14", "python3.15"):
        (tmp_path / name).write_text(f"#!/bin/sh\n{f'echo {name}' if name in usable else 'exit 1'}")
        (tmp_path / name).chmod(0o755)
    for tool in ("cat", "dirname", "find"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    script = ROOT / "workflow/find_python.sh"
    assert subprocess.check_output(script, env={"PATH": tmp_path}, text=True).strip() == expected


def test_make_installs_the_cpu_build_before_anything_requires_torch():
    command = ["make", "--dry-run", "--always-make", "demo", "TORCH=cpu"]
    recipes = subprocess.check_output(command, cwd=ROOT, text=True)
    first, second = re.findall(r"pip install.*", recipes)
    assert first.endswith("torch --index-url https://download.pytorch.org/whl/cpu")
    assert "'.[workflow]'" in second


@pytest.mark.parametrize("target", ["demo", "paper"])
def test_make_passes_options_on_to_snakemake(target):
    command = ["make", "--dry-run", target, "OPTIONS=--resources gpu=0"]
    recipes = subprocess.check_output(command, cwd=ROOT, text=True)
    assert re.search(r"snakemake all --resources gpu=0( |$)", recipes, re.MULTILINE)


@pytest.fixture
def root(tmp_path):
    (root := tmp_path / "a project").mkdir()
    for name in ("environment.yml", "constraints.txt"):
        shutil.copy(ROOT / name, root)
    return root


def test_the_jobs_environment_finds_the_project_from_any_directory(root, tmp_path):
    environment = yaml.safe_load(write_conda_environment(root, tmp_path).read_bytes())
    (_, pins), (_, project) = map(shlex.split, environment["dependencies"][-1]["pip"])
    assert Path(pins).read_bytes() == (ROOT / "constraints.txt").read_bytes()
    assert project == f"{root}[tensorboard,workflow]"


def test_the_jobs_environment_changes_with_the_pins(root, tmp_path):
    before = write_conda_environment(root, tmp_path).read_bytes()
    assert write_conda_environment(root, tmp_path).read_bytes() == before
    (root / "constraints.txt").write_text("torch==2.14.0\n")
    assert write_conda_environment(root, tmp_path).read_bytes() != before
