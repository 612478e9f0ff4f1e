"""Reconstruct the documents as two factors, because `features @ readout.T` is large and dense."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from paretovae.model import Autoencoder
from paretovae.networks.sparse import Sparse
from paretovae.replication.modalities.loading import load_batches
from paretovae.replication.runs import Splits, View

BATCH_SIZE = 2048
DENSE_BATCH_SIZE = 256


def save_outputs(
    model: Autoencoder, splits: Splits, view: View, metrics: Collection[str], directory: Path
) -> dict[str, float]:
    if isinstance(model.network, Sparse):
        arrays = _compute_factors(model, model.network, splits, view)
    else:  # a plug-in's output has no factors
        arrays = _compute_dense_output(model, splits, view)
    np.savez(directory / "documents.npz", allow_pickle=False, **arrays)
    return {}


def _compute_factors(
    model: Autoencoder, network: Sparse, splits: Splits, view: View
) -> dict[str, NDArray[np.floating]]:
    def compute_features(split: str) -> NDArray[np.float32]:
        batches = load_batches(splits, "cpu", split).in_order(BATCH_SIZE)
        return np.concatenate(
            [
                network.compute_features(model.compute_normalized_latent(rows)).numpy()
                for rows in batches
            ]
        )

    readout = network.readout.detach().numpy()
    totals = readout @ compute_features("train").sum(0, dtype=np.float64)
    return {"train_totals": totals, "features": compute_features(view.split), "readout": readout}


def _compute_dense_output(
    model: Autoencoder, splits: Splits, view: View
) -> dict[str, NDArray[np.floating]]:
    def reconstruct_batches(split: str) -> Iterator[torch.Tensor]:
        return map(model.reconstruct, load_batches(splits, "cpu", split).in_order(DENSE_BATCH_SIZE))

    totals = torch.zeros(*model.architecture.shape, dtype=torch.float64)
    for output in reconstruct_batches("train"):
        totals += output.sum(0, dtype=torch.float64)
    features = torch.cat(list(reconstruct_batches(view.split)))
    return {"train_totals": totals.numpy(), "features": features.numpy()}
