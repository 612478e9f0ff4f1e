"""Replace the noise in an image, tile by tile: interpolate, inpaint, and reduce JPEG artifacts."""

from itertools import product
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter, maximum_filter, minimum_filter, uniform_filter
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

from paretovae.data.images import Pixels
from paretovae.denoiser.classification import mask_noise
from paretovae.denoiser.detection import JPEG_TOLERANCE, LUMA_WEIGHTS, Mask, Noise, get_value_range
from paretovae.model import Autoencoder
from paretovae.networks.inpainting import (
    Inpainting,
    MaskedImages,
    blur_images,
    couple_channels,
    pad_edges,
)

type FloatPixels = NDArray[np.floating]  # in [0, 1], of shape (height, width, channels)

TILE_SIZE, TILE_MARGIN = 256, 16  # a tile fits in the cache; the margin prevents edge artifacts

# Test-time augmentation: each flip, with and without a transpose. It gains about 0.1 dB.
FLIP_AXES = ((), (-2, -1), (-1,), (-2,))
MAX_AUGMENTED_PIXELS = 24 * 10**6  # about ten seconds of inference

# Biharmonic interpolation.
TENSION = 0.5  # τ, which limits the overshoot at edges
ITERATIONS, COUPLED_ITERATIONS = 8, 24  # more iterations gain less than 0.05 dB
CHANNEL_COUPLING = 0.9  # chroma varies about a tenth as much as luma
COARSE_WEIGHT = 0.02  # of the next pyramid level, which dominates far from known pixels

# JPEG artifacts.
NEIGHBOR_FOOTPRINT = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], bool)
OUTLIER_THRESHOLD = 0.12  # a pixel this far outside its neighbors' range is attenuated noise
RINGING_SIGMA, RINGING_WINDOW = 0.9, 5  # of the high-pass filter, and of its energy estimate
MAX_RINGING = 0.06  # the amplitude at about quality 50; anything higher is text or texture
JPEG_BLOCK_WINDOW = 9  # compression spreads an impulse over its 8 × 8 block


