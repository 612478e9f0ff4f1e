"""Our training loop against pythae's, on the default networks and on plug-ins."""

import multiprocessing
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import plugin_networks  # noqa: F401 (registers them)
import torch
from measure import Comparison, compare_timings, get_peak_megabytes
from scipy import sparse
from workspace import load_recipe

from paretovae.batches import ImageBatches, SparseBatches, TableBatches
from paretovae.model import Autoencoder
from paretovae.settings import Architecture, Objective, Schedule
from paretovae.stacks import Run
from paretovae.training import StackTraining


class Workload(NamedTuple):
    """A benchmark's size. The peer's running time limits the step count."""

    name: str
    dataset: str
    run_count: int
    epochs: int
    steps_per_epoch: int
    batch_size: int
    plugin: str | None = None


TEXT_WORKLOAD = Workload("the bag of words", "wikitext", 1, 3, 11, 2048)
WORKLOADS = [
    Workload("the degree table", "epinions", 1, 12, 100, 512),
    Workload("the degree table", "epinions", 25, 1, 100, 512),
    Workload("the degree table", "epinions", 25, 1, 100, 128),
    TEXT_WORKLOAD,
    Workload("64 × 64 images with fresh noise", "mnist", 1, 2, 100, 16),
    Workload("the degree table, as a plug-in", "epinions", 1, 12, 100, 512, "perceptron"),
    Workload("64 × 64 images, as a plug-in", "mnist", 1, 2, 100, 16, "convnet"),
]


class Case:
    """Both use Adam, σ = 1, no regulariser warm-up and full batches, as pythae requires."""

    def __init__(self, prepared: Path, workload: Workload, device: str) -> None:
        self.workload, self.device = workload, device
        self.settings, self.data = load_recipe(prepared, workload.dataset, "vae")
        if workload.plugin:
            self.settings = {**self.settings, "network": workload.plugin}
        self.objectives = {
            name: replace(
                Objective.from_mapping(load_recipe(prepared, workload.dataset, name)[0]), sigma=1.0
            )
            for name in ("vae", "pareto")
        }
        (file,) = self.data.directory.glob("train.np?")
        rows = sparse.load_npz(file) if file.suffix == ".npz" else np.load(file)
        self.rows = rows[: workload.steps_per_epoch * workload.batch_size]
        self.noise = self.data.noise.level if self.data.noise else 0.0
        self.schedule = replace(
            Schedule.from_mapping(self.settings),
            steps=workload.epochs * workload.steps_per_epoch,
            batch_size=workload.batch_size,
            kernel_rate=0,
            ramp=(0, 0),
            snapshots=0,
        )

    def build_models(self, name: str) -> list[Autoencoder]:
        architecture = Architecture.from_mapping(
            {**self.settings, "shape": self.data.read_info()["shape"]}
        )
        seeds = range(self.workload.run_count)
        return [Autoencoder(self.objectives[name], architecture, seed) for seed in seeds]

    def set_up_ours(self, name: str = "vae") -> Callable[[], float]:
        loaders = {
            "graph": TableBatches,
            "text": SparseBatches,
            "images": partial(ImageBatches, noise=self.noise),
        }
        runs = [
            Run(model, self.schedule, seed) for seed, model in enumerate(self.build_models(name))
        ]
        training = StackTraining(runs, loaders[self.data.kind](self.rows, device=self.device))
        return lambda: training.run()[-self.workload.steps_per_epoch :].mean().item()

    def set_up_pythae(self, directory: str) -> Callable[[], float]:
        from peer_pythae import prepare_training  # kept out of the memory measurement

        data = torch.from_numpy(self.rows.toarray() if sparse.issparse(self.rows) else self.rows)
        if data.dim() == 4:
            data = data.permute(0, 3, 1, 2).contiguous() / 255
        loops = [
            prepare_training(model, data, self.schedule, self.noise, self.device, directory)
            for model in self.build_models("vae")
        ]
        return lambda: fmean(loop() for loop in loops)


def run_comparisons(prepared: Path, device: str) -> Iterator[Comparison]:
    """The value is the mean loss of the last epoch."""
    for workload in WORKLOADS:
        case = Case(prepared, workload, device)
        runs = "1 run" if workload.run_count == 1 else f"{workload.run_count} runs"
        name = f"{runs} on {workload.name}, {case.schedule.steps} steps of {workload.batch_size:,}"
        note = (
            f" (we peak at {measure_text_memory(prepared, device):.0f} MB)"
            if workload is TEXT_WORKLOAD
            else ""
        )
        with tempfile.TemporaryDirectory() as directory:
            peer, turns = (
                partial(case.set_up_pythae, directory),
                1 if workload is TEXT_WORKLOAD else 3,
            )
            yield compare_timings(
                f"VAE: {name}{note}", "pythae", case.set_up_ours, peer, rel=0.05, turns=turns
            )
        if workload.plugin:
            continue
        # The two losses are different functions, so their values are not compared.
        pareto = partial(case.set_up_ours, "pareto")
        yield compare_timings(
            f"ParetoVAE: {name}", "our VAE", pareto, case.set_up_ours, tol=np.inf, turns=7
        )


def measure_text_memory(prepared: Path, device: str) -> float:
    """The peak memory, in MB, of a process that only trains on the bag of words."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_train_text, (prepared, device))


def _train_text(prepared: Path, device: str) -> float:
    Case(prepared, TEXT_WORKLOAD, device).set_up_ours()()
    return get_peak_megabytes()
