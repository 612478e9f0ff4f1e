import os
from pathlib import Path

import pytest

from paretovae.cli.files import check_outputs, check_table_output
from paretovae.errors import InputError


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old.csv").write_text("kept")
    yield
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old.csv": "kept"}


def test_successful_check_creates_no_file():
    check_outputs([Path("old.csv"), Path("new.model")], [])
    check_table_output(Path("new.xlsx"), [Path("old.csv")], row_count=2**20 - 1)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("old.csv", "would overwrite"),
        ("nowhere/new.csv", "does not exist"),
        ("old.csv/new.csv", "does not exist"),
        ("n" * 250 + ".csv", "too long"),
        ("n" * 300 + ".csv", "too long"),
        ("new.json", "must end in"),
        ("new.xlsx", "the limit is 1,048,575"),
    ],
)
def test_invalid_output_error_names_output_path(name, cause):
    with pytest.raises(InputError, match=cause) as error:
        check_table_output(Path(name), [Path("old.csv")], row_count=2**20)
    assert name in str(error.value)
    assert "partial" not in str(error.value)


@pytest.mark.skipif(os.name != "posix" or os.geteuid() == 0, reason="root ignores file permissions")
@pytest.mark.parametrize("protected", [".", "old.csv"])
def test_write_protection_is_respected(protected):
    Path(protected).chmod(0o555)
    try:
        with pytest.raises(InputError, match=r"the output old\.csv"):
            check_outputs([Path("old.csv")], [])
    finally:
        Path(protected).chmod(0o755)
