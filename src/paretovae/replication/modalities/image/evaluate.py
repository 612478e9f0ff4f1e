"""Score denoised held-out images against the clean ones, for models and for classical filters."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from paretovae.metrics.images import psnr, ssim
from paretovae.registry import register_metric
from paretovae.replication.modalities.registered_metrics import compute_metrics
from paretovae.replication.modalities.splits import Images, load_array, load_noisy_images
from paretovae.replication.runs import Options, Splits

TUNING_IMAGE_COUNT = 300
FILL_SIGMA = 0.6  # of the Gaussian kernel, in pixels

register_metric("psnr", higher_is_better=True)(psnr)
register_metric("ssim", higher_is_better=True)(ssim)


def score_outputs(
    splits: Splits,
    split: str,
    directory: Path,
    metrics: Collection[str],
    options: Options,
    seed: int,
) -> dict[str, float]:
    output = np.load(directory / "output.npy", mmap_mode="r")
    return _score_images(load_array(splits, split), output, metrics, options)


def score_controls(
    splits: Splits, metrics: Collection[str], options: Options, seed: int
) -> dict[str, dict[str, Any]]:
    """Score the noisy input, the mean image, a tuned median filter and `fill_impulses`."""
    clean, noisy = load_array(splits, "test"), load_noisy_images(splits, "test")
    mean = np.broadcast_to(load_array(splits, "train").mean(0) / 255, clean.shape)
    size = _tune_median_filter(splits, options["median_sides"])
    controls = {
        "noisy_input": ("Noisy input", noisy),
        "mean_image": ("Mean image", mean),
        "median_filter": (f"Median filter {size} × {size}", apply_median_filter(noisy, size)),
    }
    if splits.noise and splits.noise.kind == "salt_and_pepper":
        controls["fill"] = ("Fill from neighbours", fill_impulses(noisy))
    return {
        name: {"label": label, **_score_images(clean, output, metrics, options)}
        for name, (label, output) in controls.items()
    }


def apply_median_filter(images: Images, size: int) -> Images:
    """Equals SciPy's filter with reflected edges; NumPy's vectorized sort makes it faster."""
    filtered, radius = np.empty(images.shape, np.uint8), size // 2
    for index, image in enumerate(images):
        padded = np.pad(image, [(radius, radius), (radius, radius), (0, 0)], "symmetric")
        windows = sliding_window_view(padded.astype(np.int32), (size, size), (0, 1))
        filtered[index] = np.sort(windows.reshape(*image.shape, -1))[..., size * size // 2]
    return filtered


def fill_impulses(images: Images) -> Images:
    """Replace each black or white pixel with a Gaussian-weighted mean of its intact neighbours.

    This suits photographs. A pixel with no intact neighbour within a radius of 3, as on a blank
    page, gets the median of its 7 × 7 window.
    """
    from scipy.ndimage import gaussian_filter  # slow to import, and only the controls need it

    filled = apply_median_filter(images, 7)
    for image, result in zip(images, filled, strict=True):
        intact = ~((image == 0).all(-1, keepdims=True) | (image == 255).all(-1, keepdims=True))
        terms = np.dstack([image * intact, intact]).astype(np.float64)
        sums = gaussian_filter(terms, FILL_SIGMA, radius=3, axes=(0, 1))
        has_neighbour = sums[..., -1] > 0
        result[has_neighbour] = np.rint(sums[has_neighbour, :-1] / sums[has_neighbour, -1:])
        np.copyto(result, image, where=intact)
    return filled


def _tune_median_filter(splits: Splits, sizes: list[int]) -> int:
    """Return the window size with the highest PSNR on a subsample of the validation split."""
    clean, noisy = load_array(splits, "validation"), load_noisy_images(splits, "validation")
    step = max(1, len(clean) // TUNING_IMAGE_COUNT)
    return max(
        sizes, key=lambda size: psnr(clean[::step], apply_median_filter(noisy[::step], size))
    )


def _score_images(
    clean: Images, output: NDArray[Any], metrics: Collection[str], options: Options
) -> dict[str, float]:
    return compute_metrics(metrics, lambda: (clean, output), options)
