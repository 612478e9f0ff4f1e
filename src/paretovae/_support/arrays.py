"""Conversion and validation of array arguments. Every public metric goes through this module.

A container is converted by value or rejected with an `InputError` that names the argument. torch
and SciPy are looked up in `sys.modules`, not imported: a caller with a tensor has imported torch.
"""

import math
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paretovae.errors import InputError

Floats = NDArray[np.float64]

MAX_DENSIFIED_VALUES = 10**8  # 800 MB in float64
REAL_TYPES = (Real, Decimal, np.bool_)
CONVERSION_ERRORS = (TypeError, ValueError, RuntimeError, OverflowError)


def to_real_array(values: Any, name: str) -> NDArray[Any]:
    """Convert to a boolean, integer or floating-point array, without a copy where possible."""
    try:
        array = _to_array(values)
        if array.dtype == object:
            _require_real_items(array)
            array = array.astype(np.float64)
    except CONVERSION_ERRORS as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be an array of real numbers, got dtype {array.dtype}")
    return array


def to_sample_pair(x: Any, y: Any, min_row_count: int) -> tuple[Floats, Floats]:
    """Convert to two finite float64 matrices. If both name their columns, `y` takes x's order."""
    x_points, y_points = _to_sample(x, "x", min_row_count), _to_sample(y, "y", min_row_count)
    x_names, y_names = _get_column_names(x), _get_column_names(y)
    if x_names is not None and y_names is not None and x_names != y_names:
        y_indices = {name: index for index, name in enumerate(y_names)}
        if y_indices.keys() != set(x_names) or not len(x_names) == len(y_names) == len(y_indices):
            raise InputError(
                f"x and y must have the same unique column names, got {x_names} and {y_names}."
                " Pass arrays to match columns by position"
            )
        y_points = y_points[:, [y_indices[name] for name in x_names]]
    if x_points.shape[1] != y_points.shape[1]:
        raise InputError(
            "x and y must have the same number of columns,"
            f" got {x_points.shape[1]} and {y_points.shape[1]}"
        )
    return x_points, y_points


def to_set(values: Iterable[Any], name: str) -> set[Any]:
    """Convert an iterable, a flat array or a single column to a non-empty set of its values."""
    is_array = hasattr(values, "shape") or hasattr(values, "__array__")
    try:
        items = set(_flatten_column(_to_array(values)) if is_array else values)
        if not set(map(type, items)) <= {int, str}:
            items = set(map(_to_set_item, items))
    except CONVERSION_ERRORS as error:
        raise InputError(f"{name} must be a flat collection of hashable items: {error}") from error
    if not items:
        raise InputError(f"{name} must have at least one item, got an empty collection")
    # Any two mixed indicator vectors are the same set, {False, True}.
    if all(isinstance(item, (bool, np.bool_)) for item in items):
        raise InputError(f"{name} must list items, got a boolean mask. Pass np.flatnonzero({name})")
    return items


def require_positive_integer(value: Any, name: str) -> None:
    if not isinstance(value, Integral) or value < 1:
        raise InputError(f"{name} must be a positive integer, got {value!r}")


def require_finite(table: Any, name: str, columns: Any = None) -> None:
    """Reject a dense or sparse matrix that contains NaN or infinity, and name the first entry."""
    if isinstance(table, np.ndarray):
        if np.isfinite(table).all():
            return
        index = tuple(np.argwhere(~np.isfinite(table))[0])
    else:
        if np.isfinite(table.data).all():
            return
        entries = table.tocoo()
        position = np.argmin(np.isfinite(entries.data))
        index = (entries.row[position], entries.col[position])
    value = "NaN" if np.isnan(table[index]) else table[index]
    column = index[1] if columns is None else repr(columns[index[1]])
    raise InputError(f"{name} has {value} in row {index[0]}, column {column} (0-based)")


def _to_array(values: Any) -> NDArray[Any]:
    """`np.asarray`, extended to the containers that it rejects or silently misreads."""
    if _is_tensor(values):
        return _tensor_to_array(values)
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(values):
        _require_densifiable(values.shape)
        return values.toarray()
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError("it has masked values. Drop or fill them")
    if _contains_arrays(values):
        return np.array([_to_array(item) for item in values])
    return np.asarray(values)


def _is_tensor(values: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(values, torch.Tensor)


def _tensor_to_array(tensor: Any) -> NDArray[Any]:
    torch = sys.modules["torch"]
    tensor = tensor.detach().cpu()
    if tensor.layout != torch.strided:
        _require_densifiable(tensor.shape)
        tensor = tensor.to_dense()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.is_floating_point() and tensor.element_size() < 4:  # NumPy lacks bfloat16 and float8
        tensor = tensor.float()
    return tensor.numpy(force=True)


def _require_densifiable(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_DENSIFIED_VALUES:
        raise ValueError(
            f"sparse input is limited to {MAX_DENSIFIED_VALUES:,} values, got shape {tuple(shape)}"
        )


def _contains_arrays(values: Any) -> bool:
    """Whether `values` is a list of arrays or tensors, which must be converted one by one."""
    if not isinstance(values, (list, tuple)) or not values:
        return False
    return _contains_arrays(values[0]) or any(
        hasattr(item_type, "shape") and not issubclass(item_type, np.generic)
        for item_type in set(map(type, values))
    )


def _require_real_items(array: NDArray[np.object_]) -> None:
    if all(issubclass(item_type, REAL_TYPES) for item_type in set(map(type, array.flat))):
        return
    for index, item in np.ndenumerate(array):
        if not isinstance(item, REAL_TYPES):
            raise TypeError(f"got {item!r:.40}" + (f" at index {index}" if index else ""))


def _to_sample(values: Any, name: str, min_row_count: int) -> Floats:
    array = to_real_array(values, name).astype(np.float64, copy=False)
    points = array[:, None] if array.ndim == 1 else array
    if points.ndim != 2 or len(points) < min_row_count or points.size == 0:
        raise InputError(
            f"{name} must be a non-empty vector or matrix with at least {min_row_count} row(s),"
            f" got shape {array.shape}"
        )
    require_finite(points, name, _get_column_names(values))
    return points


def _get_column_names(table: Any) -> list[Any] | None:
    # On the type, since pandas also exposes a table's labels as attributes.
    for attribute in ("column_names", "columns"):  # Arrow; pandas and Polars
        if hasattr(type(table), attribute):
            return list(getattr(table, attribute))
    return None


def _flatten_column(array: NDArray[Any]) -> Iterable[Any]:
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise ValueError(f"got shape {array.shape}")
    # tolist is faster, but turns nanosecond timestamps into integers.
    return array.ravel() if array.dtype.kind in "mM" else array.ravel().tolist()


def _to_set_item(item: Any) -> Any:
    """Return an item that compares by value: tensors hash by identity, and NaN equals nothing."""
    if isinstance(item, tuple):
        return tuple(map(_to_set_item, item))
    if _is_tensor(item):
        item = item.item()
    is_reflexive = item == item
    if is_reflexive is not True and is_reflexive is not np.True_:  # pandas.NA gives pandas.NA
        raise ValueError(f"got the missing value {item!r}")
    return item
