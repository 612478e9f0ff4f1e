"""Parsing delimited text with Arrow's CSV reader: as a grid of strings, or directly as numbers."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import groupby, islice
from pathlib import Path
from statistics import median_high
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from paretovae._support import limits
from paretovae.data.columns import (
    MAX_VERSION_COUNT,
    SAMPLE_ROWS,
    Column,
    Mask,
    SourceTable,
    is_number,
    match_cells,
    to_mask,
)
from paretovae.data.reading import normalize_newlines, truncate_text
from paretovae.errors import InputError

SEPARATORS = "\t;|,"  # a tie goes to the first, which is the rarer inside a cell
WHITESPACE = " "  # as a separator: any run of spaces and tabs
SINGLE_COLUMN = "\t"
SAMPLE_BYTES, SAMPLE_LINES = 50_000, 500
HEAD_BYTES, MIN_HEAD_ROWS = 200_000, 300  # what `read_large_file` reads as strings
BLOCK_BYTES = 2**18  # a search in blocks keeps its temporary arrays in the CPU cache
EXCEL_SEPARATOR_HINT = re.compile(rb'"?sep=([^"\r\n])"?(?=\r?\n)')
QUOTED_CELL = re.compile(r'(?<![^\s,;|])"[^"]*(?:""[^"]*)*"')
NAME_WITH_COMMA = re.compile(r", |\([^)]*,|,(?:%|[$€£]|EUR|USD|GBP|CHF)$")  # `Loss, net`


@dataclass(frozen=True)
class Spelling:
    """Options that resolve an ambiguous file. By default each is inferred from the file.

    Attributes:
        header: Whether the first row of the table contains the column names.
        separator: The character between cells. A space stands for any run of spaces and tabs.
        decimal: The decimal mark, `.` or `,`.
        sheet: The name of a workbook's sheet, or its 1-based number.
        skip: The number of lines to skip at the top.
        totals: Whether to keep or drop rows that look like totals. None raises an error.
        text: The names of columns that contain labels, even if these look like numbers.
        multiline: Whether a quoted cell may contain lines that look like rows.

    Examples:
        >>> Spelling(separator=";", decimal=",").header is None
        True
    """

    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    skip: int = 0
    totals: Literal["keep", "drop"] | None = None
    text: Sequence[str] | None = None
    multiline: bool = False


@dataclass(frozen=True)
class Grid:
    """The cells of a text file or a sheet, as strings. Indexing selects rows."""

    cells: pa.Table  # null stands for R's NA; a ragged row is padded or truncated
    lines: NDArray[np.int64]  # each row's 1-based line number
    ragged: dict[int, list[str]] = field(default_factory=dict)  # rows of another length, by line
    separator: str | None = None  # None for a sheet
    starts_quoted: bool = False  # whether the last line starts with a quote, as R's row names do

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | Mask) -> Self:
        cells = self.cells[rows] if isinstance(rows, slice) else self.cells.filter(rows)
        return replace(self, cells=cells, lines=self.lines[rows])

    def get_row(self, index: int | np.intp) -> list[str]:
        cells = self.ragged.get(self.lines[index]) or [c[index].as_py() for c in self.cells.columns]
        return ["NA" if cell is None else cell.strip() for cell in cells]

    def get_column(self, index: int) -> pa.StringArray:
        return pc.utf8_trim_whitespace(self.cells[index]).fill_null("").combine_chunks()

    def get_header(self, index: int | np.intp) -> list[str]:
        """Return a row's names. R omits the name of its column of row names."""
        names = self.get_row(index)
        if len(names) != self.cells.num_columns - 1:
            return names
        body = self[index + 1 :]
        if match_cells(body.get_column(len(names)), "").all():  # rows that end in a separator
            return [*names, ""]
        first = body.get_column(0)
        is_counter = match_cells(first, r"\d{1,9}").all() and all(np.diff(first.cast("int64")) == 1)
        is_quoted = self.starts_quoted and len(first.unique()) == len(first)
        return ["", *names] if is_counter or is_quoted else names

    def describe_row(self, index: int | np.intp) -> str:
        cells = " | ".join(filter(None, self.get_row(index)))
        return f"line {self.lines[index]} ({truncate_text(cells)})"

    def find_ragged(self) -> Mask:
        return np.isin(self.lines, list(self.ragged))

    def find_empty_rows(self) -> Mask:
        filled_lines = [line for line, row in self.ragged.items() if "".join(row).strip()]
        is_empty = ~np.isin(self.lines, filled_lines)
        for column in self.cells.columns:
            if is_empty.any():
                cells = column.filter(is_empty)
                is_empty[is_empty] = to_mask(pc.or_(pc.equal(cells, ""), pc.ascii_is_space(cells)))
        return is_empty


