"""A copy of the repository in which a test can edit files and run Snakemake."""

import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml
from examples import ROOT
from snakemake.utils import update_config

PARTS = (
    "README.md",
    "Snakefile",
    "environment.yml",
    "config",
    "docs",
    "notebooks",
    "profiles",
    "src",
    "workflow",
)
BIN = Path(sys.executable).parent
TINY = {"steps": 60, "seeds": [0, 1]}


class Project:
    def __init__(self, directory, demo=True):
        """With `demo`, the config is a slice of the demo: two models, and one small graph."""
        self.directory, self.results = directory, directory / "results"
        self.env = {
            **os.environ,
            "PYTHONPATH": str(directory / "src"),
            "CUDA_VISIBLE_DEVICES": "",
            "PARETOVAE_DATA": "",
        }
        if directory.exists():
            return
        directory.mkdir()
        for part in PARTS:
            copy = shutil.copytree if (ROOT / part).is_dir() else shutil.copy2
            copy(ROOT / part, directory / part)
        if demo:
            self.configure(**yaml.safe_load((ROOT / "config/demo.yaml").read_bytes()))
            graph = {"settings": TINY, "files": {"edges": {"size": 1500}}}
            self.configure(results="results", use=["graph"], compare=["pareto", "vae"])
            self.configure(datasets={"graph": graph}, illustrations={"ccdf_points": 1000})

    def copy(self, directory):
        shutil.copytree(self.directory, directory)
        return Project(directory)

    def configure(self, **changes):
        path = self.directory / "config/config.yaml"
        config = yaml.safe_load(path.read_bytes())
        update_config(config, changes)
        path.write_text(yaml.safe_dump(config, sort_keys=False))

    def append_line(self, name, line="EDITED = True"):
        with (self.directory / name).open("a") as file:
            file.write(f"{line}\n")

    @contextmanager
    def start_snakemake(self, line, **env):
        """Snakemake in a process group of its own, which is killed at the end."""
        command = [BIN / "snakemake", *line.split()]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        options = {"cwd": self.directory, "env": self.env | env, "start_new_session": True}
        # Started in a shell's background, the tests would pass on that Ctrl-C is ignored.
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        with subprocess.Popen(command, **pipes, **options) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, 9)

    def run(self, line, succeeds=True, **env):
        with self.start_snakemake(line, **env) as process:
            output, _ = process.communicate(timeout=600)
        assert (process.returncode == 0) == succeeds, output
        return output

    def list_jobs(self, line="all", **env):
        """The jobs of a dry run, named by their logs, such as `train/graph/vae`."""
        return set(re.findall(r"log: results/logs/(\S+)\.log", self.run(f"{line} -n", **env)))

    def hash_results(self):
        """A digest of each finished file, by its path. Logs and scratch files are no results."""
        names = (
            path.relative_to(self.results) for path in self.results.rglob("*") if path.is_file()
        )
        return {
            str(name): hashlib.sha256((self.results / name).read_bytes()).hexdigest()
            for name in names
            if not re.search(
                r"^(logs|notebooks)/|\.(partial|resume|snakemake_timestamp)", str(name)
            )
        }


def wait_for_line(process, text):
    for line in process.stdout:
        if text in line:
            return line
    raise AssertionError(f"the output ended without {text!r}")
