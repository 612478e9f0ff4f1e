"""The disk usage of a finished workflow, with the models of each target that it has."""

import argparse
from collections import defaultdict
from pathlib import Path

from record import record_table
from workspace import load_catalogue

from paretovae.replication.config.bundles import Bundles
from paretovae.replication.config.outline import build_outline
from paretovae.replication.config.selection import Selection

TARGETS = ("all", "studies", "robustness")


def list_run_directories(results: Path, target: str, skipped: list[str]) -> list[Path]:
    other_targets = [name for name in ("studies", "robustness") if name != target]
    catalogue = load_catalogue(results=str(results), skip=skipped + other_targets)
    outline = build_outline(Selection(catalogue, [target]), Bundles(catalogue), defaultdict(str))
    return [results / "runs" / bundle for bundle in outline.bundles]


def measure_megabytes(*directories: Path) -> float:
    files = [path for directory in directories for path in directory.rglob("*") if path.is_file()]
    return sum(file.stat().st_size for file in files) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("results"), help="after a run")
    results = parser.parse_args().results
    used = load_catalogue().config.use
    skipped = [name for name in used if not (results / "prepared" / name).exists()]
    suffix = f", without {' and '.join(skipped)}" if skipped else ""
    shared_megabytes = measure_megabytes(results) - measure_megabytes(results / "runs")
    rows = []
    for target in TARGETS:
        directories = list_run_directories(results, target, skipped)
        if all(directory.exists() for directory in directories):
            megabytes = shared_megabytes + measure_megabytes(*directories)
            rows.append({"after": f"`{target}`{suffix}", "disk": f"{megabytes:,.0f} MB"})
    record_table("disk", rows)


if __name__ == "__main__":
    main()
