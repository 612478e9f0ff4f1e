"""Two-sample permutation tests on the maximum mean discrepancy (Gretton et al., JMLR 2012)."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from paretovae._support.arrays import Floats, require_positive_integer, to_sample_pair
from paretovae.errors import InputError

Membership = NDArray[np.bool_]  # one row per permutation: which pooled points belong to x
Float32s = NDArray[np.float32]

BANDWIDTH_POINTS = 500
MAX_EXTENT = 1e150  # squared distances must neither overflow nor underflow
TIE_TOLERANCE = 1e-11  # kernel means that differ by less than this are ties
TILE_SIZE = 768  # the kernel matrix is only materialized in square tiles of this size
RANK = 32
# Per point, the approximate cᵀKc is within a tenth of this tolerance: the float32 error was
# measured, and a tile's low-rank error E adds ‖E‖/2 times a standard normal variable.
APPROXIMATION_TOLERANCE = 1e-5
MAX_LOW_RANK_ERROR = APPROXIMATION_TOLERANCE * TILE_SIZE / 10


class MMDResult(NamedTuple):
    """The result of `mmd_test`.

    Attributes:
        statistic: the unbiased estimate of MMD², which can be slightly negative.
        pvalue: the fraction of permutations, including the identity, with at least that statistic.

    Examples:
        >>> statistic, pvalue = mmd_test([0, 1, 2], [7, 8, 9])
    """

    statistic: float
    pvalue: float


def mmd_test(
    x: ArrayLike,
    y: ArrayLike,
    method: Literal["quadratic", "linear"] = "quadratic",
    n_permutations: int = 999,
    seed: int = 0,
    bandwidth: float | None = None,
) -> MMDResult:
    """Test whether the rows of `x` and of `y` have the same distribution, by the unbiased MMD².

    The kernel is exp(−‖a − b‖² / 2s).

    Args:
        x: one point per row, at least two. A flat sequence is one column.
        y: points with the same columns, in any number. DataFrames are aligned by column name.
        method: `linear` is the paper's test. It has far less power than `quadratic`, whose time
            is quadratic in the number of points.
        n_permutations: the smallest p-value is 1/(n_permutations + 1).
        seed: the seed of the permutations.
        bandwidth: s. By default the median non-zero squared distance among 500 pooled points.

    Returns:
        The statistic and the p-value, as in SciPy's tests.

    Examples:
        >>> mmd_test([0] * 10, [0] * 10).pvalue
        1.0
    """
    methods = {"quadratic": _compute_quadratic_statistics, "linear": _compute_linear_statistics}
    if method not in methods:
        raise InputError(f"method must be 'quadratic' or 'linear', got {method!r}")
    require_positive_integer(n_permutations, "n_permutations")
    if bandwidth is not None and not 0 < bandwidth < np.inf:
        raise InputError(f"bandwidth must be positive and finite, got {bandwidth}")
    x_points, y_points = to_sample_pair(x, y, min_row_count=2)
    rng = np.random.default_rng(seed)

    pooled = np.concatenate([x_points, y_points])
    subsample = rng.permutation(len(pooled))[:BANDWIDTH_POINTS]
    # Distances come from inner products, which lose precision far from the origin.
    pooled -= np.median(pooled[subsample[:25]], axis=0)
    extent = max(pooled.max(), -pooled.min())
    if extent and not 1 / MAX_EXTENT < extent < MAX_EXTENT:
        raise InputError(
            f"x and y must span between {1 / MAX_EXTENT:g} and {MAX_EXTENT:g}, got {extent:g}"
        )
    bandwidth = bandwidth or _compute_median_squared_distance(pooled[subsample])
    # If the subsample has no distinct points, fall back to the mean squared distance, and then 1.
    pooled /= np.sqrt(2 * (bandwidth or float(2 * pooled.var(0).sum()) or 1))

    statistics = methods[method](pooled, len(x_points), n_permutations, rng)
    # The identity permutation comes first and is counted, so the level is exact.
    return MMDResult(
        float(statistics[0]), float(np.mean(statistics >= statistics[0] - TIE_TOLERANCE))
    )


def _compute_linear_statistics(
    pooled: Floats, n: int, n_permutations: int, rng: np.random.Generator
) -> Floats:
    """MMD² = mean h, h = k(x, x′) + k(y, y′) − k(x, y′) − k(x′, y) over random disjoint pairs."""
    pair_count = min(n, len(pooled) - n) // 2
    x, x2 = pooled[rng.permutation(n)[: 2 * pair_count].reshape(2, pair_count)]
    y, y2 = pooled[n + rng.permutation(len(pooled) - n)[: 2 * pair_count].reshape(2, pair_count)]

    xx, yy, xy, yx = (
        np.exp(-np.square(a - b).sum(1)) for a, b in ((x, x2), (y, y2), (x, y2), (x2, y))
    )
    h = xx + yy - xy - yx
    # Exchanging x with y in one pair negates its h, so a permutation needs no new kernel value.
    permuted = [h @ rng.choice([-1.0, 1.0], pair_count) for _ in range(n_permutations)]
    return np.array([h.sum(), *permuted]) / pair_count


def _compute_quadratic_statistics(
    pooled: Floats, n: int, n_permutations: int, rng: np.random.Generator
) -> Floats:
    """MMD² of the observed split, where x is the first `n` points, and then of each permutation.

    A permutation only has to be ranked against the observed statistic. So each is approximated in
    float32, with a low-rank kernel where that is accurate. Those within the tolerance of the
    observed statistic are recomputed in float64, so the p-value equals that of float64 alone.
    """
    in_x = np.tile(np.arange(len(pooled)) < n, (n_permutations + 1, 1))
    rng.permuted(in_x[1:], axis=1, out=in_x[1:])
    order = _sort_by_locality(pooled, np.arange(len(pooled)))
    pooled, in_x = pooled[order], in_x.take(order, axis=1)

    statistics = _compute_tiled_mmd(pooled, n, exact=in_x[:1], approximate=in_x[1:])
    tolerance = APPROXIMATION_TOLERANCE * len(pooled) * (1 / n + 1 / (len(pooled) - n)) ** 2
    near_ties = 1 + np.flatnonzero(np.abs(statistics[1:] - statistics[0]) < tolerance)
    if len(near_ties):
        statistics[near_ties] = _compute_tiled_mmd(pooled, n, in_x[near_ties], approximate=in_x[:0])
    return statistics


def _sort_by_locality(points: Floats, indices: NDArray[np.intp]) -> NDArray[np.intp]:
    """Order `indices` as the leaves of a k-d tree, so that each tile's kernel has low rank."""
    tile_count = -(-len(indices) // TILE_SIZE)
    if tile_count == 1:
        return indices
    axis = points[indices].std(0).argmax()
    halves = np.split(indices[points[indices, axis].argsort()], [tile_count // 2 * TILE_SIZE])
    return np.concatenate([_sort_by_locality(points, half) for half in halves])


def _compute_tiled_mmd(
    pooled: Floats, n: int, exact: Membership, approximate: Membership
) -> Floats:
    """MMD² = mean k(x, x′) + mean k(y, y′) − 2 mean k(x, y), for `exact` and then `approximate`.

    With a the indicator of x and K the kernel off its diagonal, aᵀKa and K·1 give all three sums.
    They come from cᵀKc with the centered c = a − n/(n + m), whose partial sums stay small.
    """
    point_count, m = len(pooled), len(pooled) - n
    x_fraction = n / point_count
    tiles = [slice(start, start + TILE_SIZE) for start in range(0, point_count, TILE_SIZE)]
    exact_forms, approximate_forms = np.zeros(len(exact)), np.zeros(len(approximate))
    row_sums = np.zeros(point_count)
    for index, right in enumerate(tiles):
        exact_right = exact[:, right] - x_fraction
        approximate_right = np.subtract(approximate[:, right], x_fraction, dtype=np.float32)
        for left in tiles[index:]:
            kernel = _compute_kernel(pooled[left], pooled[right])
            if left is right:
                kernel = np.triu(kernel, 1)
            row_sums[right] += np.ones(len(kernel)) @ kernel
            row_sums[left] += kernel @ np.ones(kernel.shape[1])
            exact_forms += 2 * np.vecdot((exact[:, left] - x_fraction) @ kernel, exact_right)
            if len(approximate):
                approximate_left = np.subtract(approximate[:, left], x_fraction, dtype=np.float32)
                approximate_forms += 2 * _approximate_bilinear_forms(
                    approximate_left, kernel.astype(np.float32), approximate_right
                )

    x_to_all = np.array([in_x @ row_sums for in_x in (*exact, *approximate)])
    forms = np.concatenate([exact_forms, approximate_forms])
    xx = forms + 2 * x_fraction * x_to_all - x_fraction**2 * row_sums.sum()
    xy = x_to_all - xx
    yy = row_sums.sum() - xx - 2 * xy
    return xx / (n * (n - 1)) + yy / (m * (m - 1)) - 2 * xy / (n * m)


def _approximate_bilinear_forms(left: Float32s, kernel: Float32s, right: Float32s) -> Float32s:
    """aᵀKb for each pair of rows, through K ≈ QQᵀK if evenly spaced columns of K span it."""
    if min(len(left), *kernel.shape) > 8 * RANK:  # otherwise the QR costs more than it saves
        basis, _ = np.linalg.qr(kernel[:, :: kernel.shape[1] // RANK])
        coordinates = basis.T @ kernel
        error = basis @ coordinates
        error -= kernel
        if np.linalg.norm(error) < MAX_LOW_RANK_ERROR:
            return np.vecdot(left @ basis, right @ coordinates.T)
    return np.vecdot(left @ kernel, right)


def _compute_kernel(a: Floats, b: Floats) -> Floats:
    exponents = _compute_negative_squared_distances(a, b)
    # Values below exp(−50) are negligible in any sum, and lead to slow float32 subnormals.
    return np.exp(exponents.clip(-50, 0, out=exponents), out=exponents)


def _compute_median_squared_distance(points: Floats) -> float:
    """The median non-zero squared distance, or 0. For count data the plain median is often 0."""
    squares = -_compute_negative_squared_distances(points, points)
    tolerance = 1e-12 * np.einsum("ij,ij->i", points, points)
    non_zero = squares[np.tri(len(points), k=-1, dtype=bool) & (squares > tolerance)]
    return float(np.median(non_zero)) if len(non_zero) else 0.0


def _compute_negative_squared_distances(a: Floats, b: Floats) -> Floats:
    """−‖a_i − b_j‖² = 2⟨a_i, b_j⟩ − ‖a_i‖² − ‖b_j‖²."""
    a_squares, b_squares = (np.einsum("ij,ij->i", points, points)[:, None] for points in (a, b))
    # One matrix product gives all three terms, so the result is written only once.
    left = np.hstack([2 * a, -a_squares, -np.ones_like(a_squares)])
    return left @ np.hstack([b, np.ones_like(b_squares), b_squares]).T
