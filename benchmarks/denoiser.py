"""The denoiser's restoration quality and false positives: part of `make bench-quality`."""

import argparse
import io
import os
import tempfile
import time
import zipfile
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from record import record_table
from scipy.ndimage import median_filter
from skimage.restoration import inpaint_biharmonic

from paretovae import cli
from paretovae.data.images import DecodedImage, make_pil_image
from paretovae.data.noise import add_salt_and_pepper
from paretovae.denoiser.detection import estimate_noise
from paretovae.denoiser.restoration import restore_image
from paretovae.metrics import psnr

Pixels = NDArray[np.uint8]

NOISE_FRACTIONS = (0.3, 0.5, 0.7)
# The photographs in scikit-image's wheel. Its line art is excluded: the baseline masks all black
# and white pixels, and would have no known pixels there.
GRAY_PHOTOS = "brick camera cell clock_motion coins grass gravel microaneurysms moon page text"
COLOR_PHOTOS = "astronaut chelsea coffee hubble_deep_field ihc motorcycle_left retina rocket"
TUNING_PHOTOS = ("brick", "camera", "coins", "chelsea")  # denoised, but not scored
CROP_SIZE = 512  # the baseline's time is superlinear in the area
SCORED_PHOTOS = np.s_[::15]  # the baseline is slow; disjoint from [7::10], used for tuning


class ImageSet(NamedTuple):
    name: str
    images: list[Pixels]
    scored_indices: Sequence[int]


def load_skimage_photos(name: str, stems: str) -> ImageSet:
    resources = {Path(entry.name).stem: entry for entry in files("skimage.data").iterdir()}
    images = [DecodedImage.open(resources[stem]).pixels for stem in stems.split()]
    crops = []
    for pixels in images:
        top, left = (max(size - CROP_SIZE, 0) // 2 for size in pixels.shape[:2])
        crops.append(pixels[top : top + CROP_SIZE, left : left + CROP_SIZE])
    return ImageSet(
        name, crops, [i for i, stem in enumerate(stems.split()) if stem not in TUNING_PHOTOS]
    )


def load_zipped_photos(path: Path) -> ImageSet:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.lower().endswith((".jpg", ".png"))]
        images = [np.asarray(Image.open(archive.open(name)).convert("RGB")) for name in names]
    return ImageSet(path.stem, images, range(len(images))[SCORED_PHOTOS])


def add_noise(images: Sequence[Pixels], fraction: float) -> list[Pixels]:
    rng = np.random.default_rng(0)
    return [
        add_salt_and_pepper(pixels, rng.random((*pixels.shape[:2], 1)), fraction, np.uint8(255))
        for pixels in images
    ]


def run_denoise(images: Sequence[Pixels], suffix: str = "png") -> tuple[list[Pixels], float]:
    """Return the outputs of the command, and its CPU time in seconds."""
    with tempfile.TemporaryDirectory() as directory, redirect_stdout(io.StringIO()):
        names = [f"{index}.{suffix}" for index in range(len(images))]
        for name, pixels in zip(names, images, strict=True):
            make_pil_image(pixels).save(Path(directory, name), compress_level=1)
        start = time.process_time()
        if cli.main(["denoise", directory, "-o", f"{directory}/clean", "--device", "cpu"]):
            raise SystemExit("denoise failed")
        seconds = time.process_time() - start
        return [DecodedImage.open(Path(directory, "clean", name)).pixels for name in names], seconds


def inpaint_with_skimage(noisy: Pixels) -> NDArray[np.floating]:
    return inpaint_biharmonic(noisy, (noisy == 0).all(2) | (noisy == 255).all(2), channel_axis=-1)


def compute_psnr(references: Sequence[Pixels], outputs: Sequence[NDArray]) -> NDArray[np.floating]:
    return np.array([psnr([x], [y]) for x, y in zip(references, outputs, strict=True)])


def benchmark_photos(image_set: ImageSet, fraction: float) -> dict[str, str]:
    noisy = add_noise(image_set.images, fraction)
    outputs, seconds = run_denoise(noisy)
    references, noisy, outputs = (
        [batch[index] for index in image_set.scored_indices]
        for batch in (image_set.images, noisy, outputs)
    )
    start = time.process_time()
    inpainted = [inpaint_with_skimage(pixels) for pixels in noisy]
    seconds_per_value = (time.process_time() - start) / sum(pixels.size for pixels in references)
    baseline_seconds = seconds_per_value * sum(pixels.size for pixels in image_set.images)
    interpolated = [
        restore_image(pixels, estimate_noise(pixels, lossy=False), model=None) for pixels in noisy
    ]
    baseline_psnr, interpolation_psnr, model_psnr = (
        compute_psnr(references, batch) for batch in (inpainted, interpolated, outputs)
    )
    row = {
        "images": f"{image_set.name}: {len(references)} of {len(image_set.images):,}",
        "noise": f"{fraction:.0%}",
        "biharmonic": f"{baseline_psnr.mean():.2f}",
        "interpolation": f"{interpolation_psnr.mean():.2f}",
        "with the model": f"{model_psnr.mean():.2f}",
        "gain": f"**{(model_psnr - baseline_psnr).mean():+.2f}**",
        "median gain": f"{np.median(model_psnr - baseline_psnr):+.2f}",
        "minimum gain": f"{(model_psnr - baseline_psnr).min():+.2f}",
        "time": f"{seconds:.0f} s",
        "biharmonic time": f"{baseline_seconds:.0f} s",
    }
    print(*row.values(), flush=True)
    return row


