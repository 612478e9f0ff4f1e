"""Classify each black or white pixel as noise or as image content.

If a fraction π of the pixels in some context are white in the clean image, then
q = salt + (1 − salt − pepper)·π of them are white in the noisy image. Counting q gives π, and
Bayes' rule gives the more probable cause, as in the discrete universal denoiser (DUDE).
"""

from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from paretovae.data.images import Pixels
from paretovae.denoiser.detection import (
    BLACK,
    WHITE,
    Mask,
    Noise,
    Plane,
    quantize_planes,
    sum_neighbors,
)

type Probabilities = NDArray[np.floating]

TILE_SIZE = 1024  # tiles are classified independently, which bounds the memory
Z_THRESHOLD = 3  # standard errors by which q must exceed the noise fraction for π > 0

# Coarse contexts: a regression score from window means, and the mean unsaturated intensity.
WINDOW_RADII, SCORE_BIN_COUNT = (1, 2, 5), 12
INTENSITY_BIN_EDGES = (1, 16, 64, 192, 240)  # the first bin: no unsaturated neighbor
REGRESSION_SAMPLE_SIZE = 10_000

# Fine contexts: each offset and its negation split the contexts further, nearest first.
NEIGHBOR_OFFSETS = (
    (0, 1),
    (1, 0),
    (1, 1),
    (1, -1),
    (0, 2),
    (2, 0),
    (1, 2),
    (2, 1),
    (1, -2),
    (2, -1),
)
SPLIT_VARIANCE = 0.12  # the fraction of π(1 − π) that one split is expected to explain

# In a document, a removed stroke pixel is a worse error than a retained noise pixel.
MIN_STROKE_NOISE_ODDS = 8
MIN_BACKGROUND_FRACTION, MIN_STROKE_FRACTION = 0.5, 0.1  # of the tile, and of its foreground


class MaskedPixels(NamedTuple):
    """An image whose salt on black and pepper on white are corrected, and the pixels to inpaint.

    `missing` has one channel, or one for each color if the noise is per channel.
    """

    pixels: Pixels
    missing: Mask


def mask_noise(pixels: Pixels, noise: Noise) -> MaskedPixels:
    planes = quantize_planes(pixels, noise.mode)
    plane_count, height, width = planes.shape
    missing, inverted = np.zeros((2, *planes.shape), bool)
    for tile in product(range(plane_count), _split_axis(height), _split_axis(width)):
        missing[tile], inverted[tile] = _classify_tile(planes[tile], noise)
    missing, inverted = np.moveaxis(missing, 0, 2), np.moveaxis(inverted, 0, 2)
    if noise.mode == "jpeg":  # saturation is only approximate, so inversion would be inexact
        return MaskedPixels(pixels, missing | inverted)
    if inverted.any():
        pixels = np.where(inverted, pixels.max() - pixels + pixels.min(), pixels)
    return MaskedPixels(pixels, missing)


