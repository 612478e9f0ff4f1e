"""Writing a new table, or a copy of a source table with its missing values filled."""

import csv
import datetime
import gzip
import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xlsxwriter
from pyarrow import parquet

from paretovae._support import limits
from paretovae._support.files import stage_file
from paretovae.data.columns import (
    FORMULA_START,
    MAX_EXACT_INTEGER,
    Column,
    SourceTable,
    format_number,
)
from paretovae.errors import InputError

PARQUET_SUFFIXES = (".parquet", ".pq")
SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": ",", "": ","}
GZIP_LEVEL = 1  # digits hardly compress better at higher levels, which are several times slower
DATE_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def escape_formula(cell: str) -> str:
    """Prefix `'` to text that a spreadsheet would evaluate. The readers remove it.

    >>> escape_formula("=1+1"), escape_formula("'=1+1")
    ("'=1+1", "''=1+1")
    """
    return re.sub(f"^{FORMULA_START}", r"'\1", cell)


def get_output_format(path: Path, row_count: int = 0) -> str:
    """Return the suffix that selects the format, which must support `row_count` rows."""
    suffix = path.suffix.lower()
    inner_suffix = Path(path.stem).suffix.lower() if suffix == ".gz" else suffix
    if inner_suffix not in SEPARATORS and suffix not in (".xlsx", *PARQUET_SUFFIXES):
        raise InputError(f"the output {path} must end in .csv, .tsv, .csv.gz, .xlsx or .parquet")
    if suffix == ".xlsx":
        limits.require_at_most(row_count, limits.MAX_SHEET_ROWS, "rows", f"the workbook {path}")
    return inner_suffix


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame` atomically, in a form that `read_table` reads.

    Args:
        frame: Columns of numbers, booleans or text, which may have missing values. The index is
            not written.
        path: A name that ends in .csv, .tsv (either with .gz), .xlsx or .parquet. In delimited
            text, a name or label that looks like a formula gets a leading `'`.

    Raises:
        InputError: If `path` has another suffix, or the table does not fit in a workbook.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     write_table(pd.DataFrame({"=a": [-1.5]}), path := Path(directory, "new.csv"))
        ...     path.read_text()
        "'=a\\n-1.5\\n"
    """
    suffix = get_output_format(path, len(frame))
    columns = [column for _, column in frame.reset_index(drop=True).items()]
    if suffix in SEPARATORS:
        columns = list(map(_escape_column, columns))
    _write_columns(list(map(str, frame)), columns, path)


def write_filled_table(source: SourceTable, fills: Mapping[int, pd.Series], path: Path) -> None:
    """Write `source` with only the cells in `fills` replaced.

    `fills` maps a column index to the new values, indexed by row. Other cells keep their text or
    their typed value. Text that is written to a typed format is converted as it was read.
    """
    suffix = get_output_format(path, len(source.lines))
    is_text_output = suffix in SEPARATORS
    columns = []
    for column in source.columns:
        fill = fills.get(column.index, pd.Series([], dtype=object))
        if column.kind == "numbers" and pd.api.types.infer_dtype(fill) == "boolean":
            fill = fill.astype(int)
        if source.separator and is_text_output:
            cells = pd.Series(column.stored).fillna("NA")
            fill = fill.map(lambda value, units=column.units: _format_fill(value, units, source))
        else:
            cells = _convert_cells(column, source, suffix)
        cells = _fill_cells(cells, fill) if len(fill) else cells
        columns.append(_escape_column(cells) if is_text_output and not source.separator else cells)
    is_same_format = suffix in map(str.lower, source.path.suffixes) and source.separator != " "
    separator = source.separator if is_same_format and len(columns) > 1 else None
    names = [column.name for column in source.columns]
    _write_columns(names, columns, path, source.has_header, separator, source.schema)


def _convert_cells(column: Column, source: SourceTable, suffix: str) -> pd.Series:
    """Return a column's cells as typed values, for an output with `suffix`."""
    if source.schema is not None:
        return pd.Series(column.stored)
    if not source.separator:  # a sheet stores every number as a float
        cells = pd.Series(column.stored, dtype=object)
        if suffix == ".xlsx":
            return cells
        if set(map(type, cells.dropna())) == {datetime.date, datetime.datetime}:
            return pd.to_datetime(cells)  # calamine returns midnight as a date
        return pd.Series([_narrow_number(cell) for cell in cells], dtype=object)
    is_numeric = column.kind in ("numbers", "boolean") and len(column.units) < 2
    is_long = not column.has_fractions() and (abs(column.values) >= MAX_EXACT_INTEGER).any()
    is_label = is_long or column.has_digit_labels() or column.has_version_labels()
    if not is_numeric or is_label or column.find_invalid(allow_missing=True).any():
        return pd.Series(column.stored).replace("", None)
    return column.to_series(numbers_only=False).convert_dtypes()


def _narrow_number(cell: Any) -> Any:
    return int(cell) if isinstance(cell, float) and cell % 1 == 0 and abs(cell) < 2**63 else cell


def _format_fill(value: Any, units: Sequence[str], source: SourceTable) -> str:
    """Format an imputed value with the decimal mark and the percent sign of its column."""
    if isinstance(value, str | bool | np.bool_):
        return escape_formula(str(value))
    text = format_number(value)
    if "%" in units:
        text = f"{Decimal(text).scaleb(2):f}%"
    return text.replace(".", source.decimal)


