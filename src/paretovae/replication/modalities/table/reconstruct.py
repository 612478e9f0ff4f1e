"""Reconstruct the held-out rows or sample as many new ones, and estimate the information rate."""

import math
from collections.abc import Collection
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from paretovae.latent_mixture import sample_mixture
from paretovae.model import Autoencoder
from paretovae.replication.modalities.splits import load_array
from paretovae.replication.runs import Splits, View

BATCH_SIZE = 2048
INFORMATION_RATE_ROWS = 4096
DENSITY_BATCH_SIZE = 128


def save_outputs(
    model: Autoencoder, splits: Splits, view: View, metrics: Collection[str], directory: Path
) -> dict[str, float]:
    np.save(directory / "output.npy", compute_example_output(model, splits, view))
    if "rate" not in metrics:
        return {}
    rows = _load_tensor(splits, view.split)[:INFORMATION_RATE_ROWS]
    return {"rate": estimate_information_rate(model, rows)}


def load_example_data(splits: Splits, view: View) -> dict[str, NDArray[np.float32]]:
    return {"truth": load_array(splits, view.split)}


def compute_example_output(model: Autoencoder, splits: Splits, view: View) -> NDArray[np.float32]:
    held_out = _load_tensor(splits, view.split)
    if view.output in ("reconstruction", "posterior"):
        return torch.cat([model.reconstruct(batch) for batch in held_out.split(BATCH_SIZE)]).numpy()
    train, validation = _load_tensor(splits, "train"), _load_tensor(splits, "validation")
    latents = sample_latents(model, view.output, len(held_out), train, validation)
    return torch.cat([model.decode(batch) for batch in latents.split(BATCH_SIZE)]).numpy()


def estimate_information_rate(model: Autoencoder, rows: Tensor) -> float:
    """I(x; z) = E[log q(z|x) − log q(z)] in nats, where q(z) is the mean of q(z|x) over `rows`.

    One latent is sampled for each row. The estimate is at most log(len(rows)), so it is accurate
    only for len(rows) ≫ exp(I).
    """
    if model.objective.regulariser == "none":
        return math.inf
    posterior = model.encode(rows)
    latents = posterior.sample()
    # Count data has many duplicate rows, so q(z) has one weighted component per unique row.
    unique_rows, counts = rows.unique(dim=0, return_counts=True)
    components, log_counts = model.encode(unique_rows), counts.log()
    log_sums = [
        (components.log_prob(batch[:, None]) + log_counts).logsumexp(1)
        for batch in latents.split(DENSITY_BATCH_SIZE)
    ]
    return (posterior.log_prob(latents) - torch.cat(log_sums)).mean().item() + math.log(len(rows))


def sample_latents(
    model: Autoencoder, source: str, count: int, train: Tensor, validation: Tensor
) -> Tensor:
    """Sample from the "prior", the "alternative" prior F_p(0, k, ν_q), or a fitted "mixture"."""
    criterion = model.criterion
    if source == "prior":
        return criterion.prior().sample((count,))
    if source == "alternative":
        return criterion.k * criterion.encoder_noise(train.new_empty(count, criterion.n_components))
    seed = int(torch.randint(2**31, ()))
    latents, held_out = (
        model.compute_normalized_latent(rows).double().numpy() for rows in (train, validation)
    )
    samples = sample_mixture(latents, held_out, count, seed)
    return model.bottleneck.unit * torch.from_numpy(samples).float()


def _load_tensor(splits: Splits, split: str) -> Tensor:
    return torch.from_numpy(load_array(splits, split))
