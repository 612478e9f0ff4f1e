"""Which columns of a table are modelled, and their conversion to a float matrix and back."""

import logging
import re
from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from paretovae._support.arrays import Floats
from paretovae.errors import InputError
from paretovae.tabular.columns import MIN_GROUP_ROWS, UNKNOWN_LABEL, Field
from paretovae.tabular.intervals import Indices
from paretovae.tabular.marginal import UNBOUNDED, Bounds

logger = logging.getLogger("paretovae")

NUMERIC_KINDS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
MAX_RARE_FRACTION = 0.5  # of a column's rows, for its rare labels to be pooled
MIN_IDS = 20  # fewer distinct values are no evidence of an identifier
IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|ssn|iban|e-?mail|(tele)?phone|(user|sur|first|last|full)[ _]?name))$"
    r"|(?i:^name$|^id[\W_])|[a-z]I[Dd]$"
)
# These also name quantities, such as `lines_of_code` and `copy_number`.
SERIAL_NAME = re.compile(r"(?i)((^|(?<!of)[\W_])(no|nr|key|index|code)|num|number)$")
EMAIL_ADDRESS = re.compile(r"[^@\s]+@[^@\s.]+\.[^@\s]+")
MIN_EXPECTED_COLLISIONS = 20  # among random integers of this density, for none to indicate an id
MAX_SERIAL_SKEW = 5  # (max − median)/(median − min), which is larger for a heavy-tailed count
PREFILTER_ROWS = 2_000


