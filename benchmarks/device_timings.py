"""The default training jobs on generated data: on a GPU, in a bare torch loop, and on a CPU."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import bare_loop
import torch
from device_checks import generate_data, make_loader
from scipy import sparse

from paretovae.model import Autoencoder
from paretovae.settings import Architecture, Objective, Schedule
from paretovae.stacks import Run
from paretovae.training import StackTraining

CPU_CORE_COUNT = 8


class Job(NamedTuple):
    """One model's seeds. `datasets` names those whose default recipe this is; a test checks it."""

    name: str
    datasets: list[str]
    architecture: Architecture
    schedule: Schedule
    row_count: int
    run_count: int = 5


TABLE = Architecture("dense", [2], [64, 64], 2), Schedule(1500, 512, 0.005, snapshots=20)
TEXT = Architecture("sparse", [20_000], [64], 64), Schedule(500, 2048, 0.002, decay_power=3)
IMAGE_SCHEDULE = Schedule(2000, 8, 0.015, kernel_rate=0.015)
GREY = Architecture("polynomial", [64, 64, 1], [16, 24, 32], 8), IMAGE_SCHEDULE
COLOUR_32 = Architecture("weighted", [32, 32, 3], [16, 24, 32], 12), IMAGE_SCHEDULE
COLOUR_64 = Architecture("weighted", [64, 64, 3], [16, 24, 32], 12), IMAGE_SCHEDULE
PAPER_SCALE = (
    Architecture("t3vae", [64, 64, 3], [128, 256, 512, 1024, 2048], 64, latent_units="plain"),
    Schedule(500, 128, 0.0001, decay_power=0, ramp=(0, 0), learning_rate_warmup=0),
)
JOBS = [
    Job("Epinions", ["epinions"], *TABLE, row_count=53_000),
    Job("WikiText-2", ["wikitext"], *TEXT, row_count=23_000),
    Job("MNIST, Omniglot", ["mnist", "omniglot"], *GREY, row_count=5000),
    Job("SVHN, CIFAR-10", ["svhn", "cifar10"], *COLOUR_32, row_count=5000),
    Job("CelebA, Flowers", ["celeba", "flowers"], *COLOUR_64, row_count=5000),
    Job("25 runs on a table", [], *TABLE, row_count=53_000, run_count=25),
    Job("paper scale: 1 run, 500 steps", [], *PAPER_SCALE, row_count=5000, run_count=1),
]


class Timings(NamedTuple):
    """The seconds of a whole job. Only `replayed` runs all steps; the others are scaled up."""

    replayed: float
    eager: float
    bare_loop: float
    cpu_core: float | None

    def format_cells(self, name: str) -> dict[str, str]:
        cells = {"job": name, "replayed": f"{self.replayed:.3g} s"}
        for heading, seconds in {
            "eager": self.eager,
            "bare loop": self.bare_loop,
            f"{CPU_CORE_COUNT} cores": self.cpu_core and self.cpu_core / CPU_CORE_COUNT,
        }.items():
            cells[heading] = f"{seconds:.3g} s, {seconds / self.replayed:.1f}×" if seconds else ""
        return cells


def iterate_table_rows(device: str, max_steps: int | None) -> Iterator[dict[str, str]]:
    """Yield a row for each job, and one for the sum over the data sets."""
    default_timings = []
    for job in JOBS:
        if job.datasets or device != "cpu":
            timings = time_job(job, device, max_steps or job.schedule.steps)
            default_timings += [timings] * len(job.datasets)
            yield timings.format_cells(job.name)
    total = Timings(*map(sum, zip(*default_timings, strict=True)))
    yield total.format_cells(f"all {len(default_timings)} data sets")


def time_job(job: Job, device: str, max_steps: int) -> Timings:
    rows = generate_data(job.architecture, min(job.row_count, max_steps * job.schedule.batch_size))

    def prepare_training(device: str, graph_replay: bool, steps: int) -> Callable[[], object]:
        """ParetoVAE as the workflow trains it. The timed part includes the graphs' capture."""
        snapshots = job.schedule.snapshots * steps // job.schedule.steps
        schedule = replace(job.schedule, steps=steps, snapshots=snapshots)
        objective = Objective(data_power=1 if rows.ndim == 4 else 2)
        runs = [
            Run(Autoencoder(objective, job.architecture, seed), schedule, seed)
            for seed in range(job.run_count)
        ]
        data = make_loader(rows, device)
        return StackTraining(runs, data, validation=data, graph_replay=graph_replay).run

    def time_training(device: str, graph_replay: bool, steps: int) -> float:
        steps = min(steps, max_steps)
        prepare_training(device, graph_replay, min(steps, 3))()  # loads the kernels
        return (
            _measure_seconds(prepare_training(device, graph_replay, steps))
            * job.schedule.steps
            / steps
        )

    def time_bare_loop(steps: int) -> float:
        """The runs would be sequential, so one is timed."""
        steps = min(steps, max_steps)
        data = torch.from_numpy(rows.astype("f").toarray() if sparse.issparse(rows) else rows)
        data = data.to(device)
        data = (data.permute(0, 3, 1, 2) / 255 if data.dim() == 4 else data).float().contiguous()
        network = Autoencoder(Objective(), job.architecture).network
        train = bare_loop.prepare_training(network, data, job.schedule.batch_size)
        train(min(steps, 10))
        return _measure_seconds(lambda: train(steps)) * job.run_count * job.schedule.steps / steps

    return Timings(
        time_training(device, True, job.schedule.steps),
        time_training(device, False, 100),
        time_bare_loop(300),
        time_training("cpu", False, 50) if job.datasets else None,
    )


def _measure_seconds(function: Callable[[], object]) -> float:
    """Both loops end by reading a loss, which synchronizes the device."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start
