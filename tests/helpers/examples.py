"""Small models, data and files that several tests share."""

import gzip
import io
import json
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse
from scipy.io import savemat

from paretovae.batches import ImageBatches, SparseBatches, TableBatches
from paretovae.model import Autoencoder
from paretovae.registry import IMAGE_NETWORKS
from paretovae.settings import Architecture, Objective

ROOT = Path(__file__).parents[2]
# Computed with 40 digits, independently of this library.
REFERENCE = json.loads((ROOT / "tests/saved/reference_values.json").read_text())

OBJECTIVES = {
    "pareto": Objective(1, 2, "bound"),
    "pareto_l1": Objective(1, 1, "bound"),
    "pareto_exact": Objective(1, 2, "exact"),
    "t3vae": Objective(2, 2, "bound"),
    "lvae": Objective(1, 2, "kl"),
    "vae": Objective(2, 2, "kl"),
    "ae": Objective(2, 2, "none"),
}
ARCHITECTURES = {
    "dense": Architecture("dense", [2], [16, 16], 2),
    "sparse": Architecture("sparse", [30], [8], 3),
    "linear": Architecture("linear", [30], [8], 3, zero_readout=False),
    "convolutional": Architecture("convolutional", [16, 16, 3], [4, 6, 8], 2),
    "polynomial": Architecture("polynomial", [16, 16, 3], [4, 6, 8], 2),
    "weighted": Architecture("weighted", [16, 16, 3], [4, 6, 8], 2),
    "flat": Architecture("flat", [16, 16, 3], [4, 8], 6),
    "t3vae": Architecture("t3vae", [16, 16, 3], [4, 8], 6),
    "flagged": Architecture("flagged", [16, 16, 3], [4, 6, 8], 2),
    "unsqueezed": Architecture("unsqueezed", [16, 16, 3], [4, 6, 8], 2),
}


def create_small_model(network="dense", objective="pareto", seed=0):
    return Autoencoder(OBJECTIVES[objective], ARCHITECTURES[network], seed)


def create_small_batches(network="dense", device="cpu"):
    rng = np.random.default_rng(0)
    if network in ("sparse", "linear"):
        return SparseBatches(sparse.csr_array(rng.poisson(0.2, (70, 30))), device)
    if network in IMAGE_NETWORKS:
        pixels = rng.integers(256, size=(70, 2, 2, 3), dtype=np.uint8)
        return ImageBatches(pixels.repeat(8, 1).repeat(8, 2), 0.5, device)
    return TableBatches(rng.standard_t(3, (70, 2)), device)


def write_idx(path, images):
    header = bytes([0, 0, 8, 3]) + b"".join(n.to_bytes(4, "big") for n in images.shape)
    path.write_bytes(gzip.compress(header + images.tobytes()))
    return path


def write_zip(path, images):
    with zipfile.ZipFile(path, "w") as archive:
        for name, image in images.items():
            content = io.BytesIO()
            image.save(content, "PNG" if name.endswith(".png") else "JPEG", quality=95)
            archive.writestr(name, content.getvalue())
    return path


def write_tar(path, members):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def write_svhn(directory, count=45):
    directory.mkdir(parents=True)
    rng = np.random.default_rng(0)
    for name in ("train_32x32.mat", "test_32x32.mat"):
        pixels = (
            rng.integers(256, size=(2, 2, 3, count), dtype=np.uint8).repeat(16, 0).repeat(16, 1)
        )
        savemat(directory / name, {"X": pixels, "y": np.ones((count, 1))})


def write_celeba(directory, count=45):
    """Image i is grey level 5·i within the 148-pixel crop, and white around it."""
    directory.mkdir(parents=True)
    images = {}
    for i in range(1, count + 1):
        image = Image.new("RGB", (178, 218), "white")
        image.paste((5 * i,) * 3, (15, 35, 163, 183))
        images[f"img_align_celeba/{i:06}.jpg"] = image
    write_zip(directory / "img_align_celeba.zip", images)
    lines = [f"{i:06}.jpg {(i - 1) * 3 // count}\r\n" for i in range(1, count + 1)]
    (directory / "list_eval_partition.txt").write_text("".join(lines))


def generate_claims(rows, seed=0):
    """Two positive amounts with power-law tails and a count, which all rise together."""
    rng = np.random.default_rng(seed)
    size = 1 + rng.pareto(2, rows)
    return pd.DataFrame(
        {
            "loss": 1000 * size**1.2 * rng.lognormal(0, 0.2, rows),
            "expense": 50 * size * rng.lognormal(0, 0.2, rows),
            "claims": rng.poisson(np.sqrt(size)),
        }
    )


def generate_sparse_counts(rows, columns):
    """Documents of 20 words, each from one of four topics that share no word."""
    rng = np.random.default_rng(0)
    words = 4 * (rng.zipf(1.3, (rows, 20)) % (columns // 4)) + rng.integers(4, size=(rows, 1))
    entries = (np.arange(rows).repeat(20), words.ravel())
    return sparse.csr_array((np.ones(words.size), entries), (rows, columns))
