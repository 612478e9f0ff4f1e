"""Compare the distribution of a model's output with the held-out rows, overall and in the tail."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from paretovae.metrics.tails import hill_index, select_tail
from paretovae.metrics.wasserstein import sliced_wasserstein
from paretovae.registry import register_metric
from paretovae.replication.modalities.p_values import compute_p_values
from paretovae.replication.modalities.registered_metrics import compute_metrics
from paretovae.replication.modalities.splits import load_array
from paretovae.replication.modalities.table.scaling import Rows, unscale_rows
from paretovae.replication.runs import Options, Splits

HILL_FRACTION = 0.01


@register_metric("swd", higher_is_better=False)
def compute_swd(truth: Rows, output: Rows, options: Options) -> float:
    return sliced_wasserstein(truth, output, options["projections"])


@register_metric("swd_tail", higher_is_better=False)
def compute_tail_swd(truth: Rows, output: Rows, options: Options) -> float:
    return compute_swd(*_select_tails(truth, output, options), options)


def score_outputs(
    splits: Splits,
    split: str,
    directory: Path,
    metrics: Collection[str],
    options: Options,
    seed: int,
) -> dict[str, float]:
    truth, output = load_array(splits, split), np.load(directory / "output.npy")
    scores = compare_samples(truth, output, metrics, options, seed)
    return scores | _compute_tail_statistics(splits, output)


def score_controls(
    splits: Splits, metrics: Collection[str], options: Options, seed: int
) -> dict[str, dict[str, Any]]:
    """Score a training subsample of the test split's size: its distance is the sampling error."""
    train, test = load_array(splits, "train"), load_array(splits, "test")
    subsample = np.random.default_rng(seed).permutation(train)[: len(test)]
    scores = compare_samples(test, subsample, metrics, options, seed)
    scores |= _compute_tail_statistics(splits, subsample)
    return {
        "real_sample": {"label": "Other rows of the data", **scores},
        "test_rows": {"label": "The test rows", **_compute_tail_statistics(splits, test)},
    }


def compare_samples(
    truth: Rows, output: Rows, metrics: Collection[str], options: Options, seed: int
) -> dict[str, float]:
    """Compute `swd_tail`, and the p-values and registered metrics that are in `metrics`."""
    tails = _select_tails(truth, output, options)
    scores = compute_p_values("p_tail", *tails, metrics, options["permutations"], seed)
    return scores | compute_metrics({*metrics, "swd_tail"}, lambda: (truth, output), options)


def _select_tails(truth: Rows, output: Rows, options: Options) -> tuple[Rows, Rows]:
    return select_tail(truth, options["tail_share"]), select_tail(output, options["tail_share"])


def _compute_tail_statistics(splits: Splits, rows: Rows) -> dict[str, float]:
    """Describe the tail of the ℓ2 norm in the data's units, because a shift biases Hill's index."""
    norms = np.linalg.norm(unscale_rows(rows, splits.read_info()), axis=1)
    q99, q999 = np.quantile(norms, [0.99, 0.999])
    return {"hill": hill_index(norms, HILL_FRACTION), "q99": q99, "q999": q999}
