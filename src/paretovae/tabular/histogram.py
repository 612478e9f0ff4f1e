"""The interior of a marginal distribution: a smoothed histogram with atoms and clusters.

`values` are sorted and distinct, with their `counts`. On a grid they are integers, each of which
covers `half_step` = ½ on either side. Without a grid, `half_step` is 0.
"""

from itertools import pairwise

import numpy as np
from scipy.special import digamma, ndtr, ndtri

from paretovae._support.arrays import Floats
from paretovae.tabular.columns import MIN_GROUP_ROWS
from paretovae.tabular.intervals import Indices, Mask

MIN_ATOM_COUNT, MIN_ATOM_FRACTION = 5, 0.0005
MIN_ENDPOINT_COUNT = 3  # random ties are rarer at an endpoint, so fewer indicate a cap
MIN_NEIGHBOUR_RATIO = 4  # ties from rounding are about as frequent at the adjacent value
MAX_RARE_ATOMS = 20  # a higher count indicates repeated ids or per-person amounts
MIN_CLUSTER_SIZE = 5  # fewer outlying values belong to a heavy tail
MIN_SEPARATION = 3  # times the range of the ten values on each side: improbable in any tail
EMPTY_BIN_COUNT = 0.02  # pseudo-count between clusters, so that the density there is positive
MIN_BIN_COUNT, MAX_BINS = 4, 120
MAX_CORRECTION = 3  # standard errors by which smoothing may move a bin, which preserves sharp peaks


def find_atoms(values: Floats, counts: Indices, half_step: float) -> Mask:
    """Return which values are point masses: repeated more often than rounding explains."""
    min_counts = np.full(len(values), max(MIN_ATOM_COUNT, MIN_ATOM_FRACTION * counts.sum()))
    min_counts[[0, -1]] = MIN_ENDPOINT_COUNT
    is_adjacent = np.diff(values) == 2 * half_step
    neighbour_counts = np.maximum(
        np.append(counts[1:] * is_adjacent, 0), np.append(0, counts[:-1] * is_adjacent)
    )
    is_atom = (counts >= min_counts) & (counts > MIN_NEIGHBOUR_RATIO * neighbour_counts)
    is_rare = counts < MIN_GROUP_ROWS
    is_repetitive = counts[is_rare & (counts >= MIN_ENDPOINT_COUNT)].sum() > counts.sum() / 2
    if np.count_nonzero(is_rare & (is_atom | is_repetitive)) > MAX_RARE_ATOMS:
        is_atom &= ~is_rare
    endpoints = [0, -1]
    if half_step:  # in a sparse tail of counts, a few isolated ties are random
        offset = min(MIN_CLUSTER_SIZE, len(values) - 1)
        is_dense = np.abs(values[[offset, -1 - offset]] - values[endpoints]) < 10 * offset
        is_atom[endpoints] &= ~is_dense | (counts[endpoints] >= MIN_ATOM_COUNT)
    else:
        is_atom[endpoints] |= values[endpoints] == 0
    return is_atom | (len(values) <= 2) | (np.count_nonzero(~is_atom) == 1 and not half_step)


def find_cluster_starts(values: Floats, half_step: float) -> Indices:
    """Return the index of the first value of each cluster after the first."""
    starts = np.arange(MIN_CLUSTER_SIZE, len(values) - MIN_CLUSTER_SIZE + 1)
    spacing = values[starts] - values[starts - 1]
    span = values[np.minimum(starts + 10, len(values) - 1)] - values[np.maximum(starts - 11, 0)]
    return starts[spacing - 2 * half_step > MIN_SEPARATION * (span - spacing)]


def compute_bin_edge(lower: Floats, upper: Floats, half_step: float) -> Floats:
    midpoint = lower / 2 + upper / 2
    return np.floor(midpoint) + half_step if half_step else midpoint


def compute_cumulative_counts(
    values: Floats,
    counts: Indices,
    is_atom: Mask,
    half_step: float,
    edges: tuple[float, float],
    tail_counts: tuple[float, float],
) -> tuple[Floats, Floats]:
    """Return knots between `edges` and the row count up to each. Off a grid, an atom is two knots.

    `tail_counts` are the numbers of rows in the lower and the upper tail.
    """
    atoms, atom_totals = values[is_atom], np.concatenate([[0], counts[is_atom].cumsum()])
    # The other values are smoothed on an axis from which the atoms' grid cells are removed.
    breakpoints = atoms - half_step - 2 * half_step * np.arange(len(atoms))
    shifted = (values - 2 * half_step * is_atom.cumsum())[~is_atom]
    shifted_edges = (edges[0], edges[1] - 2 * half_step * len(atoms))
    knots, totals = _fit_clusters(
        shifted, counts[~is_atom], breakpoints, half_step, shifted_edges, tail_counts
    )

    atoms_below = np.searchsorted(breakpoints, knots)
    breakpoint_totals = np.interp(breakpoints, knots, totals)
    points = [
        (knots + 2 * half_step * atoms_below, totals + atom_totals[atoms_below]),
        (atoms - half_step, breakpoint_totals + atom_totals[:-1]),
        (atoms + half_step, breakpoint_totals + atom_totals[1:]),
    ]
    knots, totals = np.unique(np.concatenate([np.stack(pair, 1) for pair in points]), axis=0).T
    return knots, np.maximum.accumulate(totals)


