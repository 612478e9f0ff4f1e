"""Reading a table from delimited text, a workbook or Parquet. docs/files.md has the rules."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from paretovae._support import limits
from paretovae.data.columns import Column, SourceTable, detect_decimal, match_cells
from paretovae.data.delimited import (
    Grid,
    Spelling,
    detect_table_separator,
    parse_grid,
    read_large_file,
    sample_lines,
    strip_preamble,
)
from paretovae.data.layout import find_totals, match_sums, split_table, uncomment_header
from paretovae.data.reading import format_list, read_utf8, truncate_text, wrap_read_errors
from paretovae.data.workbooks import WORKBOOK_SUFFIXES, read_sheet
from paretovae.data.writing import PARQUET_SUFFIXES, write_table
from paretovae.errors import InputError

__all__ = ["Spelling", "Table", "read_table", "write_table"]

INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__")
COUNTER_NAME = re.compile(r"[Ii]ndex|level_0|[Rr]ow|X(\.\d+)?|\.\.\.1|Unnamed: \d+|#")
MAX_COMPARED_LABELS = 1000
# These match a name split into lower-case words, such as `customer id` for `CustomerID`.
ID_NAME = re.compile(r"\b(id|key|code|zip|zipcode|postcode|date|datum|timestamp)$")
SERIAL_NAME = re.compile(r"(\bno|\bnr|num|number)$")
COUNT_NAME = re.compile(r"\b(of|per|by|to|lines|days) |^(n|num|count|total) ")


class Table(NamedTuple):
    """The result of `read_table`.

    Attributes:
        frame: The data.
        notes: Messages on what was left out or converted.
    """

    frame: pd.DataFrame
    notes: list[str]


def read_table(
    path: Path | str,
    columns: Sequence[str] | None = None,
    spelling: Spelling = Spelling(),
    numbers_only: bool = True,
) -> Table:
    """Read delimited text, a workbook or Parquet, according to the suffix of `path`.

    Text may use commas, semicolons, tabs, bars or spaces. UTF-16 requires a byte-order mark, and a
    .zip must contain one file. In a workbook `#DIV/0!` is missing. Ids beyond 2⁵³, and repeated
    labels such as `1.1` and `1.10`, are text. Ragged rows, unclosed quotes, and a bare dash or an
    infinity among numbers are errors.

    Args:
        path: The file.
        columns: The names of the columns to read. By default all except a saved index.
        spelling: Options that resolve an ambiguous file.
        numbers_only: Whether to leave out text columns and empty rows, reject other missing values
            and read booleans as 1 and 0. Otherwise they become strings, NaN and booleans.

    Returns:
        The table, with its numbers as float64.

    Raises:
        InputError: If the file is malformed or ambiguous. The message names the line and the fix.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     _ = (path := Path(directory, "claims.csv")).write_text("loss;zone\\n1.234,5;A\\n")
        ...     frame, notes = read_table(path)
        >>> frame.to_dict("list"), notes
        ({'loss': [1234.5]}, ['left out as text, ids or dates: zone'])
    """
    source = read_source(Path(path), columns, spelling, keep_empty_rows=not numbers_only)
    selected, notes = select_columns(source, columns, spelling, numbers_only)
    return Table(build_frame(selected, numbers_only), notes)


def build_frame(columns: Sequence[Column], numbers_only: bool = False) -> pd.DataFrame:
    series = {column.name: column.to_series(numbers_only) for column in columns}
    return pd.DataFrame(series, copy=False)


def read_source(
    path: Path,
    requested: Sequence[str] | None,
    spelling: Spelling,
    keep_empty_rows: bool = True,
    verbatim: bool = False,
) -> SourceTable:
    """Read every column of the data rows. The `requested` names only help to find the header.

    `verbatim` keeps the text of every number, which `write_filled_table` requires.
    """
    convert_grid = partial(_convert_grid, path, requested or [], spelling, keep_empty_rows)
    if path.suffix.lower() in PARQUET_SUFFIXES:
        source = _read_parquet(path)
    elif path.suffix.lower() in WORKBOOK_SUFFIXES:
        source = convert_grid(*read_sheet(path, spelling))
    else:
        source = _read_delimited(path, spelling, verbatim or bool(spelling.text), convert_grid)
    if spelling.totals == "keep" or not (is_total := find_totals(source.columns)).any():
        return source
    locations = format_list(map(source.locate_row, np.flatnonzero(is_total)))
    if spelling.totals != "drop":
        raise InputError(
            f"{path} seems to have totals in {locations}. Pass --totals drop to leave them out,"
            " or --totals keep if they are data rows"
        )
    columns = [column.select_rows(~is_total) for column in source.columns]
    for column, rest in zip(source.columns, (column.values for column in columns), strict=True):
        # With a pivot table's unlabelled subtotals, the other rows sum to twice the total.
        if not len(rest) or match_sums(2 * column.values[is_total], np.nansum(rest), rest).any():
            raise InputError(f"{path} has subtotals that cannot be told from data. Remove them")
    notes = [*source.notes, f"left out as totals: {locations}"]
    return replace(source, columns=columns, lines=source.lines[~is_total], notes=notes)


def _read_delimited(
    path: Path, spelling: Spelling, verbatim: bool, convert_grid: Callable[..., SourceTable]
) -> SourceTable:
    content, declared = strip_preamble(read_utf8(path), spelling, path)
    separator = declared or detect_table_separator(sample_lines(content), spelling.decimal, path)
    content = uncomment_header(content, separator)

    def read_strings(content: bytes) -> SourceTable:
        return convert_grid(parse_grid(content, separator, path, spelling.multiline), None, [])

    source = None if verbatim else read_large_file(content, separator, read_strings)
    return source or read_strings(content)


def _convert_grid(
    path: Path,
    requested: Sequence[str],
    spelling: Spelling,
    keep_empty_rows: bool,
    grid: Grid,
    typed_cells: NDArray[np.object_] | None,
    notes: list[str],
) -> SourceTable:
    header, body, layout_notes = split_table(grid, spelling.header, requested, path)
    notes += layout_notes
    names = header or [f"column{index + 1}" for index in range(body.cells.num_columns)]
    if empty_count := np.count_nonzero(is_empty := body.find_empty_rows()):
        if keep_empty_rows or len(names) == 1:
            notes.append(f"read as missing values: {empty_count:,} empty rows")
        else:
            notes.append(f"left out as empty: {empty_count:,} rows")
            body = body[~is_empty]

    texts, label_names = body.cells.columns, set(map(_fold_name, spelling.text or []))
    candidates = [texts[j] for j, name in enumerate(names) if _fold_name(name) not in label_names]
    decimal = spelling.decimal or detect_decimal(candidates, body.lines, grid.separator, path)
    columns = [
        Column.from_texts(name, index, texts[index], decimal, unescape=bool(grid.separator))
        for index, name in enumerate(names)
    ]
    if typed_cells is not None:
        rows = body.lines - grid.lines[0]
        columns = [replace(column, stored=typed_cells[rows, column.index]) for column in columns]
    return SourceTable(path, columns, body.lines, notes, bool(header), grid.separator, decimal)


def _read_parquet(path: Path) -> SourceTable:
    with wrap_read_errors(path, "Parquet", pa.ArrowException), parquet.ParquetFile(path) as file:
        limits.require_table_size(file.metadata.num_rows, len(file.schema_arrow), path)
        table = file.read()
    if 0 in table.shape:
        raise InputError(f"{path} is empty")
    columns = [
        Column.from_arrow(name, index, table[index])
        for index, name in enumerate(table.column_names)
    ]
    return SourceTable(path, columns, np.arange(1, len(table) + 1), [], schema=table.schema)


def select_columns(
    source: SourceTable,
    names: Sequence[str] | None,
    spelling: Spelling,
    numbers_only: bool = False,
    categorical: Sequence[str] = (),
) -> tuple[list[Column], list[str]]:
    """Return the validated columns with their final names and kinds, and all notes.

    A column in `categorical` is read as text if reading it as numbers would alter its labels.
    """
    columns = [replace(c, name=c.name or f"column{c.index + 1}") for c in source.columns]
    text_indices = {_find_column(columns, name, source.path).index for name in spelling.text or []}
    if names:
        columns = [replace(_find_column(columns, name, source.path), name=name) for name in names]
    selected, left_out = [], defaultdict(list)
    for column in columns:
        is_text, keeps_numbers = column.index in text_indices, bool(names) and numbers_only
        is_identifier = (is_text or not names) and _is_identifier(column)
        if is_identifier or (not keeps_numbers and column.has_digit_labels()):
            column = column.convert_to_identifiers()
        elif (
            is_text
            or (column.name in categorical and _has_non_numeric_labels(column))
            or (not keeps_numbers and not spelling.decimal and column.has_version_labels())
        ):
            column = replace(column, kind="text")
        reason = None if names else _get_exclusion_reason(source.columns[column.index])
        if not names and not reason and numbers_only and column.kind == "text":
            reason = "text, ids or dates"
        if not reason:
            selected.append(column)
        elif source.columns[column.index].name or reason != "empty":
            left_out[reason].append(column.name)
    _validate_columns(selected, source, numbers_only)

    notes = [
        f"left out as {reason}: {format_list(names)}" for reason, names in sorted(left_out.items())
    ]
    for column in selected:
        if column.kind == "text" and (similar := _find_similar_labels(column)):
            notes.append(f"read as different labels of {column.name!r}: {format_list(similar)}")
    if percent := [c.name for c in selected if c.kind == "numbers" and "%" in c.units]:
        notes.append(f"read as fractions, so that 5% is 0.05: {format_list(percent)}")
    return selected, source.notes + notes


def _is_identifier(column: Column) -> bool:
    """Test for integers under the name of an id or a date. `claims_no` may be a count."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", column.name).lower().strip()
    if column.kind != "numbers" or COUNT_NAME.search(words) or column.has_fractions():
        return False
    if not SERIAL_NAME.search(words):
        return bool(ID_NAME.search(words))
    values = pd.Index(column.values).dropna()
    return values.is_unique and (values.is_monotonic_increasing or values.min() > values.max() / 2)


