"""Let `snakemake --resources gpu=2 all` work as typed.

Snakemake takes `all` for one more resource and stops, before it reads a profile or the Snakefile.
A `.pth` file imports this module, only when the program is `snakemake`, and calls `patch_argv`.
"""

import sys


def move_targets_first(arguments: list[str]) -> list[str]:
    """Move bare words that follow `--resources NAME=N` to the front. Snakemake refuses those."""
    targets: list[str] = []
    others: list[str] = []
    in_resources = has_resource = False
    for index, word in enumerate(arguments):
        if word == "--":
            return targets + others + arguments[index:]
        if word.startswith("-"):
            in_resources = word.startswith("--res") and "--resources".startswith(word)
            has_resource = False
        elif in_resources and "=" in word:
            has_resource = True
        elif has_resource:
            targets.append(word)
            continue
        others.append(word)
    return targets + others


def patch_argv() -> None:
    sys.argv[1:] = move_targets_first(sys.argv[1:])
