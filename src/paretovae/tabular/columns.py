"""Conversion between one pandas column and floats: a label is its index, a missing value is NaN."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from paretovae._support.arrays import Floats
from paretovae.errors import InputError
from paretovae.tabular.intervals import Mask

MIN_GROUP_ROWS = 10  # a label, or an entry of a rule, with fewer rows could identify a person
POOLED_LABEL = "(other)"
UNKNOWN_LABEL = -1.0


@dataclass(frozen=True)
class Field:
    """One modelled column.

    Attributes:
        labels: the stored labels, in index order. None for a numeric column.
        categories: the categories of a categorical dtype, in the dtype's order.
        pooled_label: the member of `labels` that replaces all rare labels, if there were any.
        pooled_count: the number of distinct labels that it replaces.
    """

    name: Hashable
    dtype: str
    labels: list[Any] | None = None
    categories: list[Any] | None = None
    ordered: bool = False
    pooled_label: str | None = None
    pooled_count: int = 0

    @classmethod
    def from_numbers(cls, name: Hashable, series: pd.Series) -> Self:
        return cls(name, str(series.dtype) if types.is_numeric_dtype(series) else "float64")

    @classmethod
    def from_labels(cls, name: Hashable, series: pd.Series, keep_rare: bool) -> Self:
        """Unless `keep_rare` is set, pool the rare labels and drop the unused categories."""
        indices, uniques = pd.factorize(series)
        is_kept = keep_rare | (np.bincount(indices[indices >= 0]) >= MIN_GROUP_ROWS)
        labels, pooled_count = uniques[is_kept].tolist(), int((~is_kept).sum())
        categories, ordered, pooled_label = None, False, None
        if isinstance(series.dtype, pd.CategoricalDtype):
            dtype_categories, ordered = series.cat.categories, series.cat.ordered
            # A few unused levels of an ordered scale disclose no row's value.
            is_ordinal_scale = ordered and len(dtype_categories) < 2 * len(labels)
            is_unused_level = is_ordinal_scale & ~dtype_categories.isin(uniques)
            categories = dtype_categories[
                keep_rare | dtype_categories.isin(labels) | is_unused_level
            ].tolist()
        if pooled_count:
            pooled_label = POOLED_LABEL
            while pooled_label in labels:
                pooled_label = f"({pooled_label})"
            labels.append(pooled_label)
            if categories is not None:
                categories.append(pooled_label)
        return cls(name, str(series.dtype), labels, categories, ordered, pooled_label, pooled_count)

    @property
    def pooled_index(self) -> int | None:
        return self.labels.index(self.pooled_label) if self.labels and self.pooled_count else None

    def encode(self, series: pd.Series) -> Floats:
        if self.labels is not None:
            pooled_index = self.pooled_index
            return self.find_labels(series, UNKNOWN_LABEL if pooled_index is None else pooled_index)
        try:
            return pd.to_numeric(series).to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"column {self.name!r} must be numeric: {error}") from error

    def find_labels(self, series: pd.Series, default: float) -> Floats:
        """Return the index of each cell's label, or `default` where no stored label matches.

        Dtypes differ between files, so a number also matches text that parses to it. Two strings
        match only if they are equal, which keeps "1.1" and "1.10" distinct.
        """
        labels = list(enumerate(self.labels or []))
        index_by_label = {str(label): i for i, label in labels} | {label: i for i, label in labels}
        indices, uniques = pd.factorize(series)
        queries = uniques.tolist()
        matches = [index_by_label.get(label, index_by_label.get(str(label))) for label in queries]
        if None in matches:
            index_by_number = {
                _parse_number(label): i for i, label in labels if not isinstance(label, str)
            }
            index_by_parsed_label = {
                _parse_number(label): i for i, label in labels
            } | index_by_number
            for i, label in enumerate(queries):
                if matches[i] is None and (number := _parse_number(label)) is not None:
                    lookup = index_by_number if isinstance(label, str) else index_by_parsed_label
                    matches[i] = lookup.get(number)
        return np.array([*(default if i is None else i for i in matches), np.nan])[indices]

    def decode(self, values: Floats) -> pd.Series:
        if self.labels is not None:
            labels = pd.Series(self.labels, dtype=object)
            if self.categories:
                labels = labels.astype(pd.CategoricalDtype(self.categories, self.ordered))
            elif self.dtype == "str":  # pandas 2 has no such dtype, and may load pandas 3's model
                labels = labels.infer_objects()
            else:
                with suppress(TypeError, ValueError):  # the dtype may not represent `pooled_label`
                    labels = labels.astype(self.dtype)
            return labels.take(values.astype(np.intp)).reset_index(drop=True)
        dtype = types.pandas_dtype(self.dtype)
        numpy_dtype = getattr(dtype, "numpy_dtype", dtype)
        if isinstance(numpy_dtype, np.dtype) and numpy_dtype.kind in "iuf":
            is_float = numpy_dtype.kind == "f"
            info = np.finfo(numpy_dtype) if is_float else np.iinfo(numpy_dtype)
            maximum = np.nextafter(float(info.max), 0) if info.bits == 64 else float(info.max)
            values = (values if is_float else values.round()).clip(float(info.min), maximum)
        return pd.Series(values).astype(dtype)

    def fill_missing(self, series: pd.Series, missing: Mask, values: Floats) -> pd.Series:
        """Return a copy of `series` with `values` decoded into its `missing` cells.

        The dtype is kept if it can represent the new values, and observed cells never change.
        """
        series, imputed = series.copy(), self.decode(values).astype(object)
        if isinstance(series.dtype, pd.CategoricalDtype):
            # A loaded model has labels such as intervals as text.
            category_by_text = {str(category): category for category in series.cat.categories}
            imputed = imputed.map(lambda label: category_by_text.get(str(label), label))
            imputed = _convert_to_dtype(imputed.astype(object), series.cat.categories.dtype)
            new_categories = imputed[~imputed.isin(series.cat.categories)].unique().tolist()
            series = series.cat.add_categories(new_categories) if new_categories else series
        else:
            # An all-NaN column is float64 regardless of its intended dtype.
            is_untyped = missing.all() and series.dtype == float and imputed.map(type).eq(str).any()
            imputed = imputed if is_untyped else _convert_to_dtype(imputed, series.dtype)
            series = series if imputed.dtype == series.dtype else series.astype(object)
        series[missing] = imputed.array
        return series


def _parse_number(label: Any) -> Decimal | None:
    """Return the exact value of a label that is or parses to a finite number or a boolean."""
    if isinstance(label, float) and label % 1 and abs(label) < 2**24:
        float32_label = np.float32(label)  # as a float64, float32's 1.1 is 1.10000002…
        label = float32_label if float(float32_label) == label else label
    text = str(label).lower()
    try:
        number = Decimal({"true": "1", "false": "0"}.get(text, text))
    except InvalidOperation:
        return None
    return number if number.is_finite() and "_" not in text else None


def _convert_to_dtype(values: pd.Series, dtype: Any) -> pd.Series:
    """Cast an object series to `dtype`, or return it unchanged if `dtype` cannot represent it."""
    if types.is_object_dtype(dtype):
        return values
    if types.is_string_dtype(dtype):
        return values.map(str).astype(dtype)
    with suppress(TypeError, ValueError, OverflowError, NotImplementedError):
        if not types.is_numeric_dtype(dtype):
            return values.astype(dtype)
        numbers = pd.to_numeric(values)
        converted = numbers.astype(dtype)
        if types.is_float_dtype(dtype) or (converted == numbers).all():
            return converted
    return values
