"""Detect salt-and-pepper noise in an image, and estimate its fraction.

Noise is independent of a pixel's context. So the fraction of white pixels is at least `salt` in
every context, and equals `salt` in a context where the clean image has no white. This minimum over
contexts is the noise floor. The same applies to black and `pepper`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations, product
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from paretovae.data.images import Pixels

# Noise saturates all channels of a pixel, or single channels, or was JPEG-compressed afterwards.
type NoiseMode = Literal["pixels", "channels", "jpeg"]
type Plane = NDArray[np.uint8]
type Mask = NDArray[np.bool_]

BLACK, WHITE = 0, 255
LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
JPEG_TOLERANCE = 0.2  # the compression error of a saturated pixel, as a fraction of the range
SAMPLE_PIXELS, BAND_HEIGHT = 2**20, 64  # a larger image is subsampled in evenly spaced bands

# Contexts: the quantile of the local brightness, and the block in a square grid.
LEVEL_COUNT, GRID_SIZE = 8, 4
WIDE_RADIUS = 7  # includes the adjacent glyph or halftone dot
NEAR_WEIGHT = 16  # the eight nearest pixels contribute about a third of the local brightness
Z_THRESHOLD = 4  # about thirty contexts are compared, and none should be significant by chance

# Impulse noise is a peak in an extreme histogram bin. Clipped grain also fills the adjacent bins.
NEAR_SATURATION_WIDTH, MIN_SATURATION_RATIO = 24, 3
MIN_SATURATED_COUNT = 6
MIN_COVERAGE = 0.5  # a floor that covers this fraction of the image is not image content
MIN_BLOCK_COVERAGE, MAX_BLOCK_FRACTION = 0.9, 0.8  # stricter, because a block is a small sample
MIN_CHANNEL_EXCESS = 1.5  # per-channel noise rarely saturates all three channels of a pixel
MIN_JPEG_FRACTION = 0.002  # a lower fraction of nearly saturated pixels may be highlights
MIN_UNIPOLAR_JPEG_FRACTION = 0.02  # the same, for only salt or only pepper in a lossless file
MAX_UNIPOLAR_FRACTION, MAX_FRACTION = 0.92, 0.98  # a higher floor is a background or a pattern

# Point sources: see `_has_point_sources`.
MAX_POINT_SOURCE_FRACTION = 0.05
MIN_CONTRAST, MIN_OBJECT_LENGTH = 24, 7
EDGE_OFFSETS, CORNER_OFFSETS = [(-1, 0), (1, 0), (0, -1), (0, 1)], list(product((-1, 1), repeat=2))
BACKGROUND_RADIUS = 4
BACKGROUND_OFFSETS = [
    offset
    for offset in product(range(-BACKGROUND_RADIUS, BACKGROUND_RADIUS + 1), repeat=2)
    if BACKGROUND_RADIUS in map(abs, offset)
]
MAX_NON_IMPULSE_RATIO = 0.15


@dataclass(frozen=True)
class Noise:
    """The fractions of an image's pixels that noise set to white (`salt`) and black (`pepper`)."""

    salt: float
    pepper: float
    mode: NoiseMode

    @property
    def fraction(self) -> float:
        return self.salt + self.pepper


class NoiseFloor(NamedTuple):
    """The minimum over contexts of the fraction of white pixels, or of black pixels."""

    fraction: float
    is_impulse: bool  # whether these pixels are distributed like impulse noise
    coverage: float  # the fraction of the image whose contexts attain the minimum

    @property
    def is_conclusive(self) -> bool:
        return self.is_impulse and self.coverage >= MIN_COVERAGE


def estimate_noise(pixels: Pixels, lossy: bool) -> Noise | None:
    """Return the noise in `pixels`, or None if there is none. `lossy` is true for a JPEG file."""
    sample = _subsample_rows(_crop_uniform_border(pixels))
    if lossy:
        return _estimate_noise_in_mode(sample, "jpeg")
    noise = _estimate_noise_in_mode(sample, "pixels")
    if sample.shape[2] > 1:
        threshold = MIN_CHANNEL_EXCESS * noise.fraction if noise else 0
        if ((sample == sample.min()) | (sample == sample.max())).mean() > threshold:
            channel_noise = _estimate_noise_in_mode(sample, "channels")
            if channel_noise and channel_noise.fraction > threshold:
                return channel_noise
    if noise:
        return noise
    noise = _estimate_noise_in_mode(sample, "jpeg")  # the file may have been converted from JPEG
    if noise and not _is_bipolar(noise.salt, noise.pepper):
        return noise if noise.fraction > MIN_UNIPOLAR_JPEG_FRACTION else None
    return noise