def _fill_cells(cells: pd.Series, fill: pd.Series) -> pd.Series:
    """Replace the cells at the index of `fill`, keeping the Arrow type if the values fit it."""
    if isinstance(cells.dtype, pd.ArrowDtype):
        with suppress(pa.ArrowException):
            mask, values = pa.array(cells.index.isin(fill.index)), pa.array(fill.tolist())
            array = pa.array(cells)
            return pd.Series(pd.arrays.ArrowExtensionArray(_replace_values(array, mask, values)))
    filled = cells.astype(object).where(cells.notna(), None)
    filled[fill.index] = fill.astype(object)
    return filled


def _replace_values(array: pa.Array, mask: pa.BooleanArray, values: pa.Array) -> pa.Array:
    if not isinstance(array, pa.DictionaryArray):
        return pc.replace_with_mask(array, mask, values.cast(array.type))
    values = values.cast(array.type.value_type)
    categories = pa.concat_arrays([array.dictionary, values]).unique()  # in their original order
    indices = _replace_values(array.indices, mask, pc.index_in(values, categories))
    return pa.DictionaryArray.from_arrays(indices, categories, ordered=array.type.ordered)


def _escape_column(column: pd.Series) -> pd.Series:
    if column.dtype.kind not in "OU":  # numbers, booleans and dates
        return column
    escape = cache(escape_formula)
    return pd.Series(
        [escape(c) if isinstance(c, str) else c for c in column.tolist()], dtype=object
    )


def _write_columns(
    names: list[str],
    columns: list[pd.Series],
    path: Path,
    has_header: bool = True,
    separator: str | None = None,
    schema: pa.Schema | None = None,
) -> None:
    suffix = get_output_format(path)
    with stage_file(path) as temporary_path:
        if suffix in PARQUET_SUFFIXES:
            names = [name or f"Unnamed: {index}" for index, name in enumerate(names)]
            table = pa.table(list(map(_convert_to_arrow, columns)), names)
            parquet.write_table(_copy_metadata(schema, table) if schema else table, temporary_path)
        elif suffix == ".xlsx":
            _write_workbook(names if has_header else None, columns, temporary_path)
        else:
            header = list(map(escape_formula, names)) if has_header else None
            is_compressed = path.suffix.lower() == ".gz"
            separator = separator or SEPARATORS[suffix]
            _write_delimited(header, columns, temporary_path, separator, is_compressed)


def _copy_metadata(schema: pa.Schema, table: pa.Table) -> pa.Table:
    """Copy the metadata, such as pandas' index, without the dtypes of columns that were widened."""
    metadata = dict(schema.metadata or {})
    if pandas_metadata := schema.pandas_metadata:
        widened = {
            old.name for old, new in zip(schema, table.schema, strict=True) if old.type != new.type
        }
        columns = [each for each in pandas_metadata["columns"] if each["name"] not in widened]
        metadata[b"pandas"] = json.dumps(pandas_metadata | {"columns": columns})
    return table.replace_schema_metadata(metadata)


def _convert_to_arrow(column: pd.Series) -> pa.Array:
    try:
        return pa.array(column)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # labels of several types, such as 1 and "4+"
        return pa.array(column.astype(object).map(str, na_action="ignore"))


def _write_delimited(
    header: list[str] | None,
    columns: list[pd.Series],
    path: Path,
    separator: str,
    is_compressed: bool,
) -> None:
    # A single column has no separator, so an unquoted space or semicolon would be parsed as one.
    is_single_text = len(columns) == 1 and not pd.api.types.is_numeric_dtype(columns[0])
    needs_quotes = is_single_text and columns[0].astype(str).str.contains(r"[\s;|]").any()
    with gzip.open(path, "wb", GZIP_LEVEL) if is_compressed else path.open("wb") as file:
        pd.concat(columns, axis=1, ignore_index=True).to_csv(
            file,
            sep=separator,
            index=False,
            header=header or False,
            lineterminator="\n",
            quoting=csv.QUOTE_NONNUMERIC if needs_quotes else csv.QUOTE_MINIMAL,
        )


class _ExactFloat(float):
    """A float that XlsxWriter formats with all 17 significant digits, instead of 16."""

    def __format__(self, format_spec: str) -> str:
        return format_number(float(self))


def _write_workbook(header: list[str] | None, columns: list[pd.Series], path: Path) -> None:
    """Write each cell with its own type, so that text never becomes a formula or a number."""
    rows = zip(*(cells.astype(object).where(cells.notna(), None) for cells in columns), strict=True)
    with path.open("wb") as file, xlsxwriter.Workbook(file, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        styles = {
            kind: book.add_format({"num_format": text}) for kind, text in DATE_FORMATS.items()
        }
        for row_index, row in enumerate(chain([header] if header else [], rows)):
            for column_index, value in enumerate(row):
                cell = (row_index, column_index)
                if value is None or (isinstance(value, str) and not value):
                    continue
                if isinstance(value, bool):
                    sheet.write_boolean(*cell, value)
                elif _is_exact_number(value):
                    sheet.write_number(*cell, _ExactFloat(value))
                elif isinstance(value, tuple(styles)) and not getattr(value, "tzinfo", None):
                    style = next(styles[kind] for kind in styles if isinstance(value, kind))
                    sheet.write_datetime(*cell, value, style)
                elif sheet.write_string(*cell, str(value)):
                    raise InputError(f"row {row_index} has a cell of more than 32,767 characters")


def _is_exact_number(value: Any) -> bool:
    """Test whether a workbook, which stores finite floats, can represent `value` as a number."""
    if isinstance(value, int | Decimal):
        return -MAX_EXACT_INTEGER <= value <= MAX_EXACT_INTEGER
    return isinstance(value, float) and math.isfinite(value)