@dataclass(frozen=True)
class Schema:
    """The columns of the training table.

    Attributes:
        fields: the modelled columns.
        names: of all columns. An array's columns are named 0, 1 and so on.
        exclusion_reasons: the reason for excluding each of `names`, or None.
        is_frame: whether decoded rows are a DataFrame.
    """

    fields: list[Field]
    names: list[Hashable]
    exclusion_reasons: list[str | None]
    is_frame: bool

    @classmethod
    def from_table(
        cls,
        frame: pd.DataFrame,
        is_frame: bool,
        categorical: Collection[Any],
        bounded_columns: Collection[Any],
    ) -> Self:
        """Infer the schema. Only an empty `categorical` or `bounded_columns` entry is excluded."""
        names = frame.columns.tolist()
        if frame.columns.has_duplicates:
            duplicate = frame.columns[frame.columns.duplicated()][0]
            raise InputError(f"X must have unique column names, got {duplicate!r} twice")
        for parameter, columns in (("categorical", categorical), ("bounds", bounded_columns)):
            if unknown_names := [name for name in columns if name not in names]:
                raise InputError(
                    f"{parameter} names {unknown_names[0]!r}, which is not a column of X"
                )
        fields, reasons = [], []
        for name, (_, series) in zip(names, frame.items(), strict=True):
            is_label = name in categorical or not _is_numeric(series)
            reason = "it is empty" if series.isna().all() else None
            if reason and not is_frame:
                raise InputError(f"column {name} of X contains only NaN")
            if is_frame and name not in categorical and name not in bounded_columns:
                reason = reason or _find_exclusion_reason(frame, name, is_label)
            reasons.append(reason)
            if reason is None and is_label:
                keep_rare = name in categorical or _is_boolean(series)
                fields.append(Field.from_labels(name, series, keep_rare))
            elif reason is None:
                fields.append(Field.from_numbers(name, series))
        schema = cls(fields, names, reasons, is_frame)
        if not fields:
            reason_text = "; ".join(
                f"{name!r}: {reason}" for name, reason in schema.excluded.items()
            )
            raise InputError(f"X has no column to model ({reason_text})")
        return schema

    @classmethod
    def from_sparse(cls, names: list[Hashable]) -> Self:
        """Return the schema of a sparse matrix, which has `names` only if it was a DataFrame."""
        return cls([], names, [None] * len(names), is_frame=False)

    @property
    def excluded(self) -> dict[Hashable, str]:
        pairs = zip(self.names, self.exclusion_reasons, strict=True)
        return {name: reason for name, reason in pairs if reason}

    @property
    def field_names(self) -> list[Hashable]:
        return [field.name for field in self.fields]

    @property
    def display_names(self) -> list[str]:
        return [str(name) if self.is_frame else f"column {name}" for name in self.field_names]

    @property
    def label_counts(self) -> dict[int, int]:
        return {j: len(field.labels) for j, field in enumerate(self.fields) if field.labels}

    @property
    def pooled_indices(self) -> dict[int, int]:
        """The index of the pooled label, for each column that has one."""
        indices = enumerate(field.pooled_index for field in self.fields)
        return {j: index for j, index in indices if index is not None}

    def log_column_warnings(self) -> None:
        """Log a warning for each column that is excluded or has pooled labels."""
        for name, reason in self.excluded.items():
            logger.warning("%r is left out, since %s", name, reason)
        message = "%r has %d labels with fewer than %d rows, which are pooled as %r"
        for field in self.fields:
            if pooled_count := field.pooled_count:
                logger.warning(
                    message, field.name, pooled_count, MIN_GROUP_ROWS, field.pooled_label
                )

    def reorder_labels(self, ranks: Mapping[int, Indices]) -> Self:
        """Return a copy in which label i of column j has the index `ranks[j][i]`."""
        fields = list(self.fields)
        for j, column_ranks in ranks.items():
            labels = fields[j].labels or []
            fields[j] = replace(fields[j], labels=[labels[i] for i in np.argsort(column_ranks)])
        return replace(self, fields=fields)

    def encode(self, frame: pd.DataFrame) -> Floats:
        values = np.empty((len(frame), len(self.fields)), order="F")
        for j, field in enumerate(self.fields):
            values[:, j] = field.encode(frame[field.name])
            if (is_infinite := np.isinf(values[:, j])).any():
                row = is_infinite.argmax()
                raise InputError(
                    f"X has {values[row, j]} in row {row}, column {field.name!r} (counted from 0)"
                )
        return values

    def decode(self, values: Floats, index: Any = None) -> Any:
        if not self.is_frame and not self.label_counts:
            return np.ascontiguousarray(values)
        columns = [field.decode(x) for field, x in zip(self.fields, values.T, strict=True)]
        frame = pd.concat(columns, axis=1).set_axis(pd.Index(self.field_names), axis=1)
        if not self.is_frame:
            return frame.to_numpy()
        return frame if index is None else frame.set_axis(index)

    def fill_missing(self, table: Any, values: Floats, imputed: Floats) -> Any:
        """Return a copy of `table` with `imputed` in the cells where `values` is NaN."""
        if not isinstance(table, pd.DataFrame):
            table = convert_mask_to_nan(table)
            array = np.array(table, dtype=object if self.label_counts else None)
            array = array if array.dtype.kind in "biufO" else array.astype(np.float64)
            frame = pd.DataFrame(array, columns=pd.Index(self.names), dtype=array.dtype)
            is_array = isinstance(table, np.ndarray) and table.dtype.kind in "biufO"
            dtype = np.asarray(table).dtype if is_array or self.label_counts else np.float64
            return self.fill_missing(frame, values, imputed).to_numpy(dtype)
        frame = table.copy()
        names = self.names if frame.shape[1] == len(self.names) else self.field_names
        for j in np.flatnonzero(np.isnan(values).any(0)):
            index, missing = names.index(self.fields[j].name), np.isnan(values[:, j])
            series = self.fields[j].fill_missing(frame.iloc[:, index], missing, imputed[missing, j])
            frame.isetitem(index, series)
        return frame

    def parse_ranges(self, conditions: Mapping[Any, Any], parameter: str) -> list[Bounds]:
        """Return each field's (low, high), from values and from pairs where None is unbounded."""
        ranges = [UNBOUNDED] * len(self.fields)
        for name, condition in conditions.items():
            if reason := self.excluded.get(name):
                raise InputError(f"{parameter} names {name!r}, which is excluded: {reason}")
            if name not in self.field_names:
                raise InputError(f"{parameter} names {name!r}, which is not a column")
            j = self.field_names.index(name)
            ranges[j] = _parse_range(self.fields[j], condition, f"{parameter}[{name!r}]")
        return ranges


def convert_mask_to_nan(table: Any) -> Any:
    """Return a masked array with NaN in its masked cells, and any other `table` unchanged."""
    if not isinstance(table, np.ma.MaskedArray):
        return table
    return table.astype(np.float64 if table.dtype.kind in "biuf" else object).filled(np.nan)


