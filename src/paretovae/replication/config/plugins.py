"""The config's plug-ins, listed by a cached subprocess so that planning never imports torch."""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from paretovae._support.files import read_json, write_json
from paretovae.errors import PluginError
from paretovae.registry import REGISTRIES
from paretovae.replication.config.datasets import hash_text
from paretovae.replication.config.fields import SETTING_TYPES
from paretovae.replication.execution.digest import PACKAGE
from paretovae.replication.execution.plugins import CACHE_DIRECTORY, PluginSpec
from paretovae.replication.report.metrics import METRICS, RESERVED_COLUMNS

LISTING_SCRIPT = """
import sys
from paretovae._support.exits import run_command
from paretovae.replication.execution.plugins import write_listing
sys.exit(run_command(lambda: write_listing(*sys.argv[1:])))
"""


def declare_plugins(files: Sequence[str]) -> dict[tuple[str, str], PluginSpec]:
    """Make the plug-ins in `files` valid names in this process. Return them by kind and name."""
    specs = {}
    for entry in _list_plugins(list(map(os.path.normpath, files))) if files else []:
        spec = PluginSpec(*entry["spec"])
        is_reserved = spec.name in {*METRICS, *RESERVED_COLUMNS, *SETTING_TYPES}
        if spec.kind == "metric" and (is_reserved or re.search("_(sd|median|paper)$", spec.name)):
            raise PluginError(f"the metric {spec.name!r} has a reserved column name. Rename it")
        REGISTRIES[spec.kind].declare_plugin(spec.name, entry["options"])
        specs[spec.kind, spec.name] = spec
    return specs


def _list_plugins(files: list[str]) -> list[dict[str, Any]]:
    for file in files:
        if not (file.endswith(".py") and Path(file).is_file()):
            raise PluginError(f"plugins names {file}, but {Path(file).absolute()} is no .py file")
    paths = [str(Path(file).resolve()) for file in files]
    key = repr([files, paths, sys.executable, os.environ.get("PYTHONPATH")])
    cache = CACHE_DIRECTORY / f"{hash_text(key)}.json"
    with suppress(FileNotFoundError):
        listing = read_json(cache)
        if listing["checksum"] == _hash_sources(listing["sources"]):
            return listing["plugins"]

    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory) / "listing.json"
        command = [sys.executable, "-P", "-c", LISTING_SCRIPT, str(output), *files]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode:
            reason = f"importing {', '.join(files)} ended with status {result.returncode}"
            raise PluginError(result.stderr.strip().removeprefix("error: ") or reason)
        listing = read_json(output)
    with suppress(FileNotFoundError):  # the nodes of a cluster may write it at the same time
        write_json(cache, listing | {"checksum": _hash_sources(listing["sources"])})
    return listing["plugins"]


def _hash_sources(sources: Iterable[str]) -> str:
    """This package is included, since plug-ins import it and it computes their digests."""
    files = [*map(Path, sources), *sorted(PACKAGE.rglob("*.py"))]
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()
