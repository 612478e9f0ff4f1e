"""Atomic writes, and recursive directory listings."""

import json
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from paretovae.errors import InputError

# A fixed prefix instead of a random name, so that a retry removes a killed process's stale file.
TEMPORARY_PREFIX = ".partial."

type SkipHandler = Callable[[Path, str], None]


@contextmanager
def stage_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces the file `path` on success.

    The result is that of a write in place: a symbolic link is followed, and an existing file keeps
    its permissions. Until the replacement, only the owner can read the new content of such a file.
    """
    with _replace_on_success(path) as (temporary, destination):
        if destination.exists():
            temporary.touch(mode=0o600, exist_ok=False)
        yield temporary


@contextmanager
def stage_directory(path: Path) -> Iterator[Path]:
    """Yield an empty temporary directory, which replaces `path` on success, by the same rules."""
    with _replace_on_success(path) as (temporary, destination):
        temporary.mkdir(mode=0o700 if destination.exists() else 0o777)
        yield temporary


@contextmanager
def _replace_on_success(path: Path) -> Iterator[tuple[Path, Path]]:
    """Yield an unused temporary path, and the destination that `path` resolves to."""
    path.parent.mkdir(parents=True, exist_ok=True)
    destination = Path(os.path.realpath(path))
    if os.path.lexists(destination) and not (destination.is_file() or destination.is_dir()):
        raise InputError(f"cannot write {path}: it is not a regular file or a directory")
    # Named after `path`, because writers infer the format from the suffix.
    temporary = destination.with_name(TEMPORARY_PREFIX + path.name)
    remove_path(temporary)
    try:
        yield temporary, destination
        if destination.exists() and destination.is_dir() == temporary.is_dir():
            _copy_permissions(destination, temporary)
        if temporary.is_dir():
            remove_path(destination)
        temporary.replace(destination)
    finally:
        remove_path(temporary)


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the mode and the access control list and, where permitted, the owner and the group."""
    source_stat = source.stat()
    if os.name == "posix":
        with suppress(OSError):
            os.chown(destination, -1, source_stat.st_gid)
            os.chown(destination, source_stat.st_uid, -1)
    shutil.copystat(source, destination)
    os.utime(destination)  # copystat also copies the modification time
    if destination.stat().st_gid != source_stat.st_gid:
        destination.chmod(stat.S_IMODE(source_stat.st_mode) & ~stat.S_IRWXG)


def list_files(directory: Path, on_skip: SkipHandler = lambda path, reason: None) -> list[Path]:
    """List the regular files under `directory` in sorted order, following symbolic links.

    `on_skip(path, reason)` is called for every other entry: a hidden file or directory, a broken
    link, a link that forms a cycle, an unreadable subdirectory or a special file.
    """

    def walk_directory(parent: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
        resolved = parent.resolve()
        ancestors |= {resolved, *resolved.parents}
        for path in sorted(parent.iterdir()):
            try:
                if path.name.startswith("."):
                    on_skip(path, "hidden")
                elif stat.S_ISREG(mode := path.stat().st_mode):
                    yield path
                elif not stat.S_ISDIR(mode):
                    on_skip(path, "not a regular file")
                elif path.resolve() in ancestors:
                    on_skip(path, "symbolic link cycle")
                else:
                    yield from walk_directory(path, ancestors)
            except FileNotFoundError:
                on_skip(path, "broken symbolic link")
            except OSError as error:
                on_skip(path, str(error.strerror))

    return list(walk_directory(directory, frozenset()))


def remove_path(path: Path) -> None:
    """Remove a file, a symbolic link or a directory tree, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with stage_file(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, sort_keys=True) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
