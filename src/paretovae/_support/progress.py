"""Progress bars that appear only after a delay."""

import sys
from collections.abc import Collection
from typing import Any

DELAY_SECONDS = 3


def track_progress(description: str, items: Collection[Any], verbose: bool = True) -> Any:
    from tqdm import tqdm  # imported lazily, so that the GPU check runs without it

    interval = 0.2 if sys.stderr.isatty() else 10  # a log file stores every update
    return tqdm(items, description, delay=DELAY_SECONDS, mininterval=interval, disable=not verbose)
