"""Decompression, decoding and error reporting that all readers share."""

import bz2
import gzip
import lzma
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from bs4 import UnicodeDammit

from paretovae._support import limits
from paretovae.errors import InputError

ARCHIVE_ERRORS = (EOFError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


@contextmanager
def wrap_read_errors(
    path: Path, format_name: str, *library_errors: type[Exception]
) -> Iterator[None]:
    """Re-raise the errors of a corrupt or unreadable file as an InputError that names `path`."""
    errors: tuple[type[Exception], ...] = (OSError, ValueError, KeyError, *ARCHIVE_ERRORS)
    try:
        yield
    except InputError:
        raise
    except errors + library_errors as error:
        raise InputError(f"cannot read {path} as {format_name}: {error}") from error


def open_file(path: Path) -> IO[bytes]:
    """Open `path` for binary reading, decompressing it according to its suffix."""
    openers: dict[str, Callable[[Path], Any]] = {
        ".bz2": bz2.open,
        ".gz": gzip.open,
        ".xz": lzma.open,
        ".zip": _open_zip_member,
        ".zst": _open_zstd,
    }
    opener = openers.get(path.suffix.lower())
    return opener(path) if opener else path.open("rb")


def _open_zip_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        # macOS adds a hidden metadata file for each member.
        names = [name for name in archive.namelist() if name.rpartition("/")[2][:1] not in "."]
        if len(names) != 1:
            raise InputError(f"{path} must contain exactly one file, got [{format_list(names)}]")
        return archive.open(names[0])


def _open_zstd(path: Path) -> IO[bytes]:
    import pyarrow as pa  # the image readers import this module too, and do not need Arrow

    return pa.input_stream(path, compression="zstd")


def read_utf8(path: Path) -> bytes:
    """Read a text file in UTF-8, UTF-16 with a byte-order mark or Windows-1252, as UTF-8."""
    with wrap_read_errors(path, "text", RuntimeError), open_file(path) as file:
        limits.require_at_most(path.stat().st_size, limits.MAX_FILE_BYTES, "bytes", path)
        content = file.read(limits.MAX_FILE_BYTES + 1)
    limits.require_at_most(len(content), limits.MAX_FILE_BYTES, "or more uncompressed bytes", path)
    if not content.isascii():
        decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
        content = (decoded.unicode_markup or "").encode()
    if b"\0" in content:
        raise InputError(f"{path} is not a text file: it has a NUL byte. Save it as UTF-8 text")
    return content


def read_text(path: Path) -> str:
    """Read a text file with LF line endings, in Unicode normal form C."""
    text = normalize_newlines(read_utf8(path)).decode()
    if text.isascii():
        return text
    # Line by line, so that only the lines with a combining mark take the slow path.
    return "\n".join(unicodedata.normalize("NFC", line) for line in text.split("\n"))


def normalize_newlines(content: bytes) -> bytes:
    """Convert CR, CRLF and CRCRLF (CRLF written in Windows' text mode) to LF."""
    if b"\r" not in content:
        return content
    return content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def truncate_text(text: str, max_length: int = 80) -> str:
    """Truncate `text` and escape its control characters, for display in a terminal."""
    text = text if len(text) <= max_length else text[: max_length - 3] + "..."
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def format_list(items: Iterable[str]) -> str:
    return truncate_text(", ".join(items), 300)
