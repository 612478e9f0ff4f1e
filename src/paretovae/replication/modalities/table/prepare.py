"""Split the rows at random, and scale them with the statistics of the training split."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from paretovae.data.delimited import Spelling
from paretovae.data.edges import COLUMNS, read_graph
from paretovae.data.tables import read_table
from paretovae.errors import InputError
from paretovae.replication.modalities.table.scaling import fit_scaling, scale_rows
from paretovae.replication.runs import Options

MIN_ROWS = 100  # so that the held-out splits have a tail


def write_splits(files: Mapping[str, Path], options: Options, directory: Path) -> dict[str, Any]:
    ((role, path),) = files.items()
    spelling = Spelling(
        **{field.name: options[field.name] for field in fields(Spelling) if field.name in options}
    )
    if role == "edges":
        values, notes = read_graph(path, spelling, options.get("ends"), options.get("comments"))
        columns = list(COLUMNS)
    else:
        frame, notes = read_table(path, options["columns"], spelling)
        values, columns = frame.to_numpy(), list(frame)
    if len(values) < MIN_ROWS:
        raise InputError(f"{path} must give at least {MIN_ROWS} rows, got {len(values)}")

    shuffled = np.random.default_rng(options["seed"]).permutation(values)
    fractions = np.cumsum([options["test_share"], options["validation_share"]])
    test, validation, train = np.split(shuffled, (fractions * len(values)).round().astype(int))
    splits = {"train": train, "validation": validation, "test": test}

    scaling = fit_scaling(train, options["scaling"])
    for split, rows in splits.items():
        np.save(directory / f"{split}.npy", scale_rows(rows, scaling).astype(np.float32))
    return {
        "shape": [len(columns)],
        "rows": {split: len(rows) for split, rows in splits.items()},
        "columns": columns,
        **scaling,
        "left_out": notes,
    }
