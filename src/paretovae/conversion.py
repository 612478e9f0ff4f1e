"""Conversion of users' arrays to the inputs of a trained network."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from paretovae._support.arrays import to_real_array
from paretovae.errors import InputError
from paretovae.networks.inpainting import MaskedImages
from paretovae.networks.sparse import SparseRows
from paretovae.registry import SPARSE_NETWORKS
from paretovae.settings import Architecture

NATIVE_TYPES = (Tensor, SparseRows, MaskedImages)


def convert_batch(batch: Any, architecture: Architecture, like: Tensor) -> Any:
    """Convert examples to the network's input, with the dtype and device of `like`."""
    if isinstance(batch, (SparseRows, MaskedImages)) or architecture.network == "inpainting":
        return batch  # the denoiser's inputs do not have the architecture's shape
    if architecture.network in SPARSE_NETWORKS:
        return _convert_sparse_rows(batch, architecture.shape, like)
    values = convert_array(batch, "batch")
    if len(architecture.shape) == 3:
        is_float_array = not isinstance(batch, Tensor) and values.is_floating_point()
        if is_float_array and (outliers := values[(values - 0.5).abs() > 0.5 + 1e-3]).numel():
            raise InputError(f"batch must contain uint8 or floats in [0, 1], got {outliers[0]:g}")
        values = _convert_images(values, architecture.shape, like)
    _require_example_shape(values.shape, architecture.shape)
    return values.to(like)


def convert_array(values: Any, name: str) -> Tensor:
    """Convert to a dense tensor. A tensor's values are not checked, since that synchronizes."""
    if isinstance(values, Tensor) and not values.is_complex():
        return values.to_dense()
    array = to_real_array(values, name)
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, got {array[~np.isfinite(array)][0]}")
    # The copy also serves arrays that torch rejects: read-only, reversed or big-endian ones.
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), order="C"))


def is_scipy_sparse(values: Any) -> bool:
    """A caller with a sparse matrix has imported SciPy, which is slow to import."""
    return (sparse := sys.modules.get("scipy.sparse")) is not None and sparse.issparse(values)


def _convert_images(images: Tensor, shape: Sequence[int], like: Tensor) -> Tensor:
    if images.dim() == 3 and (*images.shape[1:], 1) == shape:
        images = images[..., None]
    if images.dtype == torch.uint8:
        return images.to(like.device).to(like.dtype) / 255
    if not images.is_floating_point() and images.dtype != torch.bool:
        raise InputError(f"batch must contain uint8 or floats in [0, 1], got {images.dtype}")
    return images


def _convert_sparse_rows(batch: Any, shape: Sequence[int], like: Tensor) -> SparseRows:
    if is_scipy_sparse(batch):
        _require_example_shape(batch.shape, shape, is_batch_required=True)
        matrix = batch.tocsr(copy=True)
        matrix.sum_duplicates()
        values = convert_array(matrix.data, "batch")
        columns = torch.from_numpy(matrix.indices).to(like.device, torch.long)
        offsets = torch.from_numpy(matrix.indptr).to(like.device, torch.long)
        return SparseRows(columns, offsets, values.to(like))
    tensor = batch if isinstance(batch, Tensor) else convert_array(batch, "batch")
    _require_example_shape(tensor.shape, shape, is_batch_required=True)
    entries = tensor.to_sparse_coo().coalesce()
    rows, columns = entries.indices().to(like.device)
    offsets = torch.searchsorted(rows, torch.arange(len(tensor) + 1, device=like.device))
    return SparseRows(columns, offsets, entries.values().to(like))


def _require_example_shape(
    shape: Sequence[int], expected: Sequence[int], is_batch_required: bool = False
) -> None:
    """Dense rows may have any leading dimensions. Other examples have exactly one."""
    start = 1 if is_batch_required or len(expected) > 1 else -1
    if tuple(shape[start:]) != expected:
        sizes = ", ".join(map(str, expected))
        raise InputError(f"batch must have shape (rows, {sizes}), got {tuple(shape)}")
