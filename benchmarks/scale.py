"""Time and memory of each job at the usual size and at ten times it: `make bench-scale`."""

import argparse
import io
import itertools
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import yaml
from PIL import Image
from record import record_table
from workspace import run_snakemake

from paretovae.replication.datasets.checksums import compute_checksum
from paretovae.replication.datasets.generated import generate_power_law_graph

ROOT = Path(__file__).parents[1]
METRIC = """
import sys, time, numpy as np
from measure import get_peak_megabytes
from paretovae.metrics import mmd_test, sliced_wasserstein
x, y = np.random.default_rng(0).standard_t(3, (2, int(sys.argv[2]), 2))
start = time.process_time()
globals()[sys.argv[1]](x, y)
print(f"{time.process_time() - start:.2f} s, {get_peak_megabytes():.0f} MB")
"""


def write_graph(directory: Path, scale: int) -> dict:
    (directory / "edges.txt").write_bytes(
        generate_power_law_graph(76_000 * scale, np.random.default_rng(0))
    )
    return {"kind": "graph", "path": "edges.txt"}


def write_corpus(directory: Path, scale: int) -> dict:
    """40 words a line, Zipf-distributed over 20,000. A fifth of the lines is held out."""
    weights = 1 / np.arange(10, 20_010)
    lines = np.random.default_rng(0).choice(20_000, (29_000 * scale, 40), p=weights / weights.sum())
    np.savetxt(directory / "corpus.txt", lines, "w%d")
    return {"kind": "text", "path": "corpus.txt"}


def write_images(directory: Path, scale: int, photos: Path | None) -> dict:
    """CelebA's layout and sizes, with the given JPEG files over and over, or a drawn one."""
    if photos:
        with zipfile.ZipFile(photos) as source:
            images = [source.read(name) for name in source.namelist() if name.endswith(".jpg")]
    else:
        Image.effect_noise((178, 218), 20).convert("RGB").save(drawn := io.BytesIO(), "JPEG")
        images = [drawn.getvalue()]
    (directory := directory / "data/large").mkdir(parents=True)
    with (
        zipfile.ZipFile(directory / "archive", "w") as archive,
        (directory / "partition").open("w") as parts,
    ):
        for index, image in zip(range(20_000 * scale), itertools.cycle(images)):
            archive.writestr(f"img_align_celeba/{index:06}.jpg", image)
            parts.write(f"{index:06}.jpg {2 if index % 10 == 0 else 0}\n")
    files = {
        path.name: {"name": path.name, "url": "", "checksum": compute_checksum(path)}
        for path in directory.iterdir()
    }
    return {"kind": "images", "prepare": {"format": "celeba", "crop": 148}, "files": files}


def measure_jobs(write_data: Callable[[Path, int], dict], scale: int) -> dict[str, str]:
    """Run one seed of ParetoVAE through the workflow, and read each job's use from its log."""
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(scratch)
        dataset = {**write_data(directory, scale), "settings": {"seeds": [0], "steps": 500}}
        (directory / "large.yaml").write_text(yaml.safe_dump({"datasets": {"large": dataset}}))
        run_snakemake(directory, "results/scores/large/pareto.json", "--configfile", "large.yaml")
        usage = {}
        for rule in ("prepare", "train", "reconstruct", "evaluate"):
            (log,) = (directory / "results/logs" / rule).rglob("*.log")
            usage[rule] = "{} s, {} MB".format(
                *re.findall(r"in (\S+) s of CPU time and (\S+) MB", log.read_text())[0]
            )
        return usage


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="a zip of 178 × 218 JPEG files")
    options = parser.parse_args()

    rows = []

    def add_row(data: str, job: str, usual: str, large: str) -> None:
        rows.append({"usual size": data, "job": job, "at that size": usual, "ten times": large})

    for metric in ("sliced_wasserstein", "mmd_test"):
        calls = ([sys.executable, "-c", METRIC, metric, str(n)] for n in (2_000, 20_000))
        one_thread = {"cwd": ROOT / "benchmarks", "env": {**os.environ, "OMP_NUM_THREADS": "1"}}
        used = (subprocess.check_output(call, text=True, **one_thread).strip() for call in calls)
        add_row("2,000 points a side", f"`{metric}`", *used)
    cases = {
        "76,000 nodes": write_graph,
        "23,000 training documents": write_corpus,
        "20,000 images": lambda *size: write_images(*size, options.photos),
    }
    for name, write_data in cases.items():
        usual, large = measure_jobs(write_data, 1), measure_jobs(write_data, 10)
        for rule in usual:
            add_row(name, rule, usual[rule], large[rule])
    record_table("scale", rows)
