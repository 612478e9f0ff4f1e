"""The interface between the model and a network."""

from typing import Any

from torch import Tensor, nn

from paretovae.distributions import abs_power
from paretovae.errors import InputError


class Network(nn.Module):
    """Encodes a batch to (rows, 2m) locations and log-scales, and decodes (rows, m) latents."""

    latent_size: int
    encoder: nn.Module
    decoder: nn.Module

    def encode(self, batch: Any) -> Tensor:
        return self.encoder(batch)

    def decode(self, latent: Tensor) -> Tensor:
        return self.decoder(latent)

    def compute_error(self, latent: Tensor, target: Any, power: int) -> Tensor:
        """‖x − μ_θ(z)‖_r^r, summed over the batch."""
        output = self.decode(latent)
        if target.shape != output.shape:
            raise InputError(
                f"target must have shape {tuple(output.shape)}, got {tuple(target.shape)}"
            )
        return abs_power(output - target, power).sum()
