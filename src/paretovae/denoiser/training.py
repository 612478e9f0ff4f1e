"""Self-supervised training: mask some known pixels, and predict them from the others."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from paretovae.batches import BatchLoader
from paretovae.data.images import DecodedImage, count_pixels
from paretovae.denoiser.classification import mask_noise
from paretovae.denoiser.detection import Noise, get_value_range
from paretovae.denoiser.restoration import CHANNEL_COUPLING, interpolate_biharmonic
from paretovae.model import Autoencoder
from paretovae.networks.inpainting import InpaintingTarget, MaskedImages
from paretovae.settings import Architecture, Objective, Schedule
from paretovae.training import Training

PATCH_SIZE, BATCH_SIZE = 48, 5
BORDER_WIDTH = 2  # the outer pixels of a patch lack context, so the loss excludes them
MIN_STEPS, MAX_STEPS, PIXELS_PER_STEP = 300, 1000, 200
MAX_PATCHES, MAX_IMAGES = 5_000, 250  # more cost memory and time, and do not improve the model
# A higher fraction gives more targets, but shifts the input distribution from that at inference.
MIN_MASK_FRACTION, MAX_MASK_FRACTION = 0.1, 0.3
OBJECTIVE = Objective(data_power=1, weight=1e-4)
ARCHITECTURE = Architecture("filters", (PATCH_SIZE, PATCH_SIZE, 3), hidden=[24, 24], latent=12)


class PatchBatches(BatchLoader):
    """Patches of shape (patches, channels, size, size), with NaN for noise. Masks vary by batch."""

    def __init__(self, patches: NDArray[np.float32], device: str | None) -> None:
        super().__init__(len(patches), device)
        missing = np.isnan(patches)
        self.has_channel_noise = bool((missing != missing[:, :1]).any())
        self.patches = self._copy_to_device(patches)

    def select_rows(self, indices: Tensor) -> Tensor:
        return self.patches.index_select(0, indices)

    def make_training_pair(
        self, batch: Tensor, generator: Generator | None = None
    ) -> tuple[MaskedImages, InpaintingTarget]:
        pixels, missing, coupling = batch.nan_to_num(), batch.isnan().float(), None
        if not self.has_channel_noise:
            missing = missing[:, :1]
        uniform = torch.empty_like(missing).uniform_(generator=generator)
        if self.has_channel_noise:
            is_per_channel = (missing != missing[:, :1]).any((1, 2, 3), keepdim=True)
            uniform = uniform.where(is_per_channel, uniform[:, :1])
            coupling = CHANNEL_COUPLING * is_per_channel

        noise_fraction = missing.mean((1, 2, 3), keepdim=True)
        mask_fraction = (noise_fraction / 2).clamp(MIN_MASK_FRACTION, MAX_MASK_FRACTION)
        masked = (uniform < mask_fraction) * (1 - missing)
        inputs = interpolate_biharmonic(pixels, missing + masked, coupling)
        interior = masked[..., BORDER_WIDTH:-BORDER_WIDTH, BORDER_WIDTH:-BORDER_WIDTH]
        weights = torch.nn.functional.pad(interior, [BORDER_WIDTH] * 4) * (3 / pixels.shape[1])
        return inputs, InpaintingTarget(inputs, pixels, weights)


def train_model(
    noise_by_path: Mapping[Path, Noise], steps: int | None, seed: int, device: str | None = None
) -> Autoencoder | None:
    """Train on patches that are sampled in proportion to image area.

    Return None if no pixel needs inpainting, as in a binary image.
    """
    rng, paths = np.random.default_rng(seed), list(noise_by_path)
    paths = [paths[index] for index in rng.permutation(len(paths))[:MAX_IMAGES]]
    areas = np.array([count_pixels(path) for path in paths])
    steps = steps or int(np.clip(areas.sum() // PIXELS_PER_STEP, MIN_STEPS, MAX_STEPS))
    patch_counts = rng.multinomial(min(steps * BATCH_SIZE, MAX_PATCHES), areas / areas.sum())
    patches = [
        patch
        for path, patch_count in zip(paths, patch_counts, strict=True)
        if patch_count
        for patch in _sample_patches(path, noise_by_path[path], int(patch_count), rng)
    ]
    if not patches:
        return None
    model = Autoencoder(OBJECTIVE, ARCHITECTURE, seed)
    schedule = Schedule(steps, BATCH_SIZE, learning_rate=0.01, kernel_rate=0.015)
    # Grayscale patches are broadcast to RGB if any patch has color.
    batches = PatchBatches(np.stack(np.broadcast_arrays(*patches)), device)
    Training(model, batches, schedule, seed).run(verbose=True)
    return model


def _sample_patches(
    path: Path, noise: Noise, patch_count: int, rng: np.random.Generator
) -> list[NDArray[np.float32]]:
    """Sample `patch_count` augmented patches, or none if no pixel is missing."""
    pixels, missing = mask_noise(DecodedImage.open(path).pixels, noise)
    if not missing.any():
        return []
    minimum, span = get_value_range(pixels)
    padding = [(0, max(0, PATCH_SIZE - size)) for size in pixels.shape[:2]] + [(0, 0)]
    pixels, missing = np.pad(pixels, padding), np.pad(missing, padding, constant_values=True)
    patches = []
    for top, left in rng.integers(
        np.array(pixels.shape[:2]) - PATCH_SIZE + 1, size=(patch_count, 2)
    ):
        window = np.s_[top : top + PATCH_SIZE, left : left + PATCH_SIZE]
        normalized = (pixels[window].astype(np.float32) - minimum) / span
        patch = np.where(missing[window], np.nan, normalized)
        patch = np.rot90(patch[:: rng.choice((1, -1))], int(rng.integers(4)))
        patches.append(np.moveaxis(patch, 2, 0))
    return patches
