"""A hurdle model of a sparse matrix: one model for the nonzero pattern, one for the values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import logsumexp, softmax

from paretovae._support import limits
from paretovae._support.arrays import Floats
from paretovae._support.progress import track_progress
from paretovae._support.randomness import use_seed
from paretovae.batches import SparseBatches
from paretovae.model import Autoencoder
from paretovae.networks.sparse import SparseRows
from paretovae.settings import Architecture
from paretovae.tabular.autoencoder import (
    FitConfig,
    decode_in_blocks,
    encode_in_blocks,
    freeze_model,
    iterate_blocks,
    run_decoder,
)
from paretovae.tabular.intervals import Indices, compute_log_normal_mass, find_unique_rows
from paretovae.tabular.marginal import Marginal
from paretovae.tabular.mixture import TMixture, normalize_logits
from paretovae.tabular.selection import fit_latent_mixture

BASE_FRACTION = 0.2  # of a column's nonzero frequency, which is independent of the latent
MAX_LATENT_ROWS, CALIBRATION_ROWS = 6_000, 2_000
SCORE_DRAWS, DRAWS_PER_BATCH = 1_024, 16
MAX_SAMPLE_CELLS = 10**10  # each cell needs a random number, which takes minutes at this size

MIN_COLUMN_ENTRIES = 200  # columns with fewer share one marginal
# A factor is discrete on these nodes, so a sum over them is exact. At MAX_LOADING an entry's
# residual noise still exceeds their spacing.
NODES = np.linspace(-5, 5, 101)
NODE_WEIGHTS = softmax(-(NODES**2) / 2)
MAX_LOADING = 0.995
MAX_FACTORS, MAX_CLUSTERED_MARGINALS, MIN_CORRELATION_Z = 8, 100, 4.5
FACTOR_ENTRIES, FACTOR_STEPS, BLOCK_ENTRIES = 300_000, 25, 20_000


@dataclass(frozen=True)
class NonzeroValues:
    """An entry's normal score is λ·f + √(1 − λ²)·ε, where the entries of a row share the factor f.

    Attributes:
        marginals: the first is shared by the columns with few entries.
        marginal_index: each column's marginal.
        factor_index: each marginal's factor.
        loading: each marginal's λ.
    """

    marginals: list[Marginal]
    marginal_index: Indices
    factor_index: Indices
    loading: Floats

    @classmethod
    def fit(cls, rows: sparse.csr_array) -> Self:
        is_frequent = np.bincount(rows.indices, minlength=rows.shape[1]) >= MIN_COLUMN_ENTRIES
        marginal_index = np.where(is_frequent, np.cumsum(is_frequent), 0)
        marginal_count = int(is_frequent.sum()) + 1
        groups = _group_indices(marginal_index[rows.indices], marginal_count)
        marginals = [Marginal.fit(rows.data[x] if len(x) else np.ones(1)) for x in groups]
        independent = cls(
            marginals, marginal_index, np.zeros(marginal_count, np.intp), np.zeros(marginal_count)
        )
        return independent._fit_factors(rows[: np.searchsorted(rows.indptr, FACTOR_ENTRIES)])

    def group_entries(self, rows: sparse.csr_array) -> list[Indices]:
        """Return, for each marginal, the indices of its entries in `rows.data`."""
        return _group_indices(self.marginal_index[rows.indices], len(self.marginals))

    def fill_entries(self, rows: sparse.csr_array, rng: np.random.Generator) -> None:
        """Overwrite the stored entries of `rows` with samples."""
        factors = np.zeros((rows.shape[0], self.factor_index.max() + 1))
        if self.loading.any():
            factors = rng.choice(NODES, factors.shape, p=NODE_WEIGHTS)
        factor_index = self.factor_index[self.marginal_index[rows.indices]]
        entry_factors = factors[_get_row_indices(rows), factor_index]
        groups = self.group_entries(rows)
        for marginal, loading, entries in zip(self.marginals, self.loading, groups, strict=True):
            noise = np.sqrt(1 - loading**2) * rng.standard_normal(len(entries))
            rows.data[entries] = marginal.decode_scores(loading * entry_factors[entries] + noise)

    def log_prob(self, rows: sparse.csr_array) -> Floats:
        low, high, log_jacobian = self._encode_entries(rows)
        group, row = self.marginal_index[rows.indices], _get_row_indices(rows)
        log_probs = np.bincount(row, log_jacobian, rows.shape[0]).astype(float)
        for block, start, row_count in _iterate_row_blocks(rows):
            for factor in np.unique(self.factor_index[group[block]]):
                entries = block[self.factor_index[group[block]] == factor]
                # Counts repeat, so each distinct entry is evaluated once.
                triples = np.c_[low[entries], high[entries], self.loading[group[entries]]]
                unique, inverse = find_unique_rows(triples)
                a, b, loading = unique.T[..., None]
                std = np.sqrt(1 - loading**2)
                log_masses = compute_log_normal_mass(*((x - loading * NODES) / std for x in (a, b)))
                log_masses -= (a == b) * np.log(std)
                incidence = sparse.csr_array(
                    (np.ones(len(entries)), (row[entries] - start, inverse)),
                    (row_count, len(unique)),
                )
                log_joint = incidence @ log_masses + np.log(NODE_WEIGHTS)
                log_probs[start : start + row_count] += normalize_logits(log_joint.T)
        return log_probs

    def _encode_entries(self, rows: sparse.csr_array) -> Floats:
        intervals = np.empty((3, rows.nnz))
        for marginal, entries in zip(self.marginals, self.group_entries(rows), strict=True):
            if len(entries):
                intervals[:, entries] = marginal.encode_values(rows.data[entries])
        return intervals

    def _fit_factors(self, rows: sparse.csr_array) -> Self:
        """Fit the loadings by EM on each entry's expected score."""
        low, high, _ = self._encode_entries(rows)
        with np.errstate(invalid="ignore"):
            low_density, high_density = (np.exp(compute_log_normal_mass(x, x)) for x in (low, high))
            mass = np.exp(compute_log_normal_mass(low, high))
            scores = np.where(low == high, low, (low_density - high_density) / mass)
        group, row = self.marginal_index[rows.indices], _get_row_indices(rows)
        marginal_count = len(self.marginals)
        entry_counts = np.bincount(group, minlength=marginal_count) + 1
        variance = np.bincount(group, scores**2, marginal_count) / entry_counts + 1e-9
        standardized = scores / np.sqrt(variance[group])
        factor_index, slope = _initialize_factors(standardized, row, group, entry_counts)
        slope *= np.sqrt(variance)
        cell = row * MAX_FACTORS + factor_index[group]
        for _ in range(FACTOR_STEPS):
            gain = slope / np.maximum(variance - slope**2, (1 - MAX_LOADING**2) * variance)
            posterior_variance = 1 / (1 + np.bincount(cell, (gain * slope)[group]))
            mean = posterior_variance * np.bincount(cell, gain[group] * scores)
            second_moments = (
                np.bincount(group, (mean**2 + posterior_variance)[cell], marginal_count) + 1
            )
            slope = np.bincount(group, mean[cell] * scores, marginal_count) / second_moments
        # Ties reduce a score's variance and its slope on the factor by the same ratio.
        loading = np.clip(slope / variance, -MAX_LOADING, MAX_LOADING)
        return replace(self, factor_index=factor_index, loading=loading * (variance > 1e-6))


