"""Denoise held-out images, by default from the posterior's location, or sample new images."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from paretovae.batches import ImageBatches
from paretovae.model import Autoencoder
from paretovae.replication.modalities.loading import load_batches
from paretovae.replication.modalities.splits import (
    Images,
    load_array,
    load_noisy_images,
    open_image_writer,
)
from paretovae.replication.runs import Splits, View

BATCH_SIZE = 64
EXAMPLE_COUNT = 9
MIXTURE_FIT_ROWS = 2048


def save_outputs(
    model: Autoencoder, splits: Splits, view: View, metrics: Collection[str], directory: Path
) -> dict[str, float]:
    with open_image_writer(directory / "output.npy", tuple(model.architecture.shape)) as write:
        for batch in _denoise_batches(model, load_noisy_images(splits, view.split), view):
            write(batch)
    return {}


def load_example_data(splits: Splits, view: View) -> dict[str, Images]:
    """Select evenly spaced images, so that the examples have no selection bias."""
    clean, noisy = load_array(splits, view.split), load_noisy_images(splits, view.split)
    indices = np.linspace(0, len(clean) - 1, EXAMPLE_COUNT).astype(int)
    return {"truth": clean[indices], "noisy": noisy[indices]}


def compute_example_output(model: Autoencoder, splits: Splits, view: View) -> Images:
    if view.output == "alternative":
        return _convert_to_pixels(model.sample(EXAMPLE_COUNT))
    if view.output == "mixture":
        loader = load_batches(splits, "cpu")
        images = loader.select_rows(torch.randperm(loader.rows)[:MIXTURE_FIT_ROWS])
        return _convert_to_pixels(model.sample(EXAMPLE_COUNT, loader.make_training_pair(images)[0]))
    noisy = load_example_data(splits, view)["noisy"]
    return np.concatenate(list(_denoise_batches(model, noisy, view)))


def _denoise_batches(model: Autoencoder, noisy: Images, view: View) -> Iterator[Images]:
    device = next(model.parameters()).device
    for batch in ImageBatches(noisy, device=device).in_order(BATCH_SIZE):
        latents = model.compute_normalized_latent(batch, sample=view.output == "posterior")
        if view.top_latents is not None:
            order = latents.abs().argsort(dim=1, descending=True)
            latents = latents.scatter(1, order[:, view.top_latents :], 0)
        yield _convert_to_pixels(model.network.decode(latents))


def _convert_to_pixels(images: Tensor) -> Images:
    return images.mul_(255).round_().byte().cpu().numpy()