def strip_preamble(content: bytes, spelling: Spelling, path: Path) -> tuple[bytes, str | None]:
    """Blank the skipped lines and Excel's `sep=;` line, and return the declared separator."""
    if b"\r" in content and re.search(rb"\r[^\n]", content):
        content = normalize_newlines(content)  # otherwise a CRLF inside a cell is preserved
    *skipped, content = content.split(b"\n", spelling.skip)
    separator = spelling.separator
    if hint := EXCEL_SEPARATOR_HINT.match(content):
        content, separator = content[hint.end() :], separator or hint[1].decode()
    if len(skipped) < spelling.skip or not content or content.isspace():
        raise InputError(f"{path} is empty" + f" below line {spelling.skip}" * bool(spelling.skip))
    return b"\n" * spelling.skip + content, separator


def sample_lines(content: bytes) -> list[str]:
    """Return the first non-blank lines, without comments and with quoted cells emptied."""
    content = content.lstrip(b"\r\n")
    end = content.find(b"\n", SAMPLE_BYTES)
    text = content[: end if end > 0 else None].decode()
    lines = (QUOTED_CELL.sub('""', text) if '"' in text else text).split("\n")
    rows = (line for line in lines if line.strip() and not line.startswith("# "))
    return list(islice(rows, SAMPLE_LINES)) or lines


def detect_separator(lines: list[str]) -> str | None:
    """Of the separators in most lines, return the one with the longest run of equal counts."""
    run_lengths = {}
    for separator in SEPARATORS:
        counts = [line.count(separator) for line in lines]
        if 2 * counts.count(0) < len(counts):
            run_lengths[separator] = max(len(list(run)) for count, run in groupby(counts) if count)
    return max(run_lengths, key=run_lengths.__getitem__, default=None)


def detect_table_separator(lines: list[str], decimal: str | None, path: Path) -> str:
    """Extend `detect_separator` to whitespace-separated and single-column tables."""
    separator = detect_separator(lines) or WHITESPACE
    lines = [" ".join(line.split()) for line in lines]
    spaced_count = sum(" " in line and bool(re.search(r'[\d"]', line)) for line in lines)
    if separator == WHITESPACE and 2 * spaced_count <= len(lines):
        return SINGLE_COLUMN

    # A line such as `616,13` or `1 234` is two cells or one number. The header may resolve it.
    is_single = is_number(pa.array(lines), decimal or ".,")
    first = int(is_single.argmax())
    header, rows = lines[first - 1] if first else "", lines[first:]
    has_split_row = any(separator in row for row in np.array(rows, object)[~is_single[first:]])
    if separator not in (",", WHITESPACE) or is_single.mean() < 0.5 or has_split_row:
        return separator
    has_two_names = separator == "," != decimal and "," in header
    are_pairs = all(re.search(r",(?!0\d)", row) for row in rows)  # `1,05` is one number
    if has_two_names and are_pairs and not NAME_WITH_COMMA.search(header):
        return separator
    if decimal or (header and separator not in header):
        return SINGLE_COLUMN
    raise InputError(
        f"{path}: the line {rows[0]!r} may be one number or several cells."
        f" Pass --decimal for one number, or --separator '{separator}' for several cells"
    )


