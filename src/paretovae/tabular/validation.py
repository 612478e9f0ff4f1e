"""Validation of the estimator's parameters and inputs, by scikit-learn's conventions."""

import warnings
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from paretovae._support import limits
from paretovae._support.arrays import Floats, require_finite
from paretovae.devices import resolve_device
from paretovae.errors import InputError
from paretovae.settings import Objective
from paretovae.tabular.autoencoder import FitConfig
from paretovae.tabular.schema import Schema, convert_mask_to_nan

METHODS = ("auto", "vae", "copula")
NETWORK_PARAMETERS = ("nu", "noise", "hidden", "n_steps")


def _is_positive_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


def _is_finite_above(value: Any, minimum: float) -> bool:
    return isinstance(value, Real) and minimum < float(value) < np.inf


def _is_collection(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping)


def _is_bounds_mapping(value: Any) -> bool:
    return isinstance(value, Mapping) and all(isinstance(x, tuple | list) for x in value.values())


def _is_seed(value: Any) -> bool:
    is_integer = isinstance(value, Integral) and 0 <= int(value) < 2**32
    return is_integer or isinstance(value, np.random.RandomState)


# Each parameter's predicate and description. None is valid if the description ends in "None".
CONSTRAINTS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "n_components": (_is_positive_integer, "a positive integer, or None"),
    "method": (lambda x: isinstance(x, str) and x in METHODS, "'auto', 'vae' or 'copula'"),
    "bounds": (_is_bounds_mapping, "a dict such as {'fraction': (0, 1)}, or None"),
    "categorical": (_is_collection, "a list of column names, or None"),
    "nu": (lambda value: _is_finite_above(value, 1), "a finite number greater than 1"),
    "noise": (lambda value: _is_finite_above(value, 0), "a finite number greater than 0"),
    "hidden": (
        lambda x: _is_collection(x) and len(x) > 0 and all(map(_is_positive_integer, x)),
        "a sequence of layer widths such as (64,) or (64, 64), or None",
    ),
    "n_steps": (_is_positive_integer, "a positive integer, or None"),
    "device": (lambda x: isinstance(x, str | int | torch.device), "a torch device, or None"),
    "verbose": (lambda value: isinstance(value, Integral | np.bool_), "a bool"),
    "random_state": (_is_seed, "an integer from 0 to 2**32 - 1, a RandomState, or None"),
}


def validate_parameters(parameters: Mapping[str, Any]) -> FitConfig:
    for name, (is_valid, description) in CONSTRAINTS.items():
        value = parameters[name]
        if not (description.endswith("None") if value is None else is_valid(value)):
            raise InputError(
                f"The {name!r} parameter of ParetoVAE must be {description}. Got {value!r} instead."
            )
    try:
        resolve_device(parameters["device"])
    except InputError as error:
        raise InputError(f"The 'device' parameter of ParetoVAE must be usable: {error}") from error
    latent_size, hidden, steps = (parameters[x] for x in ("n_components", "hidden", "n_steps"))
    return FitConfig(
        parameters["method"],
        parameters["bounds"] or {},
        [] if parameters["categorical"] is None else list(parameters["categorical"]),
        Objective(regulariser="exact", nu=float(parameters["nu"])),
        float(parameters["noise"]),
        latent_size and int(latent_size),
        None if hidden is None else tuple(map(int, hidden)),
        steps and int(steps),
        parameters["device"],
        bool(parameters["verbose"]),
        int(check_random_state(parameters["random_state"]).randint(2**31)),
    )


