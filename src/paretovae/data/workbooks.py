"""Reading a workbook's sheet into a grid, with calamine."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum
from xlsxwriter.utility import xl_cell_to_rowcol, xl_col_to_name

from paretovae._support import limits
from paretovae.data.columns import format_number
from paretovae.data.delimited import Grid, Spelling
from paretovae.data.reading import wrap_read_errors
from paretovae.errors import InputError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
AMBIGUOUS_NUMBER = re.compile(r"-?\d{1,3}\.\d{3}")
XLSX_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^>/]*>')  # of a cell element with content
ODS_ELEMENT = re.compile(rb"<table:(?:covered-)?(table|table-row|table-cell)(?=[\s/>])([^>]*)")
ODS_REPETITION = re.compile(rb'-repeated="(\d+)"')
# calamine allocates 32 bytes for each cell of a sheet's bounding box, even an empty one.
MAX_SPARSE_CELLS, MAX_SPARSITY = 5 * 10**6, 10


def read_sheet(path: Path, spelling: Spelling) -> tuple[Grid, NDArray[np.object_], list[str]]:
    """Return `spelling.sheet` or the only visible one: as strings, as typed cells, and notes."""
    with wrap_read_errors(path, "a workbook", CalamineError, SyntaxError), path.open("rb") as file:
        members = zipfile.ZipFile(file).infolist() if zipfile.is_zipfile(file) else []
        size = sum(member.file_size for member in members) or path.stat().st_size
        limits.require_at_most(size, limits.MAX_FILE_BYTES, "uncompressed bytes", path)
        file.seek(0)
        if path.suffix.lower() == ".ods":  # calamine loads all its sheets on opening
            _check_bounding_box(_iterate_ods_cells(path), f"a sheet of {path}")
        book = CalamineWorkbook.from_filelike(file)
        sheets = [_load_sheet(book, name, path) for name in _list_sheets(book, spelling, path)]
    if not (sheets := [sheet for sheet in sheets if sheet.height]):
        raise InputError(f"{path} is empty")
    if len(sheets) > 1:
        names = [sheet.name for sheet in sheets]
        raise InputError(f"{path} has the sheets {names}. Choose one with --sheet")
    notes = [f"read the sheet {sheets[0].name!r}"] if len(book.sheet_names) > 1 else []
    cells, lines = _read_cells(sheets[0], path)
    cells, lines = cells[lines > spelling.skip], lines[lines > spelling.skip]
    texts = {
        str(index): pa.array([_format_cell(cell, spelling.decimal) for cell in column], pa.string())
        for index, column in enumerate(cells.T)
    }
    return Grid(pa.table(texts), lines), cells, notes


def _list_sheets(book: CalamineWorkbook, spelling: Spelling, path: Path) -> list[str]:
    if spelling.sheet is None:
        visible = SheetVisibleEnum.Visible
        return [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
    names = {str(number): name for number, name in enumerate(book.sheet_names, 1)}
    names |= {name.casefold(): name for name in book.sheet_names}
    if (key := str(spelling.sheet).casefold()) not in names:
        raise InputError(f"{path} has no sheet {spelling.sheet!r}. It has: {book.sheet_names}")
    return [names[key]]


def _load_sheet(book: CalamineWorkbook, name: str, path: Path) -> CalamineSheet:
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        _check_bounding_box(_iterate_xlsx_cells(path, name), f"the sheet {name!r} of {path}")
    return book.get_sheet_by_name(name, load_merged_cells=path.suffix.lower() != ".ods")


def _check_bounding_box(cells: Iterable[tuple[int, int]], sheet: str) -> None:
    """Reject a large and almost empty bounding box of 1-based (row, column) coordinates."""
    cell_count = height = width = 0
    for row, column in cells:
        cell_count, height, width = cell_count + 1, max(height, row), max(width, column)
    limit = max(MAX_SPARSE_CELLS, MAX_SPARSITY * cell_count)
    if height * width > limit or width > limits.MAX_COLUMNS:
        raise InputError(
            f"{sheet} has {cell_count:,} cells but extends to row {height} and column"
            f" {xl_col_to_name(width - 1)}, and the limit is {limit:,} cells in"
            f" {limits.MAX_COLUMNS:,} columns. Delete any stray cell outside the table"
        )


def _iterate_xlsx_cells(path: Path, name: str) -> Iterator[tuple[int, int]]:
    with zipfile.ZipFile(path) as archive:
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        sheet = next(each for each in workbook.iterfind(".//{*}sheet") if each.get("name") == name)
        key = next(value for key, value in sheet.items() if key.endswith("}id"))
        target = next(each.attrib["Target"] for each in relations if each.get("Id") == key)
        content = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    parse_column = cache(lambda letters: xl_cell_to_rowcol(f"{letters.decode()}1")[1] + 1)
    return ((int(cell[2]), parse_column(cell[1])) for cell in XLSX_CELL.finditer(content))


def _iterate_ods_cells(path: Path) -> Iterator[tuple[int, int]]:
    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    row = column = 0
    for element in ODS_ELEMENT.finditer(content):
        tag, attributes = element.groups()
        count = int(match[1]) if (match := ODS_REPETITION.search(attributes)) else 1
        if tag == b"table":
            row = 0
        elif tag == b"table-row":
            row, column = row + count, 0
        else:
            column += count
            if b"value-type=" in attributes:
                yield row, column


def _read_cells(sheet: CalamineSheet, path: Path) -> tuple[NDArray[np.object_], NDArray[np.int64]]:
    """Return the typed cells, and their 1-based row numbers."""
    limits.require_table_size(sheet.height, sheet.width, f"the sheet {sheet.name!r} of {path}")
    top, left = sheet.start or (0, 0)
    cells = np.full((sheet.height, sheet.width), None, object)
    for index, row in enumerate(islice(sheet.iter_rows(empty_as_none=True), top, None)):
        cells[index] = row[-sheet.width :]
    # A cell that is merged down several rows is stored in the first, and applies to all.
    merged_ranges = [] if path.suffix.lower() == ".ods" else sheet.merged_cell_ranges
    for (first, column), (last, _) in merged_ranges:
        if 0 <= first - top < sheet.height and 0 <= column - left < sheet.width:
            cells[first - top : last - top + 1, column - left] = cells[first - top, column - left]
    return cells, top + 1 + np.arange(sheet.height)


def _format_cell(value: Any, decimal: str | None) -> str:
    """Format numbers as text too, because a sheet often has both types in one column."""
    if not isinstance(value, float):
        return "" if value is None else str(value)
    text = format_number(value)
    return (text + "0" if AMBIGUOUS_NUMBER.fullmatch(text) else text).replace(".", decimal or ".")
