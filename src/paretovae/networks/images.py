"""Convolutional networks for images (rows, height, width, channels) in [0, 1]."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from paretovae.networks.base import Network
from paretovae.networks.convolutions import (
    apply_convolutions,
    apply_in_mixed_precision,
    chain_with_relus,
    flatten_latent_maps,
)
from paretovae.settings import Architecture


class Convolutional(Network):
    """A convolutional autoencoder whose latent map is downsampled by 8."""

    stride = 8

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        (height, width, _), latent_channels = architecture.shape, architecture.latent
        self.map_shape = (height // self.stride, width // self.stride, latent_channels)
        self.latent_size = height * width * latent_channels // self.stride**2
        self.encoder, self.decoder = self._build_encoder_and_decoder(architecture)
        self.to(memory_format=torch.channels_last)

    def _build_encoder_and_decoder(self, architecture: Architecture) -> tuple[nn.Module, nn.Module]:
        channels, latent_channels = architecture.shape[-1], architecture.latent
        _, second_width, third_width = architecture.hidden
        return chain_with_relus(
            *self._build_stem(architecture),
            nn.Conv2d(second_width, third_width, 4, stride=2, padding=1),
            nn.Conv2d(third_width, 2 * latent_channels, 3, padding=1),
        ), chain_with_relus(
            nn.Conv2d(latent_channels, third_width, 3, padding=1),
            nn.ConvTranspose2d(third_width, second_width, 4, stride=2, padding=1),
            nn.Conv2d(second_width, 16 * channels, 3, padding=1),
        ).append(nn.PixelShuffle(4))

    def _build_stem(self, architecture: Architecture) -> list[nn.Module]:
        """The encoder's first two convolutions, which downsample by 4."""
        feature_count = self.count_input_features(architecture.shape[-1])
        first_width, second_width, _ = architecture.hidden
        return [
            nn.Conv2d(feature_count, first_width, 2, stride=2),
            nn.Conv2d(first_width, second_width, 4, stride=2, padding=1),
        ]

    def count_input_features(self, channels: int) -> int:
        return channels

    def compute_input_features(self, batch: Tensor) -> Tensor:
        """The input channels of the first convolution."""
        return 2 * batch - 1

    def encode(self, batch: Tensor) -> Tensor:
        return flatten_latent_maps(
            apply_convolutions(self.encoder, self.compute_input_features(batch))
        )

    def decode(self, latent: Tensor) -> Tensor:
        output = apply_convolutions(self.decoder, latent.unflatten(1, self.map_shape)) + 0.5
        # Clip the value but not its gradient. A sigmoid saturates on black-and-white images, and
        # the ℓ1 model then converges to a constant output.
        output.detach().clamp_(0, 1)
        return output


class Polynomial(Convolutional):
    """Adds the square and the cube of each value as input channels.

    A linear first layer averages a pixel with its neighbors before any nonlinearity can suppress
    it. These channels let it learn a weight for each pixel as a function of its value.
    """

    def count_input_features(self, channels: int) -> int:
        return 3 * channels

    def compute_input_features(self, batch: Tensor) -> Tensor:
        """The Chebyshev polynomials x, 2x² − 1 and 4x³ − 3x, which all span −1 to 1."""
        x = super().compute_input_features(batch)
        square = x * x
        return torch.cat([x, 2 * square - 1, x * (4 * square - 3)], -1)


class Flagged(Convolutional):
    """Adds a mask of the pixels that are neither black nor white, and so are not impulse noise."""

    def count_input_features(self, channels: int) -> int:
        return channels + 1

    def compute_input_features(self, batch: Tensor) -> Tensor:
        colors = super().compute_input_features(batch)
        return torch.cat([colors, (colors.abs() < 1).any(-1, keepdim=True)], -1)


class FineConvolutional(Convolutional):
    """A variant whose latent map is downsampled by 4."""

    stride = 4

    def _build_encoder_and_decoder(self, architecture: Architecture) -> tuple[nn.Module, nn.Module]:
        channels, latent_channels = architecture.shape[-1], architecture.latent
        _, second_width, third_width = architecture.hidden
        return chain_with_relus(
            *self._build_stem(architecture),
            nn.Conv2d(second_width, third_width, 3, padding=1),
            nn.Conv2d(third_width, 2 * latent_channels, 1),
        ), chain_with_relus(
            nn.Conv2d(latent_channels, third_width, 3, padding=1),
            nn.Conv2d(third_width, 16 * channels, 3, padding=1),
        ).append(nn.PixelShuffle(4))


class Unsqueezed(Flagged, FineConvolutional):
    """With 16 latent channels per color channel, its latent map is not a bottleneck."""


