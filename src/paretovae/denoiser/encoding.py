"""Encode new pixels in the format of their source file, with that file's metadata.

Pillow writes only the metadata that it parses. So it encodes just the pixels here, and the source's
JPEG segments or PNG chunks are copied around them byte for byte.
"""

import io
import re
import struct
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from paretovae.data.images import GRAY_16_BIT_MODES, DecodedImage, Pixels, make_pil_image
from paretovae.errors import InputError

JPEG_OPTIONS = {"quality": 95, "subsampling": 0}  # minimizes the loss of a second compression
JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")  # excludes byte stuffing and restarts
JPEG_START, JPEG_END = b"\xff\xd8", b"\xff\xd9"
JPEG_METADATA_MARKERS = {*range(0xE0, 0xF0), 0xFE}  # APP0 to APP15, and COM

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
PNG_COMPRESSION_LEVEL = 3  # the default of 6 takes twice as long
PNG_ALPHA_FLAG = 4  # in the color type
# A chunk type that ends in an uppercase letter may depend on the pixel data. These do not.
PNG_PIXEL_INDEPENDENT_CHUNKS = {
    *b"PLTE IEND tRNS bKGD sBIT sPLT tIME acTL fcTL".split(),
    *b"cHRM gAMA iCCP sRGB cICP mDCV cLLI pCAL sCAL sTER".split(),
}


class EncodedImage(NamedTuple):
    content: bytes
    dropped_metadata: list[str]  # the names of the blocks that new pixels invalidate


def require_supported_format(image: DecodedImage, path: Path, is_noisy: bool) -> None:
    """Reject a file that cannot be fully decoded or, if `is_noisy`, fully encoded."""
    if image.bit_depth == 16 and image.source.mode not in GRAY_16_BIT_MODES:
        raise InputError(
            f"{path} has 16 bits in multiple channels, which is not supported."
            " Convert it to 8 bits, or save each channel as a grayscale image"
        )
    # The additional frames of a camera's JPEG file are previews, which are not checked for noise.
    if image.frame_count > 1 and (is_noisy or not image.is_lossy):
        raise InputError(
            f"{path} has {image.frame_count} frames, but only 1 is supported."
            " Save each frame as a file"
        )
    if image.source.mode == "CMYK" and is_noisy:
        raise InputError(f"{path} is in CMYK, which is not supported. Convert it to RGB")


def encode_image(image: DecodedImage, pixels: Pixels) -> EncodedImage:
    """Return the file of `image` with its pixels replaced by `pixels`."""
    return _encode_jpeg(image, pixels) if image.is_lossy else _encode_png(image, pixels)


def _encode_jpeg(image: DecodedImage, pixels: Pixels) -> EncodedImage:
    segments, trailer = _split_jpeg_metadata(image.content)
    retained, dropped = [], []
    for segment in segments:
        if segment.startswith(b"MPF\0", 4):  # contains file offsets
            dropped.append("the multi-picture index (MPF)")
        # Adobe's APP14 describes the color transform of the old encoding.
        elif not (segment[1] == 0xEE and segment.startswith(b"Adobe", 4)):
            retained.append(segment)
    encoded = _encode_pixels(make_pil_image(pixels), "JPEG", **JPEG_OPTIONS)
    (jfif_segment,), _ = _split_jpeg_metadata(encoded)
    image_data = encoded.removeprefix(JPEG_START + jfif_segment)
    return EncodedImage(b"".join([JPEG_START, *retained, image_data, trailer]), dropped)


def _split_jpeg_metadata(content: bytes) -> tuple[list[bytes], bytes]:
    """Return the application and comment segments, and the bytes after the end-of-image marker."""
    segments: list[bytes] = []
    offset = len(JPEG_START)
    while match := JPEG_MARKER.search(content, offset):
        if match[0] == JPEG_END:
            return segments, content[match.end() :]
        offset = match.end() + int.from_bytes(content[match.end() : match.end() + 2])
        if match[0][1] in JPEG_METADATA_MARKERS:
            segments.append(content[match.start() : offset])
    return segments, b""


