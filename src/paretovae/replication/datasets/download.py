"""The download step: copy a file from the data directory or fetch it, and verify its checksum."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from paretovae._support.files import read_json, remove_path, stage_file, write_json
from paretovae.errors import ParetoVAEError
from paretovae.replication.datasets.checksums import compute_checksum, create_record

CHECKSUM_LIST = "SHA256SUMS"


def download_file(
    file: Path,
    record: Path,
    name: str,
    urls: list[str],
    official_checksum: str,
    expected_checksum: str,
) -> None:
    """Write the data file `name`, which is `<data set>/<file>`, and the record of its origin.

    A copy in the data directory takes precedence over `urls`. `expected_checksum` is only
    recorded, for the next call of `get_expected_checksum`.
    """
    local_file = get_data_directory() / name
    # Named after the checksum, so that a download never resumes from the bytes of another file.
    resume_directory = file.with_name(f".partial.{official_checksum.replace(':', '-')}.{file.name}")
    if local_file.is_file():
        origin, accepted_by = (
            "data directory",
            _copy_local_file(name, urls, official_checksum, file),
        )
    elif urls:
        origin = _fetch_remote_file(name, urls, official_checksum, resume_directory, file)
        accepted_by = "official"
    else:
        raise ParetoVAEError(f"{local_file} does not exist, and the config gives no url for it")
    remove_path(resume_directory)
    verification = {
        "accepted_by": accepted_by,
        "official": official_checksum,
        "expected": expected_checksum,
    }
    write_json(record, create_record(file, origin) | verification)


def get_data_directory() -> Path:
    return Path(os.environ.get("PARETOVAE_DATA") or "data")


def get_expected_checksum(name: str, official_checksum: str, record: Path) -> str:
    """Return the checksum that identifies the copy to use; the download reruns when it changes.

    A different copy in the data directory replaces the one in use. If the directory has no copy,
    the one that `record` describes stays in use.
    """
    if (get_data_directory() / name).is_file():
        return _read_listed_checksum(name) or official_checksum
    if (
        record.exists()
        and (previous_record := read_json(record)).get("official") == official_checksum
    ):
        return previous_record.get("expected", official_checksum)
    return official_checksum


def _read_listed_checksum(name: str) -> str | None:
    """Return the checksum of `name` in the data directory's SHA256SUMS, if it is listed."""
    listing = get_data_directory() / CHECKSUM_LIST
    for line in listing.read_text("utf-8-sig").splitlines() if listing.is_file() else []:
        digest, _, listed_name = line.strip().partition(" ")
        if Path(listed_name.lstrip(" *")) == Path(name):
            return f"sha256:{digest.lower()}"
    return None


def _copy_local_file(
    name: str, urls: Sequence[str], official_checksum: str, destination: Path
) -> str:
    """Copy the file, and return which checksum it matches: "official" or "listed"."""
    directory = get_data_directory()
    with stage_file(destination) as temporary:
        shutil.copyfile(directory / name, temporary)
        if compute_checksum(temporary, official_checksum) == official_checksum:
            return "official"
        if compute_checksum(temporary) == _read_listed_checksum(name):
            return "listed"
        source = f" from {urls[0]}" if urls else ""
        raise ParetoVAEError(
            f"{directory / name} has neither the official checksum ({official_checksum}) nor one"
            f" listed in {directory / CHECKSUM_LIST}. Replace the file{source}, or list it there"
        )


def _fetch_remote_file(
    name: str, urls: Sequence[str], checksum: str, resume_directory: Path, destination: Path
) -> str:
    """Download the file, and return the URL that completed it."""
    # Imported lazily: the rules import this module, and a local copy needs no HTTP client.
    from paretovae.replication.datasets.transfer import fetch_verified_file

    try:
        file, url = fetch_verified_file(name, urls, checksum, resume_directory)
    except ParetoVAEError as error:
        if not any(resume_directory.iterdir()):
            resume_directory.rmdir()
        local_file = get_data_directory() / name
        raise ParetoVAEError(
            f"could not download {local_file.name} from {error}\n"
            f"Put that file in {local_file.parent.absolute()}/ (or set PARETOVAE_DATA),"
            f" or exclude the data set with --config skip={local_file.parent.name}"
        ) from error
    file.replace(destination)
    return url
