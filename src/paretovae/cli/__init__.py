"""The command line. Heavy modules are imported only after the arguments are parsed."""

import os
from argparse import Namespace
from collections.abc import Sequence

from paretovae._support.exits import run_command
from paretovae.cli.options import build_parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    return run_command(lambda: _run_command(options))


def _run_command(options: Namespace) -> None:
    # The commands only write files, and importing matplotlib fails if this names no backend.
    os.environ["MPLBACKEND"] = "agg"
    if options.command == "denoise":
        from paretovae.cli.denoise import denoise

        denoise(options)
    else:
        from paretovae.cli.estimator import COMMANDS

        COMMANDS[options.command](options)
