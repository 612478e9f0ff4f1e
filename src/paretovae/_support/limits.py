"""Size limits on inputs. docs/files.md lists them."""

from pathlib import Path

from paretovae.errors import InputError

MAX_FILE_BYTES = 500 * 10**6
MAX_COLUMNS = 2_000
MAX_CELLS = 50 * 10**6
MAX_SHEET_ROWS = 2**20 - 1  # Excel's limit, minus the header row
MAX_SPARSE_COLUMNS = 10**6
MAX_IMAGE_PIXELS = 50 * 10**6


def require_at_most(actual_count: int, limit: int, unit: str, subject: Path | str) -> None:
    if actual_count > limit:
        raise InputError(f"{subject} has {actual_count:,} {unit}, and the limit is {limit:,}")


def require_table_size(row_count: int, column_count: int, subject: Path | str) -> None:
    require_at_most(column_count, MAX_COLUMNS, "columns", subject)
    require_at_most(row_count * column_count, MAX_CELLS, "cells", subject)
