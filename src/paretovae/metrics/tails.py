"""The tail of a sample, and its index."""

import numpy as np
from numpy.typing import NDArray

from paretovae._support.arrays import Floats


def select_tail(points: NDArray[np.floating], fraction: float) -> NDArray[np.floating]:
    """Select the `fraction` of the rows with the largest ℓ2 norm."""
    order = np.argsort(-np.linalg.norm(points, axis=1), kind="stable")
    return points[order[: max(1, round(fraction * len(points)))]]


def hill_index(values: Floats, fraction: float) -> float:
    """Hill's tail index from the largest `fraction` of the magnitudes; NaN if it is undefined."""
    k = max(1, round(fraction * len(values)))
    threshold, *largest = np.sort(np.abs(values))[-k - 1 :]
    if not 0 < threshold < largest[-1]:
        return np.nan
    return float(1 / np.log(np.divide(largest, threshold)).mean())
