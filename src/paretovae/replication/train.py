"""The step that trains a bundle of runs on one data set."""

import gc
import hashlib
import json
import logging
import math
import platform
import shutil
import signal
import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from importlib.metadata import version
from pathlib import Path
from threading import Event
from typing import Any

import torch

from paretovae._support.files import read_json, remove_path, stage_directory, write_json, write_text
from paretovae.batches import BatchLoader
from paretovae.checkpoint import save_model, write_tensors
from paretovae.errors import DivergedError
from paretovae.model import Autoencoder
from paretovae.replication.execution.integrity import has_intact_outputs
from paretovae.replication.execution.job_device import get_device_name, use_job_device
from paretovae.replication.modalities.loading import load_batches
from paretovae.replication.monitoring import format_losses, write_events
from paretovae.replication.resume import ResumeDirectory, run_resumable_training
from paretovae.replication.runs import (
    DIVERGED_FILE,
    LOSSES_FILE,
    MODEL_FILE,
    PROVENANCE_FILE,
    SNAPSHOTS_FILE,
    Kind,
    Noise,
    Splits,
    TrainOptions,
    VariantSpec,
    get_seed_directory,
)
from paretovae.settings import Architecture, Objective, Schedule, is_stackable
from paretovae.stacks import Run
from paretovae.training import StackTraining

# The runs in training at a time, by the device type and whether they are stackable. On a CPU, a
# stack that exceeds the cache is no faster, and neither are several runs of another network.
MAX_STACK_SIZE = {("cpu", True): 25, ("cpu", False): 1, ("cuda", True): 200, ("cuda", False): 8}
# The packages whose versions can change a result.
PACKAGES = ("paretovae", "torch", "numpy", "scipy", "scikit-learn", "pillow", "safetensors")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunSpec:
    """One run to train, its directory within the job's output, and its provenance record."""

    variant: str
    settings: dict[str, Any]
    seed: int
    subdirectory: Path
    provenance: dict[str, Any]

    @cached_property
    def run_id(self) -> str:
        return _hash_provenance(self.provenance)


def train_bundle(
    prepared: Path,
    choice: list[Path],
    runs: Path,
    dataset: str,
    kind: Kind,
    noise: Noise | None,
    variants: list[VariantSpec],
    is_study: bool,
    code: str,
    options: TrainOptions,
    temporary_runs: Path,
    has_temporary_models: bool,
    list_plugin_inputs: Callable[[], set[Path]] = set,
) -> None:
    """Train every seed of `variants` into the directory `runs`. An interrupted job resumes.

    Args:
        prepared: the data set's splits.
        choice: for tuned variants, the one file with the settings that their search chose.
        is_study: if true, a run that diverges is a result. Otherwise it fails the job.
        code: the digest of the training code, for the provenance.
        has_temporary_models: if true, `runs` has no model files, and `temporary_runs` has a copy
            with them. Otherwise that directory is empty.
        list_plugin_inputs: returns the files that plug-ins have read so far.
    """
    splits = Splits(prepared, kind, noise)
    # A sibling of the output, since Snakemake deletes the output before each attempt.
    resume = ResumeDirectory(runs.with_name(f"{runs.name}.resume"), list_plugin_inputs)
    resume.discard_stale_progress()
    with use_job_device("batch_size or hidden") as device:
        data, validation = (load_batches(splits, device, name) for name in ("train", "validation"))
        trainer = BundleTrainer(dataset, data, validation, is_study, options, resume)
        signal.signal(signal.SIGTERM, lambda *_: trainer.stop_requested.set())
        provenance = {
            **_get_software_versions(),
            "code": code,
            "data": {**splits.read_info(), "noise": noise._asdict() if noise else None},
            "device": get_device_name(device),
        }
        chosen_settings = read_json(choice[0]) if choice else {}
        specs = _build_run_specs(variants, chosen_settings, dataset, data.rows, provenance)
        with stage_directory(runs) as output, stage_directory(temporary_runs) as temporary:
            if is_study:
                specs = [spec for spec in specs if not _copy_cached_run(spec, runs.parent, output)]
            finished_runs = trainer.train_runs(specs)
            for spec in specs:
                shutil.copytree(finished_runs[spec.run_id], output / spec.subdirectory)
            if has_temporary_models:
                shutil.copytree(output, temporary, dirs_exist_ok=True)
                for path in list(output.rglob("*.safetensors")):
                    path.unlink()
    remove_path(resume.path)


