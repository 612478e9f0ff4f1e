"""MMD p-values: the paper's linear-time test, and the more powerful quadratic-time test."""

from collections.abc import Collection
from typing import Literal

from numpy.typing import ArrayLike

from paretovae.metrics.mmd import mmd_test


def compute_p_values(
    name: str, x: ArrayLike, y: ArrayLike, metrics: Collection[str], permutations: int, seed: int
) -> dict[str, float]:
    """Compute `<name>` and `<name>_quadratic`, each only if it is in `metrics`."""
    methods: dict[str, Literal["linear", "quadratic"]] = {
        name: "linear",
        f"{name}_quadratic": "quadratic",
    }
    return {
        metric: mmd_test(x, y, method, permutations, seed).pvalue
        for metric, method in methods.items()
        if metric in metrics
    }
