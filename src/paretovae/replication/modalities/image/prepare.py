"""Resize the images, and hold out a part of the training images for validation."""

import logging
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from paretovae._support.files import write_json
from paretovae.data.images import find_images
from paretovae.errors import InputError
from paretovae.replication.datasets.images import READERS, convert_to_array, read_credits
from paretovae.replication.modalities.splits import open_image_writer
from paretovae.replication.runs import Options

SPLITS = ("train", "validation", "test")
LOG_INTERVAL = 50_000
log = logging.getLogger(__name__)


def write_splits(files: Mapping[str, Path], options: Options, directory: Path) -> dict[str, Any]:
    read_images = READERS["directory" if "directory" in files else options["format"]]
    interval = options["validation_every"]
    counts: Counter[str] = Counter()
    with ExitStack() as stack:
        writers: dict[str, Any] = {}
        for source in ("train", "test"):
            for index, image in enumerate(read_images(files, source), 1):
                pixels = convert_to_array(image, options["size"], options.get("crop"))
                split = "validation" if source == "train" and index % interval == 0 else source
                if split not in writers:
                    writer = open_image_writer(directory / f"{split}.npy", pixels.shape)
                    writers[split] = stack.enter_context(writer)
                writers[split](pixels)
                counts[split] += 1
                if counts.total() % LOG_INTERVAL == 0:
                    log.info("%d images written", counts.total())

    if empty_splits := [split for split in SPLITS if not counts[split]]:
        raise InputError(
            f"{', '.join(map(str, files.values()))}: no images for the {empty_splits[0]} split."
            f" At least {interval} training images (validation_every) and 1 test image are required"
        )
    if "credits" in files:
        write_json(directory / "test_credits.json", read_credits(files["credits"], "test"))
    notes = []
    if "directory" in files and (skipped := find_images(files["directory"])[1]):
        notes.append(f"skipped {len(skipped)} non-PNG/JPEG files, such as {skipped[0].name}")
    return {"shape": pixels.shape, "rows": counts, "left_out": notes}
