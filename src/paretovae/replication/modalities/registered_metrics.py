"""Calling the registered metrics, which are functions of the data and its reconstruction."""

import inspect
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paretovae.registry import METRICS
from paretovae.replication.runs import Options


def compute_metrics(
    names: Collection[str],
    load_arrays: Callable[[], tuple[NDArray[Any], NDArray[Any]]],
    options: Options,
) -> dict[str, float]:
    """Compute those of `names` that are registered. One that declares `options` gets them."""
    scores = {}
    for name in sorted(METRICS.plugins.keys() & names):
        plugin, arrays = METRICS[name], load_arrays()
        if name not in METRICS.builtin_names:
            arrays = _copy_as_float(arrays[0]), _copy_as_float(arrays[1])
        function = plugin.function
        if "options" in inspect.signature(function).parameters:
            function = partial(function, options=options)
        value = plugin.call(function, *arrays)
        if np.ndim(value) or not hasattr(value, "__float__"):
            description = f"{type(value).__name__} of shape {np.shape(value)}"
            raise plugin.make_error(f"must return one number, got {description}")
        scores[name] = plugin.call(float, value)
    return scores


def _copy_as_float(array: NDArray[Any]) -> NDArray[np.float32]:
    """Differences of uint8 pixels would wrap around, and a plug-in may modify its arguments."""
    return np.divide(array, 255 if array.dtype == np.uint8 else 1, dtype=np.float32)