def benchmark_jpeg(image_set: ImageSet, fraction: float = 0.1) -> dict[str, str]:
    references = [image_set.images[index] for index in image_set.scored_indices]
    noisy = add_noise(references, fraction)
    compressed = []
    for pixels in noisy:
        make_pil_image(pixels).save(buffer := io.BytesIO(), "JPEG")
        compressed.append(np.atleast_3d(Image.open(buffer)))
    medians = [[median_filter(pixels, (size, size, 1)) for pixels in compressed] for size in (3, 5)]
    median_psnr = max(compute_psnr(references, batch).mean() for batch in medians)
    return {
        "images": image_set.name,
        "noise": f"{fraction:.0%}",
        "input": f"{compute_psnr(references, compressed).mean():.2f}",
        "best median filter": f"{median_psnr:.2f}",
        "`denoise`": f"{compute_psnr(references, run_denoise(noisy, 'jpg')[0]).mean():.2f}",
    }


def render_documents() -> dict[str, Pixels]:
    """Render binary images, in which strokes are hardest to distinguish from noise."""
    text = " ".join((Path(__file__).parents[1] / "LICENSE").read_text("utf-8").split()) * 4
    documents = {
        name: Image.new("L", (480, 360), 255) for name in ("small text", "large text", "lines")
    }
    for name, size in (("small text", 12), ("large text", 24)):
        draw, font = ImageDraw.Draw(documents[name]), ImageFont.load_default(size)
        draw.fontmode = "1"
        for line, top in enumerate(range(0, 360 - size, size + 4)):
            draw.text((4, top), text[90 * line : 90 * line + 90], 0, font)
    for endpoints in np.random.default_rng(1).integers(360, size=(25, 4)).tolist():
        ImageDraw.Draw(documents["lines"]).line(endpoints, 0)
    return {name: np.atleast_3d(document) for name, document in documents.items()}


def benchmark_document(name: str, clean: Pixels, fraction: float) -> dict[str, str]:
    (noisy,) = add_noise([clean], fraction)
    (output,), _ = run_denoise([noisy])
    is_stroke = clean == 0
    return {
        "page": name,
        "noise": f"{fraction:.0%}",
        "ink before": f"{(noisy[is_stroke] == 0).mean():.1%}",
        "ink after": f"{(output[is_stroke] == 0).mean():.1%}",
        "wrong pixels before": f"{(noisy != clean).sum():,}",
        "wrong pixels after": f"{(output != clean).sum():,}",
    }


def count_false_positives(image_set: ImageSet) -> dict[str, str]:
    counts = (
        sum(estimate_noise(pixels, lossy) is not None for pixels in image_set.images)
        for lossy in (False, True)
    )
    return {
        "clean images": f"{image_set.name}: {len(image_set.images):,}",
        "false positives as PNG": str(next(counts)),
        "false positives as JPEG": str(next(counts)),
    }


def main() -> None:
    flowers = Path(os.environ.get("PARETOVAE_DATA", "data"), "flowers/flowers.zip")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--photos",
        type=Path,
        default=flowers if flowers.exists() else None,
        help="a zip of photographs; default: $PARETOVAE_DATA/flowers/flowers.zip, if it exists",
    )
    parser.add_argument("--only", choices=("photographs", "jpeg", "pages", "clean"))
    options = parser.parse_args()

    gray_photos, color_photos = (
        load_skimage_photos("grey", GRAY_PHOTOS),
        load_skimage_photos("colour", COLOR_PHOTOS),
    )
    image_sets = [
        *([load_zipped_photos(options.photos)] if options.photos else []),
        gray_photos,
        color_photos,
    ]
    tables = {
        "photographs": (
            benchmark_photos(image_set, fraction)
            for image_set in image_sets
            for fraction in NOISE_FRACTIONS
        ),
        "jpeg": map(benchmark_jpeg, [color_photos]),
        "pages": (
            benchmark_document(*document, fraction)
            for document in render_documents().items()
            for fraction in (0.02, 0.05, 0.1, 0.3)
        ),
        "clean": map(count_false_positives, image_sets),
    }
    for name, rows in tables.items():
        if options.only in (None, name):
            record_table(f"denoise-{name}", list(rows))


if __name__ == "__main__":
    main()
