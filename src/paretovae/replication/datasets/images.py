"""Readers for the formats of the image data sets. Each yields the images of one split.

Archives are read in memory: no member's path is ever written to disk.
"""

import csv
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import itemgetter
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from paretovae.data.images import DecodedImage, find_images, is_grayscale
from paretovae.data.reading import open_file, read_text, wrap_read_errors

type Files = Mapping[str, Path]  # by role
type ImageIterator = Iterator[Image.Image]

IDX_MAGIC_NUMBER = b"\0\0\x08\x03"
CREDIT_COLUMNS = ("file", "author", "source_url", "licence")
CELEBA_PARTITIONS = {"train": ("0", "1"), "test": ("2",)}
TEST_INTERVAL = 5  # for data without an official split: every fifth image is a test image


def read_idx(files: Files, split: str) -> ImageIterator:
    """MNIST: a magic number, three big-endian sizes, and the pixels."""
    with wrap_read_errors(files[split], "IDX images"), open_file(files[split]) as file:
        if file.read(4) != IDX_MAGIC_NUMBER:
            raise ValueError("the magic number is not 0x00000803 (8-bit images)")
        shape = np.frombuffer(file.read(12), ">u4").tolist()
        pixels = np.frombuffer(file.read(), np.uint8).reshape(shape)
    yield from map(Image.fromarray, pixels)


def read_omniglot(files: Files, split: str) -> ImageIterator:
    """A zip archive of 1-bit PNG files."""
    with (
        wrap_read_errors(files[split], "a zip of PNG files"),
        zipfile.ZipFile(files[split]) as archive,
    ):
        members = (
            name for name in archive.namelist() if not PurePosixPath(name).name.startswith(".")
        )
        names = sorted(name for name in members if name.lower().endswith(".png"))
        # Converted to greyscale, because Pillow ignores the filter when it resizes a 1-bit image.
        yield from _decode_members(archive, names, "L")


def read_cifar(files: Files, split: str) -> ImageIterator:
    """A tar archive of batches, whose records are a label and three 32 × 32 colour planes."""
    pattern = "data_batch_*.bin" if split == "train" else "test_batch.bin"
    with (
        wrap_read_errors(files["archive"], "CIFAR-10 batches"),
        tarfile.open(files["archive"]) as archive,
    ):
        batches = {
            member.name: np.frombuffer(file.read(), np.uint8).reshape(-1, 1 + 3 * 32 * 32)
            for member in archive
            if PurePosixPath(member.name).match(pattern) and (file := archive.extractfile(member))
        }
    for name in sorted(batches):
        planes = batches[name][:, 1:].reshape(-1, 3, 32, 32)
        yield from map(Image.fromarray, planes.transpose(0, 2, 3, 1))


def read_svhn(files: Files, split: str) -> ImageIterator:
    """A MATLAB file whose `X` has the shape (height, width, 3, images)."""
    with wrap_read_errors(files[split], "a MATLAB file with images in X"):
        try:
            pixels = loadmat(files[split], variable_names=["X"])["X"].transpose(3, 0, 1, 2)
        except MatReadError as error:
            raise ValueError(error) from error
    yield from map(Image.fromarray, pixels)


def read_celeba(files: Files, split: str) -> ImageIterator:
    """A zip archive of JPEG files, and lines of `<name> <0|1|2>`: train, validation, test."""
    with wrap_read_errors(files["partition"], "a partition list"):
        lines = read_text(files["partition"]).splitlines()
        partitions = dict(line.split() for line in lines if line.strip())
        if invalid := set(partitions.values()) - {"0", "1", "2"}:
            raise ValueError(f"a partition must be 0, 1 or 2, got {min(invalid)}")
    names = [
        f"img_align_celeba/{name}"
        for name, partition in partitions.items()
        if partition in CELEBA_PARTITIONS[split]
    ]
    with (
        wrap_read_errors(files["archive"], "a zip of JPEG files"),
        zipfile.ZipFile(files["archive"]) as archive,
    ):
        yield from _decode_members(archive, names, "RGB")


def read_photos(files: Files, split: str) -> ImageIterator:
    """A zip archive of JPEG files, and a CSV file of credits that lists them."""
    names = {credit["file"] for credit in read_credits(files["credits"], split)}
    with (
        wrap_read_errors(files["archive"], "a zip of JPEG files"),
        zipfile.ZipFile(files["archive"]) as archive,
    ):
        members = {PurePosixPath(member).name: member for member in archive.namelist()}
        yield from _decode_members(archive, [members[name] for name in sorted(names)], "RGB")


def read_credits(path: Path, split: str) -> list[dict[str, str]]:
    """Return the CSV rows of one split's photographs, sorted by the `file` column."""
    with wrap_read_errors(path, "a list of credits"):
        rows = sorted(csv.DictReader(read_text(path).splitlines()), key=itemgetter("file"))
        if not rows or not rows[0].keys() >= set(CREDIT_COLUMNS):
            raise ValueError(f"expected rows with the columns {', '.join(CREDIT_COLUMNS)}")
    return [row for index, row in enumerate(rows, 1) if _is_in_split(index, split)]


def read_directory(files: Files, split: str) -> ImageIterator:
    """A user's PNG and JPEG files, each cropped to its central square."""
    paths, _ = find_images(files["directory"])
    mode = "L" if all(map(is_grayscale, paths)) else "RGB"
    for index, path in enumerate(paths, 1):
        if _is_in_split(index, split):
            image = DecodedImage.open(path).convert_to_rgb().convert(mode)
            yield _crop_centre(image, min(image.size))


READERS: dict[str, Callable[[Files, str], ImageIterator]] = {
    "idx": read_idx,
    "omniglot": read_omniglot,
    "cifar": read_cifar,
    "svhn": read_svhn,
    "celeba": read_celeba,
    "photos": read_photos,
    "directory": read_directory,
}


def convert_to_array(image: Image.Image, size: int, crop: int | None = None) -> NDArray[np.uint8]:
    """Crop the centre, resize bilinearly, and return the shape (size, size, channels)."""
    if crop is not None:
        image = _crop_centre(image, crop)
    resized = image.resize((size, size), Image.Resampling.BILINEAR)
    return np.asarray(resized).reshape(size, size, -1)


def _is_in_split(index: int, split: str) -> bool:
    return (index % TEST_INTERVAL == 0) == (split == "test")


def _crop_centre(image: Image.Image, size: int) -> Image.Image:
    left, top = (image.width - size) // 2, (image.height - size) // 2
    return image.crop((left, top, left + size, top + size))


def _decode_members(archive: zipfile.ZipFile, names: Iterable[str], mode: str) -> ImageIterator:
    for name in names:
        with archive.open(name) as file:
            yield Image.open(file, formats=("PNG", "JPEG")).convert(mode)
