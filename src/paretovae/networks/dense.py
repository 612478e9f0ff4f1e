"""Multilayer perceptrons for dense rows, for one run or a stack of runs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from paretovae.distributions import abs_power
from paretovae.networks.base import Network
from paretovae.settings import Architecture


class Dense(Network):
    """Two multilayer perceptrons."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        (n,), hidden, m = architecture.shape, architecture.hidden, architecture.latent
        self.latent_size = m
        batch_norm = architecture.batch_norm
        self.encoder = nn.Sequential(
            *build_layers(n, *hidden, batch_norm=batch_norm), nn.Linear(hidden[-1], 2 * m)
        )
        self.decoder = nn.Sequential(
            *build_layers(m, *hidden[::-1], batch_norm=batch_norm), nn.Linear(hidden[0], n)
        )


class Shortcut(Dense):
    """Linear maps with the perceptrons as residual branches. With few rows it stays near PCA."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        (n,), m = architecture.shape, architecture.latent
        axes = nn.init.orthogonal_(torch.empty(n, m))
        # The attribute names are saved state_dict keys.
        self.into_code = nn.Parameter(nn.functional.pad(axes, (0, m)))
        self.out_of_code = nn.Parameter(axes.T.contiguous())
        for *_, output_layer in (self.encoder.children(), self.decoder.children()):
            for weights in output_layer.parameters():
                nn.init.zeros_(weights)

    def encode(self, batch: Tensor) -> Tensor:
        return super().encode(batch) + batch @ self.into_code

    def decode(self, latent: Tensor) -> Tensor:
        return super().decode(latent) + latent @ self.out_of_code


def build_layers(*widths: int, batch_norm: bool = False) -> list[nn.Module]:
    """A linear layer, optional batch norm and a ReLU between each two consecutive widths."""
    layers: list[nn.Module] = []
    for in_features, out_features in pairwise(widths):
        layers.append(nn.Linear(in_features, out_features))
        if batch_norm:
            layers.append(nn.BatchNorm1d(out_features))
        layers.append(nn.ReLU(inplace=True))
    return layers


class StackedDense(Network):
    """Independent `Dense` networks, evaluated together on batches of shape (runs, rows, columns).

    Its parameters are in the same order as a single network's, with a leading run dimension.
    """

    def __init__(self, networks: Sequence[Network]) -> None:
        super().__init__()
        self.latent_size = networks[0].latent_size
        self.encoder = StackedPerceptron([network.encoder for network in networks])
        self.decoder = StackedPerceptron([network.decoder for network in networks])

    def compute_error(self, latent: Tensor, target: Tensor, power: int) -> Tensor:
        """The summed error of each run."""
        return abs_power(self.decode(latent) - target, power).sum((-2, -1))


class StackedPerceptron(nn.Module):
    """Perceptrons of one shape, whose layers are batched matrix products."""

    def __init__(self, perceptrons: Sequence[nn.Module]) -> None:
        super().__init__()
        layers = zip(*(perceptron.children() for perceptron in perceptrons), strict=True)
        self.layers = nn.Sequential(*map(_stack_layers, layers))

    def forward(self, rows: Tensor) -> Tensor:
        # With the rows along the last dimension, the narrow layers and the loss are vectorized too.
        return self.layers(rows.mT).mT


def _stack_layers(layers: Sequence[Any]) -> nn.Module:
    if isinstance(layers[0], nn.Linear):
        return StackedLinear(layers)
    if isinstance(layers[0], nn.BatchNorm1d):
        return StackedBatchNorm(layers)
    return layers[0]  # an activation, which has no weights


class StackedLinear(nn.Module):
    """Maps (runs, inputs, rows) to (runs, outputs, rows)."""

    def __init__(self, layers: Sequence[nn.Linear]) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.stack([layer.weight.data for layer in layers]))
        self.bias = nn.Parameter(torch.stack([layer.bias.data[:, None] for layer in layers]))

    def forward(self, columns: Tensor) -> Tensor:
        return torch.bmm(self.weight, columns).add_(self.bias)


class StackedBatchNorm(nn.Module):
    """Batch normalization of (runs, units, rows), with one channel per unit and run."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, layers: Sequence[nn.BatchNorm1d]) -> None:
        super().__init__()

        def stack_tensors(name: str) -> Tensor:
            return torch.stack([getattr(layer, name).data[:, None] for layer in layers])

        self.weight, self.bias = (
            nn.Parameter(stack_tensors("weight")),
            nn.Parameter(stack_tensors("bias")),
        )
        self.register_buffer("running_mean", stack_tensors("running_mean"))
        self.register_buffer("running_var", stack_tensors("running_var"))

    def forward(self, columns: Tensor) -> Tensor:
        return nn.functional.batch_norm(
            columns.flatten(0, 1)[None],
            self.running_mean.view(-1),
            self.running_var.view(-1),
            self.weight.view(-1),
            self.bias.view(-1),
            self.training,
        ).view(columns.shape)
