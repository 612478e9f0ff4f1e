"""Workbooks are made by openpyxl, which the package itself does not use."""

import datetime
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

from paretovae.errors import InputError

ROWS = [["loss", "zone"], [1.035, "A"], [616, "B"], [2.125, "A"]]


def build_workbook(edit=lambda book: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    edit(book)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_cells_keep_their_types(read_content):
    rows = [
        ["Claims"],
        [],
        [None, "loss", "rate", "open", "day", "as text"],
        [None, 0.1 + 0.7, 0.125, True, datetime.date(2024, 1, 31), "$1,234.50"],
        [None, None, 1e-9, False, datetime.date(2024, 2, 1), 7],
    ]
    expected = {
        "loss": [0.1 + 0.7, np.nan],
        "rate": [0.125, 1e-9],
        "open": [True, False],
        "day": ["2024-01-31", "2024-02-01"],
        "as text": [1234.5, 7],
    }
    frame, notes = read_content(build_workbook(data=rows), name="a.XLSX", numbers_only=False)
    pd.testing.assert_frame_equal(frame, pd.DataFrame(expected), check_exact=True)
    assert notes == ["left out as a title: line 1 (Claims)"]


@pytest.mark.parametrize("decimal", [None, ",", "."])
def test_numeric_cell_ignores_decimal_option(read_content, decimal):
    frame, _ = read_content(build_workbook(data=ROWS), name="a.xlsx", decimal=decimal)
    assert frame["loss"].tolist() == [1.035, 616, 2.125]


def build_ods(empty_row_count):
    """Build a sheet whose tenth column has a header, and two numbers around empty rows."""
    indent = '<table:table-cell table:number-columns-repeated="9"/>'
    cell = '<table:table-cell office:value-type="{}" office:{}="{}"></table:table-cell>'
    header, number = (
        cell.format("string", "string-value", "loss"),
        cell.format("float", "value", 1.035),
    )
    row = '<table:table-row table:number-rows-repeated="{}">{}</table:table-row>'
    contents = [(1, header), (1, number), (empty_row_count, ""), (1, number)]
    rows = "".join(row.format(count, indent + cells) for count, cells in contents)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="a">{rows}</table:table>')
    return file.getvalue()


def test_ods_file_is_read(read_content):
    frame, _ = read_content(build_ods(1), name="a.ods", numbers_only=False)
    pd.testing.assert_frame_equal(frame, pd.DataFrame({"loss": [1.035, np.nan, 1.035]}))


def test_distant_ods_cell_is_rejected(read_content):
    with pytest.raises(InputError, match="3 cells but extends to row 1000003 and column J"):
        read_content(build_ods(10**6), name="a.ods")


def test_empty_and_hidden_sheets_are_skipped(read_content):
    content = build_workbook(
        lambda book: setattr(book["old"], "sheet_state", "hidden"), new=[], data=ROWS, old=ROWS[:3]
    )
    frame, notes = read_content(content, name="a.xlsx")
    assert (len(frame), notes[0]) == (3, "read the sheet 'data'")


def test_cover_sheet_requires_sheet_option(read_content):
    content = build_workbook(cover=[["Our claims"], ["Year", 2024]], data=ROWS)
    with pytest.raises(InputError, match=r"'cover', 'data'.*--sheet"):
        read_content(content, name="a.xlsx")
    assert len(read_content(content, name="a.xlsx", sheet="data").frame) == 3


def test_sheet_is_selected_by_name_or_number(read_content):
    content = build_workbook(north=ROWS, south=ROWS[:3])
    with pytest.raises(InputError, match=r"'north', 'south'.*--sheet"):
        read_content(content, name="a.xlsx")
    with pytest.raises(InputError, match="no sheet 'east'"):
        read_content(content, name="a.xlsx", sheet="east")
    assert [
        len(read_content(content, name="a.xlsx", sheet=s).frame) for s in ("South", 1, "2")
    ] == [
        2,
        3,
        2,
    ]


def test_merged_cell_applies_to_all_rows(read_content):
    content = build_workbook(lambda book: book["data"].merge_cells("B2:B3"), data=ROWS)
    assert (
        read_content(content, name="a.xlsx", numbers_only=False).frame["zone"].tolist() == ["A"] * 3
    )


def test_invalid_cell_error_names_sheet_row(read_content):
    with pytest.raises(InputError, match=r"line 7, column 'loss': .* got 'soon'"):
        read_content(build_workbook(data=[[], [], *ROWS, ["soon", "B"]]), name="a.xlsx")


@pytest.mark.parametrize(
    ("row", "column", "letters"), [(2**20, 2**14, "XFD"), (2**20, 40, "AN"), (1, 2**14, "XFD")]
)
def test_distant_cell_is_rejected_before_loading(read_content, row, column, letters, monkeypatch):
    content = build_workbook(lambda book: book["data"].cell(row, column, 1), data=ROWS)
    monkeypatch.setattr(
        CalamineWorkbook, "get_sheet_by_name", lambda *_, **__: pytest.fail("loaded")
    )
    with pytest.raises(InputError, match=rf"column {letters}, and the limit .* stray cell"):
        read_content(content, name="a.xlsx")


@pytest.mark.parametrize("value", ["checked", 1, " "])
def test_stray_cell_below_table_adds_no_rows(read_content, value):
    content = build_workbook(lambda book: book["data"].cell(20_000, 9, value), data=ROWS)
    assert (
        read_content(content, name="a.xlsx", numbers_only=False).frame.values.tolist() == ROWS[1:]
    )


def test_distant_formatting_and_other_sheets_do_not_count_as_cells(read_content):
    def edit_book(book):
        book["data"].cell(2**20, 2**14).number_format = "0.00"
        book["other"].cell(2**20, 2**14, 1)

    content = build_workbook(edit_book, other=[], data=ROWS)
    assert len(read_content(content, name="a.xlsx", sheet="data").frame) == 3
