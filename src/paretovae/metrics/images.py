"""PSNR and SSIM of a stack of images, computed per image and then averaged."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray

from paretovae._support.arrays import to_real_array
from paretovae.errors import InputError

Pixels = NDArray[np.floating]

BLOCK_PIXELS = 2**15  # images are scored in blocks that stay in the cache
WINDOW_SIZE, WINDOW_SIGMA = 11, 1.5
TILE_SIZE = 64
MAX_MAGNITUDE = 8  # a float output may overshoot 1, but one on a 0 to 255 scale is rejected
C1, C2 = 0.01**2, 0.03**2


def psnr(truth: ArrayLike, output: ArrayLike) -> float:
    """The mean of −10·log₁₀(mean squared error) in dB. It is infinite if any image is exact.

    Args:
        truth: a stack (images, height, width[, channels]), as uint8 or as floats in [0, 1].
        output: a stack of the same shape, in either dtype.

    Returns:
        The mean over the images, in dB.

    Examples:
        >>> round(psnr(np.zeros((1, 4, 4)), np.full((1, 4, 4), 0.1)), 3)
        20.0
    """
    errors = [
        np.square(x - y).mean((1, 2, 3), dtype=np.float64)
        for x, y in _iterate_blocks(truth, output)
    ]
    with np.errstate(divide="ignore"):
        return float(np.mean(-10 * np.log10(np.concatenate(errors))))


def ssim(truth: ArrayLike, output: ArrayLike) -> float:
    """The structural similarity of Wang et al. (2004), in their 11 × 11 Gaussian window.

    SSIM = (2μ_x μ_y + C₁)(2σ_xy + C₂) / ((μ_x² + μ_y² + C₁)(σ_x² + σ_y² + C₂))

    Args:
        truth: a stack (images, height, width[, channels]), as uint8 or as floats in [0, 1].
        output: a stack of the same shape, in either dtype.

    Returns:
        The mean over all windows, channels and images. Equal images score 1.

    Examples:
        >>> round(ssim(np.zeros((1, 28, 28)), np.full((1, 28, 28), 0.1)), 4)
        0.0099
    """
    offsets = (
        np.arange(TILE_SIZE + WINDOW_SIZE - 1) - np.arange(TILE_SIZE)[:, None] - WINDOW_SIZE // 2
    )
    blur_matrix = np.exp(-0.5 * (offsets / WINDOW_SIGMA) ** 2) * (
        np.abs(offsets) <= WINDOW_SIZE // 2
    )
    blur_matrix = (blur_matrix / blur_matrix.sum(1, keepdims=True)).astype(np.float32)

    total, window_count = 0.0, 0
    for x, y in _iterate_blocks(truth, output):
        height, width = x.shape[-2:]
        if min(height, width) < WINDOW_SIZE:
            raise InputError(
                f"truth and output must be channels-last images of at least {WINDOW_SIZE}"
                f" pixels per side, got {height} × {width}"
            )
        for top, left in product(
            *(range(0, side - WINDOW_SIZE + 1, TILE_SIZE) for side in (height, width))
        ):
            tile = np.s_[..., top : top + blur_matrix.shape[1], left : left + blur_matrix.shape[1]]
            similarity = _compute_ssim_map(
                np.ascontiguousarray(x[tile]), np.ascontiguousarray(y[tile]), blur_matrix
            )
            total += similarity.sum(dtype=np.float64)
            window_count += similarity.size
    return float(total / window_count)


def _compute_ssim_map(x: Pixels, y: Pixels, blur_matrix: Pixels) -> Pixels:
    """SSIM of every valid window. The separable blur is two products with `blur_matrix`."""
    height, width = x.shape[-2:]
    vertical = blur_matrix[: height - WINDOW_SIZE + 1, :height]
    horizontal = blur_matrix[: width - WINDOW_SIZE + 1, :width].T

    def apply_blur(values: Pixels) -> Pixels:
        return vertical @ (values.reshape(-1, width) @ horizontal).reshape(
            -1, height, horizontal.shape[1]
        )

    mean_x, mean_y = apply_blur(x), apply_blur(y)
    # With d = x − y: 2μ_x μ_y = μ_x² + μ_y² − μ_d², and 2σ_xy = σ_x² + σ_y² − σ_d².
    squared_means, squared_mean_difference = mean_x**2 + mean_y**2, (mean_x - mean_y) ** 2
    luminance = 1 - squared_mean_difference / (squared_means + C1)
    variances = apply_blur(x * x + y * y) - squared_means + C2
    return luminance * (1 - (apply_blur((x - y) ** 2) - squared_mean_difference) / variances)


def _iterate_blocks(truth: ArrayLike, output: ArrayLike) -> Iterator[tuple[Pixels, Pixels]]:
    x, y = _to_image_stack(truth, "truth"), _to_image_stack(output, "output")
    if x.shape != y.shape:
        raise InputError(f"truth and output must have the same shape, got {x.shape} and {y.shape}")
    block_size = max(1, BLOCK_PIXELS // x[0].size)
    for start in range(0, len(x), block_size):
        block = slice(start, start + block_size)
        yield _to_planes(x[block], "truth"), _to_planes(y[block], "output")


def _to_image_stack(values: ArrayLike, name: str) -> NDArray[np.generic]:
    images = to_real_array(values, name)
    # A 3-D array whose last dimension is 1 or 3 is a single image, and would be scored by row.
    is_stack = images.ndim == 4 or (images.ndim == 3 and images.shape[2] not in (1, 3))
    if not is_stack or images.size == 0:
        raise InputError(
            f"{name} must be a non-empty stack (images, height, width[, channels]),"
            f" got shape {images.shape}. For one image, pass image[None]"
        )
    if images.dtype.kind in "iu" and images.dtype != np.uint8:
        raise InputError(
            f"{name} must be uint8 or floating-point, got {images.dtype}, whose white level is"
            " unknown. Divide it by its white level"
        )
    return images


def _to_planes(images: NDArray[np.generic], name: str) -> Pixels:
    """Convert to float32 (images, channels, height, width), with white at 1."""
    planes = np.moveaxis(images.reshape(*images.shape[:3], -1), -1, 1).astype(np.float32, order="C")
    if images.dtype == np.uint8:
        planes /= 255
    elif not (magnitude := np.abs(planes).max()) <= MAX_MAGNITUDE:
        raise InputError(
            f"{name} must be uint8, or finite with black at 0 and white at 1, got {magnitude:g}"
        )
    return planes
