"""`impute` changes only the missing cells of modelled columns, and outputs align with inputs."""

import csv
import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from paretovae import ParetoVAE
from paretovae.cli import main


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "loss": rng.lognormal(3, 1, 200).round(2),
            "claims": rng.poisson(3, 200),
            "zone": rng.choice(["EU", "AS"], 200),
            "open": rng.random(200) < 0.5,
        }
    )
    ParetoVAE(random_state=0).fit(table).save(path := tmp_path_factory.mktemp("model") / "model")
    return path


@pytest.fixture
def run_cli(model_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_command(command, source, output):
        assert main([command, str(model_path), source, "-o", output]) == 0

    return run_command


def read_cells(path, separator=","):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=separator))


def find_changes(before, after):
    return {
        (row, column): new
        for row, (old_cells, new_cells) in enumerate(zip(before, after, strict=True))
        for column, (old, new) in enumerate(zip(old_cells, new_cells, strict=True))
        if old != new
    }


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ","), ("\t", ".")])
def test_text_cells_are_preserved(run_cli, separator, decimal):
    rows = [
        ["", "loss", "claims", "zone", "open", "id", "unused", "rooms", "note"],
        ["7", f"12{decimal}50", "03", " EU", "TRUE", str(2**60 + 1), "", "1", "a\r\nb"],
        ["3", "NA", "2", "", "false", "", "", "4+", "-x"],
        [""] * 9,
        ["5", f"008{decimal}45", "", "XX", "", "007", "", "2", "o\N{COMBINING DIAERESIS}"],
    ]
    with Path("in.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([*rows, [], [""] * 9])
    run_cli("impute", "in.csv", "out.csv")
    changes = find_changes(rows, read_cells("out.csv", separator))
    assert set(changes) == {(2, 1), (2, 3), (3, 1), (3, 2), (3, 3), (3, 4), (4, 2), (4, 4)}
    assert float(changes[2, 1].replace(decimal, ".")) > 0
    assert decimal == "." or "." not in changes[2, 1]
    assert changes[4, 2].isdigit()
    assert changes[2, 3] in ("EU", "AS")
    for command in ("score", "reconstruct"):
        run_cli(command, "in.csv", "aligned.csv")
        assert len(read_cells("aligned.csv")) == len(rows)
    run_cli("impute", "in.csv", "out.parquet")
    typed = pd.read_parquet("out.parquet")
    assert (typed["loss"][0], typed["id"][0], typed["rooms"][1]) == (12.5, str(2**60 + 1), "4+")


def test_unquoted_na_among_quoted_labels_is_imputed(run_cli):
    Path("in.csv").write_text(
        '"loss","claims","zone","open","note"\n1.5,2,"EU",TRUE,"a"\n2.5,3,NA,FALSE,NA\n'
    )
    run_cli("impute", "in.csv", "out.csv")
    assert find_changes(read_cells("in.csv"), read_cells("out.csv")) in (
        {(2, 2): "EU"},
        {(2, 2): "AS"},
    )


def test_imputed_percentage_has_percent_sign(run_cli):
    Path("in.csv").write_text("loss,claims,zone,open\n1250%,2,EU,true\n,3,AS,false\n")
    Path("plain.csv").write_text(Path("in.csv").read_text().replace("1250%", "12.5"))
    run_cli("impute", "in.csv", "out.csv")
    run_cli("impute", "plain.csv", "expected.csv")
    percentage, expected = read_cells("out.csv")[2][0], read_cells("expected.csv")[2][0]
    assert Decimal(percentage.removesuffix("%")) == 100 * Decimal(expected)


@pytest.mark.parametrize("loss_type", [pa.float32(), pa.float64(), pa.decimal128(12, 2)])
def test_parquet_types_and_index_are_preserved(run_cli, loss_type):
    frame = pd.DataFrame(
        {
            "loss": pd.array(
                pa.array(["12.5", None, "8.25"]).cast(loss_type), pd.ArrowDtype(loss_type)
            ),
            "claims": pd.array([1, 2, None], "Int16"),
            "zone": pd.Categorical([None, "EU", "AS"], ["EU", "ZZ", "AS"], ordered=True),
            "open": pd.array([True, None, False], "boolean"),
            "id": pd.array([2**60 + 1, None, 5], "Int64"),
            "day": pd.date_range("2024", periods=3, tz="UTC"),
            "tags": [["a"], [], None],
            "unused": None,
        },
        index=[7, 3, 5],
    )
    frame.to_parquet("in.parquet")
    run_cli("impute", "in.parquet", "out.parquet")
    before, after = parquet.read_table("in.parquet"), parquet.read_table("out.parquet")
    assert after.schema.equals(before.schema)
    assert after.schema.pandas_metadata == before.schema.pandas_metadata
    assert after["zone"].chunk(0).dictionary == before["zone"].chunk(0).dictionary
    rows = ([row.values() for row in table.to_pylist()] for table in (before, after))
    assert set(find_changes(*rows)) == {(1, 0), (2, 1), (0, 2), (1, 3)}
    for name, read_output in (("out.csv", pd.read_csv), ("out.xlsx", pd.read_excel)):
        run_cli("impute", "in.parquet", name)
        assert read_output(name, dtype=str)["id"].dropna().tolist() == [str(2**60 + 1), "5"]


def test_workbook_values_are_preserved(run_cli):
    rows = [
        ("loss", "claims", "zone", "open", "day", "unused", "id", "time"),
        (12.5, 1, "EU", True, datetime.datetime(2024, 1, 31), None, "007", datetime.time(9, 30)),
        (None,) * 8,
        (None, "2", "AS", False, datetime.datetime(2024, 2, 1, 8, 15), None, 10**14 + 1, None),
    ]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save("in.xlsx")
    run_cli("impute", "in.xlsx", "out.xlsx")
    changes = find_changes(rows, openpyxl.load_workbook("out.xlsx").active.values)
    assert {cell: type(value) for cell, value in changes.items() if cell[1] > 0} == {
        (2, 1): int,
        (2, 2): str,
        (2, 3): bool,
    }
    assert changes[2, 0] > 0 < changes[3, 0]
    run_cli("impute", "in.xlsx", "out.csv")
    assert read_cells("out.csv")[1] == [
        "12.5",
        "1",
        "EU",
        "True",
        "2024-01-31 00:00:00",
        "",
        "007",
        "09:30:00",
    ]
    run_cli("impute", "in.xlsx", "out.parquet")
    assert pd.read_parquet("out.parquet")["day"].dropna().tolist() == [rows[1][4], rows[3][4]]


def test_parquet_column_is_widened_if_its_type_cannot_hold_imputed_value(run_cli):
    columns = {"loss": pd.array([5, None], "Int8"), "claims": None, "open": None}
    frame = pd.DataFrame(columns | {"zone": pd.Categorical(["XX", None])}, index=[7, 3])
    frame.to_parquet("in.parquet")
    run_cli("impute", "in.parquet", "out.parquet")
    imputed = pd.read_parquet("out.parquet")
    assert imputed.notna().all(axis=None)
    assert imputed.loc[7, ["loss", "zone"]].tolist() == [5, "XX"]


def test_table_without_header_gets_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ParetoVAE(random_state=0).fit(np.random.default_rng(0).pareto(2, (50, 2))).save("model")
    Path("in.csv").write_text("0.50,1.0\n0.25,\n")
    assert main(["impute", "model", "in.csv", "-o", "out.csv"]) == 0
    assert set(find_changes(read_cells("in.csv"), read_cells("out.csv"))) == {(1, 1)}
