"""The prepare step: convert a data set's files into training, validation and test splits."""

from importlib import import_module
from pathlib import Path
from typing import Any

from paretovae._support.files import read_json, stage_directory, write_json
from paretovae.errors import InputError
from paretovae.replication.datasets.checksums import create_record
from paretovae.replication.runs import Kind, Options, get_modality_module

USER_ROLES = {"graph": "edges", "table": "table", "text": "text", "images": "directory"}


def prepare_splits(
    files: list[Path],
    records: list[Path],
    roles: list[str],
    user_path: str | None,
    kind: Kind,
    options: Options,
    official_rows: int | None,
    code: str,
    prepared: Path,
) -> None:
    """Write the splits and their info.json to the directory `prepared`.

    Args:
        files, records, roles: parallel lists, which are empty if `user_path` is given.
        user_path: a user's own file or directory.
        official_rows: the number of training examples in the official files.
        code: the digest of this step's code. With `options`, it identifies the splits in the
            provenance of the runs that are trained on them.
    """
    if user_path:
        path, role = Path(user_path), USER_ROLES[kind]
        if not path.exists():
            raise InputError(
                f"{path} does not exist. Correct the data set's `path`, or add it to `skip`"
            )
        files_by_role, records_by_role = {role: path}, {role: create_record(path, "own data")}
    else:
        files_by_role = dict(zip(roles, files, strict=True))
        records_by_role = dict(zip(roles, map(read_json, records), strict=True))
    modality = import_module(get_modality_module(kind, "prepare"))
    with stage_directory(prepared) as directory:
        info = modality.write_splits(files_by_role, options, directory)
        info |= {"kind": kind, "options": options, "code": code, "files": records_by_role}
        write_json(directory / "info.json", {**info, "note": _describe_origin(info, official_rows)})


def _describe_origin(info: dict[str, Any], official_rows: int | None) -> str:
    """Return the note on the data's origin that every table and figure shows."""
    records = info["files"].values()
    if unofficial_origins := {record["origin"] for record in records} & {
        "generated data",
        "own data",
    }:
        return min(unofficial_origins)
    if all(record["accepted_by"] == "official" for record in records):
        return "official files"
    row_count = info["rows"]["train"] + info["rows"]["validation"]
    if official_rows and row_count != official_rows:
        return (
            f"a local copy with {row_count:,} of the {official_rows:,} official training examples"
        )
    return "a local copy, accepted by its directory's checksums"
