import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paretovae._support import limits
from paretovae.data.tables import read_table, write_table
from paretovae.errors import InputError

NAMES = ["a[1].csv", "a.tsv", "a.CSV.gz", "a.xlsx", "a[1].parquet"]
LABELS = ["=1+1", "-x", "'@z", 'a "b", c', "a;b", "x\ty", "two\nlines", "None", "北", "#a", "a b"]


@pytest.mark.parametrize("name", ["a[1].csv", "a[1].parquet"])
@given(
    rows=st.lists(
        st.lists(st.floats(-1e300, 1e300), min_size=4, max_size=4), min_size=1, max_size=5
    )
)
def test_numbers_round_trip_exactly(name, rows, tmp_path_factory):
    frame = pd.DataFrame(rows, columns=["=SUM(A1)", "$x_1$", '<b>,"y"', "'@z"])
    write_table(frame, path := tmp_path_factory.mktemp("tables") / name)
    pd.testing.assert_frame_equal(read_table(path).frame, frame, check_exact=True)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("columns", [["loss"], ["=label"], ["open"], ["=label", "loss", "open"]])
def test_labels_booleans_and_missing_values_round_trip(name, columns, tmp_path):
    frame = pd.DataFrame(
        {
            "=label": [np.nan, *LABELS],
            "loss": [np.nan, *np.linspace(-3.25, 70, len(LABELS))],
            "open": [np.nan, *[len(label) > 3 for label in LABELS]],
        }
    )[columns]
    write_table(frame, tmp_path / name)
    actual, _ = read_table(tmp_path / name, numbers_only=False)
    pd.testing.assert_frame_equal(actual, frame, rtol=1e-15)


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("a.csv", pd.read_csv),
        ("a.csv.gz", pd.read_csv),
        ("a.tsv", pd.read_table),
        ("a.xlsx", lambda path: pd.read_excel(path, engine="openpyxl")),
        ("a.parquet", pd.read_parquet),
    ],
)
def test_output_format_matches_suffix(name, load, tmp_path):
    columns = {"loss": [1.5, 2.25], "n": [3, 4], "zone": ["A", "B"], "open": [True, False]}
    write_table(pd.DataFrame(columns, index=[5, 5]).astype({"zone": "category"}), tmp_path / name)
    assert load(tmp_path / name).to_dict("list") == columns
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_formula_text_is_escaped(tmp_path):
    frame = pd.DataFrame({"=A1": ["=1+1", "@x", "{=1}"], "n": [-1, 2, 3]})
    write_table(frame, tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "'=A1,n\n'=1+1,-1\n'@x,2\n{=1},3\n"
    write_table(frame, tmp_path / "a.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [
        (text, "s") for text in ["=A1", *frame["=A1"]]
    ]


@pytest.mark.parametrize("name", ["a.json", "a.xls", "a.csv.zip", "a.parquet.gz", "a.xlsx"])
def test_unsupported_output_is_rejected(name, tmp_path):
    with pytest.raises(InputError, match=name):
        write_table(pd.DataFrame({"a": np.zeros(limits.MAX_SHEET_ROWS + 1)}), tmp_path / name)
    assert not any(tmp_path.iterdir())
