"""Rerunning a job whose outputs were deleted or modified.

Snakemake checks neither a directory's entries nor a file's content, and it ignores a missing file
as long as its downstream outputs exist. So each job records a manifest of its files, and has a
stamp file as an input. Rewriting the stamp makes Snakemake run the job again. Both files are found
by the job's first output.
"""

import hashlib
import json
import os
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from paretovae._support.files import list_files, read_json, write_json
from paretovae.replication.datasets.checksums import compute_checksum

STATE_DIRECTORY = Path(".snakemake/integrity")


def get_stamp(output: Path) -> Path:
    # One directory for each job, since Snakemake caches a listing of a directory that it has seen.
    return STATE_DIRECTORY / hashlib.sha256(os.fsencode(output)).hexdigest()[:16] / "stamp"


def refresh_stamp(output: Path, *, may_be_deleted: bool, is_verified: bool) -> None:
    """Create the stamp, or rewrite it if the job's outputs are not those that it wrote.

    Args:
        output: the job's first output.
        may_be_deleted: whether deleting an entire output keeps the downstream results valid.
        is_verified: whether an output is valid even though `.snakemake` has no record of it.
            Snakemake would accept any such output, although its parameters are unknown.
    """
    stamp = get_stamp(output)
    if is_verified and not stamp.exists():
        invalidate_outputs(output)
        write_json(_get_manifest(output), {})
        os.utime(stamp, (0, 0))
    elif not has_intact_outputs(output, may_be_deleted):
        invalidate_outputs(output)


def invalidate_outputs(output: Path) -> None:
    """Make the job run until it succeeds.

    A job starts with this. Snakemake records even a failed job's params, and would then consider
    the results that were made from its old outputs up to date.
    """
    get_stamp(output).parent.mkdir(parents=True, exist_ok=True)
    get_stamp(output).write_text(uuid.uuid4().hex)  # Snakemake compares small inputs by content
    _get_manifest(output).unlink(missing_ok=True)


def write_manifest(outputs: Sequence[Path]) -> None:
    manifest = {
        str(output): {
            str(file): {"stat": _stat_file(file), "checksum": compute_checksum(file)}
            for file in (list_files(output) if output.is_dir() else [output])
        }
        for output in outputs
    }
    write_json(_get_manifest(outputs[0]), manifest)


def has_intact_outputs(output: Path, may_be_deleted: bool = False) -> bool:
    """Whether the job with this first output has finished, and all its files are unchanged."""
    try:
        manifest = read_json(_get_manifest(output))
        records = [
            (Path(file), record)
            for name, files in manifest.items()
            if not may_be_deleted or Path(name).exists()
            for file, record in files.items()
        ]
        touched_files = [
            (file, record) for file, record in records if _stat_file(file) != record["stat"]
        ]
        for file, record in touched_files:
            if compute_checksum(file) != record["checksum"]:
                return False
            record["stat"] = _stat_file(file)
    except (FileNotFoundError, json.JSONDecodeError):
        return False
    if touched_files:  # Snakemake touches every output after its job. Read such a file only once.
        with suppress(OSError):  # another process may be updating the same manifest
            write_json(_get_manifest(output), manifest)
    return True


def _stat_file(file: Path) -> list[int]:
    status = file.stat()
    return [status.st_size, status.st_mtime_ns]


def _get_manifest(output: Path) -> Path:
    return get_stamp(output).with_name("manifest.json")