def _fit_clusters(
    values: Floats,
    counts: Indices,
    breakpoints: Floats,
    half_step: float,
    edges: tuple[float, float],
    tail_counts: tuple[float, float],
) -> tuple[Floats, Floats]:
    """Return the knots and the cumulative counts of one histogram for each cluster."""
    if not len(values):
        return np.array(edges), np.zeros(2)
    knots, bin_counts = [edges[0]], [0.0]
    for start, stop in pairwise([0, *find_cluster_starts(values, half_step), len(values)]):
        cluster = values[start:stop]
        lower_tail_count = tail_counts[0] * (start == 0)
        upper_tail_count = tail_counts[1] * (stop == len(values))
        # A cluster extends to a tail, or else by a margin that does not cross an atom.
        offset = min(3, len(cluster) - 1)
        margin = np.abs(cluster[[offset, -1 - offset]] - cluster[[0, -1]])
        margin = np.maximum(np.floor(margin) - offset, 0) + half_step if half_step else margin
        low, high = max(cluster[0] - margin[0], knots[-1]), min(cluster[-1] + margin[1], edges[1])
        low = breakpoints[breakpoints < cluster[0]].max(initial=low)
        high = breakpoints[breakpoints > cluster[-1]].min(initial=high)
        low = edges[0] if lower_tail_count or not margin[0] else low
        high = edges[1] if upper_tail_count or not margin[1] else high
        if low > knots[-1]:
            knots.append(low)
            bin_counts.append(EMPTY_BIN_COUNT)
        bins = _fit_histogram(
            cluster,
            counts[start:stop],
            half_step,
            (low, high),
            (lower_tail_count, upper_tail_count),
        )
        knots.extend(bins[0])
        bin_counts.extend(bins[1])
    if edges[1] > knots[-1]:
        knots.append(edges[1])
        bin_counts.append(EMPTY_BIN_COUNT)
    return np.array(knots), np.cumsum(bin_counts)


def _fit_histogram(
    values: Floats,
    counts: Indices,
    half_step: float,
    edges: tuple[float, float],
    tail_counts: tuple[float, float],
) -> tuple[Floats, Floats]:
    """Return each bin's upper edge and smoothed count. Bins are uniform in the normal score."""
    cumulative = np.concatenate([[0], counts.cumsum()])
    row_count, total_count = cumulative[-1], cumulative[-1] + sum(tail_counts) + 1

    def compute_score(rank: Floats) -> Floats:
        return ndtri((tail_counts[0] + rank + 0.5) / total_count)

    bin_count = min(int(3 * row_count**0.4), MAX_BINS)
    min_score, max_score = compute_score(cumulative[[0, -1]])
    ranks = (
        ndtr(np.linspace(min_score, max_score, bin_count + 1)[1:-1]) * total_count - tail_counts[0]
    )
    ranks = MIN_BIN_COUNT * np.rint(ranks / MIN_BIN_COUNT)
    starts = np.unique(np.searchsorted(cumulative[:-1] + counts / 2, ranks))
    starts = starts[np.minimum(cumulative, row_count - cumulative)[starts] >= MIN_BIN_COUNT]
    bin_edges = compute_bin_edge(values[starts - 1], values[starts], half_step)
    # No edge fits between adjacent floats.
    is_distinct = np.diff(bin_edges, prepend=edges[0]) * (bin_edges < edges[1]) > 0
    bin_edges = np.append(bin_edges[is_distinct], edges[1])
    ranks = cumulative[[0, *starts[is_distinct], -1]]

    sizes, widths = np.diff(ranks), np.diff(bin_edges, prepend=edges[0])
    if len(sizes) <= 4:
        return bin_edges, sizes.astype(float)
    log_density = digamma(sizes) - np.log(widths)
    correction = _compute_smoothing_correction(
        compute_score(ranks[:-1] + sizes / 2), log_density, sizes**-0.5
    )
    smoothed = np.exp(digamma(sizes) + correction)
    return bin_edges, smoothed * row_count / smoothed.sum()


def _compute_smoothing_correction(x: Floats, y: Floats, errors: Floats) -> Floats:
    """Return the correction to `y` from a third-difference penalty of maximum marginal likelihood.

    A parabola is not penalized. As a function of the normal score, the normal and lognormal
    log-densities are parabolas, and the Student and Pareto log-densities nearly are.
    """
    differences = np.diag(errors)
    for order in (1, 2, 3):
        differences = np.diff(differences, axis=0) / (x[order:] - x[:-order])[:, None]
    _, roughness, basis = np.linalg.svd(differences * np.sqrt(x[3:] - x[:-3])[:, None], False)
    coefficients = basis @ (y / errors)
    # Each coefficient is N(0, 1 + τ/roughness²), where 1 is the noise variance.
    taus = np.geomspace(roughness[-1] / 30, 30 * roughness[0], 60) ** 2
    variances = 1 + taus[:, None] / roughness**2
    best_variances = variances[(np.log(variances) + coefficients**2 / variances).sum(1).argmin()]
    return -errors * np.clip(
        (coefficients / best_variances) @ basis, -MAX_CORRECTION, MAX_CORRECTION
    )
