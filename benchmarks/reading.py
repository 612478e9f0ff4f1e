"""Time `read_table` against `pandas.read_csv`, on a million rows of ten columns."""

import csv
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from measure import Comparison, compare_timings
from record import record_table

from paretovae.data.tables import read_table

ROW_COUNT = 10**6
LABELS = ["north", "south", "east, coastal", "west", "central"]


def write_tables(path: Path) -> Iterator[str]:
    """Write each table to `path` in turn, and yield its description."""
    rng = np.random.default_rng(0)
    amounts = pd.DataFrame(rng.lognormal(5, 1, (ROW_COUNT, 10))).add_prefix("x")
    cents = amounts.round(2)
    labelled = cents.assign(**{f"x{index}": rng.choice(LABELS, ROW_COUNT) for index in (7, 8, 9)})
    for description, frame, quoting in (
        ("amounts with 17 digits", amounts, csv.QUOTE_MINIMAL),
        ("amounts in cents", cents, csv.QUOTE_MINIMAL),
        ("cents, 5% missing", cents.mask(rng.random(cents.shape) < 0.05), csv.QUOTE_MINIMAL),
        ("counts", (amounts / 10).astype(int), csv.QUOTE_MINIMAL),
        ("cents and 3 quoted label columns", labelled, csv.QUOTE_NONNUMERIC),
    ):
        frame.to_csv(path, index=False, quoting=quoting)
        yield description


def compare_readers(description: str, path: Path) -> Comparison:
    return compare_timings(
        description,
        "`pandas.read_csv`",
        lambda: lambda: read_table(path, numbers_only=False).frame["x0"].sum(),
        lambda: lambda: pd.read_csv(path)["x0"].sum(),
        rel=1e-12,
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        record_table(
            "reading", [compare_readers(each, path).format_cells() for each in write_tables(path)]
        )


if __name__ == "__main__":
    main()
