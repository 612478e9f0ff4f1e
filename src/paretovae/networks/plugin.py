"""The adapter that gives a plug-in's encoder and decoder PyTorch's usual tensors."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from paretovae.distributions import abs_power
from paretovae.networks.base import Network
from paretovae.networks.sparse import SparseRows
from paretovae.registry import NETWORKS
from paretovae.settings import Architecture

PROBE_ROWS = 3


class PluginNetwork(Network):
    """Two modules on dense, channels-first batches. The package's images are channels-last."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.name, self.latent_size = architecture.network, architecture.latent
        self.is_image = len(shape := tuple(architecture.shape)) == 3
        self.input_shape = (shape[2], *shape[:2]) if self.is_image else shape
        plugin = NETWORKS[self.name]
        match plugin(self.input_shape, self.latent_size):
            case (nn.Module() as encoder, nn.Module() as decoder):
                self.encoder, self.decoder = encoder, decoder
            case result:
                raise plugin.make_error(
                    f"must return two nn.Modules, (encoder, decoder), got {_describe_value(result)}"
                )
        if not any(parameter.requires_grad for parameter in self.parameters()):
            raise plugin.make_error("has no trainable parameters")
        # This checks the shapes before training starts, and initializes lazy modules. Evaluation
        # mode keeps the running statistics of batch normalization unchanged.
        with torch.no_grad():
            self.eval().decode(self.encode(torch.rand(PROBE_ROWS, *shape))[:, : self.latent_size])
        self.train()

    def encode(self, batch: Any) -> Tensor:
        inputs = self._to_plugin_layout(batch)
        if not self.is_image and inputs.dim() != 2:  # like a dense network, take any batch shape
            return self.encode(inputs.reshape(-1, *self.input_shape)).view(*inputs.shape[:-1], -1)
        return self._call_module("encoder", inputs, (2 * self.latent_size,))

    def decode(self, latent: Tensor) -> Tensor:
        if not self.is_image and latent.dim() != 2:
            return self.decode(latent.reshape(-1, self.latent_size)).view(*latent.shape[:-1], -1)
        output = self._call_module("decoder", latent, self.input_shape)
        return output.movedim(1, -1).clamp(0, 1) if self.is_image else output

    def compute_error(self, latent: Tensor, target: Any, power: int) -> Tensor:
        """Images are not clipped here, since a clipped pixel would have no gradient."""
        output = self._call_module("decoder", latent, self.input_shape)
        return abs_power(output - self._to_plugin_layout(target), power).sum()

    def _to_plugin_layout(self, batch: Any) -> Tensor:
        if isinstance(batch, SparseRows):
            return batch.to_dense(*self.input_shape)
        return batch.movedim(-1, 1) if self.is_image else batch

    def _call_module(self, role: str, inputs: Tensor, shape: tuple[int, ...]) -> Tensor:
        """Return the output for `inputs`, which must have `shape` or be flat for each row."""
        plugin, expected = NETWORKS[self.name], (len(inputs), *shape)
        # A copy, since `view` requires contiguity and an in-place operation would alter the target.
        copy = inputs.clone(memory_format=torch.contiguous_format)
        output = plugin.call(getattr(self, role), copy)
        flat_shape = (len(inputs), math.prod(shape))
        if not isinstance(output, Tensor) or output.shape not in (expected, flat_shape):
            raise plugin.make_error(
                f"has a wrong output: its {role} must map shape {tuple(inputs.shape)} to"
                f" {expected}, got {_describe_value(output)}. latent_size is {self.latent_size}"
            )
        return output.reshape(expected)


def _describe_value(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_describe_value, value))})"
    return f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