@dataclass
class BundleTrainer:
    """Trains runs into the directory `resume`, as many at a time as fit in the device's memory."""

    dataset: str
    data: BatchLoader
    validation: BatchLoader
    is_study: bool
    options: TrainOptions
    resume: ResumeDirectory
    stop_requested: Event = field(default_factory=Event)

    def train_runs(self, specs: list[RunSpec]) -> dict[str, Path]:
        """Train the runs that are not finished yet, and return each run's directory by its id."""
        max_size = len(specs)
        while True:
            finished_runs = self.resume.list_finished_runs()
            pending = [spec for spec in specs if spec.run_id not in finished_runs]
            if not pending:
                return finished_runs
            stack = self._select_stack(pending, max_size)
            try:
                self._train_stack(stack)
            except torch.OutOfMemoryError as error:
                state_file = self.resume.get_state_file([spec.run_id for spec in stack])
                error.add_note("Finished runs are kept.")
                if len(stack) == 1:
                    raise
                if state_file.exists():  # a smaller stack would lose this progress
                    error.add_note(f"To restart the others in smaller stacks, delete {state_file}")
                    raise
                max_size = math.ceil(len(stack) / 2)
                log.info("%d runs do not fit in memory. Trying %d at a time", len(stack), max_size)
            if self.data.device.type == "cuda":
                gc.collect()  # reference cycles hold the last stack's device memory

    def _select_stack(self, pending: list[RunSpec], max_size: int) -> list[RunSpec]:
        """The interrupted stack, or else the first of the fewest stacks of balanced sizes."""
        device_limit = MAX_STACK_SIZE[self.data.device.type, is_stackable(pending[0].settings)]
        stack_count = math.ceil(len(pending) / min(max_size, device_limit))
        resumable_count = self.resume.count_resumable_runs([spec.run_id for spec in pending])
        return pending[: resumable_count or math.ceil(len(pending) / stack_count)]

    def _train_stack(self, stack: list[RunSpec]) -> None:
        name, run_ids = self._format_name(stack), [spec.run_id for spec in stack]
        runs, state_file = list(map(_build_run, stack)), self.resume.get_state_file(run_ids)
        training = StackTraining(
            runs, self.data, self.validation, graph_replay=self.options.graph_replay
        )
        self.resume.restore_state(training, name, run_ids)
        with ExitStack() as context:
            if root := self.options.tensorboard_directory:
                directories = [get_seed_directory(root / spec.variant, spec.seed) for spec in stack]
                context.enter_context(write_events(training, directories))
            save_state = partial(self.resume.save_state, training, run_ids)
            run_resumable_training(training, name, save_state, self.stop_requested)
        for index, failure in sorted(training.failures.items()):
            message = f"{self._format_name([stack[index]])}: {failure}"
            if not self.is_study:
                remove_path(self.resume.path)
                raise DivergedError(f"{message}. Try a lower learning_rate")
            log.warning("%s", message)
        with self.resume.stage_finished_runs(run_ids) as parent:
            for index, spec in enumerate(stack):
                _save_run(training, index, spec.provenance, parent / spec.run_id)
        state_file.unlink(missing_ok=True)

    def _format_name(self, stack: list[RunSpec]) -> str:
        first = f"{stack[0].variant} on {self.dataset}, seed {stack[0].seed}"
        return first if len(stack) == 1 else f"{first} and {len(stack) - 1} more"


