"""Count the words of each split, with the training split's vocabulary."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from paretovae._support.files import write_text
from paretovae.data.reading import read_text
from paretovae.data.text import count_words
from paretovae.errors import InputError
from paretovae.replication.runs import Options

MIN_LINES = 100


def write_splits(files: Mapping[str, Path], options: Options, directory: Path) -> dict[str, Any]:
    """Each non-blank line is a document. A single file, in the role "text", is split 80/10/10."""
    splits = {
        role: list(filter(str.strip, read_text(path).split("\n"))) for role, path in files.items()
    }
    if "text" in splits:
        lines = np.array(splits["text"], dtype=object)
        if len(lines) < MIN_LINES:
            raise InputError(
                f"{files['text']} must have at least {MIN_LINES} non-blank lines, got {len(lines)}"
            )
        shuffled = np.random.default_rng(options["seed"]).permutation(lines)
        test, validation, train = np.split(shuffled, [len(lines) // 10, len(lines) // 5])
        splits = {"train": list(train), "validation": list(validation), "test": list(test)}

    corpora, vocabulary = count_words(splits, options["token"], options["min_count"])
    for split, counts in corpora.items():
        sparse.save_npz(directory / f"{split}.npz", counts, compressed=False)
    write_text(directory / "vocabulary.txt", "\n".join(vocabulary) + "\n")
    return {
        "shape": [len(vocabulary)],
        "rows": {split: counts.shape[0] for split, counts in corpora.items()},
    }
