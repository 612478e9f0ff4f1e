"""`read_table` on compressed files, Parquet and other encodings, and its size limits."""

import gzip
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from compression import zstd
from table_examples import CLEAN, FRAME

from paretovae._support import limits
from paretovae.data.tables import read_table
from paretovae.errors import InputError


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip", "zst"])
def test_compressed_table_is_read(tmp_path, suffix):
    path = tmp_path / f"a.csv.{suffix}"
    if suffix == "zst":
        path.write_bytes(zstd.compress(CLEAN.encode()))
    else:
        FRAME.to_csv(path, index=False)
    pd.testing.assert_frame_equal(read_table(path).frame, FRAME)
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match="cannot read"):
        read_table(path)


def test_zip_archive_must_contain_one_visible_file(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        for name in ("data/", "data/a.csv", "__MACOSX/data/._a.csv"):
            archive.writestr(name, CLEAN)
    pd.testing.assert_frame_equal(read_table(path).frame, FRAME)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b.csv", CLEAN)
    with pytest.raises(InputError, match=r"exactly one file, got \[data/a.csv, b.csv\]"):
        read_table(path)


def test_csv_parquet_and_workbook_give_equal_frames(tmp_path):
    table = pd.DataFrame(
        {
            "loss": [1.035, None, 616.0, 2.5],
            "branch_id": [7 * 10**10, None, 12_345_678_901, None],
            "zone": [" A", None, "o\N{COMBINING DIAERESIS}", "NA"],
            "open": [True, None, False, True],
            "day": pd.to_datetime(["2024-01-31", None, "2024-02-01", "2024-02-02"]),
        }
    )
    table.to_csv(tmp_path / "a.csv", index=False)
    table.to_excel(tmp_path / "a.xlsx", index=False)
    table.astype({"loss": "float32"}).to_parquet(tmp_path / "a.parquet")
    first, *others = (read_table(path, numbers_only=False).frame for path in tmp_path.iterdir())
    assert first["branch_id"].dropna().tolist() == ["70000000000", "12345678901"]
    for other in others:
        pd.testing.assert_frame_equal(other, first, check_exact=True)


def test_windows_1252_header_is_decoded(read_content):
    assert list(read_content("loss £,Q m³/s\n1,2\n".encode("cp1252")).frame) == ["loss £", "Q m³/s"]


def test_table_exceeding_limits_is_rejected(read_content, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="the limit is 2,000"):
        read_content(("1," * 2500 + "1\n") * 3)
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="the limit is 500,000,000"):
        read_table(tmp_path / "huge.csv")
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="uncompressed"):
        read_content(gzip.compress(b"1,2\n" * 9999), name="small.csv.gz")


def test_parquet_keeps_types_and_excludes_index(tmp_path):
    stored = {
        "day": pd.date_range("2024", periods=3).date,
        "zone": pd.Categorical(["1", "2", None]),
        "count": pd.array([1, None, 3], "Int64"),
        "money": [Decimal("616.13"), Decimal("0.07"), Decimal(3)],
        "open": [True, False, True],
    }
    pd.DataFrame(stored, index=[7, 3, 4]).to_parquet(path := tmp_path / "a[1].parquet")
    expected = {
        "day": ["2024-01-01", "2024-01-02", "2024-01-03"],
        "zone": ["1", "2", np.nan],
        "count": [1, np.nan, 3],
        "money": [616.13, 0.07, 3],
        "open": [True, False, True],
    }
    frame, _ = read_table(path, numbers_only=False)
    pd.testing.assert_frame_equal(frame, pd.DataFrame(expected), check_exact=True)
    with pytest.raises(InputError, match="row 2, column 'count'"):
        read_table(path)


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.csv.gz"])
def test_content_that_mismatches_suffix_is_rejected(read_content, name):
    with pytest.raises(InputError, match=f"cannot read .*{name}"):
        read_content(CLEAN, name=name)
