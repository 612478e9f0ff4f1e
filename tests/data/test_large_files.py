"""The fast path gives the string parser's result, wherever an irregular row is."""

import pytest

from paretovae.data.tables import Spelling, build_frame, read_source, select_columns
from paretovae.errors import InputError


def read_outcome(path, verbatim):
    try:
        source = read_source(path, None, Spelling(), verbatim=verbatim)
        columns, notes = select_columns(source, None, Spelling())
    except InputError as error:
        return str(error)
    return build_frame(columns).to_csv(), notes, source.lines.tolist()


@pytest.mark.parametrize("row_index", [1, 500, 999])
@pytest.mark.parametrize(
    "row",
    [
        *('"a",1.5,2,12345', "NA,1.5,2,12345", '"a",NA,,01234', '"a",1.5,2.5,NA', "", ",,,"),
        *('"a",inf,2,12345', '"a",x,2,12345', '"a",1,5,2,12345', '"a,1.5,2,12345', "Note: a,,,"),
        *('"a",1.5,2,"12345', '"a\nb",1.5,2,12345', '"a","1,5",2,12345', " 'a , 1.5 , 2 ,12345"),
    ],
)
def test_typed_parser_matches_string_parser(write_file, monkeypatch, row, row_index):
    monkeypatch.setattr("paretovae.data.delimited.HEAD_BYTES", 8000)
    rows = [f'"a",{index * 37 % 1009 / 4},{index % 7},12345' for index in range(1000)]
    header = "Title\n\nzone,loss,claims,area\n"
    regular = read_source(write_file(header + "\n".join(rows) + "\n\n"), None, Spelling())
    assert [str(column.cells.type) for column in regular.columns[1:]] == [
        "double",
        "int64",
        "string",
    ]
    rows[row_index] = row
    path = write_file(header + "\n".join(rows) + "\n")
    assert read_outcome(path, verbatim=False) == read_outcome(path, verbatim=True)
