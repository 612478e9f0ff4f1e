"""The `denoise` command: file formats, metadata, input directories and the output directory."""

import io
import os
import signal
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from image_examples import COLOR_PHOTO, GRAY_PHOTO, add_noise, render_text
from PIL import Image, ImageCms, ImageOps, IptcImagePlugin
from PIL.PngImagePlugin import PngInfo

from paretovae.cli import main
from paretovae.cli.denoise import stage_output_directory
from paretovae.data.images import DecodedImage, make_pil_image

CLEAN_PIXELS = COLOR_PHOTO[:61, :87]
NOISY_IMAGE = make_pil_image(add_noise(CLEAN_PIXELS, 0.2))
ROTATED_EXIF = Image.Exif()
ROTATED_EXIF[0x0112] = 6

requires_posix = pytest.mark.skipif(os.name != "posix", reason="requires POSIX links and signals")


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def run_denoise(source, output=None, expected_status=0):
    output = output or source.with_name("out")
    assert main(["denoise", str(source), "-o", str(output), "--steps", "2"]) == expected_status
    return output


def pack_png_chunk(chunk_type, data):
    checksum = zlib.crc32(chunk_type + data)
    return struct.pack(f">I4s{len(data)}sI", len(data), chunk_type, data, checksum)


def write_png(path, rows, width, bit_depth, color_type, before_data=b"", after_data=b""):
    """Write a PNG file with bit depths and chunks that Pillow does not write."""
    header = struct.pack(">IIBBBBB", width, len(rows), bit_depth, color_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    chunks = [pack_png_chunk(b"IHDR", header), before_data, pack_png_chunk(b"IDAT", data)]
    chunks += [after_data, pack_png_chunk(b"IEND", b"")]
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))


def pack_jpeg_segment(marker, data):
    return struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data


def test_output_preserves_format_mode_and_metadata(source, capsys):
    (source / "sub").mkdir()
    noisy_gray = add_noise(GRAY_PHOTO, 0.2)
    NOISY_IMAGE.save(source / "sub/rotated.JPG", exif=ROTATED_EXIF)
    NOISY_IMAGE.convert("L").save(source / "gray.jpeg")
    NOISY_IMAGE.crop((0, 0, 87, 9)).save(source / "strip.png")
    per_channel = add_noise(COLOR_PHOTO[:60, :60], 0.2, channel_count=3)
    make_pil_image(per_channel).save(source / "channels.png")
    bands = NOISY_IMAGE.split()
    Image.merge("RGBA", [*bands, bands[1]]).save(source / "alpha.png")
    make_pil_image(noisy_gray * np.uint16(257)).save(source / "16_bit.png")
    make_pil_image(add_noise(render_text(14), 0.05)).convert("1").save(source / "1_bit.png")
    make_pil_image(noisy_gray).convert("P").save(source / "palette.png", transparency=77)
    chunks = PngInfo()
    chunks.add_text("Author", "Zoë")
    chunks.add(b"gAMA", struct.pack(">I", 45455))
    NOISY_IMAGE.save(source / "tagged.png", pnginfo=chunks, dpi=(300, 300), exif=ROTATED_EXIF)
    (source / "notes.txt").write_text("not an image")

    output = run_denoise(source)
    stdout = capsys.readouterr().out
    assert "notes.txt" in stdout
    assert "9 denoised, 0 unchanged" in stdout
    for path in set(source.rglob("*.*")) - {source / "notes.txt"}:
        before, after = (
            DecodedImage.open(path),
            DecodedImage.open(output / path.relative_to(source)),
        )
        assert not np.array_equal(after.pixels, before.pixels)
        assert (after.bit_depth, after.get_alpha()) == (before.bit_depth, before.get_alpha())
        for attribute in ("size", "mode", "format", "info"):
            assert getattr(after.source, attribute) == getattr(before.source, attribute), path