def warn_about_network_parameters(
    parameters: Mapping[str, Any], defaults: Mapping[str, Any], has_network: bool
) -> None:
    """Warn about the parameters that were set for the network, after a copula has been fitted.

    `has_network` is whether a trained network gives the latents.
    """
    names = [x for x in NETWORK_PARAMETERS if not np.array_equal(parameters[x], defaults[x])]
    device = parameters["device"]
    if not has_network and device is not None and torch.device(device).type != "cpu":
        names.append("device")
    if not names or (has_network and parameters["method"] == "copula"):
        return
    settings = ", ".join(f"{name}={parameters[name]!r}" for name in names)
    if has_network:
        effect = "only the latents depend on them, which method='copula' accepts without a warning"
    else:
        effect = "its latents come from PCA"
    warnings.warn(
        f"The network's parameters ({settings}) do not affect samples or scores, because the fitted"
        f" method_ is 'copula', and {effect}. Set method='vae' to use the network.",
        stacklevel=3,
    )


def validate_training_table(estimator: BaseEstimator, X: Any, has_labels: bool) -> Any:
    """Return X as a DataFrame or a CSR matrix, and record its features on `estimator`."""
    if sparse.issparse(X) or (isinstance(X, pd.DataFrame) and not _is_dense_frame(X)):
        limits.require_at_most(X.shape[-1], limits.MAX_SPARSE_COLUMNS, "columns", "X")
    elif getattr(X, "ndim", None) == 2:
        limits.require_table_size(X.shape[0], X.shape[1], "X")
    if not _is_dense_frame(X):
        return _validate_matrix(estimator, X, has_labels, reset=True)
    _check_shape(X, min_rows=2)
    return validate_data(estimator, X, skip_check_array=True)


def validate_sparse_rows(estimator: BaseEstimator, X: Any) -> Any:
    """Return X as a finite array or CSR matrix, for an estimator fitted to a sparse matrix."""
    rows = _validate_matrix(estimator, X, has_labels=False, reset=False)
    if not sparse.issparse(rows):
        require_finite(rows := rows.to_numpy(), "X")
    return rows


def encode_dense_rows(estimator: BaseEstimator, X: Any, schema: Schema) -> Floats:
    """Encode X, which must have all columns of the fit, or only the modelled ones."""
    if getattr(X, "ndim", None) == 2:
        limits.require_table_size(X.shape[0], X.shape[1], "X")
    if not _is_dense_frame(X):
        rows = _validate_matrix(estimator, X, has_labels=bool(schema.label_counts), reset=False)
        X = pd.DataFrame(rows.toarray()) if sparse.issparse(rows) else rows
        return schema.encode(X.set_axis(schema.names, axis=1))
    _check_shape(X, min_rows=1)
    names = X.columns.tolist()
    if schema.is_frame and names == schema.field_names:
        return schema.encode(X)
    validate_data(estimator, X, reset=False, skip_check_array=True)
    # scikit-learn compares names only if they are strings.
    if schema.is_frame and names != schema.names:
        raise InputError(f"X must have the columns {schema.names}, got {names}")
    return schema.encode(X.set_axis(schema.names, axis=1))


def _validate_matrix(estimator: BaseEstimator, X: Any, has_labels: bool, reset: bool) -> Any:
    rows = validate_data(
        estimator,
        convert_mask_to_nan(X),
        reset=reset,
        accept_sparse="csr",
        dtype=None if has_labels else np.float64,
        ensure_all_finite=False,
        ensure_min_samples=2 if reset else 1,
    )
    if not sparse.issparse(rows):
        return pd.DataFrame(rows, copy=False)
    require_finite(rows, "X")
    return rows


def _is_dense_frame(X: Any) -> bool:
    """Follow scikit-learn, which treats a DataFrame of only sparse columns as a sparse matrix."""
    if not isinstance(X, pd.DataFrame):
        return False
    return not X.shape[1] or not all(isinstance(dtype, pd.SparseDtype) for dtype in X.dtypes)


def _check_shape(frame: pd.DataFrame, min_rows: int) -> None:
    if len(frame) < min_rows or not frame.shape[1]:
        raise InputError(
            f"X must have at least {min_rows} row(s) and 1 column, got shape {frame.shape}"
        )
