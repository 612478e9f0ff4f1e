"""Score the word ranking on the training corpus, and single documents on a held-out split."""

from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from paretovae.metrics.ranking import jaccard, overlap, r_precision, select_top_indices
from paretovae.replication.modalities.p_values import compute_p_values
from paretovae.replication.modalities.registered_metrics import compute_metrics
from paretovae.replication.modalities.splits import load_word_counts
from paretovae.replication.runs import Options, Splits

type Array = NDArray[np.floating]

BATCH_SIZE = 256


class Reconstruction(NamedTuple):
    """The held-out documents' reconstructions are `features @ readout.T`, or else `features`."""

    train_totals: Array  # each word's reconstructed count, summed over the training documents
    features: Array
    readout: Array | None = None

    def compute_counts(self, rows: Any = slice(None), words: Any = slice(None)) -> Array:
        if self.readout is None:
            return self.features[rows][:, words].copy()
        return self.features[rows] @ self.readout[words].T


def score_outputs(
    splits: Splits,
    split: str,
    directory: Path,
    metrics: Collection[str],
    options: Options,
    seed: int,
) -> dict[str, float]:
    with np.load(directory / "documents.npz") as arrays:
        reconstruction = Reconstruction(**arrays)
    return _score_reconstruction(splits, split, reconstruction, metrics, options, seed)


def score_controls(
    splits: Splits, metrics: Collection[str], options: Options, seed: int
) -> dict[str, dict[str, Any]]:
    """Score the mean document and PCA. Both preserve the training totals, and so rank perfectly."""
    train, test = load_word_counts(splits, "train"), load_word_counts(splits, "test")
    totals = train.sum(0)
    ones, mean = np.ones((test.shape[0], 1), np.float32), totals[:, None] / train.shape[0]
    controls = {"mean_document": ("Mean document", Reconstruction(totals, ones, mean))}
    for size in options["pca_sizes"]:
        if size < min(train.shape):
            latents, axes = _fit_pca(splits, size)
            output = Reconstruction(totals, np.hstack([latents, ones]), np.hstack([axes, mean]))
            controls[f"pca_{size}"] = (f"PCA, m = {size}", output)
    return {
        name: {
            "label": label,
            **_score_reconstruction(splits, "test", output, metrics, options, seed),
        }
        for name, (label, output) in controls.items()
    }


@cache
def _fit_pca(splits: Splits, component_count: int) -> tuple[Array, Array]:
    """Return the test documents' latents, and the training documents' axes as columns."""
    from sklearn.decomposition import PCA  # slow to import, and only the controls need it

    pca = PCA(component_count, svd_solver="arpack", random_state=0)
    pca.fit(load_word_counts(splits, "train"))
    return pca.transform(load_word_counts(splits, "test")), pca.components_.T


def _score_reconstruction(
    splits: Splits,
    split: str,
    reconstruction: Reconstruction,
    metrics: Collection[str],
    options: Options,
    seed: int,
) -> dict[str, float]:
    totals = reconstruction.train_totals
    true_totals, held_out = (
        load_word_counts(splits, "train").sum(0),
        load_word_counts(splits, split),
    )
    rng = np.random.default_rng(seed)
    indices = rng.permutation(held_out.shape[0])[: options["test_documents"]]
    # The head and the tail are each at most a quarter of the vocabulary.
    word_count = min(options["words"], max(1, len(totals) // 4))

    scores = {}
    for prefix, sign in (("head", 1), ("tail", -1)):
        true_words = select_top_indices(sign * true_totals, word_count, rng)
        predicted_words = select_top_indices(sign * totals, word_count, rng)
        scores[f"{prefix}_overlap"] = overlap(true_words, predicted_words)
        scores[f"{prefix}_jaccard"] = jaccard(true_words, predicted_words)
        documents = held_out[indices][:, true_words].toarray()
        outputs = reconstruction.compute_counts(indices, true_words)
        scores |= compute_p_values(
            f"{prefix}_p", documents, outputs, metrics, options["permutations"], seed
        )
        # The paper's test may instead compare the totals that the overlap ranks, a point per word.
        word_totals = true_totals[true_words], totals[predicted_words]
        scores |= compute_p_values(
            f"{prefix}_p_totals", *word_totals, metrics, options["permutations"], seed
        )
    if "r2" in metrics or "r_precision" in metrics:
        scores |= _score_documents(held_out, reconstruction)
    return scores | compute_metrics(
        metrics, lambda: (held_out.toarray(), reconstruction.compute_counts()), options
    )


def _score_documents(counts: sparse.csr_array, reconstruction: Reconstruction) -> dict[str, float]:
    """Compute R² = 1 − Σ‖x − x̂‖² / Σ‖x − x̄‖², and the mean R-precision."""
    squared_error, precisions = 0.0, []
    for start in range(0, counts.shape[0], BATCH_SIZE):
        batch = slice(start, start + BATCH_SIZE)
        documents, outputs = counts[batch].toarray(), reconstruction.compute_counts(batch)
        precisions.append(r_precision(documents > 0, outputs))
        outputs -= documents
        squared_error += np.einsum("ij,ij->i", outputs, outputs).sum(dtype=np.float64)
    counts = counts.astype(np.float64)
    variation = np.square(counts.data).sum() - np.square(counts.sum(0)).sum() / counts.shape[0]
    return {
        "r2": float(1 - squared_error / variation),
        "r_precision": float(np.concatenate(precisions).mean()),
    }
