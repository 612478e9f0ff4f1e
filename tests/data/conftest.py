import pytest

from paretovae.data.delimited import Spelling
from paretovae.data.tables import read_table


@pytest.fixture
def write_file(tmp_path):
    def write_file(content, name="my [table].csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write_file


@pytest.fixture
def read_content(write_file):
    """Read the content as a table. Other keyword arguments go to `Spelling`."""

    def read_content(content, columns=None, name="my [table].csv", numbers_only=True, **spelling):
        return read_table(write_file(content, name), columns, Spelling(**spelling), numbers_only)

    return read_content
