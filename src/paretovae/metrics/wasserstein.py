"""The sliced 1-Wasserstein distance."""

import numpy as np
from numpy.typing import ArrayLike

from paretovae._support.arrays import Floats, require_positive_integer, to_sample_pair

BLOCK_VALUES = 2**15  # projected values per block and column, so that a block fits in the cache


def sliced_wasserstein(
    x: ArrayLike, y: ArrayLike, n_projections: int = 256, seed: int = 0
) -> float:
    """The mean, over random directions θ, of W₁(θᵀx, θᵀy) = ∫₀¹ |F⁻¹(u) − G⁻¹(u)| du.

    Args:
        x: one point per row. A flat sequence is one column.
        y: points with the same columns, in any number. DataFrames are aligned by column name.
        n_projections: the number of directions.
        seed: the seed of the directions.

    Returns:
        The distance, of order 1, in the points' units.

    Examples:
        >>> sliced_wasserstein([0, 1, 2], [3, 4, 5])
        3.0
    """
    x_points, y_points = to_sample_pair(x, y, min_row_count=1)
    require_positive_integer(n_projections, "n_projections")
    (n, d), m = x_points.shape, len(y_points)
    directions = sample_directions(n_projections, d, seed)

    # Both quantile functions are constant between the points i/n and j/m, in every direction.
    edges = (
        np.union1d(np.arange(n + 1) * m, np.arange(m + 1) * n) if n != m else np.arange(n + 1) * n
    )
    widths = np.diff(edges).astype(np.float64)
    x_ranks, y_ranks = edges[:-1] // m, edges[:-1] // n

    total = 0.0
    block_size = max(1, BLOCK_VALUES * min(d, 64) // (n + m))
    for start in range(0, n_projections, block_size):
        block = directions[start : start + block_size]
        x_quantiles, y_quantiles = block @ x_points.T, block @ y_points.T
        x_quantiles.sort()
        y_quantiles.sort()
        if n != m:
            x_quantiles, y_quantiles = (
                x_quantiles.take(x_ranks, axis=1),
                y_quantiles.take(y_ranks, axis=1),
            )
        differences = np.subtract(x_quantiles, y_quantiles, out=x_quantiles)
        total += (np.abs(differences, out=differences) @ widths).sum()
    return float(total / (n * m * n_projections))


def sample_directions(direction_count: int, dimension: int, seed: int) -> Floats:
    """Sample rows uniformly from the unit sphere."""
    directions = np.random.default_rng(seed).standard_normal((direction_count, dimension))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return directions
