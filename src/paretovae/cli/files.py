"""A command's files: reading and describing its input table, and validating its output paths."""

import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from paretovae.data.columns import MAX_EXACT_INTEGER, Column, SourceTable
from paretovae.data.delimited import Spelling
from paretovae.data.edges import COLUMNS, read_graph
from paretovae.data.reading import truncate_text
from paretovae.data.tables import build_frame, read_source, select_columns
from paretovae.data.workbooks import WORKBOOK_SUFFIXES
from paretovae.data.writing import PARQUET_SUFFIXES, get_output_format
from paretovae.errors import InputError

MAX_LISTED_COLUMNS = 50
MAX_LABEL_LENGTH = 40
# The reading options that each kind of input has no use for.
INAPPLICABLE_OPTIONS = {
    "delimited text": ("sheet",),
    "a workbook": ("separator", "multiline"),
    "Parquet": ("sheet", "skip", "header", "separator", "decimal", "multiline"),
    "an edge list": ("decimal", "totals"),
    "a table without --edges": ("comments",),
}


class InputTable(NamedTuple):
    """The selected columns as a DataFrame, and where they are in the source table."""

    frame: pd.DataFrame
    source: SourceTable
    column_indices: dict[str, int]


def read_input(
    options: Namespace,
    names: Sequence[str] | None,
    text: Sequence[str] = (),
    categorical: Sequence[str] = (),
) -> InputTable:
    """Read the columns `names` of `options.table`, and print a summary. `text` extends --text."""
    spelling = Spelling(
        header=options.header,
        separator="\t" if options.separator == "tab" else options.separator,
        decimal=options.decimal,
        sheet=options.sheet,
        skip=options.skip or 0,
        totals=options.totals,
        text=[*options.text, *text],
        multiline=bool(options.multiline),
    )
    is_edge_list = bool(options.edges or options.ends)
    if is_edge_list:
        source = _read_degrees(options, spelling)
    else:
        verbatim = options.command == "impute" or bool(categorical)
        source = read_source(options.table, names, spelling, verbatim=verbatim)
    columns, notes = select_columns(source, names, spelling, categorical=categorical)
    frame = _cast_integers(build_frame(columns))
    notes = [*_describe_ignored_options(options, is_edge_list), *notes]
    lines = [f"{options.table}: {note}" for note in notes]
    lines += [f"Read {len(frame):,} rows of {options.table}:", *describe_columns(frame)]
    encoding = sys.stdout.encoding or "utf-8"  # a non-ASCII name must not fail in an ASCII terminal
    print("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    return InputTable(frame, source, {column.name: column.index for column in columns})


def _describe_ignored_options(options: Namespace, is_edge_list: bool) -> list[str]:
    formats = dict.fromkeys(WORKBOOK_SUFFIXES, "a workbook")
    formats |= dict.fromkeys(PARQUET_SUFFIXES, "Parquet")
    file_format = formats.get(options.table.suffix.lower(), "delimited text")
    return [
        f"--{name} is ignored, since it does not apply to {kind}"
        for kind in (file_format, "an edge list" if is_edge_list else "a table without --edges")
        for name in INAPPLICABLE_OPTIONS[kind]
        if getattr(options, name) is not None
    ]


def _read_degrees(options: Namespace, spelling: Spelling) -> SourceTable:
    degrees, notes = read_graph(options.table, spelling, options.ends, options.comments)
    table = pa.table(list(degrees.T), COLUMNS)
    columns = [Column.from_arrow(name, index, table[name]) for index, name in enumerate(COLUMNS)]
    rows = np.arange(1, len(degrees) + 1)
    return SourceTable(options.table, columns, rows, notes, schema=table.schema)


def _cast_integers(frame: pd.DataFrame) -> pd.DataFrame:
    """Give integer-valued columns an integer dtype, so that they are written without a point."""
    numbers = frame.select_dtypes("float")
    is_integer = ((numbers % 1 == 0) & (numbers.abs() < MAX_EXACT_INTEGER) | numbers.isna()).all()
    names = is_integer.index[is_integer]
    return frame.astype({name: "Int64" if frame[name].hasnans else np.int64 for name in names})


def describe_columns(frame: pd.DataFrame) -> list[str]:
    """Return a line for each column, with its kind and its first value.

    >>> frame = pd.DataFrame({"loss": [616.13, None], "zone": ["A", "B"]})
    >>> print(*describe_columns(frame), sep="\\n")
      loss  numbers     first: 616.13  (1 missing)
      zone  text        first: 'A'
    """
    names = [truncate_text(name, MAX_LABEL_LENGTH) for name in frame.columns[:MAX_LISTED_COLUMNS]]
    lines = []
    for name, (_, column) in zip(names, frame.items(), strict=False):
        present = column.dropna()
        first = present.iloc[:1].tolist()[0] if len(present) else None
        if isinstance(first, bool):
            kind, example = "true/false", str(first).lower()
        elif isinstance(first, str):
            kind, example = "text", f"'{truncate_text(first, MAX_LABEL_LENGTH)}'"
        else:
            kind, example = ("empty", "none") if first is None else ("numbers", f"{first:.15g}")
        missing = f"  ({len(column) - len(present):,} missing)" if column.hasnans else ""
        lines.append(f"  {name:{max(map(len, names))}}  {kind:10}  first: {example}{missing}")
    if remaining_count := frame.shape[1] - len(names):
        lines.append(f"  and {remaining_count:,} more columns")
    return lines


def check_outputs(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Check that each output is a writable regular file, distinct from all the other paths."""
    for index, output in enumerate(outputs):
        if not output.absolute().parent.is_dir():
            raise InputError(f"the directory of the output {output} does not exist")
        if os.path.lexists(output) and not output.is_file():
            raise InputError(f"the output {output} exists and is not a regular file")
        _check_writable(output)
        for other in (*inputs, *outputs[:index]):
            both_exist = output.exists() and other.exists()
            if output.resolve() == other.resolve() or (both_exist and output.samefile(other)):
                raise InputError(
                    f"the output {output} would overwrite {other}. Choose another name"
                )


def check_table_output(output: Path, inputs: Sequence[Path], row_count: int = 0) -> None:
    """Run `check_outputs`, and check that the output's format supports `row_count` rows."""
    check_outputs([output], inputs)
    get_output_format(output, row_count)


def _check_writable(output: Path) -> None:
    """Write a probe file: mode bits reveal neither a read-only disk nor an overlong name."""
    probe = output.with_name(f".partial.{output.name}")  # the temporary path of `stage_file`
    try:
        probe.unlink(missing_ok=True)
        probe.write_bytes(b"\n")
    except OSError as error:
        raise InputError(f"cannot write the output {output}: {error.strerror}") from error
    finally:
        with suppress(OSError):
            probe.unlink()
    if output.exists() and not os.access(output, os.W_OK):
        raise InputError(f"the output {output} is write-protected")