def choose_view_count(pixel_count: int) -> int:
    """Return the number of augmented views to average, for `pixel_count` pixels in total."""
    return min(max(MAX_AUGMENTED_PIXELS // pixel_count, 1), 2 * len(FLIP_AXES))


@torch.no_grad()
def restore_image(
    pixels: Pixels, noise: Noise, model: Autoencoder | None, view_count: int = 1
) -> Pixels:
    """Return `pixels` with the noise inpainted by `model`, or only interpolated if it is None."""
    minimum, span = get_value_range(pixels)
    pixels, missing = mask_noise(pixels, noise)
    restored, (height, width, _) = pixels.copy(), pixels.shape
    for top, left in product(range(0, height, TILE_SIZE), range(0, width, TILE_SIZE)):
        bottom, right = top + TILE_SIZE, left + TILE_SIZE
        if not missing[top:bottom, left:right].any():
            continue
        top_margin, left_margin = min(top, TILE_MARGIN), min(left, TILE_MARGIN)
        window = np.s_[
            top - top_margin : bottom + TILE_MARGIN, left - left_margin : right + TILE_MARGIN
        ]
        noisy = (pixels[window].astype(np.float32) - minimum) / span
        tile = _inpaint_tile(noisy, missing[window], model, view_count)
        if noise.mode == "jpeg":
            tile = _reduce_jpeg_artifacts(noisy, tile, missing[window][..., 0], noise.fraction)
        tile = tile[top_margin : top_margin + TILE_SIZE, left_margin : left_margin + TILE_SIZE]
        restored[top:bottom, left:right] = (tile.clip(0, 1) * span + minimum).round()
    return restored


def interpolate_biharmonic(
    pixels: Tensor, missing: Tensor, coupling: Tensor | None = None
) -> MaskedImages:
    """Minimize ‖Δu‖² + τ‖∇u‖² over the missing pixels, by Chebyshev iteration.

    The arguments are the fields of `MaskedImages`. The values of missing pixels are ignored.
    """
    known = 1 - missing
    estimate = torch.lerp(pixels, _average_known_pixels(pixels * known, known), missing)

    # The eigenvalue interval of Δ² − τΔ to damp. The initial average handles lower eigenvalues.
    low, high = (1 + TENSION) * (1 if coupling is None else 1 - CHANNEL_COUPLING), 64 + 8 * TENSION
    center, radius = (high + low) / 2, (high - low) / 2
    ratio, step_size, momentum, step = radius / center, 1 / center, 0.0, torch.zeros_like(estimate)
    for _ in range(ITERATIONS if coupling is None else COUPLED_ITERATIONS):
        curvature = _apply_laplacian(estimate)
        gradient = _apply_laplacian(curvature).sub_(curvature, alpha=TENSION)
        gradient = couple_channels(gradient, coupling)
        estimate += step.mul_(momentum).addcmul_(gradient, missing, value=-step_size)
        next_ratio = 1 / (2 * center / radius - ratio)
        ratio, step_size, momentum = next_ratio, 2 * next_ratio / radius, ratio * next_ratio
    return MaskedImages(estimate, missing, coupling)


def _apply_laplacian(images: Tensor) -> Tensor:
    padded = pad_edges(images)
    total = padded[..., :-2, 1:-1] + padded[..., 2:, 1:-1]
    return total.add_(padded[..., 1:-1, :-2]).add_(padded[..., 1:-1, 2:]).sub_(images, alpha=4)


def _average_known_pixels(values: Tensor, weights: Tensor, is_finest: bool = True) -> Tensor:
    """Average the nearest known pixels at any distance, by normalized convolution on a pyramid."""
    height, width = values.shape[-2:]
    if max(height, width) == 1:
        return values / (weights + 1e-9)
    coarse = _average_known_pixels(
        avg_pool2d(values, 2, ceil_mode=True), avg_pool2d(weights, 2, ceil_mode=True), False
    )
    coarse = interpolate(coarse, scale_factor=2, mode="nearest" if is_finest else "bilinear")
    if is_finest:
        values, weights = blur_images(values), blur_images(weights)
    return values.add(coarse[..., :height, :width], alpha=COARSE_WEIGHT) / (weights + COARSE_WEIGHT)


def _inpaint_tile(
    noisy: FloatPixels, missing: Mask, model: Autoencoder | None, view_count: int
) -> FloatPixels:
    device = torch.device("cpu") if model is None else next(model.parameters()).device
    is_per_channel = missing.shape[2] > 1
    coupling = torch.full((1, 1, 1, 1), CHANNEL_COUPLING, device=device) if is_per_channel else None
    batch = interpolate_biharmonic(
        _make_batch(noisy, device), _make_batch(missing, device), coupling
    )
    output = batch.pixels if model is None else _average_views(model, batch, view_count)
    return output[0, :, : noisy.shape[0], : noisy.shape[1]].permute(1, 2, 0).cpu().numpy()


def _make_batch(tile: NDArray[np.generic], device: torch.device) -> Tensor:
    """Convert `tile` to a channels-first batch of one, padded to an even height and width."""
    batch = torch.from_numpy(np.moveaxis(tile, 2, 0).astype(np.float32, order="C"))[None]
    return pad(batch.to(device), (0, tile.shape[1] % 2, 0, tile.shape[0] % 2), "replicate")


def _average_views(model: Autoencoder, batch: MaskedImages, view_count: int) -> Tensor:
    network, total = cast(Inpainting, model.network), torch.zeros_like(batch.pixels)
    for axes, is_transposed in list(product(FLIP_AXES, (False, True)))[:view_count]:
        pixels, missing = (
            (tensor.mT if is_transposed else tensor).flip(axes).contiguous()
            for tensor in (batch.pixels, batch.missing)
        )
        output = network.inpaint(MaskedImages(pixels, missing, batch.coupling)).flip(axes)
        total += output.mT if is_transposed else output
    return total / view_count


def _reduce_jpeg_artifacts(
    noisy: FloatPixels, inpainted: FloatPixels, missing: Mask, noise_fraction: float
) -> FloatPixels:
    """Reduce the ringing and desaturation that compression caused near the `missing` pixels."""
    luma, chroma = _split_luma_chroma(inpainted)
    low = minimum_filter(luma, footprint=NEIGHBOR_FOOTPRINT)
    high = maximum_filter(luma, footprint=NEIGHBOR_FOOTPRINT)
    is_saturated = np.abs(luma - 0.5) > 0.5 - JPEG_TOLERANCE
    # On a saturated background, an outlier may be punctuation.
    is_document = uniform_filter(is_saturated.astype(np.float32), JPEG_BLOCK_WINDOW) > 0.5
    is_outlier = (luma < low - OUTLIER_THRESHOLD) | (luma > high + OUTLIER_THRESHOLD)
    luma = np.where(is_outlier & ~is_document, (low + high) / 2, luma)

    # Wiener filter. Most of an image is smooth, so the median energy at the noise is ringing.
    smooth = gaussian_filter(luma, RINGING_SIGMA)
    energy = uniform_filter((luma - smooth) ** 2, RINGING_WINDOW).clip(1e-9)
    ringing_energy = min(np.median(energy[missing]), MAX_RINGING**2)
    luma = smooth + (luma - smooth) * (1 - ringing_energy / energy).clip(0)

    # Chroma subsampling moves chroma from the neighbors to the noise. RGB clipping halves it.
    noise_chroma = np.abs(_split_luma_chroma(noisy)[1][missing]).sum()
    leakage = 2 * noise_chroma / (np.abs(chroma[missing]).sum() + 1e-9)
    gain = 1 + np.minimum(leakage, 1) * noise_fraction / (1 - noise_fraction)
    chroma = gaussian_filter(chroma, (1, 1, 0)) * gain

    is_near_noise = maximum_filter(missing, JPEG_BLOCK_WINDOW)[..., None]
    return np.where(is_near_noise, luma[..., None] + chroma, inpainted)


def _split_luma_chroma(pixels: FloatPixels) -> tuple[FloatPixels, FloatPixels]:
    luma = pixels[..., 0] if pixels.shape[2] == 1 else pixels @ LUMA_WEIGHTS
    return luma, pixels - luma[..., None]