def parse_grid(content: bytes, separator: str, path: Path, multiline: bool = False) -> Grid:
    """Parse `content` into one row per record. A blank line is a row only in a single column."""
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise InputError(f"separator must be one ASCII character, got {separator!r}")
    content = _remove_padding(content, separator)
    width = 1 + median_high(line.count(separator) for line in sample_lines(content))
    content = content.rstrip(b"\r\n") + b"\n" if width == 1 else content
    buffer = np.frombuffer(content, np.uint8)
    starts = range(0, len(buffer), BLOCK_BYTES)
    blocks = (i + np.flatnonzero(buffer[:-1][i : i + BLOCK_BYTES] == ord("\n")) for i in starts)
    offsets = np.concatenate([[-1], *blocks]) + 1  # of the lines
    lines = 1 + np.flatnonzero(~np.isin(buffer[offsets], list(b"\r\n")) | (width == 1))
    limits.require_table_size(len(lines), width, path)
    last_line = content[offsets[lines[-1] - 1] :]
    record_lines = _iterate_record_lines(content, separator, width, multiline, path)
    try:
        cells, ragged = _read_csv(content, separator, width)
    except pa.ArrowInvalid as error:
        list(record_lines)  # an unclosed quote is the usual cause, and has a clearer message
        raise InputError(f"cannot read {path} as delimited text: {error}") from error
    if len(cells) + len(ragged) != len(lines) or last_line.count(b'"') % 2:
        lines = np.fromiter(record_lines, np.int64)
    if ragged:
        padded = [(row + [""] * width)[:width] for row in ragged.values()]
        extra = pa.table([*map(list, zip(*padded, strict=True))], schema=cells.schema)
        indices = np.append(np.delete(np.arange(len(lines)), list(ragged)), list(ragged))
        cells = pa.concat_tables([cells, extra]).take(indices.argsort(kind="stable"))
    by_line = {int(lines[index]): row for index, row in ragged.items()}
    return Grid(cells, lines, by_line, separator, last_line.startswith(b'"'))


def _read_csv(content: bytes, separator: str, width: int) -> tuple[pa.Table, dict[int, list[str]]]:
    """Return the records with `width` cells, and the other records by index."""
    names, ragged = list(map(str, range(width))), {}

    def collect_ragged(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.py_buffer(content),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False),  # threads lose row numbers
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=b'"' in content,
            ignore_empty_lines=width > 1,
            invalid_row_handler=collect_ragged,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=["NA"],
            strings_can_be_null=b'"' in content,
            quoted_strings_can_be_null=False,
        ),
    )
    columns = [_resolve_unquoted_na(column, content) for column in table.columns]
    max_length = csv.field_size_limit()  # a longer row results from an unclosed quote
    rows = (next(csv.reader([text[:max_length]], delimiter=separator)) for text in ragged.values())
    return pa.table(columns, names), dict(zip(ragged, rows, strict=True))


def _resolve_unquoted_na(column: pa.ChunkedArray, content: bytes) -> pa.ChunkedArray:
    """Keep an unquoted NA null if the column's labels are quoted needlessly, as R quotes them."""
    if not column.null_count:
        return column
    sample = column.drop_null()[:100]
    labels = sample.filter(match_cells(sample, r'[^",;|\t\n]+')).to_pylist()
    labels = set(labels[1:] or labels)  # the header counts only if there is no other evidence
    is_quoted = labels and all(f'"{label}"'.encode() in content for label in labels)
    return column if is_quoted else column.fill_null("NA")


def _has_padding(content: bytes, separator: str) -> bool:
    return separator == WHITESPACE or f'{separator} "'.encode() in content[:SAMPLE_BYTES]


def _remove_padding(content: bytes, separator: str) -> bytes:
    """Collapse whitespace separators, or remove the spaces before quotes. Arrow does neither."""
    delimiter = separator.encode()
    if not _has_padding(content, separator):
        return content
    parts = content.split(b'"')
    unquoted = b'"'.join(parts[::2])
    if separator == WHITESPACE:
        unquoted = normalize_newlines(unquoted).replace(b"\t", b" ")
        while b"  " in unquoted:
            unquoted = unquoted.replace(b"  ", b" ")
        unquoted = unquoted.replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ")
    else:
        unquoted = re.sub(re.escape(delimiter) + rb' +"', delimiter + b'"', unquoted)
    parts[::2] = unquoted.split(b'"')
    return b'"'.join(parts)


def _iterate_record_lines(
    content: bytes, separator: str, width: int, multiline: bool, path: Path
) -> Iterator[int]:
    """Yield each record's first line, rejecting the unbalanced quotes that Arrow accepts."""
    reader = csv.reader(io.StringIO(content.decode()), delimiter=separator, strict=True)
    line = 1
    try:
        for cells in reader:
            # Two stray quotes parse as one cell, which swallows the rows between them.
            rows = [row for row in separator.join(cells).split("\n") if row.strip()]
            are_full = all(row.count(separator) >= max(1, width - 1) for row in rows)
            if len(rows) > 1 and are_full and not multiline:
                raise InputError(
                    f"{path}: line {line} starts a quoted cell that joins {len(rows)} rows into"
                    " one. Remove the quotes, or pass --multiline if that is intended"
                )
            if cells or width == 1:
                yield line
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}: line {line} has a quote that is not closed at the end of its cell ({error})."
            ' Remove it, or write it as "" inside a quoted cell'
        ) from error