def _parse_range(field: Field, condition: Any, parameter: str) -> Bounds:
    is_pair = isinstance(condition, tuple | list)
    if field.labels is not None:
        label = pd.Series([None if is_pair else condition], dtype=object)
        if (index := field.find_labels(label, UNKNOWN_LABEL)[0]) >= 0:
            return index, index
        labels = ", ".join(sorted(map(str, field.labels))[:10]) + ", …" * (len(field.labels) > 10)
        raise InputError(f"{parameter} must be one of its labels ({labels}), got {condition!r}")
    pair = condition if is_pair else (condition, condition)
    bounds = [
        default if bound is None and is_pair else bound
        for bound, default in zip(pair, UNBOUNDED, strict=False)
    ]
    if len(pair) != 2 or not all(isinstance(bound, Real | np.bool_) for bound in bounds):
        raise InputError(f"{parameter} must be a number or a pair (low, high), got {condition!r}")
    low, high = map(float, bounds)
    if not low <= high or low == np.inf or high == -np.inf:
        raise InputError(f"{parameter} must contain a finite value, got {condition!r}")
    return low, high


def _is_numeric(series: pd.Series) -> bool:
    if types.is_complex_dtype(series):
        raise InputError(f"column {series.name!r} must be real, got dtype {series.dtype}")
    if types.is_object_dtype(series):
        return types.infer_dtype(series) in NUMERIC_KINDS
    return bool(types.is_numeric_dtype(series))


def _is_boolean(series: pd.Series) -> bool:
    return bool(types.infer_dtype(series) == "boolean")


def _find_exclusion_reason(frame: pd.DataFrame, name: Hashable, is_label: bool) -> str | None:
    """Return the reason for excluding the column, or None. It never includes a cell value.

    An id is a column of distinct integers that are dense or named like `policy_no`. So is one with
    at least MIN_IDS values, more than the rows for each, if it is named like `customer_id` or
    `phone`, or if it has labels with a unique record in two other columns.
    """
    series = frame[name].dropna()
    if types.infer_dtype(series).startswith(("date", "time", "period")):
        return "it contains dates or times"
    if not is_label:
        return "it contains ids" if _is_integer_id(name, series) else None
    try:
        counts = series.value_counts().loc[lambda counts: counts > 0]
    except TypeError:
        return "it contains lists or other objects"
    if _is_boolean(series):
        return None
    if counts[counts < MIN_GROUP_ROWS].sum() > MAX_RARE_FRACTION * len(series):
        return (
            f"it contains ids, free text or other labels with fewer than {MIN_GROUP_ROWS} rows each"
        )
    if np.mean([bool(EMAIL_ADDRESS.fullmatch(str(label))) for label in counts.index]) > 0.5:
        return "it contains email addresses"
    if _has_high_cardinality(len(counts), len(series)) and (
        IDENTIFIER_NAME.search(str(name)) or _is_record_key(frame, name)
    ):
        return "it contains ids"
    return None


def _has_high_cardinality(distinct_count: int, row_count: int) -> bool:
    """Return whether the number of distinct values exceeds the mean number of rows for each."""
    return distinct_count >= MIN_IDS and distinct_count > row_count / distinct_count


def _is_record_key(frame: pd.DataFrame, name: Hashable) -> bool:
    """Return whether the column determines two or more others, which together identify its labels.

    That is true for a person with an age and a salary, but not for a town in a county and a state.
    """
    attributes = [other for other in frame if other != name]
    for rows in (frame.head(PREFILTER_ROWS), frame):
        keys = pd.factorize(rows[name])[0]
        attributes = [other for other in attributes if _is_function_of(keys, rows[other])]
        if len(attributes) < 2:
            return False
    records = frame[attributes][keys >= 0].groupby(keys[keys >= 0]).first()
    records = records.loc[:, records.nunique() > 1]
    return bool(records.shape[1] >= 2 and records.duplicated(keep=False).mean() < 0.5)


def _is_function_of(keys: Indices, series: pd.Series) -> bool:
    with suppress(TypeError):  # unhashable cells
        return bool(series[keys >= 0].groupby(keys[keys >= 0]).nunique().le(1).all())
    return False


def _is_integer_id(name: Hashable, series: pd.Series) -> bool:
    numbers = series.to_numpy(np.float64)
    if len(numbers) < MIN_IDS or (numbers != numbers.round()).any():
        return False
    distinct_count = series.nunique()
    if IDENTIFIER_NAME.search(str(name)) and _has_high_cardinality(distinct_count, len(series)):
        return True
    if distinct_count < len(series):
        return False
    low, median, high = np.quantile(numbers, [0, 0.5, 1])
    expected_collisions = len(numbers) / (2 * max((high - low) / (len(numbers) - 1), 1))
    if expected_collisions > MIN_EXPECTED_COLLISIONS or high - low < len(numbers):
        return True
    return bool(SERIAL_NAME.search(str(name)) and high - median < MAX_SERIAL_SKEW * (median - low))
