"""Separating a table's data rows from its titles, header, footnotes and totals."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from paretovae.data.columns import (
    BOOLEAN,
    DASH,
    MISSING,
    Column,
    Floats,
    Mask,
    encode_labels,
    is_number,
    match_cells,
    parse_numbers,
)
from paretovae.data.delimited import Grid, sample_lines
from paretovae.data.reading import format_list
from paretovae.errors import InputError

HEAD_ROWS = 300  # searched for the header
MAX_FOOTNOTES = 20
MAX_AGGREGATES = 5  # rows such as Total, Mean and Max at the end of a table
MIN_SORTED_NAMES = 6  # fewer values are too often sorted by chance
STRAY_CELL_DISTANCE = 100  # in lines below the previous row
MIN_TERMS = 5  # among fewer rows, one is too often the sum of the others by chance
MAX_RELATIVE_ERROR = 0.05  # of a rounded total

COMMENTS = re.compile(rb"\s*(?!# of\b)(?:# (.*)\n)+(?=\s*\S)")  # `# of claims` is a name
FOOTNOTE = re.compile(r"# |(source|note)s?:", re.I)
TOTAL = (
    r"(?:grand|sub|zwischen|gesamt|sous|col(?:umn)?)?[- ]?(?:totals?|sum|summe)|gesamt|insgesamt"
    r"|total g[eé]n[eé]ral|totale|totaal|totalt|totaux|somme|suma|summa|soma|razem|celkem|toplam"
    r"|i alt|yhteensä|итого|всего|合计|合計|总计|總計|総計|小计|小計|합계|총계|Σ"
)
AGGREGATE_LABEL = rf"(?i)\PL*(?:{TOTAL}|overall|mean|average|avg|median)\PL*"
TOTAL_LABEL = rf"(?i)(?:.*\PL)?(?:{TOTAL})(?:\PL.*)?"


def uncomment_header(content: bytes, separator: str) -> bytes:
    """Blank the leading comments. The last may be a header, as `numpy.savetxt` writes it."""
    if not (match := COMMENTS.match(content)):
        return content
    rows = [line.split(separator.strip(" ") or None) for line in sample_lines(content)[:2]]
    has_numbers = [is_number(pa.array(row, pa.string())).any() for row in rows]
    comment = match[1].decode().strip()
    splits = (re.split(r"[\s,;]+", comment), comment.split(separator))
    names = next((names for names in splits if len(names) == len(rows[0])), [])
    if has_numbers == [False, True]:  # the table has its own header
        names = []
    blank_lines = b"\n" * (match[0].count(b"\n") - 1)
    return blank_lines + f"{separator.join(names)}\n".encode() + content[match.end() :]


def split_table(
    grid: Grid, header: bool | None, requested: Sequence[str], path: Path
) -> tuple[list[str] | None, Grid, list[str]]:
    """Return the column names (None without a header), the data rows, and notes on the rest.

    An empty row before the last data row is kept, as is a single column's blank line.
    """
    is_empty, width = grid.find_empty_rows(), grid.cells.num_columns
    if not len(filled := np.flatnonzero(~is_empty)):
        raise InputError(f"{path} is empty")
    filled, footnotes = np.split(filled, [_find_footnotes(grid, filled)])
    head = grid[: filled[:HEAD_ROWS][-1] + 1]
    start, has_header = _find_first_row(head[~is_empty[: len(head)]], header, requested, path)
    if start + has_header == len(filled):
        raise InputError(f"{path} has a header and no rows")
    notes = [
        f"left out as {role}: {format_list(map(grid.describe_row, indices))}"
        for role, indices in (("a title", filled[:start]), ("a footnote", footnotes))
        if len(indices)
    ]
    # In a single column, pandas writes a trailing missing value as `""`.
    keeps_last_rows = width == 1 and grid.separator and not len(footnotes)
    grid = grid[: len(grid) if keeps_last_rows else filled[-1] + 1]
    names = grid.get_header(filled[start]) if has_header else [""] * width
    names = names if any(names[width:]) else names[:width]
    rows = slice(filled[start] + has_header, len(grid))
    body = grid[rows]
    if (is_ragged := body.find_ragged()).any():  # a line of spaces is a blank line
        body = body[~(is_ragged & is_empty[rows])]
    if (is_ragged := body.find_ragged() | (len(names) != width)).any():
        index = is_ragged.argmax()
        raise InputError(
            f"{path}: {body.describe_row(index)} has {len(body.get_row(index))} cells, expected"
            f" {len(names)}. Fix or remove it, pass --separator, or skip a title with --skip"
        )
    if not has_header:
        return None, body, [*notes, "read as having no header"]
    return encode_labels(pa.array(names), unescape=bool(grid.separator)).to_pylist(), body, notes


def _find_footnotes(grid: Grid, filled: NDArray[np.int64]) -> int:
    """Find where the trailing one-cell rows start: at a blank line, `Source:`, `Note:` or `#`."""
    end = len(filled)
    for index in range(end - 1, max(1, end - MAX_FOOTNOTES), -1):
        previous, row = ([*filter(None, grid.get_row(filled[i]))] for i in (index - 1, index))
        distance = grid.lines[filled[index]] - grid.lines[filled[index - 1]]
        is_word = _classify_cells(pa.array(row, pa.string()))[1].all()
        if len(row) != 1 or not (is_word or distance > STRAY_CELL_DISTANCE):
            break
        if FOOTNOTE.match(row[0]) or (distance > 1 and len(previous) > 1):
            end = index
    return end


def _classify_cells(cells: pa.StringArray) -> tuple[Mask, Mask]:
    """Find the values (numbers and booleans) and the words. Any other cell is missing."""
    is_value = is_number(cells) | match_cells(cells, BOOLEAN)
    return is_value, ~is_value & ~match_cells(cells, f"{MISSING}|{DASH}")


def _find_first_row(
    rows: Grid, header: bool | None, requested: Sequence[str], path: Path
) -> tuple[int, bool]:
    """Find the table's first row, and whether it is a header: the fullest words above numbers."""
    columns = list(map(rows.get_column, range(rows.cells.num_columns)))
    cells = pa.concat_arrays(columns)
    is_value, is_word = (mask.reshape(len(columns), -1).T for mask in _classify_cells(cells))
    is_filled, is_ragged = is_value | is_word, rows.find_ragged()
    tail = slice(len(rows) // 2, None)
    is_numeric = is_value[tail].sum(axis=0) >= np.maximum(1, is_word[tail].sum(axis=0))
    has_value, has_word = (mask[:, is_numeric].any(axis=1) for mask in (is_value, is_word))
    # A title fills at most half of the used columns. The first is exempt: an index has no name.
    is_wide = 2 * (1 + is_filled[:, 1:].sum(axis=1)) > is_filled[tail].any(axis=0).sum()
    is_wide |= is_ragged & rows.starts_quoted
    is_data = is_wide & has_value & ~has_word & ~is_ragged
    is_names = is_wide & ~has_value & (has_word | is_ragged) & (np.cumsum(is_data) == 0)
    if is_numeric.any() and len(candidates := np.flatnonzero(is_names)):
        is_adjacent = np.diff(rows.lines, append=0) <= 1  # unlike a title
        best = max(candidates, key=lambda i: (is_filled[i].sum(), ~is_ragged[i], is_adjacent[i]))
        return int(best), header is not False

    start = int(is_wide.argmax()) if has_word[0] or is_ragged[0] or not is_numeric.any() else 0
    if header is not None:
        return start, header
    names = rows.get_row(start)
    is_pandas_default = names == ["", *map(str, range(max(1, len(names) - 1)))]
    recurs = any(column.index(column[start], start + 1).as_py() >= 0 for column in columns)
    is_above_labels = not (is_numeric.any() or is_value[start].any() or recurs)
    if is_pandas_default or is_above_labels or (requested and set(requested) <= set(names)):
        return start, True
    if has_value[0] and start == 0 and not (has_word[0] or _may_be_names(cells, len(rows))):
        return 0, False
    raise InputError(
        f"{path}: cannot tell whether {rows.describe_row(start)} is a header. Pass --header"
        " or --no-header, and skip any lines above the table with --skip"
    )


def _may_be_names(cells: pa.StringArray, row_count: int) -> bool:
    """Test whether the first row of the column-major `cells` alone has a pattern of names."""
    values = np.fmax(*(parse_numbers(cells, mark)[0] for mark in ".,")).reshape(-1, row_count).T
    is_numeric, is_single = ~np.isnan(values[0]), values.shape[1] == 1
    is_integer = match_cells(cells, r"\d+").reshape(-1, row_count).T[:, is_numeric].all(axis=1)
    values = values[:, is_numeric]
    count = values.shape[1]
    patterns = (
        is_integer,
        is_integer & (abs(values - 2000) < 100).all(axis=1) & (not is_single),  # years
        (values == np.arange(count)).all(axis=1) & (count > 1),  # pandas' default names
        (values > 100 * np.nanmax(values[1:], initial=1)).all(axis=1) & (count > 1),  # station ids
        (np.diff(values) > 0).all(axis=1) & (count >= MIN_SORTED_NAMES),  # wavelengths
    )
    is_distinct = row_count > 1 and len(set(values[0])) == count > 0
    return is_distinct and any(pattern[0] and not pattern[1:].any() for pattern in patterns)


@np.errstate(all="ignore")
def find_totals(columns: Sequence[Column]) -> Mask:
    """Find the rows of totals, which would otherwise be the most extreme observations.

    A row is a total in three cases:
    - It is the first or among the last five, with a unique label such as `Total` or `Mean`, or it
      follows such a last row.
    - Its label mentions a total, and it sums the adjacent rows or all rows, within 5%.
    - It is the first or the last, and holds a column's maximum, which equals the others' sum.
    """
    numbers = [column.values for column in columns if column.kind == "numbers"]
    is_total = np.zeros(len(columns[0].values), bool)
    # A label may also occur among numbers, as `Total` does below years.
    for labels in (c.cells for c in columns if numbers and isinstance(c.cells, pa.DictionaryArray)):
        indices = labels.indices.to_numpy()
        # A label that recurs is a category, as `Total` is beside `Partial`.
        is_aggregate = match_cells(labels, AGGREGATE_LABEL) & (np.bincount(indices) == 1)[indices]
        is_total[:1] |= is_aggregate[:1]
        is_total[-MAX_AGGREGATES:] |= np.logical_or.accumulate(is_aggregate[-MAX_AGGREGATES:])
        is_marked = match_cells(labels, TOTAL_LABEL)[is_data := ~is_total]
        if is_marked.any() and any(_are_subtotals(v[is_data], is_marked) for v in numbers):
            is_total[is_data] = is_marked
    rest = np.flatnonzero(~is_total)
    for values in numbers if len(rest) > MIN_TERMS else ():
        values = values[rest] if is_total.any() else values
        largest = np.fmax.reduce(abs(values))
        for end, terms in ((0, values[1:]), (-1, values[:-1])):
            # The first value of a descending column is its maximum anyway, so it must be exact.
            if abs(values[end]) == largest and (
                end or (np.diff(terms) > 0).any() or np.isclose(largest, terms.sum(), 1e-9)
            ):
                is_total[rest[end]] |= match_sums(values[end], np.nansum(terms), terms)
    return is_total


def _are_subtotals(values: Floats, is_marked: Mask) -> bool:
    """Test whether most marked rows sum the block above them, the block below, or all rows."""
    blocks, terms = np.cumsum(is_marked)[~is_marked], np.nan_to_num(values[~is_marked])
    sums, counts = (np.bincount(blocks, x, is_marked.sum() + 1) for x in (terms, terms != 0))
    sums, totals = np.where(counts > 1, sums, np.nan), values[is_marked]
    return any(
        (abs(totals - expected) < MAX_RELATIVE_ERROR * abs(totals)).mean() > 0.5
        for expected in (sums[:-1], sums[1:], terms.sum())
    )


@np.errstate(all="ignore")
def match_sums(totals: Floats, sums: Floats | float, terms: Floats) -> Mask:
    """Find the `totals` that equal `sums` within the rounding of `terms`."""
    error, magnitude, terms = abs(totals - sums), abs(totals), terms[abs(terms) > 0]
    step = next((10.0**-k for k in range(7) if (terms.round(k) == terms).all()), 0.0)
    # The sum of n rounding errors has σ = step·√(n/12), so step·√n ≈ 3.5σ.
    is_rounded = error <= step * (0.5 + len(terms) ** 0.5) + 1e-4 * magnitude  # five printed digits
    is_rounded |= totals == np.round(sums)  # totals are often rounded to integers
    is_precise = np.maximum(error, step / 2) < MAX_RELATIVE_ERROR * magnitude
    return is_rounded & is_precise & (len(terms) > 1)
