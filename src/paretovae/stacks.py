"""Stacks: runs that are trained together, with one batched computation per step."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple, override

import torch
from torch import Generator, Tensor

from paretovae.batches import BatchLoader
from paretovae.errors import InputError
from paretovae.model import Autoencoder
from paretovae.networks.dense import StackedDense
from paretovae.regularisers import Coefficient, LossFormula, LossTerms
from paretovae.settings import Schedule, is_stackable, select_shared_settings, uses_plugins


class Run(NamedTuple):
    """A model to train, with its schedule and seed.

    Attributes:
        model: the model, which is trained in place.
        schedule: the training length and the optimizer's settings.
        seed: the seed of the batch order and the noise, which other runs do not affect.

    Examples:
        >>> from paretovae.settings import Architecture, Objective
        >>> model = Autoencoder(Objective(), Architecture("dense", [2], [8], 2), seed=3)
        >>> run = Run(model, Schedule(steps=20, batch_size=3, learning_rate=0.01), seed=3)
    """

    model: Autoencoder
    schedule: Schedule
    seed: int


class Stack:
    """A single run of any network. Its methods take tensors with a leading run dimension.

    Attributes:
        model: the model that steps are computed on: the run's own, or a copy.
        coefficient_shape: the shape in which a value per run broadcasts over the loss.
    """

    def __init__(self, runs: Sequence[Run], model: Autoencoder) -> None:
        self.runs, self.model = runs, model
        self.coefficient_shape: tuple[int, ...] = ()
        self.bind_weights()

    def compute_loss_terms(
        self,
        data: BatchLoader,
        row_indices: Tensor,
        noise: Tensor,
        warmup_factor: Coefficient,
        generators: Sequence[Generator],
    ) -> LossTerms:
        """The loss of the rows at `row_indices`. The `generators` sample any input noise."""
        inputs, target = data.make_training_pair(data.select_rows(row_indices[0]), generators[0])
        return self.model.compute_loss_terms(inputs, target, warmup_factor, noise[0])

    def sample_noise(self, shape: Sequence[int], generators: Sequence[Generator]) -> Tensor:
        """The encoder's noise, of shape (runs, *shape, m). Each run has its own generator."""
        template = self.weights[0].new_empty(*shape, self.model.network.latent_size)
        noises = [
            run.model.criterion.encoder_noise(template, generator)
            for run, generator in zip(self.runs, generators, strict=True)
        ]
        return torch.stack(noises)

    def bind_weights(self) -> None:
        """Pair the tensors of the runs' models with views of those of `model`."""
        self.weights = self._get_weights(self.model)
        self.run_weights = [w for run in self.runs for w in self._get_weights(run.model)]
        self.views = self._split_weights()

    def gather_weights(self) -> None:
        """Copy the weights of the runs' models into `model`."""
        if self.model is not self.runs[0].model:
            with torch.no_grad():
                torch._foreach_copy_(self.views, self.run_weights)

    def scatter_weights(self) -> None:
        """Copy the weights of `model` into the runs' models."""
        if self.model is not self.runs[0].model:
            with torch.no_grad():
                torch._foreach_copy_(self.run_weights, self.views)

    def _get_weights(self, model: Autoencoder) -> list[Tensor]:
        return [*model.parameters(), *model.buffers()]

    def _split_weights(self) -> list[Tensor]:
        return self.weights


class DenseStack(Stack):
    """Any number of runs of one dense architecture. Each weight has a leading run dimension."""

    def __init__(self, runs: Sequence[Run]) -> None:
        models = [run.model for run in runs]
        model = copy.deepcopy(models[0])
        model.network = StackedDense([model.network for model in models])
        formulas = [model.criterion.formula for model in models]
        model.criterion.formula = LossFormula.stack(formulas, like=next(model.parameters()))
        super().__init__(runs, model)
        self.coefficient_shape = (len(runs), 1, 1)

    @override
    def compute_loss_terms(
        self,
        data: BatchLoader,
        row_indices: Tensor,
        noise: Tensor,
        warmup_factor: Coefficient,
        generators: Sequence[Generator],
    ) -> LossTerms:
        rows = data.select_rows(row_indices.flatten()).unflatten(0, row_indices.shape)
        # Column-major, like the outputs of the stacked networks.
        rows, noise = rows.mT.contiguous().mT, noise.mT.contiguous().mT
        return self.model.compute_loss_terms(rows, rows, warmup_factor, noise)

    @override
    def _get_weights(self, model: Autoencoder) -> list[Tensor]:
        """Without batch normalization's step counter, which the stacked layer lacks."""
        return [weights for weights in super()._get_weights(model) if weights.is_floating_point()]

    @override
    def _split_weights(self) -> list[Tensor]:
        slices = [w.detach()[index] for index in range(len(self.runs)) for w in self.weights]
        return [view.view_as(w) for view, w in zip(slices, self.run_weights, strict=True)]


def group_runs(runs: Sequence[Run]) -> list[list[int]]:
    """Check that `runs` can be trained together, and return the run indices of each stack."""
    if not runs:
        raise InputError("runs must contain at least one run")
    if len({id(run.model) for run in runs}) < len(runs):
        raise InputError("runs must not share a model instance")
    for key in ("steps", "batch_size", "snapshots"):
        if len(values := sorted({getattr(run.schedule, key) for run in runs})) > 1:
            raise InputError(f"runs must have the same {key}, got {values[0]} and {values[1]}")
    groups: dict[object, list[int]] = defaultdict(list)
    for index, run in enumerate(runs):
        shared_settings = repr(select_shared_settings(_get_settings(run)))
        groups[shared_settings if _can_stack_run(run) else index].append(index)
    return list(groups.values())


def make_stack(runs: Sequence[Run], copy_model: bool) -> Stack:
    """Build the stack of one group of runs. A dense stack always copies its models."""
    if _can_stack_run(runs[0]):
        return DenseStack(runs)
    return Stack(runs, copy.deepcopy(runs[0].model) if copy_model else runs[0].model)


def is_plugin_run(run: Run) -> bool:
    return uses_plugins(_get_settings(run))


def _can_stack_run(run: Run) -> bool:
    """A stacked layer trains all its weights, so a model with frozen ones trains alone."""
    is_trainable = all(weights.requires_grad for weights in run.model.parameters())
    return is_trainable and is_stackable(_get_settings(run))


def _get_settings(run: Run) -> dict[str, Any]:
    return asdict(run.model.objective) | asdict(run.model.architecture) | asdict(run.schedule)