def _has_non_numeric_labels(column: Column) -> bool:
    """Test for labels such as `4+` and `1.10`, which do not round-trip through a number."""
    has_trailing_zero = match_cells(column.labels, r".*\.\d+0").any()
    return bool(has_trailing_zero or column.find_invalid(allow_missing=True).any())


def _get_exclusion_reason(column: Column) -> str | None:
    if column.kind == "empty":
        return "empty"
    is_unnamed = not column.name and column.index == 0 and not column.has_fractions()
    is_counter = (
        COUNTER_NAME.fullmatch(column.name)
        and column.values[0] in (0, 1)
        and (np.diff(column.values) == 1).all()
    )
    return (
        "a saved index" if is_unnamed or is_counter or INDEX_NAME.fullmatch(column.name) else None
    )


def _find_similar_labels(column: Column) -> list[str]:
    """Find labels that may be one label in several spellings, such as West and `WEST.`."""
    labels = column.labels.dictionary[:MAX_COMPARED_LABELS].to_pylist()
    keys = [unicodedata.normalize("NFKC", label).casefold().rstrip(".") for label in labels]
    counts = Counter(keys)
    return [repr(label) for label, key in zip(labels, keys, strict=True) if key and counts[key] > 1]


def _validate_columns(columns: Sequence[Column], source: SourceTable, numbers_only: bool) -> None:
    path = source.path
    if not columns:
        raise InputError(
            f"{path} has no column of numbers among: {format_list(c.name for c in source.columns)}."
            " If it should, pass --separator, --decimal or --columns"
        )
    name, count = Counter(column.name for column in columns).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path} has more than one column named {name!r}")
    for column in columns:
        if column.kind == "text":
            if numbers_only:
                raise InputError(f"{path}: the column {column.name!r} contains text, not numbers")
        elif len(column.units) > 1:
            units = " and ".join(unit or "bare numbers" for unit in column.units)
            raise InputError(f"{path}: the column {column.name!r} mixes {units}. Use one unit")
        elif len(rows := np.flatnonzero(column.find_invalid(allow_missing=not numbers_only))):
            cell = truncate_text(column.labels[rows[0]].as_py())
            raise InputError(
                f"{path}: {source.locate_row(rows[0])}, column {column.name!r}: expected a finite"
                f" number, got {cell!r} (invalid cells: {len(rows):,}). Fix or remove the row,"
                " leave the column out, or name it in --text for labels. If the row is the"
                " header, --skip the lines above it"
            )


def _find_column(columns: Sequence[Column], name: str, path: Path) -> Column:
    """Find the column called `name`, ignoring case if there is no exact match."""
    matches = [column for column in columns if column.name == name]
    matches = matches or [c for c in columns if _fold_name(c.name) == _fold_name(name)]
    if len(matches) != 1:
        names = format_list(repr(column.name) for column in columns)
        raise InputError(
            f"{path} has {len(matches) or 'no'} columns named {name!r}. It has: {names}"
        )
    return matches[0]


def _fold_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().removeprefix("# ").strip()
