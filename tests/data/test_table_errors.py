"""Ambiguous and malformed tables: `read_table` resolves them, or names the cause."""

import pandas as pd
import pytest
from table_examples import CLEAN, VALUES, format_savetxt

from paretovae.errors import InputError


@pytest.mark.parametrize("row", [0, 2, 3])
@pytest.mark.parametrize("cell", ["", "NA", "nan", "inf", "1e999", "unknown", "1_0", "0x10", "-"])
def test_invalid_cell_error_names_line_and_column(read_content, cell, row):
    frame = pd.DataFrame(VALUES, columns=["loss", "size"]).astype(str)
    frame.loc[row, "size"] = cell
    content = frame.to_csv(index=False)
    with pytest.raises(InputError, match=f"line {row + 2}, column 'size'"):
        read_content(content)
    assert len(read_content(content, ["LOSS"]).frame) == 4
    if cell in ("", "NA", "nan"):
        assert read_content(content, numbers_only=False).frame["size"].isna().argmax() == row
    else:
        with pytest.raises(InputError, match=f"line {row + 2}, column 'size'"):
            read_content(content, numbers_only=False)


@pytest.mark.parametrize(
    ("content", "message", "spelling", "values"),
    [
        ("a;b\n7;5\n2,500;6\n", "2,500 in line 3", {"decimal": "."}, [[7, 5], [2500, 6]]),
        ("a;b\n1,234;5\n2,500;6\n", "--decimal", {"decimal": ","}, [[1.234, 5], [2.5, 6]]),
        ("a;b\n1.014;5\n289;6\n", "--decimal", {"decimal": ","}, [[1014, 5], [289, 6]]),
        ("a\tb\n1.014\t5\n2.289\t6\n", "--decimal", {"decimal": ","}, [[1014, 5], [2289, 6]]),
        ("a,b\n1.014,x\n289,y\n", "--decimal", {"decimal": ","}, [[1014], [289]]),
        ("a\n1.014\n289\n", "--decimal", {"decimal": "."}, [[1.014], [289]]),
        ("a;b\n1,5;1.10\n2,5;1.2\n", "--decimal", {"decimal": ","}, [[1.5], [2.5]]),
        ("Schaden, EUR\n616,13\n1,5\n", "--decimal", {"decimal": ","}, [[616.13], [1.5]]),
        ("Schaden,EUR\n616,13\n1,05\n", "--decimal", {"decimal": ","}, [[616.13], [1.05]]),
        ("Schaden,EUR\n616,1\n1,5\n", "--decimal", {"decimal": ","}, [[616.1], [1.5]]),
        ("616,13\n1,5\n", "--decimal", {"decimal": ",", "header": False}, [[616.13], [1.5]]),
        ("net loss\n1 234\n5 678\n", "--decimal", {"decimal": "."}, [[1234], [5678]]),
        ("y,m\n2020,01\n2020,12\n", "--separator", {"separator": ","}, [[2020, 1], [2020, 12]]),
        ("2023,2024\n1.5,2.5\n3.5,4.5\n", "--header", {"header": True}, [[1.5, 2.5], [3.5, 4.5]]),
        ("day,633,71\nMon,1.5,2\nTue,3,4.5\n", "--header", {"header": True}, [[1.5, 2], [3, 4.5]]),
        ("6335;7120\n" + "0;2\n5;9\n" * 6, "--header", {"header": True}, [[0, 2], [5, 9]] * 6),
        ("0;1\n" + "3;2\n5;9\n" * 6, "--header", {"header": True}, [[3, 2], [5, 9]] * 6),
        ("Title\n1;2\n3;4\n", "--no-header", {"header": False}, [[1, 2], [3, 4]]),
        ("Title\n1;2.5\n2;4.5\n", "--no-header", {"header": False}, [[1, 2.5], [2, 4.5]]),
        ("a;2024\nb;6\na;9\n", "line 1.*--no-header", {"header": True}, [[6], [9]]),
        ("Claims\nloss\n1\n2\n", "--skip", {"skip": 1}, [[1], [2]]),
        (
            'w,x\na,1\n"b,2\nc",4\n',
            "line 3 .* 2 rows.*--multiline",
            {"multiline": True},
            [[1], [4]],
        ),
    ],
)
def test_ambiguous_table_error_names_resolving_option(
    read_content, content, message, spelling, values
):
    with pytest.raises(InputError, match=message):
        read_content(content)
    assert read_content(content, **spelling).frame.to_numpy().tolist() == values


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("a,b\n1.014,5\n2.289,6\n", [[1.014, 5], [2.289, 6]]),
        ("a\tb\n1.014\t5.5\n289\t6\n", [[1.014, 5.5], [289, 6]]),
        ("a\tb\n1.014\t5,5\n289\t6\n", [[1014, 5.5], [289, 6]]),
        ('a,b\n"$1,014",5\n$289,6\n', [[1014, 5], [289, 6]]),
        ("a,b\n616,13\n1,5\n", [[616, 13], [1, 5]]),
        ("a\n" + "1.014\n" * 1500 + "2,5\n", [[1014]] * 1500 + [[2.5]]),
        ('a,note\n1,"two\nlines"\n2,5" pipe\n', [[1], [2]]),
        ("a b\n1.5 2\n7 8\n3 456\n", [[1.5, 2], [7, 8], [3, 456]]),
        ("a,tags\n1,x;y\n2,z;y\n", [[1], [2]]),
    ],
)
def test_ambiguity_is_resolved_from_other_cells(read_content, content, values):
    assert read_content(content).frame.to_numpy().tolist() == values


