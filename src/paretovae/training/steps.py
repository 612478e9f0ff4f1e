"""The training step, which a CPU calls directly and CUDA can replay as a graph."""

import gc
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from paretovae._support.randomness import derive_seed
from paretovae.batches import BatchLoader
from paretovae.settings import Schedule
from paretovae.stacks import DenseStack, Stack
from paretovae.training.optimizer import Optimizer

# The host synchronizes with the device once per round. Each round reseeds its noise, so training
# can resume exactly at any round boundary.
ROUND_STEPS = 50
# From 2.14 a graph finds the generators that it uses, and the explicit call is deprecated.
REGISTER_GENERATORS = torch.__version__ < "2.14"


class TrainingStep:
    """One optimizer step of a stack, with static shapes and no host synchronization.

    `load_round` fills the buffers with the inputs of a round. Each call of `run` then reads the
    entries at `index`, a counter on the device, so that all calls launch identical operations.
    """

    def __init__(self, stack: Stack, data: BatchLoader) -> None:
        self.stack, self.data = stack, data
        schedules, like = [run.schedule for run in stack.runs], stack.weights[0]
        decays = [schedule.weight_decay for schedule in schedules]
        self.optimizer = Optimizer(
            stack.model.parameters(),
            use_muon=schedules[0].kernel_rate > 0,
            weight_decay=like.new_tensor(decays).view(stack.coefficient_shape)
            if any(decays)
            else None,
        )
        self.generators = [Generator(data.device) for _ in schedules]
        self.batch_size = min(schedules[0].batch_size, data.rows)

        shape = (min(ROUND_STEPS, schedules[0].steps), len(schedules), self.batch_size)
        self.index = like.new_zeros(1, dtype=torch.long)
        self.row_indices = like.new_zeros(shape, dtype=torch.long)
        self.noise = like.new_zeros(*shape, stack.model.network.latent_size)
        # The regulariser's warm-up factor, and the learning rates of Adam and Muon.
        self.coefficients = like.new_zeros(shape[0], 3, *stack.coefficient_shape)
        self.terms = like.new_zeros(shape[0], 2, len(schedules))  # the loss and its error term

    def run(self) -> None:
        row_indices, noise, (warmup_factor, learning_rate, muon_learning_rate) = (
            buffer.index_select(0, self.index)[0]
            for buffer in (self.row_indices, self.noise, self.coefficients)
        )
        with torch.enable_grad():
            terms = self.stack.compute_loss_terms(
                self.data, row_indices, noise, warmup_factor, self.generators
            )
            loss = terms.total.sum()
        self.optimizer.step(loss, learning_rate, muon_learning_rate)
        with torch.no_grad():
            self.terms.index_copy_(0, self.index, torch.stack(terms).view(1, 2, -1))
        self.index += 1

    def seek(self, step: int) -> None:
        """Position the batch order at `step`, the start of the next round to load."""
        self._row_orders: dict[int, Iterator[NDArray[np.int64]]] = {
            run.seed: self.data.iterate_row_indices(self.batch_size, run.seed, step, ROUND_STEPS)
            for run in self.stack.runs
        }

    def load_round(self, steps: range) -> None:
        """Draw each run's batches and noise for `steps`, as it would if it were trained alone."""
        runs, step_count = self.stack.runs, len(steps)
        for run, generator in zip(runs, self.generators, strict=True):
            generator.manual_seed(derive_seed(run.seed, steps.start))
        noise = self.stack.sample_noise((step_count, self.batch_size), self.generators)
        self.noise[:step_count] = noise.transpose(0, 1)

        orders = {seed: next(order)[:step_count] for seed, order in self._row_orders.items()}
        row_indices = np.stack([orders[run.seed] for run in runs], 1)
        self.row_indices[:step_count] = torch.from_numpy(row_indices)
        coefficients = _compute_coefficients([run.schedule for run in runs], steps)
        self.coefficients[:step_count] = coefficients.view_as(self.coefficients[:step_count])
        self.index.zero_()


class GraphReplay:
    """Runs a step on CUDA: eagerly twice, and from then on as a graph that is captured once.

    The eager calls initialize cuBLAS and cuDNN, which a capture cannot do. They are real steps, so
    no state has to be restored. Call it on one stream only: graphs that were captured on the same
    stream share a cuBLAS workspace, and would race if they were replayed concurrently.
    """

    EAGER_CALL_COUNT = 2

    def __init__(self, step: TrainingStep) -> None:
        self.step, self.graph, self.call_count = step, torch.cuda.CUDAGraph(), 0

    def run(self) -> None:
        if self.call_count == self.EAGER_CALL_COUNT:
            self._capture_graph()
        if self.call_count < self.EAGER_CALL_COUNT:
            self.step.run()
        else:
            self.graph.replay()
        self.call_count += 1

    def _capture_graph(self) -> None:
        # A dense stack samples nothing within the step, and each generator slows a replay.
        if REGISTER_GENERATORS and not isinstance(self.step.stack, DenseStack):
            self.graph.register_generator_state(*self.step.generators)
        stream, was_collecting = torch.cuda.current_stream(self.step.data.device), gc.isenabled()
        gc.disable()  # destroying an unreferenced graph would invalidate the capture
        try:
            with torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
                self.step.run()
        finally:
            if was_collecting:
                gc.enable()


def _compute_coefficients(schedules: Sequence[Schedule], steps: range) -> Tensor:
    """The warm-up factors and both learning rates, of shape (steps, 3, runs)."""
    tables: dict[str, NDArray[np.float64]] = {}  # runs mostly share their schedules
    keys = list(map(repr, schedules))
    for key, schedule in dict(zip(keys, schedules, strict=True)).items():
        factors = np.array([schedule.compute_learning_rate_factor(step) for step in steps])
        warmup_factors = [schedule.regulariser_factor(step) for step in steps]
        columns = warmup_factors, schedule.learning_rate * factors, schedule.kernel_rate * factors
        tables[key] = np.stack(columns, 1)
    return torch.from_numpy(np.stack([tables[key] for key in keys], 2))
