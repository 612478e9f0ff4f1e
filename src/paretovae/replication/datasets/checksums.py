"""Checksums of data files, and the records that store them with each file's origin."""

import hashlib
from pathlib import Path
from typing import Any

from paretovae._support.files import list_files


def compute_checksum(path: Path, reference: str = "sha256:") -> str:
    """Return `<algorithm>:<digest>` for a file, with the algorithm of the checksum `reference`."""
    algorithm = reference.partition(":")[0]
    with path.open("rb") as file:
        return f"{algorithm}:{hashlib.file_digest(file, algorithm).hexdigest()}"


def compute_signature(path: Path) -> str | None:
    """Return a value that changes when the data at `path` does, or None if it does not exist.

    A directory is slow to read, so its signature covers only names, sizes and modification times.
    """
    if not path.is_dir():
        return compute_checksum(path) if path.is_file() else None
    listing = [
        (str(file.relative_to(path)), file.stat().st_size, file.stat().st_mtime_ns)
        for file in list_files(path)
    ]
    return hashlib.sha256(repr(listing).encode()).hexdigest()


def create_record(path: Path, origin: str) -> dict[str, Any]:
    """Return the name, checksum, size and origin of a file, or of all files in a directory."""
    if path.is_dir():
        files = list_files(path)
        digest = hashlib.sha256("".join(map(compute_checksum, files)).encode()).hexdigest()
        checksum = f"sha256-of-sums:{digest}"
    else:
        files, checksum = [path], compute_checksum(path)
    byte_count = sum(file.stat().st_size for file in files)
    return {"name": path.name, "checksum": checksum, "bytes": byte_count, "origin": origin}
