"""How `read_table` finds the separator, the header and the rows of delimited text."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from table_examples import CLEAN, FRAME, FROM_R, SEMICOLONS, VALUES, format_savetxt

from paretovae.data.delimited import parse_grid


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        SEMICOLONS,
        SEMICOLONS.replace("1234,5", "1.234,5"),
        SEMICOLONS.replace("1234,5", "1\N{NO-BREAK SPACE}234,5 €"),
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace("1234.5", '"$1,234.50"').replace("-40", "($40)"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", " ").replace("\n", " \n")[:-1],
        CLEAN.replace("-", "−"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
        CLEAN.replace("\n", "\n\n,\n"),
        CLEAN.replace("ö", "o\N{COMBINING DIAERESIS}"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("cp1252"),
        "Claims of 2024\n\n" + CLEAN,
        "Claims, final;\n;\n" + SEMICOLONS,
        "Claims, Denmark, 1980\n" + CLEAN,
        "Station;6335020\n" + SEMICOLONS,
        "# made by, us\n# in 2024\n" + CLEAN,
        CLEAN + "\nSource: our books\n",
        "sep=;\n" + SEMICOLONS,
        FRAME.to_csv(),
        FRAME.to_csv(sep="\t", index_label=False),
        FRAME.to_string(),
        FRAME.reset_index().to_csv(),
        pd.read_csv(io.StringIO(FRAME.to_csv())).to_csv(),
        FROM_R,
        '"",' + FROM_R.replace(" ", ","),
        format_savetxt(header="loss Größe"),
        format_savetxt(header="our claims\nof the year 2024\nloss Größe"),
        format_savetxt(header="loss Größe", fmt="%g"),
        format_savetxt(header="loss,Größe", delimiter=",", footer="the end"),
        format_savetxt(header="loss,Größe", delimiter=","),
        format_savetxt(header="loss Größe", comments=""),
        format_savetxt(header="loss, Größe"),
        format_savetxt(header="loss Größe", delimiter=","),
        CLEAN + "Source: our books,\n",
    ],
)
def test_table_dialects_give_equal_frames(read_content, content):
    pd.testing.assert_frame_equal(read_content(content).frame, FRAME)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.partition("\n")[2],
        SEMICOLONS.partition("\n")[2],
        format_savetxt(),
        format_savetxt(header="the claims of 2024"),
    ],
)
def test_headerless_table_keeps_first_row(read_content, content):
    frame, notes = read_content(content)
    assert (list(frame), frame.to_numpy().tolist()) == (["column1", "column2"], VALUES)
    assert "read as having no header" in notes


@pytest.mark.parametrize(
    ("content", "name", "values"),
    [
        ("Claim amount\n616.13\n7\n", "Claim amount", [616.13, 7]),
        ("Schaden\n616,13\n976,01\n", "Schaden", [616.13, 976.01]),
        ("Schaden in EUR\n616,13\n7\n1.976,5\n", "Schaden in EUR", [616.13, 7, 1976.5]),
        ('"Schaden, EUR"\n"616,13"\n"1,5"\n', "Schaden, EUR", [616.13, 1.5]),
        ("loss\n1,616.13\n2,976.5\n", "loss", [1616.13, 2976.5]),
        ("loss\n1 616\n2 976\n", "loss", [1616, 2976]),
        ("loss, net\n616.13\n7\n", "loss, net", [616.13, 7]),
        ("Claims\n\nloss\n3\n7\n", "loss", [3, 7]),
        ("sep=,\nloss\n3\n7\n", "loss", [3, 7]),
        ("# of claims\n3\n7\n", "# of claims", [3, 7]),
        ('a\n1.5\n""\n2\n""\n', "a", [1.5, np.nan, 2, np.nan]),
        ("a\n1.5\n\n2\n\n", "a", [1.5, np.nan, 2]),
    ],
)
def test_single_column_is_not_split(read_content, content, name, values):
    frame, _ = read_content(content, numbers_only=False)
    pd.testing.assert_frame_equal(frame, pd.DataFrame({name: values}, dtype=float))


def test_empty_row_is_missing_values_and_blank_line_is_skipped(read_content):
    content = "a,b\n,\n1.5,2\n\n,\n  \n3,4\n,\n , \n\n"
    frame, notes = read_content(content, numbers_only=False)
    np.testing.assert_array_equal(frame, [[np.nan] * 2, [1.5, 2], [np.nan] * 2, [3, 4]])
    assert notes == ["read as missing values: 2 empty rows"]
    frame, notes = read_content(content)
    assert (frame.values.tolist(), notes) == ([[1.5, 2], [3, 4]], ["left out as empty: 2 rows"])


@pytest.mark.parametrize("column_count", [1, 2, 3])
@pytest.mark.parametrize("order", ["random", "descending"])
@pytest.mark.parametrize("seed", range(4))
def test_counts_without_header_are_data(read_content, column_count, order, seed):
    counts = np.random.default_rng(seed).zipf(2, (200, column_count))
    counts = -np.sort(-counts, axis=0) if order == "descending" else counts
    content = "\n".join("\t".join(map(str, row)) for row in counts)
    np.testing.assert_array_equal(read_content(content).frame, counts)


@given(
    labels=st.lists(st.text('ab ,;"\n', max_size=6).map("x{}y".format), min_size=3, max_size=9),
    separator=st.sampled_from(",;\t"),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_quoted_labels_and_line_numbers_match_csv_module(labels, separator, newline):
    writer = csv.writer(file := io.StringIO(), delimiter=separator, lineterminator=newline)
    writer.writerows([["title"], [], *([label, "1"] for label in labels), ["a", "b", labels[0]]])
    reader = csv.reader(io.StringIO(file.getvalue()), delimiter=separator)
    rows, last_lines = zip(*((row, reader.line_num) for row in reader), strict=True)
    grid = parse_grid(file.getvalue().encode(), separator, Path(), multiline=True)
    assert [grid.get_row(index) for index in range(len(grid))] == [row for row in rows if row]
    assert grid.lines.tolist() == [1, *(line + 1 for line in last_lines[1:-1])]


def test_sorted_headerless_column_keeps_maximum(read_content):
    values = [1000.5 / rank for rank in range(1, 31)]
    assert read_content("\n".join(map(repr, values))).frame["column1"].tolist() == values


def test_r_row_names_do_not_shift_header(read_content):
    frame, _ = read_content('"who" "x"\n"1" "Ann Lee" 3\n"2" "Bo" 4\n', numbers_only=False)
    assert frame.to_dict("list") == {"who": ["Ann Lee", "Bo"], "x": [3, 4]}
    frame, _ = read_content('"who"\n"1" "Ann Lee"\n"2" "Bo"\n', numbers_only=False)
    assert frame.to_dict("list") == {"who": ["Ann Lee", "Bo"]}


def test_comment_above_labels_is_header(read_content):
    frame, _ = read_content("# kind,zone\nA,x\nB,y\n", numbers_only=False)
    assert frame.to_dict("list") == {"kind": ["A", "B"], "zone": ["x", "y"]}


def test_label_may_start_with_comment_prefix(read_content):
    assert read_content("rank,x\n# 1,5\n# 2,6\n# 3,7\n# 4,8\n").frame["x"].tolist() == [5, 6, 7, 8]