def _split_axis(size: int) -> list[slice]:
    boundaries = np.linspace(0, size, -(-size // TILE_SIZE) + 1).astype(int)
    return [slice(start, stop) for start, stop in pairwise(boundaries)]


def _classify_tile(plane: Plane, noise: Noise) -> tuple[Mask, Mask]:
    """Return two masks of noise: over an unsaturated value, and over the opposite extreme."""
    is_white, is_black = plane == WHITE, plane == BLACK
    white_prior = _estimate_prior(plane, is_white, noise.salt, noise.fraction)
    black_prior = _estimate_prior(plane, is_black, noise.pepper, noise.fraction)
    is_binary = (is_white | is_black).all()
    if is_binary:  # the two priors sum to 1
        white_prior = (white_prior + 1 - black_prior) / 2
        black_prior = 1 - white_prior

    corrupted, inverted = np.zeros((2, *plane.shape), bool)
    for observed, prior, opposite_prior, fraction, opposite_fraction in (
        (is_white, white_prior, black_prior, noise.salt, noise.pepper),
        (is_black, black_prior, white_prior, noise.pepper, noise.salt),
    ):
        background_fraction = opposite_prior.mean()
        is_stroke_color = (
            background_fraction > MIN_BACKGROUND_FRACTION
            and prior.mean() > MIN_STROKE_FRACTION * (1 - background_fraction)
        )
        min_odds = MIN_STROKE_NOISE_ODDS if is_stroke_color else 1
        is_noise = observed & ((1 - prior) * fraction > min_odds * prior * (1 - opposite_fraction))
        corrupted |= is_noise
        inverted |= is_noise & (is_binary | (2 * opposite_prior > 1 - prior))
    return corrupted & ~inverted, inverted


def _estimate_prior(
    plane: Plane, observed: Mask, fraction: float, total_fraction: float
) -> Probabilities:
    """Estimate π at each pixel from its context, which excludes the pixel itself.

    `observed` marks one extreme value, `fraction` is the noise fraction of that value, and
    `total_fraction` is salt plus pepper.
    """
    if not _estimate_excess(sum_neighbors(observed, 2).ravel(), observed.ravel(), fraction).any():
        return np.zeros((1, 1))  # most photographs have no saturated content
    contexts = _assign_coarse_contexts(plane, observed)
    excess = _estimate_excess(contexts, observed.ravel(), fraction)
    prior = (excess / (1 - total_fraction)).clip(0, 1)[contexts]
    if len(indices := np.flatnonzero(prior)):
        prior[indices] = _refine_prior(
            prior[indices],
            contexts[indices],
            observed.take(indices),
            plane,
            indices,
            fraction,
            total_fraction,
        )
    return prior.reshape(plane.shape)


def _estimate_excess(
    contexts: NDArray[np.integer], observed: Mask, fraction: float
) -> Probabilities:
    """Return q − `fraction` for each context, or 0 where it is not significant."""
    counts = np.bincount(2 * contexts + observed, minlength=2 * contexts.max() + 2).reshape(-1, 2)
    sizes = counts.sum(1).clip(1)
    excess = counts[:, 1] / sizes - fraction
    return excess * (excess > Z_THRESHOLD * np.sqrt(fraction * (1 - fraction) / sizes) + 1 / sizes)


def _assign_coarse_contexts(plane: Plane, observed: Mask) -> NDArray[np.intp]:
    """Bin a least-squares prediction of `observed`, jointly with the local intensity.

    The intensity separates a random cluster of pepper in a bright region from a shadow.
    """
    is_unsaturated = (plane > BLACK) & (plane < WHITE)
    intensity = plane * is_unsaturated
    signals = (plane == WHITE, plane == BLACK, intensity)
    features: list[NDArray[np.floating]] = [np.ones(plane.shape, np.float32)]
    for radius in WINDOW_RADII:
        neighbor_count = sum_neighbors(np.ones_like(plane), radius).clip(1).astype(np.float32)
        features += [sum_neighbors(signal, radius) / neighbor_count for signal in signals]
    design = np.reshape(features, (-1, plane.size))
    stride = (plane.size // REGRESSION_SAMPLE_SIZE) | 1
    sample, targets = design[:, ::stride].astype(float), observed.ravel()[::stride].astype(float)
    coefficients = np.linalg.lstsq(sample @ sample.T, sample @ targets)[0]
    scores = (coefficients.astype(np.float32) @ design).clip(0, 1)
    score_bins = (scores * SCORE_BIN_COUNT).astype(np.intp)

    mean_intensity = sum_neighbors(intensity, 2) // sum_neighbors(is_unsaturated, 2).clip(1)
    intensity_bins = np.digitize(mean_intensity.ravel(), INTENSITY_BIN_EDGES)
    return score_bins * (len(INTENSITY_BIN_EDGES) + 1) + intensity_bins


def _refine_prior(
    prior: Probabilities,
    contexts: NDArray[np.intp],
    observed: Mask,
    plane: Plane,
    indices: NDArray[np.intp],
    fraction: float,
    total_fraction: float,
) -> Probabilities:
    """Update π at the flat `indices` of `plane` from exact patterns, such as recurring glyphs.

    Each split shrinks a context's leave-one-out estimate towards the previous π, with the weight
    n / (n + pseudocount).
    """
    symbols = np.pad((plane > BLACK).astype(np.uint8) + (plane > WHITE // 2) + (plane == WHITE), 2)
    width = symbols.shape[1]
    rows, columns = np.divmod(indices, plane.shape[1])
    centers = (rows + 2) * width + columns + 2
    clean_fraction = 1 - total_fraction
    for row_offset, column_offset in NEIGHBOR_OFFSETS:
        offset = row_offset * width + column_offset
        contexts = (
            16 * contexts + 4 * symbols.take(centers + offset) + symbols.take(centers - offset)
        )
        contexts = (np.cumsum(np.bincount(contexts) > 0) - 1)[contexts]
        sizes = np.bincount(contexts)[contexts] - 1
        counts = np.bincount(contexts, observed)[contexts] - observed
        expected = fraction + clean_fraction * prior
        variance = SPLIT_VARIANCE * clean_fraction**2 * prior * (1 - prior) + 1e-9
        pseudocount = expected * (1 - expected) / variance + 1e-9
        update = (counts - sizes * expected) / (sizes + pseudocount) / clean_fraction
        prior = (prior + update).clip(0, 1)
    return prior
