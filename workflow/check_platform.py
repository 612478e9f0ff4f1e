"""Stop `make` where the pinned packages do not exist, since pip's error would not say why.

This runs before anything is installed, on whatever Python 3 the user has.
"""

import platform
import sys

MIN_PYTHON, MIN_GLIBC, MIN_MACOS = (3, 14), (2, 28), (14,)
EXCLUDED_PYTHON = (3, 14, 1)  # by networkx, which torch requires
DOCS_HINT = 'See "Installation" in docs/usage.md.'


def get_python_error(version):
    if version >= MIN_PYTHON and version != EXCLUDED_PYTHON:
        return None
    return (
        f"Python {format_version(MIN_PYTHON)} or later is required, other than"
        f" {format_version(EXCLUDED_PYTHON)}; {sys.executable} is {format_version(version)}."
        " Delete .venv if it exists, and select an interpreter: make PYTHON=/path/to/python3.14"
    )


def get_system_error(system, machine, release):
    """`release` is the version of macOS or of glibc. It is empty for another C library."""
    if system == "Darwin" and (machine != "arm64" or release < MIN_MACOS):
        return (
            f"On a Mac the pinned torch requires Apple silicon, a Python built for it, and macOS"
            f" {format_version(MIN_MACOS)}. This is {machine} with {format_version(release)}."
            f" {DOCS_HINT}"
        )
    if system == "Linux" and (machine not in ("x86_64", "aarch64") or release < MIN_GLIBC):
        return (
            f"The pinned torch requires x86_64 or aarch64, and glibc {format_version(MIN_GLIBC)}."
            f" This is {machine} with {format_version(release) or 'another C library'}. {DOCS_HINT}"
        )
    return None


def format_version(version):
    return ".".join(map(str, version))


def main():
    library, library_version = platform.libc_ver()
    release = platform.mac_ver()[0] or (library_version if library == "glibc" else "")
    numbers = tuple(int(part) for part in release.split(".") if part.isdigit())
    return get_python_error(sys.version_info[:3]) or get_system_error(
        platform.system(), platform.machine(), numbers
    )


if __name__ == "__main__":
    sys.exit(main())
