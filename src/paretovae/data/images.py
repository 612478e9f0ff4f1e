"""Find and decode PNG and JPEG files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from paretovae._support import limits
from paretovae._support.files import SkipHandler, list_files
from paretovae.data.reading import wrap_read_errors
from paretovae.errors import InputError

type Pixels = NDArray[np.integer]  # of shape (height, width, 1 or 3)

SUFFIXES = (".png", ".jpg", ".jpeg")
FORMATS = ("PNG", "JPEG")
GRAY_16_BIT_MODES = ("I;16", "I")  # Pillow before 10.3 uses "I"
GRAY_MODES = ("1", "L", "LA", *GRAY_16_BIT_MODES)
PNG_BIT_DEPTH_OFFSET = 24  # in the file; Pillow does not expose the bit depth
JPEG_END = b"\xff\xd9"


def find_images(
    source: Path, on_skip: SkipHandler = lambda path, reason: None
) -> tuple[list[Path], list[Path]]:
    """Return the image files and the other files at `source`, which is a directory or one file.

    `on_skip(path, reason)` is called for every entry that is not returned as an image.
    """
    if not source.exists():
        raise InputError(f"{source} does not exist")
    image_paths, other_paths = [], []
    for path in list_files(source, on_skip) if source.is_dir() else [source]:
        if path.suffix.lower() in SUFFIXES:
            image_paths.append(path)
        else:
            other_paths.append(path)
            on_skip(path, "not a PNG or JPEG file")
    if not image_paths:
        raise InputError(f"{source} contains no PNG or JPEG file")
    return image_paths, other_paths


def count_pixels(path: Path) -> int:
    with _open_header(path) as image:
        return image.width * image.height


def is_grayscale(path: Path) -> bool:
    with _open_header(path) as image:
        return image.mode in GRAY_MODES


@contextmanager
def _open_header(path: Path) -> Iterator[Image.Image]:
    """Open an image lazily, so that one above the pixel limit is rejected before decoding."""
    description = "a PNG or JPEG image"
    try:
        with wrap_read_errors(path, description), Image.open(path, formats=FORMATS) as image:
            limits.require_at_most(
                image.width * image.height, limits.MAX_IMAGE_PIXELS, "pixels", path
            )
            yield image
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path} exceeds the limit of {limits.MAX_IMAGE_PIXELS:,} pixels"
        ) from error
    except SyntaxError as error:  # Pillow's exception for a corrupt PNG file
        raise InputError(f"cannot read {path} as {description}: {error}") from error


@dataclass(frozen=True)
class DecodedImage:
    """The first frame of an image file, in its stored orientation.

    Attributes:
        pixels: grayscale or RGB; uint16 for 16-bit grayscale, and otherwise uint8.
        source: the image as Pillow decodes it.
        content: the bytes of the file.
        frame_count: the number of frames in the file.
    """

    pixels: Pixels
    source: Image.Image
    content: bytes
    frame_count: int

    @classmethod
    def open(cls, path: Path) -> Self:
        """Decode the file at `path`, or raise `InputError` if it is corrupt."""
        # Decoding alone verifies no PNG checksum, and accepts a JPEG file with a zeroed tail.
        with _open_header(path) as image:
            content = path.read_bytes()
            if image.format == "PNG":
                image.verify()
            elif content.find(JPEG_END, image.fp.tell()) < 0:  # type: ignore[attr-defined]
                raise EOFError("the end-of-image marker is missing")
        with _open_header(path) as image:
            frame_count = getattr(image, "n_frames", 1)
            image.load()
        return cls(np.atleast_3d(_extract_color_channels(image)), image, content, frame_count)

    @property
    def is_lossy(self) -> bool:
        return self.source.format != "PNG"

    @property
    def bit_depth(self) -> int:
        return 8 if self.is_lossy else self.content[PNG_BIT_DEPTH_OFFSET]

    def get_alpha(self) -> Image.Image | None:
        """Return the 8-bit opacity from an alpha channel, a palette or a color key, if any."""
        if not self.source.has_transparency_data:
            return None
        if self.source.mode in GRAY_16_BIT_MODES:
            is_opaque = self.pixels[..., 0] != self.source.info["transparency"]
            return Image.fromarray(is_opaque).convert("L")
        return self.source.convert("RGBA").getchannel("A")

    def convert_to_rgb(self) -> Image.Image:
        """Return 8-bit RGB, composited on white, with the EXIF orientation applied."""
        scaled = (self.pixels * np.float32(255 / np.iinfo(self.pixels.dtype).max)).round()
        image = make_pil_image(scaled.astype(np.uint8)).convert("RGB")
        if (alpha := self.get_alpha()) is not None:
            image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
        image.info["exif"] = self.source.getexif().tobytes()
        return ImageOps.exif_transpose(image)


def make_pil_image(pixels: Pixels) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _extract_color_channels(image: Image.Image) -> NDArray[np.integer]:
    if image.mode in GRAY_16_BIT_MODES:
        return np.asarray(image).astype(np.uint16)
    if image.mode in GRAY_MODES:
        return np.asarray(image.convert("L"))
    return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))[..., :3]
