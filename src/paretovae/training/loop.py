"""The training loop, for one run or a stack of runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import NamedTuple, override

import torch
from torch import Tensor

from paretovae._support.progress import track_progress
from paretovae.batches import BatchLoader
from paretovae.errors import DivergedError, InputError
from paretovae.model import Autoencoder
from paretovae.settings import Schedule
from paretovae.stacks import Run, group_runs
from paretovae.training.steps import ROUND_STEPS
from paretovae.training.trainer import StackTrainer, run_round

DEFAULT_GRAPH_REPLAY = False  # until `make check-gpu` has passed on a GPU
GRAPH_DEVICE_TYPES = ("cuda",)


class RoundMetrics(NamedTuple):
    """One run's losses over a round of 50 steps. A loss is its error plus its regulariser.

    Attributes:
        run_index: the index in `runs`.
        step: the number of completed steps.
        loss: the mean training loss of the round.
        error: its reconstruction term.
        regulariser: its regulariser term, times the weight and the warm-up factor.
        validation_loss: the loss after the round, on a fixed sample of four batches (at least 64
            rows) of `validation`. It is NaN without validation data.
        validation_error: its reconstruction term.
        validation_regulariser: its regulariser term, without the warm-up factor.

    Examples:
        >>> from paretovae.batches import TableBatches
        >>> from paretovae.settings import Architecture, Objective
        >>> model = Autoencoder(Objective(), Architecture("dense", [2], hidden=[8], latent=2))
        >>> table, schedule = TableBatches([[0, 1], [2, 0], [9, 7]]), Schedule(70, 3, 0.01)
        >>> losses = Training(model, table, schedule, callback=lambda m: print(m.step)).run()
        50
        70
    """

    run_index: int
    step: int
    loss: float
    error: float
    regulariser: float
    validation_loss: float
    validation_error: float
    validation_regulariser: float


class StackTraining:
    """Trains several runs together. Each gets the batches and the noise that it would get alone.

    Dense models that differ only in their seeds, `nu`, `sigma`, `weight`, `ramp`, `learning_rate`,
    `decay_power`, `weight_decay` and `keep` share each step, which is several times faster.

    Args:
        runs: any models whose schedules have the same `steps`, `batch_size` and `snapshots`.
        data: the training data. The models are moved to its device.
        validation: held-out data on the same device, for the validation loss and `keep="best"`.
        callback: called with each run's `RoundMetrics` after each round of 50 steps.
        graph_replay: on CUDA, whether to replay the steps as graphs, concurrently for all runs.
            Plug-ins always run eagerly. None means false.

    Attributes:
        losses: the loss, of shape (steps, runs), on the CPU.
        errors: the reconstruction term of `losses`.
        failures: a message for each diverged run, by index. The other runs continue.
        step: the number of completed steps.

    Examples:
        >>> from paretovae.batches import TableBatches
        >>> from paretovae.settings import Architecture, Objective
        >>> dense, schedule = Architecture("dense", [2], [8], 2), Schedule(20, 3, 0.01)
        >>> runs = [Run(Autoencoder(Objective(nu=nu), dense), schedule, seed=0) for nu in (2, 9)]
        >>> StackTraining(runs, TableBatches([[0, 1], [2, 0], [9, 7]])).run().shape
        torch.Size([20, 2])
    """

    def __init__(
        self,
        runs: Sequence[Run],
        data: BatchLoader,
        validation: BatchLoader | None = None,
        *,
        callback: Callable[[RoundMetrics], object] | None = None,
        graph_replay: bool | None = None,
    ) -> None:
        self.runs, self.data, self.callback = runs, data, callback
        self.groups = group_runs(runs)
        _require_matching_loader(data, "data", runs)
        if validation is not None:
            _require_matching_loader(validation, "validation", runs)
            if validation.device.type != data.device.type:
                raise InputError(
                    f"validation must be on the device of data, {data.device},"
                    f" got {validation.device}"
                )
        elif any(run.schedule.keep == "best" for run in runs):
            raise InputError('keep="best" requires validation data, got validation=None')
        if graph_replay is None:
            graph_replay = DEFAULT_GRAPH_REPLAY
        graph_replay = graph_replay and data.device.type in GRAPH_DEVICE_TYPES
        self.trainers = [
            StackTrainer([runs[index] for index in group], data, validation, graph_replay)
            for group in self.groups
        ]
        self.schedule = runs[0].schedule  # read only for the settings that all runs share
        self.batch_size = self.trainers[0].step.batch_size
        self.step = 0
        self.failures: dict[int, str] = {}
        self.losses = torch.zeros(self.schedule.steps, len(runs))
        self.errors = torch.zeros_like(self.losses)
        round_count = len(range(0, self.schedule.steps, ROUND_STEPS))
        self.validation_terms = torch.zeros(round_count, 2, len(runs))
        snapshots = {
            index: run_snapshots
            for group, trainer in zip(self.groups, self.trainers, strict=True)
            for index, run_snapshots in zip(group, trainer.snapshots, strict=True)
        }
        self.snapshots = [snapshots[index] for index in range(len(runs))]

    def run(self, verbose: bool = False) -> Tensor:
        """Train to the end of the schedule.

        Args:
            verbose: show a progress bar after a few seconds.

        Returns:
            The losses, of shape (steps, runs).
        """
        steps = range(self.schedule.steps)
        with track_progress("training", steps) if verbose else nullcontext() as progress_bar:
            for _ in self.run_rounds():
                if progress_bar is not None:
                    progress_bar.update(self.step - progress_bar.n)
        return self.losses

    def run_rounds(self) -> Iterator[float]:
        """Continue training, and yield each round's mean loss over the non-diverged runs."""
        _raise_malloc_trim_threshold()
        for trainer in self.trainers:
            trainer.seek(self.step)
        for run in self.runs:
            run.model.eval()  # only a stack's model is in training mode, during a round
        while self.step < self.schedule.steps and len(self.failures) < len(self.runs):
            start = self.step
            self._run_round(range(start, min(start + ROUND_STEPS, self.schedule.steps)))
            self._record_failures(start)
            if self.callback:
                for index in range(len(self.runs)):
                    self.callback(self._get_round_metrics(index, start))
            yield self.losses[start : self.step].mean(0).nanmean().item()

    def get_history(self, run_index: int = 0) -> list[RoundMetrics]:
        """Return the training and validation losses of one run.

        Args:
            run_index: the index in `runs`.

        Returns:
            The metrics of each completed round.
        """
        starts = range(0, self.step, ROUND_STEPS)
        return [self._get_round_metrics(run_index, start) for start in starts]

    def get_state(self) -> dict[str, Tensor]:
        """References to the tensors that, with `step`, are needed to resume training."""
        state = {"losses": self.losses, "errors": self.errors, "validation": self.validation_terms}
        for index, trainer in enumerate(self.trainers):
            state |= {f"{index}.{name}": tensor for name, tensor in trainer.get_state().items()}
        return state

    def restore_state(self, state: dict[str, Tensor], step: int) -> None:
        """Resume from the `state` and `step` of an identically configured training."""
        for name, tensor in self.get_state().items():
            tensor.copy_(state[name])
        for trainer in self.trainers:
            trainer.stack.scatter_weights()
        self.step = step
        self._record_failures(0)

    def _run_round(self, steps: range) -> None:
        active = {
            trainer: group
            for trainer, group in zip(self.trainers, self.groups, strict=True)
            if not self.failures.keys() >= set(group)
        }
        run_round(list(active), steps)
        # Runs whose stack has stopped keep NaN.
        terms = torch.full((len(steps) + 1, 2, len(self.runs)), torch.nan)
        for trainer, group in active.items():
            stack_terms = [trainer.step.terms[: len(steps)], trainer.validation_terms[None]]
            terms[..., group] = torch.cat(stack_terms).to(terms)
        self.losses[steps.start : steps.stop] = terms[:-1, 0]
        self.errors[steps.start : steps.stop] = terms[:-1, 1]
        self.validation_terms[steps.start // ROUND_STEPS] = terms[-1]
        self.step = steps.stop

    def _get_round_metrics(self, run_index: int, start: int) -> RoundMetrics:
        stop = min(start + ROUND_STEPS, self.schedule.steps)
        loss, error = (
            history[start:stop, run_index].double().mean().item()
            for history in (self.losses, self.errors)
        )
        validation_terms = self.validation_terms[start // ROUND_STEPS, :, run_index]
        validation_loss, validation_error = validation_terms.tolist()
        return RoundMetrics(
            run_index,
            stop,
            loss,
            error,
            loss - error,
            validation_loss,
            validation_error,
            validation_loss - validation_error,
        )

    def _record_failures(self, first_step: int) -> None:
        non_finite = ~self.losses[first_step : self.step].isfinite()
        for index in non_finite.any(0).nonzero().flatten().tolist():
            step = first_step + int(non_finite[:, index].nonzero()[0])
            message = f"the loss became {self.losses[step, index]:g} at step {step + 1}"
            self.failures.setdefault(index, message)
        if self.step == self.schedule.steps:  # no loss is computed after the last update
            for index, run in enumerate(self.runs):
                checks = [weights.isfinite().all() for weights in run.model.parameters()]
                if not torch.stack(checks).all():
                    message = f"the weights became non-finite at step {self.step}"
                    self.failures.setdefault(index, message)


class Training(StackTraining):
    """Trains one model, and raises `DivergedError` if its loss or weights become non-finite.

    Args:
        model: the model, which is moved to the data's device and trained in place.
        data: the training data.
        schedule: the training length and the optimizer's settings.
        seed: the seed of the batch order and the noise.
        validation: held-out data, for the validation loss and `keep="best"`.
        callback: called with the `RoundMetrics` after each round of 50 steps.
        graph_replay: as for `StackTraining`.

    Attributes:
        model: the model.
        step: the number of completed steps.

    Examples:
        >>> from paretovae.batches import TableBatches
        >>> from paretovae.settings import Architecture, Objective
        >>> model = Autoencoder(Objective(), Architecture("dense", [2], hidden=[8], latent=2))
        >>> table = TableBatches([[0, 1], [2, 0], [9, 7]])
        >>> Training(model, table, Schedule(steps=20, batch_size=3, learning_rate=0.01)).run().shape
        torch.Size([20])
    """

    def __init__(
        self,
        model: Autoencoder,
        data: BatchLoader,
        schedule: Schedule,
        seed: int = 0,
        validation: BatchLoader | None = None,
        *,
        callback: Callable[[RoundMetrics], object] | None = None,
        graph_replay: bool | None = None,
    ) -> None:
        runs = [Run(model, schedule, seed)]
        super().__init__(runs, data, validation, callback=callback, graph_replay=graph_replay)
        self.model = model

    @override
    def run(self, verbose: bool = False) -> Tensor:
        """Train to the end of the schedule.

        Args:
            verbose: show a progress bar after a few seconds.

        Returns:
            The loss of each step.
        """
        return super().run(verbose)[:, 0]

    @override
    def _record_failures(self, first_step: int) -> None:
        super()._record_failures(first_step)
        if self.failures:
            raise DivergedError(self.failures[0])


def _require_matching_loader(loader: object, name: str, runs: Sequence[Run]) -> None:
    if not isinstance(loader, BatchLoader):
        raise InputError(
            f"{name} must be a batch loader, such as TableBatches(table),"
            f" got {type(loader).__name__}"
        )
    for run in runs:
        if loader.example_shape not in (None, expected := run.model.architecture.shape):
            raise InputError(
                f"{name} must have examples of the architecture's shape, {expected},"
                f" got {loader.example_shape}"
            )


def _raise_malloc_trim_threshold() -> None:
    """Stop glibc from returning freed memory to the system, which costs page faults at each step.

    Freeing one block of nearly 32 MB raises the threshold to twice that size. Image steps become
    about 20% faster.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)