@pytest.mark.parametrize(
    "options", [{"dpi": (300, 150)}, {"progressive": True}, {"keep_rgb": True}], ids=str
)
def test_jpeg_segments_and_trailer_are_preserved(options, source, capsys):
    record = b"\x1c\x02\x74\x00\x07Archive"  # IPTC 2:116, the copyright notice
    iptc = b"Photoshop 3.0\x008BIM\x04\x04\x00\x00" + len(record).to_bytes(4) + record
    segments = [(0xED, iptc), (0xFE, b"first"), (0xFE, b"second"), (0xE5, b"vendor\xff\xd9")]
    NOISY_IMAGE.save(
        buffer := io.BytesIO(),
        "JPEG",
        quality=95,
        exif=ROTATED_EXIF,
        xmp=b"<x:xmpmeta/>",
        icc_profile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(),
        extra=b"".join(pack_jpeg_segment(*segment) for segment in segments),
        **options,
    )
    (source / "a.jpg").write_bytes(buffer.getvalue() + b"trailer")

    before, after = (
        DecodedImage.open(source / "a.jpg"),
        DecodedImage.open(run_denoise(source) / "a.jpg"),
    )
    assert "1 denoised" in capsys.readouterr().out
    assert after.source.applist == [item for item in before.source.applist if item[0] != "APP14"]
    assert IptcImagePlugin.getiptcinfo(after.source) == {(2, 116): b"Archive"}
    assert after.content.endswith(b"\xff\xd9trailer")
    assert np.abs(after.pixels.astype(int) - CLEAN_PIXELS).mean() < 10


def test_png_chunks_are_preserved_or_reported(source, capsys):
    before_data = [
        (b"pHYs", struct.pack(">IIB", 2, 1, 0)),
        (b"bKGD", bytes(6)),
        (b"tIME", struct.pack(">H5B", 2020, 1, 2, 3, 4, 5)),
        (b"tEXt", b"Comment\0first"),
        (b"tEXt", b"Comment\0second"),
        (b"zTXt", b"Raw profile type iptc\0\0" + zlib.compress(b"Archive")),
    ]
    after_data = [(b"iTXt", "Title\0\0\0fr\0Titre\0Été".encode()), (b"prVt", b"private")]
    head, tail = (
        b"".join(pack_png_chunk(*chunk) for chunk in chunks) for chunks in (before_data, after_data)
    )
    unsafe_chunk = pack_png_chunk(b"prVT", b"depends on the pixels")
    write_png(source / "a.png", np.asarray(NOISY_IMAGE), 87, 8, 2, head, tail + unsafe_chunk)

    content = DecodedImage.open(run_denoise(source) / "a.png").content
    assert content.index(head) < content.index(b"IDAT") < content.index(tail)
    assert unsafe_chunk not in content
    assert "dropped the prVT chunk" in capsys.readouterr().out


def test_color_key_becomes_alpha_channel(source):
    NOISY_IMAGE.save(source / "a.png", transparency=(0, 0, 0))
    after = DecodedImage.open(run_denoise(source) / "a.png")
    assert (after.source.mode, "transparency" in after.source.info) == ("RGBA", False)
    assert np.array_equal(np.asarray(after.source)[..., 3] == 0, ~np.asarray(NOISY_IMAGE).any(2))


def test_4_bit_grayscale_is_preserved(source):
    clean = GRAY_PHOTO[..., 0] // 19 + 1
    noisy = add_noise(clean[..., None], 0.2, max_value=15)[..., 0]
    write_png(source / "a.png", 16 * noisy[:, ::2] + noisy[:, 1::2], 160, bit_depth=4, color_type=0)
    after = DecodedImage.open(run_denoise(source) / "a.png")
    assert (after.bit_depth, after.source.mode) == (4, "L")
    assert (after.pixels[..., 0] == 17 * clean).mean() > 0.9


def test_12_bit_noise_in_16_bit_file_is_removed_and_reported(source, capsys):
    clean = GRAY_PHOTO.clip(20, 230) * np.uint16(16)
    make_pil_image(add_noise(clean, 0.1, max_value=4095)).save(source / "a.png")
    after = np.atleast_3d(Image.open(run_denoise(source) / "a.png"))
    assert (after == 4095).mean() < 0.001
    assert np.abs(after.astype(int) - clean).mean() < 16
    percentage = capsys.readouterr().out.split("about ")[1].split("%")[0]
    assert float(percentage) == pytest.approx(10, abs=1)


def test_clean_image_is_copied_and_reported(source, capsys):
    make_pil_image(render_text(14, antialias=True)).save(source / "text.jpg")
    make_pil_image(COLOR_PHOTO).save(source / "photo.png")
    NOISY_IMAGE.save(source / "noisy.png")
    output, stdout = run_denoise(source), capsys.readouterr().out
    for name in ("text.jpg", "photo.png"):
        assert (output / name).read_bytes() == (source / name).read_bytes()
        assert f"no salt and pepper found, so it is copied unchanged: {source / name}" in stdout


