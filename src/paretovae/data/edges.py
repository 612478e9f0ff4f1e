"""Edge lists: a source and a target on each line. docs/files.md has the rules."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from paretovae.data.columns import encode_labels, match_cells, to_mask
from paretovae.data.delimited import (
    WHITESPACE,
    Grid,
    Spelling,
    detect_separator,
    parse_grid,
    sample_lines,
    strip_preamble,
)
from paretovae.data.reading import normalize_newlines, read_utf8
from paretovae.data.workbooks import WORKBOOK_SUFFIXES, read_sheet
from paretovae.errors import InputError

MAX_COLUMNS = 5  # a wider file may be an adjacency matrix, so its endpoints must be named
COLUMNS = ("in_degree", "out_degree")
PREAMBLE = re.compile(r"\s*(?:[#%].*\n+)+")
# These two patterns start with a literal character, which makes the search fast.
COMMENT = re.compile(r"\n[ \t]*(?:[#%]+(?:[ \t].*)?|%%.*)(?=\n|\Z)")
ATTRIBUTES = re.compile(r" \{.*\}$", re.M)  # as NetworkX appends them
# The declarations of SNAP, KONECT and Matrix Market.
UNDIRECTED = re.compile(r"(?mi)^(?:# Undirected graph|% sym\b|%%Matrix.*(?:symmetric|hermitian))")

ENDPOINT_NAME = r"#?(?:{})[ _]?(?:node)?[ _]?(?:id)?|(?:node|id)[ _]?[{}]"
SOURCE_NAME = re.compile(
    ENDPOINT_NAME.format("source|src|from|sender|origin|citing|follower", "1a"), re.I
)
TARGET_NAME = re.compile(
    ENDPOINT_NAME.format("target|dst|dest|destination|to|receiver|recipient|cited|followee", "2b"),
    re.I,
)
NUMERAL = r"[-+]?\d[\d.]*(?:[eE][-+]?\d+)?"
SPREADSHEET_ERROR = r"#(?:N/A|[A-Z]+[!?]|DIV/0!)"
# Among numbered nodes: NA, `about 5`, or a long id that a spreadsheet has rounded.
INVALID_ID = rf"\D+|.*\pL .*|\d(?:[.,]\d+)?E\+\d+|{SPREADSHEET_ERROR}"
SAMPLE_ROWS = 1000
MIN_EDGES = 10  # in fewer, a first line may equal the edge count by chance


class Graph(NamedTuple):
    """The result of `read_graph`.

    Attributes:
        degrees: A row (in-degree, out-degree) for each node, in the order of the ids.
        notes: The counts of nodes and edges, the first edge, and how the file was read.
    """

    degrees: NDArray[np.int64]
    notes: list[str]


def read_graph(
    path: Path,
    spelling: Spelling = Spelling(),
    ends: Sequence[str] | None = None,
    comments: bool | None = None,
) -> Graph:
    """Count the degrees of each id that is on some edge.

    A repeated edge counts once, a self-loop counts on both sides, and weights are ignored.

    Args:
        path: Delimited text, a Matrix Market file or a workbook.
        spelling: Options that resolve an ambiguous file.
        ends: The columns of the source and the target, as names or as numbers from 1.
        comments: Whether a line such as `#ai ml` is a comment, and not an edge.

    Returns:
        The degrees. Ids are text, and are in the order of their values if all are numerals.

    Raises:
        InputError: If the file is malformed or ambiguous. The message names the line and the fix.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     _ = (path := Path(directory, "edges.txt")).write_text("1 5\\n5 1\\n1 100\\n")
        ...     read_graph(path).degrees.tolist()
        [[1, 2], [1, 1], [1, 0]]
    """
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        (grid, _, notes), preamble = read_sheet(path, spelling), ""
    else:
        (grid, preamble), notes = _read_grid(path, spelling), []
    rows = _drop_comments(grid[~grid.find_empty_rows()], comments, path)
    columns, has_header = _find_endpoints(rows, ends, spelling.header, preamble, path)
    names = [name.casefold() for name in rows.get_header(0)] if has_header else []
    if not len(body := rows[int(has_header) :]):
        raise InputError(f"{path} has a header and no edge")
    if not columns:
        _check_default_endpoints(body, path)
    sources, targets = _extract_ids(body, columns or [0, 1], names, bool(ends), path)

    is_undirected = np.full(len(body), bool(UNDIRECTED.search(preamble)))
    if "type" in names[: body.cells.num_columns]:  # as Gephi writes it
        is_undirected |= match_cells(body.get_column(names.index("type")), "(?i)undirected")
    degrees = _count_degrees(sources, targets, is_undirected)
    notes.append(
        f"read {len(degrees):,} nodes and {degrees[:, 0].sum():,} edges,"
        f" the first from {sources[0].as_py()!r} to {targets[0].as_py()!r}"
    )
    if is_undirected.any():
        notes.append("the file declares undirected edges, so each counts in both directions")
    return Graph(degrees, notes)


def _read_grid(path: Path, spelling: Spelling) -> tuple[Grid, str]:
    """Return the cells without comment lines, and the comments at the top of the file."""
    content, separator = strip_preamble(normalize_newlines(read_utf8(path)), spelling, path)
    text = content.decode()
    preamble = match[0].strip() if (match := PREAMBLE.match(text)) else ""
    if preamble.startswith("% bip"):
        raise InputError(f"{path} is bipartite, and gives different nodes the same id")
    content = ATTRIBUTES.sub("", COMMENT.sub("\n", "\n" + text)[1:]).encode()
    if not content.strip():
        raise InputError(f"{path} has no edge")
    lines = sample_lines(content)
    # In `1 2<tab>0,5` whitespace separates the ids, unless two tabs show an empty cell.
    spaced_count = sum(bool(re.match(r"\s*\d+[ \t]+\d+(\s|$)", line)) for line in lines)
    if separator is None and (
        2 * spaced_count <= len(lines) or any("\t\t" in line for line in lines)
    ):
        separator = detect_separator(lines)
    grid = parse_grid(content, separator or WHITESPACE, path, spelling.multiline)
    if preamble.lower().startswith("%%matrixmarket"):
        size, grid = grid.get_row(0), grid[1:]
        if len(size) != 3 or size[0] != size[1]:
            raise InputError(f"{path} must be a square matrix in coordinate format")
        if size[2] != str(len(grid)):
            raise InputError(f"{path} declares {size[2]} entries but has {len(grid)}")
    return grid, preamble


def _drop_comments(rows: Grid, comments: bool | None, path: Path) -> Grid:
    """Drop the rows that start with `#word` or `%word`, unless these are ids such as hashtags."""
    if not len(rows) or rows.cells.num_columns < 2:
        raise InputError(f"{path} has no edge: each line must have a source and a target")
    first = rows.get_column(0)
    is_marked = match_cells(first, "[#%].*")
    is_marked[is_marked] = ~match_cells(first.filter(is_marked), SPREADSHEET_ERROR)
    is_marked[0] &= not _find_named_endpoints(rows.get_row(0))  # the header may be `#from to`
    if not is_marked.any() or comments is False:
        return rows
    if not comments and (is_marked[1:].all() or match_cells(rows.get_column(1), "[#%].+").any()):
        return rows
    if not is_marked.all() and (comments or _is_numbered(first.filter(~is_marked))):
        return rows[~is_marked]
    raise InputError(
        f"{path}: {rows.describe_row(is_marked.argmax())} may be a comment or an edge."
        " Pass --comments or --no-comments"
    )


def _count_degrees(
    sources: pa.StringArray, targets: pa.StringArray, is_undirected: NDArray[np.bool_]
) -> NDArray[np.int64]:
    encoded = encode_labels(pa.concat_arrays([sources, targets]))
    keys = {"text": encoded.dictionary}
    with suppress(pa.ArrowInvalid):
        keys = {"value": encoded.dictionary.cast(pa.float64())} | keys
    order = pc.sort_indices(pa.table(keys), [(key, "ascending") for key in keys]).to_numpy()
    node_count = len(order)
    tails, heads = encoded.indices.to_numpy().astype(np.int64).reshape(2, -1)
    edges = np.append(tails * node_count + heads, (heads * node_count + tails)[is_undirected])
    tails, heads = np.divmod(pd.unique(edges), node_count)
    return np.stack(
        [np.bincount(side, minlength=node_count)[order] for side in (heads, tails)], axis=1
    )


def _find_endpoints(
    rows: Grid, ends: Sequence[str] | None, header: bool | None, preamble: str, path: Path
) -> tuple[list[int] | None, bool]:
    """Return the columns that `ends` or the file names, and whether the first row is a header."""
    names = [name.casefold() for name in rows.get_header(0)][: rows.cells.num_columns]
    named = None if header is False else _find_named_endpoints(names)
    comment = re.split(r"[\s,;|]+", preamble.rpartition("\n")[2].lstrip("#% \t"))
    columns = named or (_find_named_endpoints(comment) if len(comment) == len(names) else None)
    if ends is not None:
        indices = {name: j for j, name in enumerate(names)}
        indices |= {str(j + 1): j for j in range(len(names))}
        columns = [indices.get(str(end).casefold(), -1) for end in ends]
        if len(columns) != 2 or -1 in columns or columns[0] == columns[1]:
            raise InputError(
                f"{path}: --ends must name two columns of {rows.describe_row(0)}, got {list(ends)}"
            )
        named = named or (None if all(str(end).isdigit() for end in ends) else columns)
    if header is None:
        header = bool(named) or _has_header(rows, columns or [0, 1], path)
    return columns, header


def _find_named_endpoints(names: list[str]) -> list[int] | None:
    """Return the indices of the source and the target, if exactly one name matches each."""
    sources, targets = (
        [index for index, name in enumerate(names) if pattern.fullmatch(name)]
        for pattern in (SOURCE_NAME, TARGET_NAME)
    )
    return sources + targets if len(sources) == len(targets) == 1 else None


def _has_header(rows: Grid, columns: list[int], path: Path) -> bool:
    """Test the first row: words above numerals are a header, and recurring ids are an edge."""
    first = pa.array([rows[:1].get_column(j)[0] for j in columns])
    others = [rows[1:].get_column(j) for j in columns]
    is_numeral, is_numbered = match_cells(first, NUMERAL), np.array([*map(_is_numbered, others)])
    if is_numbered.any() and not is_numeral.any():
        return True
    matches_body = is_numeral.all() or (is_numeral.any() and (is_numeral == is_numbered).all())
    is_edge_count = len(rows) > MIN_EDGES and first[1].as_py() == str(len(rows) - 1)
    recurs = any(pc.is_in(ids, first).true_count for ids in others)
    if (len(rows) == 1 or matches_body or recurs) and not is_edge_count:
        return False
    raise InputError(
        f"{path}: cannot tell whether {rows.describe_row(0)} is a header or an edge."
        " Pass --header or --no-header, or --skip a title"
    )


def _is_numbered(ids: pa.StringArray) -> bool:
    return bool(2 * match_cells(ids[:SAMPLE_ROWS], NUMERAL).sum() > len(ids[:SAMPLE_ROWS]))


def _check_default_endpoints(body: Grid, path: Path) -> None:
    """Check that the first two columns are the endpoints: their ids must overlap the most."""
    # In a ragged row, an extra cell may be part of a name or of an adjacency list.
    is_ragged, width = body.find_ragged(), body.cells.num_columns
    is_ambiguous = any(width > 2 or any(body.ragged[line][2:]) for line in body.lines[is_ragged])
    if width > 2 and not is_ambiguous:
        ids = [set(body.get_column(j).unique().to_pylist()) - {""} for j in range(width)]
        overlaps = [len(a & b) / max(1, len(a | b)) for a, b in combinations(ids[:MAX_COLUMNS], 2)]
        is_edge_id = any(ids[2:]) and len(ids[0]) == len(body) > 3
        is_matrix = any(ids[MAX_COLUMNS:])
        is_ambiguous = is_edge_id or is_matrix or max(overlaps) > max(2 * overlaps[0], 0.1)
    if is_ambiguous:
        raise InputError(
            f"{path}: {body.describe_row(is_ragged.argmax())} may not start with the endpoints of"
            " one edge. If each line is an edge, name its columns with --ends, such as --ends 1,2"
        )


def _extract_ids(
    body: Grid, columns: list[int], names: list[str], is_explicit: bool, path: Path
) -> list[pa.StringArray]:
    """Return the source ids and the target ids. `is_explicit` accepts any non-empty id."""
    endpoint_ids = [body.get_column(j) for j in columns]
    if (is_empty := to_mask(pc.or_(*(pc.equal(ids, "") for ids in endpoint_ids)))).any():
        raise InputError(
            f"{path}: {body.describe_row(is_empty.argmax())} must have a source and a target"
        )
    is_invalid = np.zeros(len(body), bool)
    if all(map(_is_numbered, endpoint_ids)):
        for ids in endpoint_ids:
            is_non_decimal = ~to_mask(pc.ascii_is_decimal(ids))
            is_invalid[is_non_decimal] |= match_cells(ids.filter(is_non_decimal), INVALID_ID)
    elif len(names) > max(columns):  # a repeated header, from concatenated files
        is_invalid = to_mask(
            pc.and_(*(pc.equal(pc.utf8_lower(body.get_column(j)), names[j]) for j in columns))
        )
    if is_invalid.any() and not is_explicit:
        raise InputError(
            f"{path}: {body.describe_row(is_invalid.argmax())} has an invalid node id. Remove it,"
            " skip a title with --skip, or name the two columns with --ends to keep it"
        )
    for k in (0, 1):  # pandas writes 7.0 for 7 in a column that has had a missing value
        if (
            endpoint_ids[k][0].as_py().endswith(".0")
            and to_mask(pc.ascii_is_decimal(endpoint_ids[1 - k])).all()
        ):
            endpoint_ids[k] = pc.replace_substring_regex(endpoint_ids[k], r"^(\d+)\.0$", r"\1")
    return endpoint_ids
