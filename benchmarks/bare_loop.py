"""A VAE training loop in plain torch: the baseline of the GPU timings."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn

from paretovae.networks.base import Network
from paretovae.networks.images import Convolutional
from paretovae.networks.sparse import Sparse


def to_plain_layers(network: Network) -> tuple[nn.Module, nn.Module]:
    """Convert `network` to equivalent dense, channels-first torch layers."""
    network = copy.deepcopy(network).to(memory_format=torch.contiguous_format)
    if isinstance(network, Sparse):
        first = make_linear(network.embedding.T, network.bias)
        last = make_linear(network.readout[:, :-1], network.readout[:, -1])
        return nn.Sequential(first, network.encoder), nn.Sequential(network.decoder, last)
    if isinstance(network, Convolutional):
        height, width, latent = network.map_shape
        return network.encoder, nn.Sequential(
            nn.Unflatten(1, (latent, height, width)), network.decoder
        )
    return network.encoder, network.decoder


def make_linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(*reversed(weight.shape))
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer


def make_input_transform(network: Network, noise: float) -> Callable[[Tensor], Tensor]:
    """Return the map from a batch to the encoder's input. `noise` is for channels-first images."""
    if not noise:
        return lambda x: x

    def add_noise(x: Tensor) -> Tensor:
        uniform = torch.rand_like(x[:, :1])
        noisy = x * (uniform >= noise) + (uniform < noise / 2)
        if not isinstance(network, Convolutional):
            return noisy
        return network.compute_input_features(noisy.movedim(1, -1)).movedim(-1, 1)

    return add_noise


def prepare_training(network: Network, data: Tensor, batch_size: int) -> Callable[[int], float]:
    """Return a function that trains for some steps, and synchronizes only for the last loss."""
    encoder, decoder = (module.to(data.device) for module in to_plain_layers(network))
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=0.0001)
    transform = make_input_transform(network, noise=0.5 if data.dim() == 4 else 0)

    def train_vae(steps: int) -> float:
        for _ in range(steps):
            x = data[torch.randint(len(data), (batch_size,), device=data.device)]
            loc, log_variance = encoder(transform(x)).flatten(1).chunk(2, 1)
            z = loc + (log_variance / 2).exp() * torch.randn_like(loc)
            divergence = (loc.square() + log_variance.exp() - 1 - log_variance).sum()
            loss = ((decoder(z) - x).square().sum() + divergence) / (2 * batch_size)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return loss.item()

    return train_vae
