"""A t mixture truncated to a box for each row: its probability, and samples from it.

Each coordinate of a box is a point, an interval or missing. Points and missing coordinates have
closed forms. Intervals use sequential importance sampling (Genz and Bretz, 2002): a particle draws
each from its conditional t distribution, and its weight is the product of their masses.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy.special import ndtr
from scipy.stats import qmc

from paretovae._support.arrays import Floats
from paretovae.tabular.intervals import (
    LOG_SQRT_TWO_PI,
    Indices,
    draw_uniforms,
    find_unique_rows,
    invert_truncated_normal,
)
from paretovae.tabular.mixture import (
    TMixture,
    compute_t_log_density,
    normalize_logits,
    sample_categorical,
)

PARTICLES = 32
SINGLE_INTERVAL_PARTICLES = 4  # with one interval the weights are nearly equal
TEMPERING = 0.7  # exponent on the components' approximate masses, so that all can be proposed
MAX_SORTED_INTERVALS = 24  # more keep the column order, so that rows share one factorisation
BLOCK_VALUES = 2**18


def estimate_log_mass(
    mixture: TMixture, low: Floats, high: Floats, particle_count: int = PARTICLES
) -> Floats:
    """Return each box's log-mass, which is a density along its point coordinates.

    All rows use the same quasi-random numbers, so a row's result is independent of the others.
    """
    result = np.empty(len(low))
    for rows, batch in _iterate_batches(mixture, low, high, particle_count):
        if batch.interval_count == 0:
            result[rows] = normalize_logits(batch.log_joint)
        else:
            uniforms = _get_sobol_points(batch.interval_count + 1, particle_count)
            log_weights = batch.propose_particles(uniforms)[0]
            result[rows] = normalize_logits(log_weights) - np.log(particle_count)
    return result


def sample_truncated_points(
    mixture: TMixture,
    low: Floats,
    high: Floats,
    sample_count: int,
    rng: np.random.Generator,
    particle_count: int = PARTICLES,
) -> Floats:
    """Draw points in each box by importance resampling, as (boxes, `sample_count`, dimension)."""
    points = np.repeat(low[:, None], sample_count, 1)
    for rows, batch in _iterate_batches(mixture, low, high, min(sample_count, 64) * particle_count):
        required_particles = {0: 1, 1: SINGLE_INTERVAL_PARTICLES}.get(
            batch.interval_count, particle_count
        )
        proposal_count = min(particle_count, required_particles)
        row_values = proposal_count * batch.interval_count + batch.missing_count + 1
        block_size = max(1, BLOCK_VALUES // (len(rows) * row_values))
        for start in range(0, sample_count, block_size):
            draw_count = min(block_size, sample_count - start)
            indices = np.arange(start, start + draw_count)[None, :, None]
            points[rows, indices, batch.free.T[:, None]] = batch.sample(
                draw_count, proposal_count, rng
            )
    return points


def find_central_points(mixture: TMixture, low: Floats, high: Floats) -> Floats:
    """Return one point in each box: the conditional medians of the most probable component."""
    points = low.copy()
    for rows, batch in _iterate_batches(mixture, low, high, 1):
        components = batch.approximate_log_masses().argmax(0)[None]
        medians = np.full((batch.interval_count, 1, 1), 0.5)
        _, offsets, _ = batch.propagate_particles(components, medians)
        noise = np.zeros((batch.missing_count, *components.shape))
        points[rows, batch.free.T] = batch.solve_missing_coordinates(components, offsets, noise)[
            :, 0
        ]
    return points


class _ConditionalBatch:
    """Each component conditioned on the points of rows with equal interval and missing counts.

    With the precision Λ and the offset y of the points from the mean, let LLᵀ be Λ among the free
    coordinates and h = L⁻¹Λy. Their offsets x solve Lᵀx = ε − h for a spherical t vector ε, by back
    substitution. So missing coordinates are ordered first, and the narrowest interval last.

    Particles have the shape (particles, rows), after a leading axis for the coordinates.
    """

    def __init__(
        self, mixture: TMixture, low: Floats, high: Floats, missing_count: int, interval_count: int
    ) -> None:
        self.mixture, self.rows = mixture, np.arange(len(low))
        self.missing_count, self.interval_count = missing_count, interval_count
        free_count = missing_count + interval_count
        self.point_count = mixture.dimension - free_count
        is_point = low == high
        sort_key = (np.isinf(low) & np.isinf(high)) - 1.0 * is_point
        if 1 < interval_count <= MAX_SORTED_INTERVALS:
            sort_key += (ndtr(high) - ndtr(low)) / 2
        self.free = np.argsort(-sort_key, 1, kind="stable")[:, :free_count]
        self.low, self.high = (np.take_along_axis(edge, self.free, 1).T for edge in (low, high))

        offsets = np.where(is_point, low - mixture.means[:, None], 0)
        gradients = offsets @ mixture.precisions
        distances = np.einsum("krd,krd->kr", offsets, gradients)
        # Rows with the same free coordinates share their Cholesky factors.
        patterns, self.pattern = find_unique_rows(self.free)
        self.cholesky = np.linalg.cholesky(
            mixture.precisions[:, patterns[:, :, None], patterns[:, None]]
        )
        self.shifts = np.take_along_axis(gradients, self.free[None], 2)
        for j in range(free_count):
            row = self.cholesky[:, self.pattern, j, : j + 1]
            self.shifts[..., j] -= np.einsum("kri,kri->kr", row[..., :j], self.shifts[..., :j])
            self.shifts[..., j] /= row[..., j]
        self.distances = np.maximum(distances - np.square(self.shifts).sum(2), 0)
        log_determinants = np.log(np.diagonal(self.cholesky, 0, 2, 3)).sum(2)[:, self.pattern]
        df = mixture.df[:, None]
        self.log_joint = compute_t_log_density(self.distances, df, self.point_count)
        self.log_joint += mixture.log_coefficients[:, None] - log_determinants

    def approximate_log_masses(self) -> Floats:
        """Return each component's log-mass in the box, from one particle through the medians."""
        if len(self.log_joint) == 1:  # only the ratios of the masses are used
            return self.log_joint.copy()
        components = np.broadcast_to(np.arange(len(self.log_joint))[:, None], self.log_joint.shape)
        return self.propagate_particles(components, np.full((self.interval_count, 1, 1), 0.5))[0]

    def propose_particles(self, uniforms: Floats) -> tuple[Floats, Indices, Floats, Floats]:
        """Select components by `uniforms[0]`, propagate, and correct the weights for selection."""
        proposal = self.approximate_log_masses() * (TEMPERING if self.interval_count > 1 else 1)
        normalize_logits(proposal)
        components = sample_categorical(proposal, uniforms[0])
        log_weights, offsets, distances = self.propagate_particles(components, uniforms[1:])
        return log_weights - np.log(proposal[components, self.rows]), components, offsets, distances

    def propagate_particles(
        self, components: Indices, uniforms: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Return the log-weights, the offsets within the intervals and the squared distances.

        Student's CDF is slow. But z² = (n − ½)·q, with q = log(1 + t²/n), is nearly normal for t
        with n degrees of freedom, so z is drawn, and the weight takes the exact ratio of the two
        densities: a constant times √((q/2)/sinh(q/2)).
        """
        log_weights, df = self.log_joint[components, self.rows], self.mixture.df[components]
        squared_scale = df + self.distances[components, self.rows]
        offsets = np.empty((self.interval_count, *components.shape))
        for step in range(self.interval_count):
            index = self.interval_count - 1 - step
            j = self.missing_count + index
            diagonal, shift = self._compute_coefficients(components, j, offsets[index + 1 :])
            mean = self.mixture.means[components, self.free[:, j]]
            n = self.mixture.df + self.point_count + step
            factor, scale = (n - 0.5)[components], np.sqrt(squared_scale)
            edges = (((x[j] - mean) * diagonal + shift) / scale for x in (self.low, self.high))
            low, high = (np.copysign(np.sqrt(factor * np.log1p(t * t)), t) for t in edges)
            z, mass = invert_truncated_normal(low, high, uniforms[step])
            q = np.minimum(z * z / factor, 200) + 1e-30
            t_squared = np.expm1(q)
            offsets[index] = (np.copysign(scale * np.sqrt(t_squared), z) - shift) / diagonal
            squared_scale = squared_scale * (1 + t_squared)
            log_mode = compute_t_log_density(0 * n, n, 1)
            constant = (log_mode + LOG_SQRT_TWO_PI + np.log(n / (n - 0.5)) / 2)[components]
            log_weights = log_weights + constant + q / 4 + np.log(mass * (q / t_squared) ** 0.5)
        return log_weights, offsets, squared_scale - df

    def solve_missing_coordinates(
        self, components: Indices, offsets: Floats, noise: Floats
    ) -> Floats:
        """Return all free coordinates, from the intervals' `offsets` and the missing ones' ε."""
        offsets = np.concatenate([noise, offsets])
        for j in reversed(range(self.missing_count)):
            diagonal, shift = self._compute_coefficients(components, j, offsets[j + 1 :])
            offsets[j] = (offsets[j] - shift) / diagonal
        return offsets + self.mixture.means[components, self.free.T[:, None]]

    def sample(self, draw_count: int, particle_count: int, rng: np.random.Generator) -> Floats:
        row_count = len(self.rows)
        uniforms = draw_uniforms(
            rng, self.interval_count + 1, particle_count * draw_count, row_count
        )
        log_weights, components, offsets, distances = self.propose_particles(uniforms)
        weights = log_weights.reshape(particle_count, draw_count, row_count)
        normalize_logits(weights)
        particles = sample_categorical(weights, rng.random((draw_count, row_count)))
        selected = particles * draw_count + np.arange(draw_count)[:, None]
        components, distances = components[selected, self.rows], distances[selected, self.rows]
        df = self.mixture.df[components]
        chi_square = rng.chisquare(df + self.point_count + self.interval_count)
        radii = np.sqrt((df + distances) / chi_square)
        noise = radii * rng.standard_normal((self.missing_count, draw_count, row_count))
        return self.solve_missing_coordinates(components, offsets[:, selected, self.rows], noise)

    def _compute_coefficients(
        self, components: Indices, j: int, solved: Floats
    ) -> tuple[Floats, Floats]:
        """Return a = L_jj and b = h_j + Σ L_ij·x_i over i > j, so that ε_j = a·x_j + b."""
        column: Floats = self.cholesky[components, self.pattern, j:, j].astype(float, copy=False)
        products = np.einsum("wri,iwr->wr", column[..., 1:], solved)
        return column[..., 0], self.shifts[components, self.rows, j] + products


def _iterate_batches(
    mixture: TMixture, low: Floats, high: Floats, particle_count: int
) -> Iterator[tuple[Indices, _ConditionalBatch]]:
    """Group rows by their interval and missing counts, in batches that fit in the CPU cache."""
    missing_counts = (np.isinf(low) & np.isinf(high)).sum(1)
    counts, group = find_unique_rows(
        np.stack([missing_counts, (low != high).sum(1) - missing_counts], 1)
    )
    for index, (missing_count, interval_count) in enumerate(counts.tolist()):
        rows, free_count = np.flatnonzero(group == index), missing_count + interval_count
        values_per_row = (
            len(mixture.weights) * (mixture.dimension + free_count**2 // 4)
            + particle_count * free_count
        )
        # Each coordinate has a fixed overhead, so many free coordinates get larger batches.
        batch_size = max(1, BLOCK_VALUES * (1 + free_count // 16) // values_per_row)
        for batch in np.array_split(rows, -(-len(rows) // batch_size)):
            edges = low[batch], high[batch]
            yield batch, _ConditionalBatch(mixture, *edges, missing_count, interval_count)


@cache
def _get_sobol_points(dimension: int, point_count: int) -> Floats:
    """Return Sobol points centred in their strata, as (dimension, count, 1)."""
    points = qmc.Sobol(dimension, seed=0).random(point_count)
    return ((np.floor(points * point_count) + 0.5) / point_count).T[..., None]
