"""A table of many seeds through Snakemake, against as many bare loops that score nothing."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import bare_loop
import numpy as np
import torch
from measure import Comparison, compare_timings
from workspace import load_recipe, run_snakemake

from paretovae.model import Autoencoder
from paretovae.settings import Architecture, Objective

SEEDS, STEPS, BATCH_SIZE = list(range(25)), 3000, 128


def run_comparisons(prepared: Path, device: str) -> Iterator[Comparison]:
    settings, data = load_recipe(prepared, "epinions", "vae")
    rows = torch.from_numpy(np.load(data.directory / "train.npy")).to(device)
    architecture = Architecture.from_mapping({**settings, "shape": rows.shape[1:]})
    # The edge list that `make bench` has fetched already.
    os.environ["PARETOVAE_DATA"] = str(prepared.parent.absolute() / "data")

    def build_table() -> float:
        """From an empty directory: reading the edges, training, and every column of the table."""
        overrides = [
            f"seeds={SEEDS}",
            f"steps={STEPS}",
            f"batch_size={BATCH_SIZE}",
            "compare=[pareto]",
        ]
        gpus = "gpu=0" if device == "cpu" else "gpu=1"
        with tempfile.TemporaryDirectory() as directory:
            run_snakemake(
                Path(directory),
                "results/tables/epinions.csv",
                "--resources",
                gpus,
                "--config",
                *overrides,
            )
        return 0

    def run_bare_loops() -> float:
        for seed in SEEDS:
            network = Autoencoder(Objective.from_mapping(settings), architecture, seed).network
            bare_loop.train(network, rows, STEPS, BATCH_SIZE)
        return 0

    work = (
        f"the Epinions table for {len(SEEDS)} seeds of ParetoVAE, {STEPS:,} steps of {BATCH_SIZE}"
    )
    yield compare_timings(
        work, f"{len(SEEDS)} bare torch loops", lambda: build_table, lambda: run_bare_loops, turns=1
    )