class Weighted(FineConvolutional):
    """Learns a confidence t for each color, and encodes the confidence-weighted local mean.

        t = sigmoid(a·x + b·(2x² − 1) + c)        mean = blur(t·x) / blur(t)

    This is the normalized convolution of Knutsson and Westin (1993). The confidence is initialized
    to 1/2 for all colors, so it encodes no assumption about the noise.
    """

    # The gain lets the confidence saturate within a short training. At 8, with an uncentered x²,
    # some seeds converged on the wrong pixels before the later layers had been trained.
    GAIN = 3.0
    MIN_CONFIDENCE = 0.01  # added to a neighborhood's confidence, to keep the quotient finite
    blur: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        channels = architecture.shape[-1]
        self.trust = nn.Linear(2 * channels, 1)  # the attribute name is a saved state_dict key
        for weights in self.trust.parameters():
            nn.init.zeros_(weights)
        taps = torch.tensor([0.25, 1, 0.25])
        self.register_buffer("blur", taps.outer(taps).repeat(channels + 1, 1, 1, 1), False)

    def count_input_features(self, channels: int) -> int:
        return channels + 1

    def compute_input_features(self, batch: Tensor) -> Tensor:
        x = super().compute_input_features(batch)
        confidence = torch.sigmoid(self.GAIN * self.trust(torch.cat([x, 2 * x * x - 1], -1)))
        terms = torch.cat([confidence * x, confidence], -1).permute(0, 3, 1, 2)
        sums = nn.functional.conv2d(terms, self.blur, padding=1, groups=len(self.blur))
        values, weights = sums.permute(0, 2, 3, 1).split([x.shape[-1], 1], -1)
        return torch.cat([values / (weights + self.MIN_CONFIDENCE), 2 * confidence - 1], -1)


class Flat(Network):
    """One stride-2 convolution with batch norm per hidden width, and a flat latent.

    The decoder mirrors the encoder, and ends in a sigmoid.
    """

    activation: type[nn.LeakyReLU | nn.ReLU] = nn.LeakyReLU

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        (height, width, channels), hidden = architecture.shape, architecture.hidden
        self.latent_size = architecture.latent
        map_shape = (hidden[-1], height >> len(hidden), width >> len(hidden))
        downsampling = [
            nn.Conv2d(a, b, 3, stride=2, padding=1) for a, b in pairwise([channels, *hidden])
        ]
        upsampling = [_build_upsampling(a, b) for a, b in pairwise(reversed(hidden))]
        output_layers = self._build_output_layers(hidden[0], channels)
        self.encoder = nn.Sequential(
            *map(self._build_block, downsampling),
            nn.Flatten(),
            nn.Linear(math.prod(map_shape), 2 * self.latent_size),
        )
        self.decoder = nn.Sequential(
            self._build_projection(math.prod(map_shape)),
            nn.Unflatten(1, map_shape),
            *map(self._build_block, upsampling),
            *output_layers,
        )
        self.to(memory_format=torch.channels_last)

    def _build_block(self, layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Module:
        batch_norm = nn.BatchNorm2d(layer.out_channels)
        return nn.Sequential(layer, batch_norm, self.activation(inplace=True))

    def _build_projection(self, feature_count: int) -> nn.Module:
        return nn.Linear(self.latent_size, feature_count)

    def _build_output_layers(self, width: int, channels: int) -> list[nn.Module]:
        return [_build_upsampling(width, channels)]

    def encode(self, batch: Tensor) -> Tensor:
        return apply_in_mixed_precision(self.encoder, batch.permute(0, 3, 1, 2))

    def decode(self, latent: Tensor) -> Tensor:
        # The sigmoid is in float32, since bfloat16 cannot resolve 8-bit levels near 1.
        return apply_in_mixed_precision(self.decoder, latent).sigmoid().permute(0, 2, 3, 1)


class T3vaeNetwork(Flat):
    """The image network of t³VAE (Mincheol2/t3VAE, commit ea4fa08), at any widths.

    Unlike `Flat`, it uses ReLU, also after the latent's projection, and its last upsampling keeps
    the width, so that one more convolution runs at full resolution.
    """

    activation = nn.ReLU

    def _build_projection(self, feature_count: int) -> nn.Module:
        return nn.Sequential(super()._build_projection(feature_count), nn.ReLU(inplace=True))

    def _build_output_layers(self, width: int, channels: int) -> list[nn.Module]:
        return [
            self._build_block(_build_upsampling(width, width)),
            nn.ConvTranspose2d(width, channels, 3, padding=1),
        ]


def _build_upsampling(in_channels: int, out_channels: int) -> nn.ConvTranspose2d:
    return nn.ConvTranspose2d(in_channels, out_channels, 3, stride=2, padding=1, output_padding=1)


class LegacyInpainting(Network):
    """The denoiser network of format 1, kept so that saved models load. It is no longer trained.

    It maps three input channels per color to a correction of an initial estimate.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        height, width, channels = architecture.shape
        (hidden,), latent_channels = architecture.hidden, architecture.latent
        self.map_shape = (height // 2, width // 2, latent_channels)
        self.latent_size = height * width * latent_channels // 4
        self.encoder = chain_with_relus(
            nn.Conv2d(3 * channels, hidden, 4, stride=2, padding=1),
            nn.Conv2d(hidden, hidden, 3, padding=1),
            nn.Conv2d(hidden, 2 * latent_channels, 1),
        )
        self.decoder = chain_with_relus(
            nn.Conv2d(latent_channels, hidden, 3, padding=1), nn.Conv2d(hidden, 4 * channels, 1)
        ).append(nn.PixelShuffle(2))

    def encode(self, batch: Tensor) -> Tensor:
        return flatten_latent_maps(apply_convolutions(self.encoder, batch))

    def decode(self, latent: Tensor) -> Tensor:
        return 0.1 * apply_convolutions(self.decoder, latent.unflatten(1, self.map_shape))
