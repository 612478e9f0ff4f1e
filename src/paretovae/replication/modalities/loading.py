"""Loading prepared splits as torch batches, and trained models for inference."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from paretovae._support.randomness import use_seed
from paretovae.batches import BatchLoader, ImageBatches, SparseBatches, TableBatches
from paretovae.checkpoint import load_model
from paretovae.errors import DivergedError
from paretovae.model import Autoencoder
from paretovae.replication.modalities.splits import load_array, load_noisy_images, load_word_counts
from paretovae.replication.runs import (
    DIVERGED_FILE,
    MODEL_FILE,
    Splits,
    VariantRuns,
    get_seed_directory,
)


def load_batches(splits: Splits, device: torch.device | str, split: str = "train") -> BatchLoader:
    if splits.kind == "text":
        return SparseBatches(load_word_counts(splits, split), device)
    if splits.noise is None:
        return TableBatches(load_array(splits, split), device)
    if splits.noise.targets == "noisy":  # one fixed noisy copy is both the input and the target
        return ImageBatches(load_noisy_images(splits, split), 0.0, device, splits.noise.kind)
    return ImageBatches(load_array(splits, split), splits.noise.level, device, splits.noise.kind)


def get_run_directory(bundle: Path, variant: VariantRuns, seed: int) -> Path:
    return get_seed_directory(bundle / variant.subdirectory, seed)


@contextmanager
def open_model(bundle: Path, variant: VariantRuns, seed: int) -> Iterator[Autoencoder]:
    """Yield a run's model, with gradients disabled and torch's generator seeded from `seed`."""
    directory = get_run_directory(bundle, variant, seed)
    if (directory / DIVERGED_FILE).exists():
        message = (directory / DIVERGED_FILE).read_text("utf-8")
        raise DivergedError(f"{variant.name}, seed {seed}, diverged and has no model: {message}")
    model = load_model(directory / MODEL_FILE)
    with torch.no_grad(), use_seed(seed, 0, 0):  # three keys: a stream that training never uses
        yield model
