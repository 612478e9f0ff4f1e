"""Conversion between the data's units and those in which rows are modelled and scored."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paretovae.errors import InputError

type Rows = NDArray[np.floating]


def fit_scaling(train: NDArray[Any], method: str) -> dict[str, Any]:
    """Return the `info` of `scale_rows`, for the method "z_scores", "raw" or "log"."""
    if method != "z_scores":
        return {"scaling": method, "mean": [0.0] * train.shape[1], "sd": [1.0] * train.shape[1]}
    mean, std = train.mean(0), np.where(np.ptp(train, axis=0) == 0, 1, train.std(0))
    return {"scaling": method, "mean": mean.tolist(), "sd": std.tolist()}


def scale_rows(rows: NDArray[Any], info: Mapping[str, Any]) -> Rows:
    if info["scaling"] != "log":
        return (rows - info["mean"]) / info["sd"]
    if rows.min() < 0:
        raise InputError(f"scaling: log requires non-negative values, got {rows.min():g}")
    return np.log1p(rows)


def unscale_rows(rows: Rows, info: Mapping[str, Any]) -> Rows:
    values = rows * info["sd"] + info["mean"]
    return np.expm1(values) if info["scaling"] == "log" else values