def _build_run(spec: RunSpec) -> Run:
    architecture = Architecture.from_mapping(
        {**spec.settings, "shape": spec.provenance["data"]["shape"]}
    )
    model = Autoencoder(Objective.from_mapping(spec.settings), architecture, spec.seed)
    return Run(model, Schedule.from_mapping(spec.settings), spec.seed)


def _build_run_specs(
    variants: list[VariantSpec],
    chosen_settings: dict[str, Any],
    dataset: str,
    row_count: int,
    provenance: dict[str, Any],
) -> list[RunSpec]:
    specs = []
    for runs, variant_settings in variants:
        settings = _convert_epochs(variant_settings | chosen_settings, row_count)
        description = {"dataset": dataset, "model": runs.name, "run": settings}
        for seed in runs.seeds:
            subdirectory = get_seed_directory(Path(runs.subdirectory), seed)
            run_provenance = {**provenance, "settings": description, "seed": seed}
            specs.append(RunSpec(runs.name, settings, seed, subdirectory, run_provenance))
    return specs


def _convert_epochs(settings: dict[str, Any], row_count: int) -> dict[str, Any]:
    """Replace `steps` if `epochs` is set. An epoch has only full batches, or else one batch."""
    if settings["epochs"] is None:
        return settings
    steps = max(round(settings["epochs"] * max(row_count // settings["batch_size"], 1)), 1)
    return settings | {"steps": steps, "snapshots": min(settings["snapshots"], steps)}


def _copy_cached_run(spec: RunSpec, bundles: Path, output: Path) -> bool:
    """Copy a run with the same provenance from `bundles`, since a new row renames its bundle."""
    if not is_stackable(spec.settings):
        return False
    relative_path = get_seed_directory(Path(spec.variant), spec.seed)
    # Hidden directories are the unfinished outputs of other jobs.
    for source in (bundles / relative_path, *sorted(bundles.glob(f"[!.]*/{relative_path}"))):
        try:
            if _hash_provenance(read_json(source / PROVENANCE_FILE)) != spec.run_id:
                continue
            if _is_bundle_intact(bundles / source.relative_to(bundles).parts[0]):
                with stage_directory(output / spec.subdirectory) as copy:
                    shutil.copytree(source, copy, dirs_exist_ok=True)
                log.info("%s, seed %d: copied from %s", spec.variant, spec.seed, source)
                return True
        except (FileNotFoundError, json.JSONDecodeError):
            continue
    return False


_is_bundle_intact = cache(has_intact_outputs)


def _hash_provenance(provenance: dict[str, Any]) -> str:
    """Hash it without `commit`, since `code` already identifies the training code."""
    text = json.dumps({**provenance, "commit": None}, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _save_run(
    training: StackTraining, index: int, provenance: dict[str, Any], directory: Path
) -> None:
    write_json(directory / PROVENANCE_FILE, provenance)
    write_text(directory / LOSSES_FILE, format_losses(training.get_history(index)))
    if failure := training.failures.get(index):
        write_text(directory / DIVERGED_FILE, failure)
        return
    save_model(training.runs[index].model, directory / MODEL_FILE, provenance=provenance)
    epochs_per_step = training.batch_size / training.data.rows
    if epochs := [step * epochs_per_step for step in training.schedule.snapshot_steps]:
        write_tensors(directory / SNAPSHOTS_FILE, training.snapshots[index], {"epochs": epochs})


def _get_software_versions() -> dict[str, Any]:
    """The versions, and the commit with `-dirty` for uncommitted edits."""
    versions = {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}}
    checkout, commit = Path(__file__).parents[3], None
    if (checkout / ".git").exists() and shutil.which("git"):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        result = subprocess.run(command, cwd=checkout, capture_output=True, text=True, check=False)
        commit = result.stdout.strip() or None
    return {"commit": commit, "versions": versions}
