"""The kernel-predicting network of `paretovae denoise`.

It predicts 3 × 3 filters for each pixel from the local edge structure, and these propagate known
pixels along edges into the missing ones. It does not have to learn color or contrast, so it trains
in about half a minute.
"""

from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from paretovae.distributions import abs_power
from paretovae.networks.base import Network
from paretovae.networks.convolutions import (
    apply_convolutions,
    chain_with_relus,
    flatten_latent_maps,
)
from paretovae.settings import Architecture

FEATURE_COUNT = 8  # see `_extract_features`
BASIS_SIZE = 12  # each pixel's filters are a linear combination of this many basis filters
FILTER_SCALE = 0.1  # a typical filter weight is about 1/8
# Each step widens the receptive field. Twice as many steps gain less than 0.1 dB.
DIFFUSION_STEPS, CURVATURE_STEPS, MOMENTUM = 6, 2, 0.7
LAPLACIAN = (0.05, 0.1, 0.05, 0.1, -0.6, 0.1, 0.05, 0.1, 0.05)


class MaskedImages(NamedTuple):
    """Images whose missing pixels contain an initial estimate.

    Attributes:
        pixels: in [0, 1], of shape (batch, channels, height, width).
        missing: 1 for a missing pixel and 0 otherwise, with one channel or one for each color.
        coupling: for per-channel masks, how strongly a missing channel follows the known ones; in
            [0, 1], of shape (batch, 1, 1, 1).
    """

    pixels: Tensor
    missing: Tensor
    coupling: Tensor | None


class InpaintingTarget(NamedTuple):
    """The `inputs` to inpaint, the true `pixels`, and each pixel's weight in the loss."""

    inputs: MaskedImages
    pixels: Tensor
    weights: Tensor


class Inpainting(Network):
    """Encodes `MaskedImages` of any even size at half resolution, and decodes per-pixel filters."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        height, width, _ = architecture.shape
        hidden, latent = architecture.hidden, architecture.latent
        self.map_shape = (height // 2, width // 2, latent)
        self.latent_size = height * width * latent // 4
        self.encoder = nn.Sequential(
            nn.Conv2d(FEATURE_COUNT, hidden[0], 4, stride=2, padding=1),
            *(ResidualBlock(hidden[0], channels) for channels in hidden[1:]),
            nn.Conv2d(hidden[0], 2 * latent, 1),
        )
        self.decoder = nn.Sequential(nn.Conv2d(latent, 4 * BASIS_SIZE, 3, padding=1), nn.ReLU(True))
        # Initialized near zero, so that training starts from the biharmonic interpolation.
        self.basis = nn.Parameter(0.02 * torch.randn(3, 9, BASIS_SIZE))
        self.filter_bias: Tensor  # D = 0, C = Δ and R = −Δ, which is a biharmonic step
        filter_bias = torch.outer(torch.tensor([0.0, 1.0, -1.0]), torch.tensor(LAPLACIAN))
        self.register_buffer("filter_bias", filter_bias.view(-1, 1), persistent=False)
        self.to(memory_format=torch.channels_last)

    def encode(self, batch: MaskedImages) -> Tensor:
        return flatten_latent_maps(apply_convolutions(self.encoder, _extract_features(batch)))

    def decode(self, latent: Tensor) -> Tensor:
        return self._predict_filters(latent.unflatten(1, self.map_shape))

    def inpaint(self, batch: MaskedImages) -> Tensor:
        """Fill the missing pixels deterministically, from the location of the posterior."""
        location = apply_convolutions(self.encoder, _extract_features(batch)).chunk(2, -1)[0]
        return _propagate_pixels(batch, self._predict_filters(location))

    def compute_error(self, latent: Tensor, target: InpaintingTarget, power: int) -> Tensor:
        residuals = _propagate_pixels(target.inputs, self.decode(latent)) - target.pixels
        return (abs_power(residuals, power) * target.weights).sum()

    def _predict_filters(self, latent_map: Tensor) -> Tensor:
        """Return D, C and R of `_propagate_pixels`, in the shape (batch, 27, height, width)."""
        batch_size, height, width, _ = latent_map.shape
        coefficients = apply_convolutions(self.decoder, latent_map).unflatten(
            -1, (2, 2, BASIS_SIZE)
        )
        coefficients = coefficients.permute(0, 5, 1, 3, 2, 4).reshape(batch_size, BASIS_SIZE, -1)
        diffusion, curvature, correction = FILTER_SCALE * self.basis
        # D and C sum to zero, so a constant region is a fixed point.
        basis = torch.cat([_enforce_zero_sum(diffusion), _enforce_zero_sum(curvature), correction])
        filters = torch.baddbmm(self.filter_bias, basis.expand(batch_size, -1, -1), coefficients)
        return filters.unflatten(2, (2 * height, 2 * width))


class ResidualBlock(nn.Module):
    def __init__(self, channels: int, hidden_channels: int) -> None:
        super().__init__()
        self.layers = chain_with_relus(
            nn.Conv2d(channels, hidden_channels, 3, padding=1),
            nn.Conv2d(hidden_channels, channels, 3, padding=1),
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layers(features)


def _extract_features(batch: MaskedImages) -> Tensor:
    """Return the encoder's input, channels last. Each feature is of order 1 at any contrast."""
    pixels, padded = batch.pixels, pad_edges(batch.pixels)
    dx = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    dy = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    xx, yy, xy = (dx * dx).mean(1), (dy * dy).mean(1), (dx * dy).mean(1)
    # The structure tensor: its axial and diagonal anisotropy, and its trace.
    axial, diagonal, energy = blur_images(torch.stack([xx - yy, 2 * xy, xx + yy], 1)).unbind(1)
    energy = energy + 1e-4
    high_pass = pixels - blur_images(pixels)
    contrast = blur_images(blur_images(high_pass.abs().mean(1, keepdim=True)))[:, 0] + 0.01
    features = [
        1 - 2 * batch.missing.mean(1),
        high_pass.mean(1) / contrast,
        dx.mean(1) * energy.rsqrt(),
        dy.mean(1) * energy.rsqrt(),
        1.5 * axial / energy,
        1.5 * diagonal / energy,
        0.4 * energy.log() + 2,
        0.5 * contrast.log() + 1.7,
    ]
    return torch.stack(features, 1).permute(0, 2, 3, 1).contiguous()


