"""One stack's rounds of training: its steps, snapshots and validation, on its own CUDA stream."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor

from paretovae._support.randomness import use_seed
from paretovae.batches import BatchLoader
from paretovae.stacks import Run, is_plugin_run, make_stack
from paretovae.training.steps import GraphReplay, TrainingStep
from paretovae.training.validation import Validation


class StackTrainer:
    """Queues the work of one stack on the device. It never waits for a step's result.

    Attributes:
        stream: the CUDA stream on which the step is replayed, or None if it runs eagerly.
        validation_terms: the last round's validation loss and its error term, of shape (2, runs).
        snapshots: for each run, copies of its `state_dict` with a leading snapshot dimension.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        data: BatchLoader,
        validation: BatchLoader | None,
        graph_replay: bool,
    ) -> None:
        self.device, self.schedule = data.device, runs[0].schedule
        for run in runs:
            run.model.to(self.device)
        # A plug-in may synchronize with the host, or sample from the default generator.
        self.uses_plugins = is_plugin_run(runs[0])
        is_replayed = graph_replay and data.is_capturable and not self.uses_plugins
        # A graph stores addresses, so it trains a copy that the caller cannot move or replace.
        self.stack = make_stack(runs, copy_model=is_replayed)
        self.step = TrainingStep(self.stack, data)
        self.runner = GraphReplay(self.step) if is_replayed else self.step
        self.stream = torch.cuda.Stream(self.device) if is_replayed else None
        self.validation = Validation(self.stack, validation) if validation else None
        self.validation_terms = torch.full_like(self.step.terms[0], torch.nan)
        self.snapshots = [
            {
                name: weights.new_zeros(self.schedule.snapshots, *weights.shape)
                for name, weights in run.model.state_dict().items()
            }
            for run in runs
        ]

    def seek(self, step: int) -> None:
        """Prepare to train from `step`, a round boundary."""
        self.stack.bind_weights()
        self.step.seek(step)

    def iterate_round(self, steps: range) -> Iterator[None]:
        """Queue the round of `steps`, and yield after each step."""
        with self._seed_plugins(steps.start):
            self.stack.gather_weights()
            self.step.load_round(steps)
            self.stack.model.train()
            for step in steps:
                self.runner.run()
                if step + 1 in self.schedule.snapshot_steps:
                    self._record_snapshot(self.schedule.snapshot_steps.index(step + 1))
                yield
        self.stack.model.eval()
        if self.uses_plugins:
            self.stack.bind_weights()  # a user's module may have reassigned its buffers
        if self.validation:
            with self._seed_plugins():
                self.validation_terms.copy_(
                    self.validation.compute_terms(self.validation.sample_indices)
                )
                self.validation.update_best_weights(steps.stop == self.schedule.steps)
        self.stack.scatter_weights()

    def get_state(self) -> dict[str, Tensor]:
        tensors = self.step.optimizer.get_state()
        if self.validation:
            tensors += self.validation.get_state()
        tensors += [weights for snapshots in self.snapshots for weights in snapshots.values()]
        state = {f"state.{index}": tensor for index, tensor in enumerate(tensors)}
        return state | self.stack.model.state_dict(prefix="model.")

    def _seed_plugins(self, *keys: int) -> AbstractContextManager[None]:
        if not self.uses_plugins:
            return nullcontext()
        # The last two keys separate this sequence from those of the run's own generators.
        return use_seed(self.stack.runs[0].seed, *keys, 0, 0, device=self.device)

    @torch.no_grad()
    def _record_snapshot(self, index: int) -> None:
        self.stack.scatter_weights()
        targets = [weights[index] for snapshots in self.snapshots for weights in snapshots.values()]
        sources = [
            weights for run in self.stack.runs for weights in run.model.state_dict().values()
        ]
        torch._foreach_copy_(targets, sources)


@contextmanager
def use_deterministic_convolutions() -> Iterator[None]:
    """Exclude cuDNN's nondeterministic algorithms, so that reruns and resumed runs are exact."""
    previous, torch.backends.cudnn.deterministic = torch.backends.cudnn.deterministic, True
    try:
        yield
    finally:
        torch.backends.cudnn.deterministic = previous


@use_deterministic_convolutions()
def run_round(trainers: Sequence[StackTrainer], steps: range) -> None:
    """Queue one round of each trainer. Those with a stream alternate, and so run concurrently."""
    concurrent_rounds = []
    for trainer in trainers:
        if trainer.stream is None:
            for _ in trainer.iterate_round(steps):
                pass
        else:
            trainer.stream.wait_stream(torch.cuda.current_stream(trainer.device))
            concurrent_rounds.append((trainer.stream, trainer.iterate_round(steps)))
    for _ in range(len(steps) + 1):  # the last iteration validates
        for stream, iterator in concurrent_rounds:
            with torch.cuda.stream(stream):
                next(iterator, None)
    for stream, _ in concurrent_rounds:
        torch.cuda.current_stream(stream.device).wait_stream(stream)