def test_requested_names_identify_numeric_header(read_content):
    assert read_content("2023,2024\n1.5,2.5\n3.5,4.5\n", ["2024"]).frame["2024"].tolist() == [
        2.5,
        4.5,
    ]


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("", None, "is empty"),
        (",\n,\n", None, "is empty"),
        ("a,b\n", None, "a header and no rows"),
        ("a,b\nx,y\n", None, "no column of numbers"),
        (b"PK\x03\x04" + bytes(range(256)) * 9, None, "not a text file"),
        ("a,a\n1,2\n", None, "more than one column named 'a'"),
        ("a,b\n1,2\n3,4\n5,6,7\n8,9\n", None, r"line 4 \(5 \| 6 \| 7\) has 3 cells"),
        ("a,b\n1,2\n3,4\n,,7\n8,9\n", None, r"line 4 \(7\) has 3 cells"),
        ("a,b\n1,5,2\n3,25,4\n", None, "line 2 .* has 3 cells"),
        ("a,b,c\n1,2,x\n3,4,y\n5,6", ["a"], "line 4 .* has 2 cells"),
        ("a,b,note\n5.5,2,\n1,105.4,3,\n7,4,\n", None, "line 3 .* has 4 cells"),
        ("Claim amount  Paid\n1.5  2\n3.5  4\n", None, "line 2 .* has 2 cells, expected 3"),
        ("loss, net,n\n1.5,2\n3.5,4\n", None, "line 2 .* has 2 cells, expected 3"),
        (format_savetxt(footer="the end"), None, "line 5 .* has 3 cells"),
        ("a;b\n1.5;2\n3,5;4\n", None, "1.5 in line 2 and 3,5 in line 3"),
        ("a,b\nUSD,kg\n1,2\n3,4\n", None, "line 2, column 'a': .* got 'USD'"),
        (CLEAN + CLEAN, None, "line 6, column 'loss': .* got 'loss'"),
        ("a,b\n" + "1,x\n" * 100 + '2,"pipe\n' + "3,y\n" * 899, None, "line 102 has a quote"),
        ('a,b\n1,"x\n2,y\n3,"z\n4,w\n', None, "line 2 has a quote"),
        ("a,b\n$1,2\n€3,4\n", None, r"mixes \$ and €"),
        ("a,b\n5%,2\n0.3,4\n", None, "mixes bare numbers and %"),
        (CLEAN, ["los"], "no columns named 'los'. It has: 'loss'"),
        ("a,b\n1,x\n2,y\n", ["b"], "contains text"),
    ],
)
def test_malformed_table_error_names_cause(read_content, content, columns, message):
    with pytest.raises(InputError, match=message):
        read_content(content, columns)


@pytest.mark.parametrize("content", ["who x\nAnn Lee 3\nBo Kim 4\n", "net loss n\n1.5 2\n3.5 4\n"])
def test_space_in_unquoted_cell_is_rejected(read_content, content):
    for header in (None, True):
        with pytest.raises(InputError, match=r"line 2 .* cells, expected"):
            read_content(content, header=header)


def test_late_ambiguous_number_is_rejected(read_content):
    with pytest.raises(InputError, match=r"1\.035 in line 5002 .*--decimal"):
        read_content("a\tb\n" + "616\t5\n" * 5000 + "1.035\t6\n")


def test_unclosed_quote_in_large_file_is_rejected(read_content):
    with pytest.raises(InputError, match="line 3 has a quote"):
        read_content('a,b\n1,x\n2,"y\n' + "3,pipe\n" * 500_000)
