"""The project's own config and workflow, as the benchmarks use them."""

import subprocess
import sys
from pathlib import Path

from paretovae.replication.config.catalogue import Catalogue
from paretovae.replication.config.fields import Settings
from paretovae.replication.config.loader import DEFAULT_FILES, load_config
from paretovae.replication.runs import Splits

ROOT = Path(__file__).parents[1]


def load_catalogue(**overlay: object) -> Catalogue:
    defaults = [(ROOT / name).read_text("utf-8") for name in DEFAULT_FILES]
    return Catalogue(load_config(defaults, overlay))


def load_recipe(prepared: Path, dataset: str, model: str) -> tuple[Settings, Splits]:
    """A model's default settings, and its data in the directory `prepared`."""
    variant = load_catalogue().default_variants[dataset, model]
    return variant.settings, Splits(prepared / dataset, variant.dataset.kind, variant.dataset.noise)


def run_snakemake(directory: Path, *arguments: str) -> str:
    """Run the workflow in the working directory `directory`, and return its output."""
    command = [sys.executable, "-m", "snakemake", "--snakefile", ROOT / "Snakefile", *arguments]
    command += ["--workflow-profile", ROOT / "profiles/default"]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(result.stdout + result.stderr)
    return result.stdout + result.stderr