def quantize_planes(pixels: Pixels, mode: NoiseMode) -> Plane:
    """Map `pixels` to 8-bit planes in which only noise candidates are `BLACK` or `WHITE`.

    The result has the shape (planes, height, width), with several planes only in the mode
    "channels". The range is the image's own minimum to maximum, such as 0 to 4095 for 12 bits.
    """
    minimum, span = get_value_range(pixels)
    planes = np.moveaxis(pixels, 2, 0).astype(np.float32, order="C")
    planes -= minimum
    if mode == "jpeg":
        luma = planes if len(planes) == 1 else np.tensordot(LUMA_WEIGHTS, planes, 1)[None]
        planes = ((luma / span - JPEG_TOLERANCE) / (1 - 2 * JPEG_TOLERANCE)).clip(0, 1)
    elif mode == "pixels":
        planes = planes.sum(0, keepdims=True) / (len(planes) * span)
    else:
        planes /= span
    return np.ceil(planes * (WHITE - 1)).astype(np.uint8) + (planes == 1)


def get_value_range(pixels: Pixels) -> tuple[int, int]:
    """Return the minimum of `pixels`, and the span up to the maximum, which is at least 1."""
    minimum = int(pixels.min())
    return minimum, max(int(pixels.max()) - minimum, 1)


def sum_neighbors(plane: NDArray[Any], radius: int, padding_value: int = 0) -> NDArray[np.uint16]:
    """Sum the square window around each pixel, excluding its center. Exact for `radius` ≤ 7."""
    height, width = plane.shape
    padded = np.full((height + 2 * radius, width + 2 * radius), padding_value, np.uint16)
    padded[radius:-radius, radius:-radius] = plane
    vertical_sums = padded[:height].copy()
    for offset in range(1, 2 * radius + 1):
        vertical_sums += padded[offset : offset + height]
    sums = vertical_sums[:, :width].copy()
    for offset in range(1, 2 * radius + 1):
        sums += vertical_sums[:, offset : offset + width]
    return sums - plane


def _estimate_noise_in_mode(pixels: Pixels, mode: NoiseMode) -> Noise | None:
    estimates = []
    for plane in quantize_planes(pixels, mode):
        if not (fractions := _estimate_plane_fractions(plane)):
            return None
        estimates.append(fractions)
    salt, pepper = np.median(estimates, axis=0).tolist()
    if mode == "jpeg" and salt + pepper < MIN_JPEG_FRACTION:
        return None
    return Noise(salt, pepper, mode)


def _estimate_plane_fractions(plane: Plane) -> tuple[float, float] | None:
    salt, pepper = _estimate_floors(plane)
    if not (salt.is_impulse and pepper.is_impulse and _is_bipolar(salt.fraction, pepper.fraction)):
        if salt.is_impulse and _has_point_sources(WHITE - plane, salt.fraction):
            salt = salt._replace(is_impulse=False)
        if pepper.is_impulse and _has_point_sources(plane, pepper.fraction):
            pepper = pepper._replace(is_impulse=False)
    fractions = _combine_floors(salt, pepper)
    if ((plane == WHITE) | (plane == BLACK)).all():
        return None if _is_halftone(plane) else fractions
    if min(salt.coverage, pepper.coverage) < MIN_COVERAGE or fractions is None:
        # The floor of non-uniform noise is that of the cleanest region. Use the noisiest block.
        return max([fractions, *_estimate_block_fractions(plane)], key=lambda pair: sum(pair or ()))
    return fractions


def _combine_floors(salt: NoiseFloor, pepper: NoiseFloor) -> tuple[float, float] | None:
    """Convert the floors to noise fractions.

    A floor is only an upper bound: a white background is white in every context. So an
    inconclusive floor is replaced by the lower of the two.
    """
    floors = (salt, pepper)
    minimum = min(salt.fraction, pepper.fraction)
    is_background = salt.fraction + pepper.fraction >= MAX_UNIPOLAR_FRACTION
    fractions = [
        floor.fraction if floor.is_conclusive and not is_background else minimum for floor in floors
    ]
    has_noise = any(floor.is_impulse and floor.fraction in fractions for floor in floors)
    return (fractions[0], fractions[1]) if has_noise and sum(fractions) < MAX_FRACTION else None


def _is_bipolar(salt_fraction: float, pepper_fraction: float, max_ratio: float = 4) -> bool:
    return max(salt_fraction, pepper_fraction) < max_ratio * min(salt_fraction, pepper_fraction)


