"""Reading and writing the arrays of prepared splits, without importing torch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.format import write_array_header_1_0
from numpy.typing import NDArray

from paretovae.data.noise import add_gaussian_noise, add_salt_and_pepper
from paretovae.replication.runs import Noise, Splits

if TYPE_CHECKING:
    from scipy.sparse import csr_array

type Images = NDArray[np.uint8]

NOISE_BATCH_SIZE = 64


def load_array(splits: Splits, split: str) -> NDArray[Any]:
    """Memory-map a split's rows or images, copy-on-write."""
    return np.asarray(np.load(splits.directory / f"{split}.npy", mmap_mode="c"))


def load_word_counts(splits: Splits, split: str) -> "csr_array":
    from scipy import sparse  # slow to import, and only text needs it

    return sparse.load_npz(splits.directory / f"{split}.npz")


@cache
def load_noisy_images(splits: Splits, split: str) -> Images:
    """Add noise that is the same for every model, every run's seed and both kinds of target."""
    assert splits.noise is not None
    rng = np.random.default_rng(splits.noise.seed)
    if split == "train":
        (rng,) = rng.spawn(1)
    elif split == "test":  # its noise follows the validation split's in the same stream
        _add_noise(load_array(splits, "validation"), splits.noise, rng)
    return _add_noise(load_array(splits, split), splits.noise, rng)


def _add_noise(images: Images, noise: Noise, rng: np.random.Generator) -> Images:
    noisy = np.empty_like(images)
    for start in range(0, len(images), NOISE_BATCH_SIZE):
        batch = images[start : start + NOISE_BATCH_SIZE]
        if noise.kind == "gaussian":
            normal = rng.standard_normal(batch.shape, np.float32)
            batch = np.rint(add_gaussian_noise(batch, normal, noise.level, 255))
        else:
            uniform = rng.random((*batch.shape[:3], 1), np.float32)
            batch = add_salt_and_pepper(batch, uniform, noise.level, np.uint8(255))
        noisy[start : start + NOISE_BATCH_SIZE] = batch
    return noisy


@contextmanager
def open_image_writer(path: Path, shape: tuple[int, ...]) -> Iterator[Callable[[Images], object]]:
    """Yield a function that appends one image of `shape`, or a batch of them, to a .npy file.

    The images are streamed to disk, so that a data set never has to fit in memory.
    """
    with path.open("wb") as file:
        # NumPy pads the header, so it can be overwritten with the final image count.
        header = {"descr": "|u1", "fortran_order": False, "shape": (0, *shape)}
        write_array_header_1_0(file, header)
        data_offset = file.tell()
        yield lambda images: file.write(images.tobytes())
        image_count = (file.tell() - data_offset) // int(np.prod(shape))
        file.seek(0)
        write_array_header_1_0(file, {**header, "shape": (image_count, *shape)})