@dataclass(frozen=True)
class SparseDistribution:
    """The network reconstructs t = asinh(x/`scale`), which preserves zeros.

    An entry is nonzero with probability `gain`·(`frequency`/5 + max(0, `offset` + `slope`·output)):
    the regression of that event on t, rectified, and calibrated to the column's frequency.

    Attributes:
        minimum: the lower bound of each decoded column, 0 or −∞.
    """

    model: Autoencoder
    prior: TMixture
    values: NonzeroValues
    scale: Floats
    minimum: Floats
    frequency: Floats
    slope: Floats
    offset: Floats
    gain: Floats

    @classmethod
    def fit(cls, matrix: Any, config: FitConfig) -> Self:
        rng, (n, d) = np.random.default_rng(config.seed), matrix.shape
        rows = _to_canonical_csr(matrix)[rng.permutation(n)]
        values = NonzeroValues.fit(rows)
        groups = values.group_entries(rows)
        medians = [np.median(np.abs(rows.data[x])) if len(x) else 1.0 for x in groups]
        scale = np.array(medians)[values.marginal_index]
        inputs = _transform_inputs(rows, scale)

        latent_size = config.get_latent_size(d)
        model = config.build_model(Architecture("sparse", [d], config.hidden or [64], latent_size))
        data, steps = SparseBatches(inputs, config.device), np.clip(n / 40, 200, 1500)
        config.train_model(model, data, steps, batch_size=1024, learning_rate=0.002)
        model = freeze_model(model)
        with use_seed(config.seed):
            latents = encode_in_blocks(model, inputs[:MAX_LATENT_ROWS], _to_batch, sample=True)
        prior = fit_latent_mixture(latents, rng)

        mean = inputs.sum(0) / n
        variance = np.bincount(inputs.indices, inputs.data**2, d) / n - mean**2
        minimum = np.where(np.bincount(rows.indices, rows.data < 0, d), -np.inf, 0.0)
        frequency = (np.bincount(rows.indices, minlength=d) + 0.1) / (n + 0.2)
        # The pseudo-counts of many empty columns must not increase the expected number of entries.
        frequency *= min(1, (rows.nnz + 1) / n / frequency.sum())
        slope = mean * (1 - frequency) / (variance + 1e-12)
        offset = frequency - slope * mean
        result = cls(model, prior, values, scale, minimum, frequency, slope, offset, np.ones(d))
        latents = prior.sample(CALIBRATION_ROWS, rng)
        blocks = iterate_blocks(model, CALIBRATION_ROWS)
        probability_sums = sum(
            result._predict_probabilities(latents[block]).sum(0) for block in blocks
        )
        return replace(result, gain=frequency * CALIBRATION_ROWS / probability_sums)

    @property
    def column_count(self) -> int:
        return len(self.frequency)

    @property
    def latent_size(self) -> int:
        return self.model.network.latent_size

    def encode(self, matrix: Any) -> Floats:
        return encode_in_blocks(self.model, _transform_inputs(matrix, self.scale), _to_batch)

    def decode(self, latents: Floats) -> Floats:
        return np.maximum(np.sinh(decode_in_blocks(self.model, latents)) * self.scale, self.minimum)

    def sample(self, row_count: int, rng: np.random.Generator) -> sparse.csr_array:
        value_count = int(row_count * (self.frequency.sum() + self.latent_size / 4))  # with latents
        limits.require_at_most(value_count, limits.MAX_CELLS, "stored values", "the sample")
        limits.require_at_most(
            row_count * self.column_count, MAX_SAMPLE_CELLS, "cells", "the sample"
        )
        latents, blocks = self.prior.sample(row_count, rng), iterate_blocks(self.model, row_count)
        probabilities = (self._predict_probabilities(latents[block]) for block in blocks)
        masks = [sparse.csr_array(rng.random(p.shape) < p) for p in probabilities]
        rows = sparse.vstack(masks, format="csr", dtype=np.float64)
        self.values.fill_entries(rows, rng)
        return rows

    def log_prob(self, matrix: Any, seed: int, verbose: bool) -> Floats:
        """Average p(x|z) over prior samples that all rows share.

        The result is normalized for any number of samples, each of which costs one sparse product.
        """
        rows = _to_canonical_csr(matrix)
        mask = rows.astype(bool).astype(np.float64)
        latents = self.prior.sample(SCORE_DRAWS, np.random.default_rng(seed))
        log_probs = np.full(rows.shape[0], -np.inf)
        batches = np.split(latents, SCORE_DRAWS // DRAWS_PER_BATCH)
        for batch in track_progress("scoring", batches, verbose):
            probabilities = self._predict_probabilities(batch)
            log_zero = np.log1p(-probabilities)
            log_likelihoods = mask @ (np.log(probabilities) - log_zero).T + log_zero.sum(1)
            log_probs = np.logaddexp(log_probs, logsumexp(log_likelihoods, 1))
        return log_probs - np.log(SCORE_DRAWS) + self.values.log_prob(rows)

    def _predict_probabilities(self, latents: Floats) -> Floats:
        """Return the probability that each entry is nonzero."""
        predicted = np.maximum(self.offset + self.slope * run_decoder(self.model, latents), 0)
        result = self.gain * (BASE_FRACTION * self.frequency + predicted)
        return np.minimum(result, 1 - BASE_FRACTION * (1 - self.frequency) ** 2 / 10, out=result)


def _initialize_factors(
    scores: Floats, row: Indices, group: Indices, entry_counts: Indices
) -> tuple[Indices, Floats]:
    """Assign a factor to each cluster of frequent, correlated columns, and factor 0 to others."""
    factor_index, loading = np.zeros(len(entry_counts), np.intp), np.full(len(entry_counts), 0.1)
    frequent_groups = 1 + np.argsort(-entry_counts[1:], kind="stable")[:MAX_CLUSTERED_MARGINALS]
    if len(frequent_groups) < 2:
        return factor_index, loading
    table, mask = (
        sparse.csc_array((data, (row, group)), (row.max() + 1, len(entry_counts)))[
            :, frequent_groups
        ]
        for data in (scores, np.ones(len(row)))
    )
    pair_counts = (mask.T @ mask).toarray() + 1
    correlation = (table.T @ table).toarray() / pair_counts * (1 - np.eye(len(frequent_groups)))
    _, labels = connected_components(np.abs(correlation) * np.sqrt(pair_counts) > MIN_CORRELATION_Z)
    for index, label in enumerate(np.argsort(-np.bincount(labels), kind="stable")[:MAX_FACTORS]):
        if (member_count := np.count_nonzero(members := labels == label)) > 1:
            eigenvalues, eigenvectors = np.linalg.eigh(correlation[np.ix_(members, members)])
            direction = eigenvectors[:, -1] * np.sign(eigenvectors[:, -1].sum() or 1)
            initial_loading = direction * np.sqrt(
                eigenvalues[-1] * member_count / (member_count - 1)
            )
            factor_index[frequent_groups[members]] = index
            loading[frequent_groups[members]] = initial_loading.clip(-0.99, 0.99)
    return factor_index, loading


def _group_indices(labels: Indices, label_count: int) -> list[Indices]:
    stops = np.cumsum(np.bincount(labels, minlength=label_count))
    return np.split(np.argsort(labels, kind="stable"), stops[:-1])


def _get_row_indices(rows: sparse.csr_array) -> Indices:
    return np.arange(rows.shape[0]).repeat(np.diff(rows.indptr))


def _iterate_row_blocks(rows: sparse.csr_array) -> Iterator[tuple[Indices, int, int]]:
    """Yield each block's entry indices, first row and row count."""
    starts = np.unique(np.searchsorted(rows.indptr, np.arange(0, rows.nnz, BLOCK_ENTRIES))).tolist()
    for start, stop in zip(starts, [*starts[1:], rows.shape[0]], strict=False):
        yield np.arange(rows.indptr[start], rows.indptr[stop]), start, stop - start


def _transform_inputs(matrix: Any, scale: Floats) -> sparse.csr_array:
    inputs = _to_canonical_csr(matrix)
    inputs.data = np.arcsinh(inputs.data / scale[inputs.indices])
    return inputs


def _to_batch(inputs: sparse.csr_array) -> SparseRows:
    columns, offsets = (torch.tensor(array).long() for array in (inputs.indices, inputs.indptr))
    return SparseRows(columns, offsets, torch.tensor(inputs.data))


def _to_canonical_csr(matrix: Any) -> sparse.csr_array:
    """Return a float64 copy without duplicate entries or explicit zeros."""
    rows = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows
