"""A Wasserstein autoencoder (Tolstikhin et al., 2018), a residual network, and a metric."""

import numpy as np
import torch
from torch import nn

from paretovae import register_metric, register_network, register_regulariser


@register_regulariser("wae")
def compute_mmd(z, q, prior):
    """The unbiased MMD² between the latents and the prior, with an inverse multiquadric kernel."""
    count, size = z.shape
    points = torch.cat([z, prior.sample((count,))])
    kernel = 2 * size / (2 * size + torch.cdist(points, points).square())
    within = kernel[:count, :count].sum() + kernel[count:, count:].sum() - kernel.trace()
    return within / max(count * (count - 1), 1) - 2 * kernel[:count, count:].mean()


class ResidualBlock(nn.Module):
    def __init__(self, channels):
        super().__init__()
        first, second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))
        self.branch = nn.Sequential(nn.ReLU(), first, nn.ReLU(), second)

    def forward(self, x):
        return x + self.branch(x)


@register_network("resnet")
def build_resnet(input_shape, latent_size):
    channels, height, width = input_shape
    map_shape, map_size = (32, height // 8, width // 8), 32 * height * width // 64
    encoder = nn.Sequential(
        nn.Conv2d(channels, 16, 4, stride=4),
        ResidualBlock(16),
        nn.Conv2d(16, 32, 4, stride=2, padding=1),
        ResidualBlock(32),
        nn.Flatten(),
        nn.Linear(map_size, 2 * latent_size),
    )
    decoder = nn.Sequential(
        nn.Linear(latent_size, map_size),
        nn.Unflatten(1, map_shape),
        ResidualBlock(32),
        nn.ConvTranspose2d(32, 16, 4, stride=2, padding=1),
        ResidualBlock(16),
        nn.ConvTranspose2d(16, channels, 4, stride=4),
    )
    return encoder, decoder


@register_metric("max_error", higher_is_better=False)
def compute_max_error(data, reconstruction):
    """The largest absolute error of each example, averaged over the examples."""
    return np.abs(data - reconstruction).reshape(len(data), -1).max(1).mean()