def read_large_file(
    content: bytes, separator: str, read_strings: Callable[[bytes], SourceTable]
) -> SourceTable | None:
    """Return the result of `read_strings(content)` faster, or None if the file requires it.

    The first rows are read as strings, which gives the layout and the column types. Arrow parses
    the numbers of the other rows directly. Any irregularity in those gives None.
    """
    if _has_padding(content, separator) or (head_end := content.find(b"\n", HEAD_BYTES)) < 0:
        return None
    try:
        head = read_strings(content[: head_end + 1])
    except InputError:
        return None
    types = list(map(_infer_type, head.columns))
    is_text = [column.kind in ("text", "boolean") for column in head.columns]
    # Without a float column, a later number in a string column may decide the decimal mark.
    is_decimal_known = pa.float64() in types or is_text == [kind == pa.string() for kind in types]
    if head.decimal != "." or not is_decimal_known or len(head.lines) < MIN_HEAD_ROWS:
        return None
    first_line = int(head.lines[0])
    if not (arrays := _parse_columns(content, separator, first_line, types)):
        return None
    columns = list(map(_build_column, head.columns, arrays))
    return replace(head, columns=columns, lines=first_line + np.arange(len(arrays[0])))


def _build_column(head: Column, array: pa.ChunkedArray) -> Column:
    if array.type == pa.string():
        return Column.from_texts(head.name, head.index, array, ".", unescape=True)
    values = array.cast("float64", safe=False).to_numpy()
    return replace(head, stored=values, values=values, cells=array)


def _infer_type(column: Column) -> pa.DataType:
    """A numeric type if the first rows show that the cells' text is never needed."""
    if isinstance(column.cells, pa.DictionaryArray) or column.has_digit_labels():
        return pa.string()
    if column.has_fractions():  # few distinct values may be labels, such as 1.1 and 1.10
        return pa.float64() if len(column.cells.unique()) > MAX_VERSION_COUNT else pa.string()
    sample = column.cells[:SAMPLE_ROWS].fill_null("")
    is_count = match_cells(sample, r"\d\d?").any() and match_cells(sample, r"-?\d*|NA").all()
    return pa.int64() if is_count else pa.string()


def _parse_columns(
    content: bytes, separator: str, first_line: int, types: list[pa.DataType]
) -> list[pa.ChunkedArray] | None:
    """Parse one row from each line from `first_line` on, or return None if a row is irregular."""
    tail = content[-SAMPLE_BYTES:]
    end = len(content) - len(tail) + len(tail.rstrip(b"\r\n"))
    # np.count_nonzero is faster than bytes.count.
    blocks = np.array_split(np.frombuffer(content, np.uint8)[:end], 1 + end // BLOCK_BYTES)
    row_count = 2 - first_line + sum(int(np.count_nonzero(part == ord("\n"))) for part in blocks)
    has_unclosed_quote = content[content.rfind(b"\n", 0, end) :].count(b'"') % 2
    if has_unclosed_quote or row_count * len(types) > limits.MAX_CELLS:
        return None
    schema = {str(index): data_type for index, data_type in enumerate(types)}
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(content),
            pyarrow.csv.ReadOptions(
                column_names=list(schema), skip_rows=first_line - 1, use_threads=pa.cpu_count() > 1
            ),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=schema, null_values=["", "NA"]
            ),
        )
    except pa.ArrowInvalid:
        return None
    numeric = [column for column in table.columns if column.type != pa.string()]
    if len(table) != row_count or not numeric:
        return None
    # A row without a number may be empty or a footnote, and an NA among quotes may be R's.
    has_nulls = all(column.null_count for column in numeric)
    if has_nulls and pc.any(reduce(pc.and_, (column.is_null() for column in numeric))).as_py():
        return None
    strings = (column for column in table.columns if column.type == pa.string())
    if any(pc.any(pc.equal(column, "NA")).as_py() for column in strings) and b'"' in content:
        return None
    return table.columns