def _propagate_pixels(batch: MaskedImages, filters: Tensor) -> Tensor:
    """Update the missing pixels by anisotropic diffusion, and then correct the curvature.

    The first stage iterates u ← u + D·u, and the second u ← u + R·C·u with momentum.
    """
    pixels, missing, coupling = batch
    diffusion, curvature, correction = filters.split(9, 1)
    for _ in range(DIFFUSION_STEPS):
        update = apply_local_filters(pixels, diffusion)
        pixels = pixels.addcmul(couple_channels(update, coupling), missing)
    velocity = torch.zeros_like(pixels)
    for _ in range(CURVATURE_STEPS):
        update = apply_local_filters(apply_local_filters(pixels, curvature), correction)
        velocity = couple_channels(update, coupling).add(velocity, alpha=MOMENTUM)
        pixels = pixels.addcmul(velocity, missing)
    return pixels


def couple_channels(update: Tensor, coupling: Tensor | None) -> Tensor:
    """Attenuate the channel mean of `update`, which would blur detail that known channels have."""
    return update if coupling is None else update - coupling * update.mean(1, keepdim=True)


def pad_edges(images: Tensor) -> Tensor:
    return pad(images, (1, 1, 1, 1), "replicate")


def blur_images(images: Tensor) -> Tensor:
    """Apply the 3 × 3 binomial filter."""
    sums = pad_edges(images)
    for _ in range(2):
        sums = sums[..., 1:, :] + sums[..., :-1, :]
        sums = sums[..., 1:] + sums[..., :-1]
    return sums.div_(16)


def apply_local_filters(images: Tensor, filters: Tensor) -> Tensor:
    """Apply a separate filter at each pixel. `filters` has the shape (batch, 9, height, width)."""
    return _LocalFilter.apply(pad_edges(images), filters)


def _enforce_zero_sum(weights: Tensor) -> Tensor:
    """Replace the center of nine `weights` by the negative sum of the others."""
    before, after = weights[:4], weights[5:]
    return torch.cat([before, -(before + after).sum(0, keepdim=True), after])


def _get_shifted_views(padded: Tensor) -> list[Tensor]:
    height, width = padded.shape[-2] - 2, padded.shape[-1] - 2
    offsets = product(range(3), repeat=2)
    return [padded[..., top : top + height, left : left + width] for top, left in offsets]


class _LocalFilter(torch.autograd.Function):
    """Has a custom backward pass, because autograd allocates a full gradient for each slice."""

    @staticmethod
    def forward(context: Any, padded: Tensor, filters: Tensor) -> Tensor:
        context.save_for_backward(padded, filters)
        (view, weight), *rest = zip(_get_shifted_views(padded), filters.split(1, 1), strict=True)
        total = view * weight
        for view, weight in rest:
            total.addcmul_(view, weight)
        return total

    @staticmethod
    def backward(context: Any, grad_output: Tensor) -> tuple[Tensor, Tensor]:
        padded, filters = context.saved_tensors
        grad_padded, grad_filters = torch.zeros_like(padded), torch.empty_like(filters)
        for view, weight in zip(_get_shifted_views(grad_padded), filters.split(1, 1), strict=True):
            view.addcmul_(grad_output, weight)
        for view, grad_weight in zip(
            _get_shifted_views(padded), grad_filters.unbind(1), strict=True
        ):
            torch.sum(grad_output * view, 1, out=grad_weight)
        return grad_padded, grad_filters