def _encode_png(image: DecodedImage, pixels: Pixels) -> EncodedImage:
    output = _convert_to_png_samples(image, pixels)
    encoded = _encode_pixels(
        output, "PNG", compress_level=PNG_COMPRESSION_LEVEL, bits=image.bit_depth
    )
    new_data = [chunk for chunk in _split_png_chunks(encoded)[0] if chunk[0] == b"IDAT"]
    adds_alpha = "A" in output.mode and "A" not in image.source.mode

    source_chunks, trailer = _split_png_chunks(image.content)
    chunks, dropped = [], []
    for chunk_type, data in source_chunks:
        if chunk_type == b"IHDR":
            # After the size and depth: color type, compression, filter and interlace method.
            color_type = data[9] | (PNG_ALPHA_FLAG if adds_alpha else 0)
            chunks.append((chunk_type, data[:9] + bytes([color_type, 0, 0, 0])))
        elif chunk_type == b"IDAT":
            chunks += new_data
            new_data = []
        elif adds_alpha and chunk_type == b"tRNS":
            continue
        elif adds_alpha and chunk_type == b"sBIT":
            chunks.append((chunk_type, data + bytes([image.bit_depth])))
        elif chunk_type[3:].islower() or chunk_type in PNG_PIXEL_INDEPENDENT_CHUNKS:
            chunks.append((chunk_type, data))
        else:
            dropped.append(f"the {chunk_type.decode('latin-1')} chunk")
    packed = (_pack_png_chunk(chunk_type, data) for chunk_type, data in chunks)
    return EncodedImage(b"".join([PNG_SIGNATURE, *packed, trailer]), dropped)


def _convert_to_png_samples(image: DecodedImage, pixels: Pixels) -> Image.Image:
    """Return an image that Pillow encodes with the sample layout of the source file."""
    if image.source.mode == "P":
        return _make_indexed_image(_quantize_to_palette(image, pixels))
    if image.bit_depth < 8:  # Pillow packs 2 or 4 bits only as palette indices
        step = 255 // (2**image.bit_depth - 1)
        return _make_indexed_image((pixels[..., 0] / step).round())
    output = make_pil_image(pixels)
    # A transparent color key becomes an alpha channel, because the keyed pixels may change.
    if image.bit_depth == 8 and (alpha := image.get_alpha()) is not None:
        output.putalpha(alpha)
    return output


def _make_indexed_image(indices: np.ndarray) -> Image.Image:
    output = Image.fromarray(indices.astype(np.uint8))
    output.putpalette(bytes(3 * 256))  # a placeholder: only the encoded indices are used
    return output


def _quantize_to_palette(image: DecodedImage, pixels: Pixels) -> np.ndarray:
    """Map each changed pixel to the index of the nearest used color with the same alpha."""
    indices, colors = np.array(image.source), np.asarray(image.source.convert("RGBA"))
    used_indices, first_positions = np.unique(indices, return_index=True)
    is_changed = (pixels != image.pixels).any(2)
    targets = np.column_stack([pixels[is_changed], colors[is_changed][:, 3]])
    weights = np.array([1, 1, 1, 1000])
    _, nearest = KDTree(colors.reshape(-1, 4)[first_positions] * weights).query(targets * weights)
    indices[is_changed] = used_indices[nearest]
    return indices


def _split_png_chunks(content: bytes) -> tuple[list[tuple[bytes, bytes]], bytes]:
    """Return the (type, data) pairs up to IEND, and the bytes after it."""
    chunks, offset, chunk_type = [], len(PNG_SIGNATURE), b""
    while chunk_type != b"IEND":
        length, chunk_type = struct.unpack_from(">I4s", content, offset)
        chunks.append((chunk_type, content[offset + 8 : offset + 8 + length]))
        offset += 12 + length
    return chunks, content[offset:]


def _pack_png_chunk(chunk_type: bytes, data: bytes) -> bytes:
    return len(data).to_bytes(4) + chunk_type + data + zlib.crc32(chunk_type + data).to_bytes(4)


def _encode_pixels(image: Image.Image, file_format: str, **options: Any) -> bytes:
    image.save(buffer := io.BytesIO(), file_format, **options)
    return buffer.getvalue()