def _has_point_sources(distance: Plane, floor_fraction: float) -> bool:
    """Test whether sparse saturated pixels are content, such as stars, highlights or dust.

    `distance` is each pixel's distance from saturation. Impulse noise always saturates, and leaves
    the adjacent pixels unchanged. Point sources vary in amplitude or width, or are the only content
    of the image.
    """
    if floor_fraction > MAX_POINT_SOURCE_FRACTION:
        return False
    edge_min, edge_max = _compute_neighbor_extrema(distance, EDGE_OFFSETS)
    corner_min, corner_max = _compute_neighbor_extrema(distance, CORNER_OFFSETS)
    inner_min, inner_max = np.minimum(edge_min, corner_min), np.maximum(edge_max, corner_max)
    outer_min, outer_max = _compute_neighbor_extrema(distance, BACKGROUND_OFFSETS)
    # A peak must exceed the variation of its ring, so that texture has few.
    is_narrow_peak = (
        inner_min - distance > np.maximum(MIN_CONTRAST, 3 * (inner_max - inner_min) // 2)
    ) & (outer_min - distance > MIN_CONTRAST)
    is_wide_peak = (distance <= inner_min) & (
        outer_min - inner_max > np.maximum(MIN_CONTRAST, outer_max - outer_min)
    )
    # A subpixel blur affects only the four edge neighbors, all equally.
    variation = edge_max - edge_min + corner_max - corner_min
    is_wide_peak |= (edge_min - distance > MIN_CONTRAST) & (
        corner_min - edge_max > np.maximum(MIN_CONTRAST, 2 * variation)
    )
    is_impulse = is_narrow_peak & ~is_wide_peak & (distance == 0)
    non_impulse_count = np.count_nonzero((is_narrow_peak | is_wide_peak) & ~is_impulse)
    saturated_count = floor_fraction * distance.size
    # Few dense impulses are isolated, and any photograph may have up to two peaks.
    impulse_count = max(int(is_impulse.sum()), saturated_count / 8)
    if non_impulse_count > 2 + MAX_NON_IMPULSE_RATIO * impulse_count:
        return True
    return not _has_extended_objects(distance, min_total_length=saturated_count / 20)


def _has_extended_objects(plane: Plane, min_total_length: float) -> bool:
    """Test whether `plane` has more than small spots on a uniform background."""
    is_foreground = np.abs(plane - np.median(plane)) > MIN_CONTRAST
    if is_foreground.mean() > 0.25:
        return True
    labels, _ = ndimage.label(is_foreground, np.ones((3, 3)))
    lengths = (max(span.stop - span.start for span in box) for box in ndimage.find_objects(labels))
    return bool(sum(length for length in lengths if length >= MIN_OBJECT_LENGTH) > min_total_length)


def _compute_neighbor_extrema(
    plane: Plane, offsets: Sequence[tuple[int, ...]]
) -> tuple[NDArray[np.int16], NDArray[np.int16]]:
    """Return the extrema of the pixels at (row, column) `offsets` from each pixel."""
    height, width = plane.shape
    padded = np.pad(plane, BACKGROUND_RADIUS, "reflect")
    minimum, maximum = np.full_like(plane, WHITE), np.full_like(plane, BLACK)
    for top, left in np.add(offsets, BACKGROUND_RADIUS):
        shifted = padded[top : top + height, left : left + width]
        np.minimum(minimum, shifted, out=minimum)
        np.maximum(maximum, shifted, out=maximum)
    return minimum.astype(np.int16), maximum.astype(np.int16)


def _is_halftone(plane: Plane) -> bool:
    """Test whether pixels differ more often at lag 1 than at lag 2.

    This is true of a dithered image, whose dots are anticorrelated, but not of a noisy drawing.
    """
    differences = [
        (view[:-2] != view[1:-1]).view(np.int8) - (view[:-2] != view[2:])
        for view in (plane, plane.T)
    ]
    total = sum(difference.sum() for difference in differences)
    variance = sum(map(np.count_nonzero, differences))
    return bool(total > 2 * np.sqrt(variance))


def _estimate_block_fractions(plane: Plane) -> list[tuple[float, float]]:
    """Return the fractions in each grid block that has uniform, bipolar noise."""
    estimates = []
    for band in np.array_split(plane, GRID_SIZE):
        for block in np.array_split(band, GRID_SIZE, axis=1):
            counts = (np.count_nonzero(block == value) for value in (WHITE, BLACK))
            if min(counts) < 4 * MIN_SATURATED_COUNT:
                continue
            salt, pepper = floors = _estimate_floors(block)
            if (
                _is_bipolar(salt.fraction, pepper.fraction, max_ratio=2)
                and all(
                    floor.is_impulse and floor.coverage > MIN_BLOCK_COVERAGE for floor in floors
                )
                and salt.fraction + pepper.fraction < MAX_BLOCK_FRACTION
            ):
                estimates.append((salt.fraction, pepper.fraction))
    return estimates


def _estimate_floors(plane: Plane) -> tuple[NoiseFloor, NoiseFloor]:
    """Return the floors of salt and of pepper."""
    near_sums, wide_sums = (sum_neighbors(plane, radius, WHITE // 2) for radius in (1, WIDE_RADIUS))
    brightness = near_sums + wide_sums // NEAR_WEIGHT
    counts = np.bincount(brightness.ravel())
    level = (LEVEL_COUNT * (counts.cumsum() - counts / 2) / plane.size).astype(np.int16)[brightness]
    rows, columns = (
        np.arange(size, dtype=np.int16) // -(-size // GRID_SIZE) for size in plane.shape
    )
    block = GRID_SIZE * rows[:, None] + columns
    return (
        _estimate_floor(WHITE - plane, level, block),
        _estimate_floor(plane, LEVEL_COUNT - 1 - level, block),
    )


def _estimate_floor(
    distance: Plane, level: NDArray[np.int16], block: NDArray[np.int16]
) -> NoiseFloor:
    """Keep the contexts with the lowest saturated fraction, one context feature at a time.

    `distance` is each pixel's distance from saturation. `level` increases as the neighbors
    approach saturation, and `block` is the index in the grid.
    """
    is_saturated = distance == 0
    padded = np.pad(is_saturated.view(np.uint8), 1)
    neighbor_count = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
    sparse_line = np.maximum(
        2 * _mark_sparse_rows(is_saturated), _mark_sparse_rows(is_saturated.T).T
    )
    # 0: other, 1: nearly saturated, 2: saturated.
    outcome = is_saturated + (distance <= NEAR_SATURATION_WIDTH).view(np.uint8)
    shape = (LEVEL_COUNT, 5, 3, GRID_SIZE**2, 3)
    index = level
    features: list[NDArray[Any]] = [neighbor_count, sparse_line, block, outcome]
    for size, feature in zip(shape[1:], features, strict=True):
        index = index * size + feature
    counts = np.bincount(index.ravel(), minlength=np.prod(shape)).reshape(shape)

    for axis in range(4):
        contexts = np.moveaxis(counts, axis, 0)
        contexts[~_select_minimal_contexts(contexts.sum((1, 2, 3)))] = 0
    level_counts = counts.sum((1, 2, 3))
    pixel_count, saturated_count = level_counts.sum(), level_counts[:, 2].sum()
    # Compare saturated with nearly saturated counts in the levels farthest from saturation.
    _, near_saturation_count, at_saturation_count = level_counts[level_counts.any(1)][
        : LEVEL_COUNT // 4
    ].sum(0)
    is_impulse = (
        saturated_count >= MIN_SATURATED_COUNT
        and at_saturation_count > MIN_SATURATION_RATIO * near_saturation_count
    )
    return NoiseFloor(
        float(saturated_count / pixel_count), bool(is_impulse), float(pixel_count / distance.size)
    )


def _select_minimal_contexts(counts: NDArray[np.intp]) -> Mask:
    """Select the contexts whose saturated fraction is not significantly above the minimum.

    Anscombe's transform arcsin √p has the variance 1/(4n + 2) for every p.
    """
    sizes = counts.sum(1)
    angles = np.arcsin(np.sqrt((counts[:, 2] + 3 / 8) / (sizes + 3 / 4)))
    margin = Z_THRESHOLD / np.sqrt(4 * sizes + 2)
    return angles - margin / 2 <= (angles + margin).min()


def _mark_sparse_rows(is_saturated: Mask) -> NDArray[np.uint8]:
    """Return 1 where the other half of a pixel's row is in the lowest tercile of saturated counts.

    Punctuation resembles pepper, but does not occur between two lines of text.
    """
    middle, is_sparse = is_saturated.shape[1] // 2, np.empty(is_saturated.shape, np.uint8)
    for half, other_half in permutations((np.s_[:, :middle], np.s_[:, middle:])):
        counts = is_saturated[other_half].sum(1, np.int32, keepdims=True)
        is_sparse[half] = counts <= np.sort(counts, None)[len(counts) // 3]
    return is_sparse


def _crop_uniform_border(pixels: Pixels) -> Pixels:
    """Remove constant outer rows and columns, which may have been added after the noise."""
    for _ in range(2):
        varying_rows = np.flatnonzero((pixels[:, 1:] != pixels[:, :-1]).any((1, 2)))
        if len(varying_rows):
            pixels = pixels[varying_rows[0] : varying_rows[-1] + 1]
        pixels = pixels.swapaxes(0, 1)
    return pixels


def _subsample_rows(pixels: Pixels) -> Pixels:
    stride = pixels[..., 0].size // SAMPLE_PIXELS
    return pixels[np.arange(len(pixels)) // BAND_HEIGHT % stride == 0] if stride > 1 else pixels
