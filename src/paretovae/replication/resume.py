"""What an interrupted training job resumes from: its finished runs, and one stack's state."""

import hashlib
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from threading import Event

from paretovae._support.files import read_json, remove_path, stage_directory, write_json
from paretovae.checkpoint import read_tensors, write_tensors
from paretovae.errors import InputError, ParetoVAEError
from paretovae.replication.datasets.checksums import compute_checksum
from paretovae.training import StackTraining

SAVE_INTERVAL_SECONDS = 20  # each save also logs the progress
MAX_SAVE_TIME_FRACTION = 0.05  # lengthens the interval for a state of gigabytes
log = logging.getLogger(__name__)


class ResumeDirectory:
    """A job's progress, by run id, so that it is valid for any grouping of the runs into stacks.

    <stack id>.safetensors    the state of the stack in training
    <stack id>/<run id>/      the outputs of a finished run
    inputs.json               the checksums of the files that plug-ins have read
    """

    def __init__(self, path: Path, list_plugin_inputs: Callable[[], set[Path]]) -> None:
        self.path, self.list_plugin_inputs = path, list_plugin_inputs
        self.inputs_file = path / "inputs.json"
        self.checksums = read_json(self.inputs_file) if self.inputs_file.exists() else {}

    def discard_stale_progress(self) -> None:
        """Delete all progress if a plug-in's input has changed, which no run id reflects."""
        for name, checksum in self.checksums.items():
            if not Path(name).is_file() or compute_checksum(Path(name)) != checksum:
                log.warning("restarting all runs, since %s changed", name)
                remove_path(self.path)
                self.checksums = {}
                return

    def save_state(self, training: StackTraining, run_ids: Sequence[str]) -> None:
        self._record_inputs()
        write_tensors(self.get_state_file(run_ids), training.get_state(), {"step": training.step})

    def list_finished_runs(self) -> dict[str, Path]:
        """The directory of each finished run, by id. Hidden directories are incomplete."""
        return {directory.name: directory for directory in self.path.glob("[!.]*/*")}

    def stage_finished_runs(self, run_ids: Sequence[str]) -> AbstractContextManager[Path]:
        """Yield the parent of the runs' directories. Either all of them are kept, or none."""
        self._record_inputs()
        return stage_directory(self.get_state_file(run_ids).with_suffix(""))

    def get_state_file(self, run_ids: Sequence[str]) -> Path:
        stack_id = hashlib.sha256(" ".join(run_ids).encode()).hexdigest()[:16]
        return self.path / f"{stack_id}.safetensors"

    def count_resumable_runs(self, run_ids: Sequence[str]) -> int:
        """The length of the prefix of `run_ids` that has a state file, or 0 if none has."""
        sizes = range(1, len(run_ids) + 1)
        return next((size for size in sizes if self.get_state_file(run_ids[:size]).exists()), 0)

    def restore_state(self, training: StackTraining, name: str, run_ids: Sequence[str]) -> None:
        """Resume `training` if these runs have a state file, and delete any other state file."""
        for state_file in self.path.glob("[!.]*.safetensors"):
            try:
                if state_file != self.get_state_file(run_ids):
                    raise InputError("the settings, data, code or device changed")
                tensors, header = read_tensors(state_file)
            except InputError as error:
                log.warning("%s: restarting, since %s", name, error)
                state_file.unlink()
            else:
                training.restore_state(tensors, header["step"])
                log.info("%s: resuming from step %d", name, training.step)

    def _record_inputs(self) -> None:
        if new_files := [p for p in self.list_plugin_inputs() if str(p) not in self.checksums]:
            self.checksums |= {str(path): compute_checksum(path) for path in new_files}
            write_json(self.inputs_file, self.checksums)


def run_resumable_training(
    training: StackTraining, name: str, save_state: Callable[[], None], stop_requested: Event
) -> None:
    """Train to the last step. Call `save_state` periodically, and when a stop is requested."""
    steps, first_step = training.schedule.steps, training.step
    start_time = time.monotonic()
    next_save_time = start_time + SAVE_INTERVAL_SECONDS
    for loss in training.run_rounds():
        now, step, is_stopping = time.monotonic(), training.step, stop_requested.is_set()
        is_saving = is_stopping or (now >= next_save_time and step < steps)
        if is_saving:
            save_state()
            save_seconds = time.monotonic() - now
            next_save_time = now + max(SAVE_INTERVAL_SECONDS, save_seconds / MAX_SAVE_TIME_FRACTION)
        if is_saving or step == steps:
            seconds_left = (now - start_time) * (steps - step) / (step - first_step)
            log.info(
                "%s: step %d of %d, loss %.5g, %.0f s left", name, step, steps, loss, seconds_left
            )
        if is_stopping:
            raise ParetoVAEError(f"{name} received SIGTERM. Run the same command to resume")
