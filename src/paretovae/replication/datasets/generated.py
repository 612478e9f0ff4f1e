"""Synthetic data sets, in the file formats of the real ones so that the same readers run."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.special import ndtr

from paretovae._support.files import stage_file, write_json
from paretovae.replication.datasets.checksums import create_record
from paretovae.replication.datasets.images import IDX_MAGIC_NUMBER


def generate_file(file: Path, record: Path, generator: str, size: int, seed: int) -> None:
    """Write `size` examples from `GENERATORS[generator]`, and the record of their origin."""
    content = GENERATORS[generator](size, np.random.default_rng(seed))
    with stage_file(file) as temporary:
        temporary.write_bytes(content)
    write_json(record, create_record(file, "generated data"))


def generate_power_law_graph(node_count: int, rng: np.random.Generator) -> bytes:
    """A directed Chung–Lu graph, whose source and target weights have a common Pareto factor."""
    weights = (1 + rng.pareto(1.5, node_count)) * rng.lognormal(0, 0.7, (2, node_count))
    endpoints = [rng.choice(node_count, 6 * node_count, p=row / row.sum()) for row in weights]
    edges = np.unique(np.stack(endpoints, axis=1), axis=0)
    return ("# generated data\n" + "".join(f"{a}\t{b}\n" for a, b in edges)).encode()


def generate_pareto_table(row_count: int, rng: np.random.Generator) -> bytes:
    """Two columns with P(X > t) = t^(−2) and a Gaussian copula, which neither γ model assumes."""
    normal = rng.standard_normal((row_count, 2)) @ np.linalg.cholesky([[1, 0.7], [0.7, 1]]).T
    values = ndtr(-normal) ** (-1 / 2)
    return ("first,second\n" + "".join(f"{a:.6f},{b:.6f}\n" for a, b in values)).encode()


def generate_zipf_corpus(document_count: int, rng: np.random.Generator) -> bytes:
    """One document a line, with Zipf word frequencies that favour one of eight topics."""
    ranks = np.arange(1, 1501)
    lines = []
    for topic in rng.integers(8, size=document_count):
        weights = np.where(ranks % 8 == topic, 8, 1) / ranks
        word_ranks = rng.choice(ranks, 5 + rng.geometric(1 / 30), p=weights / weights.sum())
        lines.append(" ".join(f"w{rank}" for rank in word_ranks) + "\n")
    return "".join(lines).encode()


def generate_shape_images(image_count: int, rng: np.random.Generator) -> bytes:
    """An IDX file of 32 × 32 images, each with two grey ellipses or rectangles on black."""
    chunks = [IDX_MAGIC_NUMBER, np.array([image_count, 32, 32], ">u4").tobytes()]
    for _ in range(image_count):
        image = Image.new("L", (32, 32))
        draw = ImageDraw.Draw(image)
        for _ in range(2):
            corner = rng.integers(1, 17, 2)
            bounding_box = [*corner.tolist(), *(corner + rng.integers(7, 15, 2)).tolist()]
            draw_shape = draw.ellipse if rng.random() < 0.5 else draw.rectangle
            draw_shape(bounding_box, fill=int(rng.integers(120, 256)))
        chunks.append(image.tobytes())
    return b"".join(chunks)


GENERATORS: dict[str, Callable[[int, np.random.Generator], bytes]] = {
    "power_law_graph": generate_power_law_graph,
    "pareto_table": generate_pareto_table,
    "zipf_corpus": generate_zipf_corpus,
    "drawn_shapes": generate_shape_images,
}
