"""The validation loss of a stack, and the weights at which it was lowest."""

import math

import numpy as np
import torch
from torch import Generator, Tensor

from paretovae._support.randomness import derive_seed
from paretovae.batches import BatchLoader
from paretovae.stacks import Stack

# The recorded loss uses a fixed sample of rows, so that it costs little beside a round.
SAMPLE_BATCH_COUNT, MIN_SAMPLE_SIZE = 4, 64


class Validation:
    """Evaluates a stack with its full regulariser and fixed noise, so that rounds are comparable.

    Runs with `keep="best"` are also evaluated on all rows, and their best weights are stored.
    """

    def __init__(self, stack: Stack, data: BatchLoader) -> None:
        self.stack, self.data, runs = stack, data, stack.runs
        batch_size = runs[0].schedule.batch_size
        self.sample_size = min(max(SAMPLE_BATCH_COUNT * batch_size, MIN_SAMPLE_SIZE), data.rows)
        samples = [next(data.iterate_row_indices(self.sample_size, r.seed, 0, 1)) for r in runs]
        self.sample_indices = torch.from_numpy(np.concatenate(samples)).to(data.device)
        self.generators = [Generator(data.device) for _ in runs]

        keeps_best = [run.schedule.keep == "best" for run in runs]
        shape, like = stack.coefficient_shape, stack.weights[0]
        self.keeps_best = torch.tensor(keeps_best, device=data.device).view(shape)
        self.best_loss = like.new_full(shape, math.inf)
        self.best_weights = [w.detach().clone() for w in stack.weights] if any(keeps_best) else []

    def get_state(self) -> list[Tensor]:
        return [self.best_loss, *self.best_weights]

    @torch.no_grad()
    def compute_terms(self, row_indices: Tensor) -> Tensor:
        """The mean loss and its error term, of shape (2, runs), for `row_indices` (runs, rows)."""
        for run, generator in zip(self.stack.runs, self.generators, strict=True):
            generator.manual_seed(derive_seed(run.seed))
        sums = []
        for indices in row_indices.split(self.sample_size, 1):
            noise = self.stack.sample_noise(indices.shape[1:], self.generators)
            terms = self.stack.compute_loss_terms(self.data, indices, noise, 1.0, self.generators)
            sums.append(torch.stack(terms).view(2, -1) * indices.shape[1])
        return torch.stack(sums).sum(0) / row_indices.shape[1]

    @torch.no_grad()
    def update_best_weights(self, is_last_round: bool) -> None:
        """Store the weights of the runs that improved. After the last round, restore the best."""
        if not self.best_weights:
            return
        all_rows = torch.arange(self.data.rows, device=self.data.device)
        loss = self.compute_terms(all_rows.expand(len(self.stack.runs), -1))[0]
        loss = loss.view_as(self.best_loss)
        has_improved = loss < self.best_loss
        self.best_loss.copy_(loss.where(has_improved, self.best_loss))
        for weights, best in zip(self.stack.weights, self.best_weights, strict=True):
            best.copy_(weights.where(has_improved, best))
            if is_last_round:
                weights.copy_(best.where(self.keeps_best, weights))