@requires_posix
def test_links_are_followed_and_skipped_entries_are_reported(source, capsys):
    for directory in (external := source.with_name("external"), source.with_name("out")):
        directory.mkdir()
    for path in (external / "a.png", source / ".hidden.png"):
        make_pil_image(COLOR_PHOTO).save(path)
    (external / "a.png").chmod(0o600)
    links = {"linked": "../external", "cycle": ".", "broken.png": "absent", "output": "../out"}
    for name, target in links.items():
        (source / name).symlink_to(target)

    output, stdout = run_denoise(source), capsys.readouterr().out
    assert sorted(output.rglob("*")) == [output / "linked", output / "linked/a.png"]
    assert (output / "linked/a.png").stat().st_mode & 0o777 == 0o600
    for name in (".hidden.png", "cycle", "broken.png"):
        assert f"): {source / name}\n" in stdout


def test_all_invalid_files_are_reported_and_nothing_is_written(source, capsys):
    for suffix in ("png", "jpg"):
        make_pil_image(np.tile(COLOR_PHOTO, (3, 3, 1))).save(source / f"valid.{suffix}")
        content = (source / f"valid.{suffix}").read_bytes()
        (source / f"truncated.{suffix}").write_bytes(content[:500])
        (source / f"zeroed.{suffix}").write_bytes(content[:-4000] + bytes(4000))
    (source / "empty.png").touch()
    second_frame = NOISY_IMAGE.rotate(180)
    NOISY_IMAGE.save(source / "animated.png", save_all=True, append_images=[second_frame])
    NOISY_IMAGE.convert("CMYK").save(source / "cmyk.jpg")
    rgb_16_bit = (COLOR_PHOTO * np.uint16(257)).astype(">u2")
    write_png(source / "rgb16.png", rgb_16_bit, 146, bit_depth=16, color_type=2)

    run_denoise(source, expected_status=1)
    stderr = capsys.readouterr().err
    for path in source.iterdir():
        assert (str(path) in stderr) == (path.stem != "valid"), path
    assert all(cause in stderr for cause in ("2 frames", "16 bits", "CMYK"))
    assert "Traceback" not in stderr
    assert list(source.parent.iterdir()) == [source]


@pytest.mark.parametrize(
    ("output", "message"),
    [("in", "new or an empty directory"), ("in/a.png", "new or"), ("in/a.png/out", "cannot write")],
)
def test_invalid_output_is_rejected_before_reading_images(output, message, source, capsys):
    (source / "a.png").write_text("corrupt")
    output = run_denoise(source, source.parent / output, expected_status=1)
    stderr = capsys.readouterr().err
    assert message in stderr
    assert f"the output {output}" in stderr


def test_concurrent_run_is_rejected(source, capsys):
    NOISY_IMAGE.save(source / "a.png")
    with stage_output_directory(output := source.with_name("out")) as staging_directory:
        (staging_directory / "first").touch()
        run_denoise(source, expected_status=1)
    assert "another process" in capsys.readouterr().err
    assert [path.name for path in output.iterdir()] == ["first"]


@requires_posix
@pytest.mark.parametrize("output_exists", [True, False])
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL"])
def test_retry_succeeds_after_signal(signal_name, output_exists, source):
    make_pil_image(COLOR_PHOTO).save(source / "a.png")
    output = source.with_name("out")
    if output_exists:
        output.mkdir()
    program = f"""
import pathlib, signal, sys
from paretovae.cli.denoise import stage_output_directory
with stage_output_directory(pathlib.Path(sys.argv[1])) as staging_directory:
    (staging_directory / "incomplete.png").touch()
    signal.raise_signal(signal.{signal_name})
"""
    status = subprocess.run([sys.executable, "-c", program, output], check=False).returncode
    assert status == {"SIGTERM": 128 + signal.SIGTERM, "SIGKILL": -signal.SIGKILL}[signal_name]
    assert bool(list(source.parent.rglob(".*"))) == (signal_name == "SIGKILL")
    assert [path.name for path in run_denoise(source).iterdir()] == ["a.png"]
    assert not list(source.parent.rglob(".*"))


def test_rgb_conversion_applies_exif_orientation(tmp_path):
    pixels = GRAY_PHOTO[:90]
    make_pil_image(pixels * np.uint16(257)).save(tmp_path / "16_bit.png", exif=ROTATED_EXIF)
    make_pil_image(pixels).save(tmp_path / "8_bit.png", exif=ROTATED_EXIF)
    expected = ImageOps.exif_transpose(Image.open(tmp_path / "8_bit.png")).convert("RGB")
    assert np.array_equal(DecodedImage.open(tmp_path / "16_bit.png").convert_to_rgb(), expected)
