"""Batch loaders, which keep a data set on the training device and select batches from it."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, Literal, override

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from paretovae._support.arrays import require_finite, to_real_array
from paretovae.data.noise import add_gaussian_noise, add_salt_and_pepper
from paretovae.devices import resolve_device
from paretovae.errors import InputError
from paretovae.networks.sparse import SparseRows


class BatchLoader:
    """A data set on a device. The default device is CUDA if it is usable, and otherwise the CPU."""

    # Whether a batch has static shapes and needs no host synchronization, as graph replay requires.
    is_capturable = False
    example_shape: tuple[int, ...] | None = None  # if set, the architecture must have this shape

    def __init__(self, row_count: int, device: torch.device | str | None) -> None:
        if row_count == 0:
            raise InputError("data must have at least one row, got 0")
        self.rows = row_count
        # The meta device computes no values, and is used to trace the operations of a step.
        self.device = torch.device("meta") if str(device) == "meta" else resolve_device(device)

    def select_rows(self, indices: Tensor) -> Any:
        """Return the batch of the rows at `indices`, a vector on this device."""
        raise NotImplementedError

    def make_training_pair(self, batch: Any, generator: Generator | None = None) -> tuple[Any, Any]:
        """Return the encoder's input and the target. Any input noise comes from `generator`."""
        return batch, batch

    def in_order(self, size: int) -> Iterator[Any]:
        """Iterate over all rows, unshuffled, in batches of at most `size`."""
        return map(self.select_rows, torch.arange(self.rows, device=self.device).split(size))

    def iterate_row_indices(
        self, batch_size: int, seed: int, first_step: int, step_count: int
    ) -> Iterator[NDArray[np.int64]]:
        """Yield the shuffled row indices of `step_count` steps at a time, indefinitely.

        A step's indices depend only on the seed and the step. An epoch has only full batches.
        """
        batch_count = self.rows // batch_size
        first_epoch, first_batch = divmod(first_step, batch_count)
        orders = (
            np.random.default_rng([seed, epoch]).permutation(self.rows)
            for epoch in itertools.count(first_epoch)
        )
        epochs = (order[: batch_count * batch_size].reshape(-1, batch_size) for order in orders)
        pending = next(epochs)[first_batch:]
        while True:
            if len(pending) < step_count:
                epoch_count = math.ceil((step_count - len(pending)) / batch_count)
                pending = np.concatenate([pending, *itertools.islice(epochs, epoch_count)])
            yield pending[:step_count]
            pending = pending[step_count:]

    def _copy_to_device(self, array: NDArray[Any]) -> Tensor:
        # CUDA has read the array when a non-blocking copy returns. MPS may read it after it has
        # been freed, so the copy blocks on every other device.
        return torch.from_numpy(array).to(self.device, non_blocking=self.device.type == "cuda")


class TableBatches(BatchLoader):
    """A batch loader for a numeric table.

    Args:
        table: an array, a tensor or a DataFrame of finite numbers. It is stored in float32.
        device: the training device. By default CUDA if it is usable, and otherwise the CPU.

    Attributes:
        rows: the number of rows.

    Examples:
        >>> next(TableBatches([[0, 1], [2, 0], [9, 7]], "cpu").in_order(2)).tolist()
        [[0.0, 1.0], [2.0, 0.0]]
    """

    is_capturable = True

    def __init__(self, table: Any, device: torch.device | str | None = None) -> None:
        with np.errstate(over="ignore"):
            values = np.array(to_real_array(table, "table"), dtype=np.float32, order="C")
        if values.ndim != 2:
            raise InputError(f"table must be 2-dimensional, got shape {values.shape}")
        require_finite(values, "table (as float32)")
        super().__init__(len(values), device)
        self.values, self.example_shape = self._copy_to_device(values), values.shape[1:]

    @override
    def select_rows(self, indices: Tensor) -> Tensor:
        return self.values.index_select(0, indices)


class SparseBatches(BatchLoader):
    """A batch loader for a SciPy sparse matrix, which is never densified."""

    is_capturable = True

    def __init__(self, matrix: Any, device: torch.device | str | None = None) -> None:
        self.matrix = matrix.tocsr().astype(np.float32)
        self.matrix.sum_duplicates()
        require_finite(self.matrix, "matrix")
        super().__init__(self.matrix.shape[0], device)
        self.all_rows, self.example_shape = self._convert_matrix(self.matrix), self.matrix.shape[1:]
        lengths = np.diff(self.matrix.indptr).astype(np.int64)
        # Entry i is the largest possible number of entries in a batch of i + 1 rows.
        self.max_entry_counts = np.sort(lengths)[::-1].cumsum()

    @override
    def select_rows(self, indices: Tensor) -> SparseRows:
        if self.device.type == "cpu":
            return self._convert_matrix(self.matrix[indices.numpy()])
        return self.select_padded_rows(indices)

    def select_padded_rows(self, indices: Tensor) -> SparseRows:
        """Select distinct rows on the device, padded with zeros to a static number of entries."""
        source, row_count = self.all_rows, len(indices)
        entry_count = int(self.max_entry_counts[row_count - 1])
        starts = source.offsets[indices]
        lengths = source.offsets[indices + 1] - starts
        offsets = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
        # A GPU sums a row or a column serially, so the padding is spread evenly over both.
        padding_count = entry_count - offsets[-1:]
        offsets += padding_count * torch.arange(row_count + 1, device=self.device) // row_count
        entries = torch.arange(entry_count, device=self.device)
        rows = torch.searchsorted(offsets, entries, right=True) - 1
        positions = entries - offsets[rows]
        is_stored = positions < lengths[rows]
        source_entries = (starts[rows] + positions) * is_stored
        columns = source.columns[source_entries].where(is_stored, entries % self.matrix.shape[1])
        return SparseRows(columns, offsets, source.values[source_entries] * is_stored)

    def _convert_matrix(self, matrix: Any) -> SparseRows:
        arrays = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64), matrix.data
        return SparseRows(*map(self._copy_to_device, arrays))


class ImageBatches(BatchLoader):
    """A batch loader for images (rows, height, width, channels), which are stored as uint8.

    `noise` is the fraction of corrupted pixels, or the standard deviation of Gaussian noise.
    """

    is_capturable = True

    def __init__(
        self,
        pixels: NDArray[np.uint8],
        noise: float = 0.0,
        device: torch.device | str | None = None,
        noise_kind: Literal["salt_and_pepper", "gaussian"] = "salt_and_pepper",
    ) -> None:
        if pixels.dtype != np.uint8 or pixels.ndim != 4:
            raise InputError(
                "pixels must be uint8 of shape (rows, height, width, channels),"
                f" got {pixels.dtype} of shape {pixels.shape}"
            )
        super().__init__(len(pixels), device)
        self.pixels, self.noise, self.noise_kind = self._copy_to_device(pixels), noise, noise_kind
        self.example_shape = pixels.shape[1:]

    @override
    def select_rows(self, indices: Tensor) -> Tensor:
        return self.pixels.index_select(0, indices).float().div_(255)

    @override
    def make_training_pair(
        self, batch: Tensor, generator: Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        if self.noise_kind == "gaussian":
            normal = torch.empty_like(batch).normal_(generator=generator)
            return add_gaussian_noise(batch, normal, self.noise, max_value=1), batch
        uniform = torch.empty_like(batch[..., :1]).uniform_(generator=generator)
        return add_salt_and_pepper(batch, uniform, self.noise, max_value=1), batch
