"""Argument parsing. This module imports nothing heavy, so that `--help` is instant."""

import math
import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from paretovae import __version__
from paretovae.errors import InputError

MAX_INTEGER = 2**32 - 1  # NumPy's largest seed
BOOLEANS = {"true": 1.0, "false": 0.0}
TABLE_OUTPUT_HELP = "a .csv, .tsv, .csv.gz, .xlsx or .parquet file"
MODEL_HELP = "a file that `fit` wrote"


def build_parser() -> ArgumentParser:
    parser = ArgumentParser("paretovae", description="Autoencoders for data with heavy tails.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, summary: str, output: str = TABLE_OUTPUT_HELP) -> ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument("-o", "--output", type=Path, required=True, help=output)
        return command

    _add_fit_options(add_command("fit", "fit a model to a table", "the model file"))
    _add_sample_options(add_command("sample", "draw new rows"))
    for name, summary in (
        ("reconstruct", "encode and decode each row"),
        ("score", "compute each row's log-density"),
        ("impute", "draw the missing values"),
    ):
        command = add_command(name, summary)
        command.add_argument("model", type=Path, help=MODEL_HELP)
        _add_table_options(command)
        if name == "impute":
            _add_seed(command)
    _add_denoise_options(
        add_command("denoise", "remove salt-and-pepper noise", "a new or empty directory")
    )
    return parser


def _add_fit_options(command: ArgumentParser) -> None:
    _add_table_options(command)
    _add_seed(command)
    _add_device(command)
    add = command.add_argument
    add(
        "--method",
        choices=["auto", "vae", "copula"],
        default="auto",
        help="the paper's network or a t-mixture copula; default: auto, a copula for most tables",
    )
    add("--columns", type=_parse_names, help="comma-separated names; default: all but ids and text")
    add("--categorical", type=_parse_names, help="names of columns whose numbers are labels")
    _add_conditions(command, "--bounds", "a bound that the data cannot show, such as 'ratio<=1'")
    add("--report", type=Path, help="write the diagnostics on held-out rows: .html")
    add("--plot", type=Path, help="draw the log-log survival plot: .png, .pdf or .svg")


def _add_sample_options(command: ArgumentParser) -> None:
    command.add_argument("model", type=Path, help=MODEL_HELP)
    _add_seed(command)
    command.add_argument("-n", type=_parse_count, default=1000, help="row count; default: 1000")
    _add_conditions(command, "--given", "a condition on all rows, such as 'loss>1e6' or zone=north")


def _add_denoise_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("images", type=Path, help="a directory of PNG or JPEG files, or a file")
    _add_seed(command)
    _add_device(command)
    add("--steps", type=_parse_count, help="training steps; default: 300 to 1000, by pixel count")


def _add_table_options(command: ArgumentParser) -> None:
    command.add_argument("table", type=Path, help="delimited text, a workbook or a Parquet file")
    command.add_argument("--edges", action="store_true", help="use the degrees of an edge list")

    add = command.add_argument_group("options for an ambiguous file").add_argument
    add("--sheet", help="a workbook's sheet, by name or 1-based number")
    add("--skip", type=_parse_integer, metavar="LINES", help="lines above the table")
    add("--header", action=BooleanOptionalAction, help="whether the first row contains the names")
    separators = [",", ";", "|", " ", "tab"]
    add("--separator", choices=separators, metavar="CHARACTER", help="such as ';' or tab")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or ,")
    add("--totals", choices=["keep", "drop"], help="what to do with rows that look like totals")
    add("--text", type=_parse_names, default=[], metavar="NAMES", help="columns to read as labels")
    add("--multiline", action="store_const", const=True, help="quoted cells may contain rows")
    add("--ends", type=_parse_names, metavar="SOURCE,TARGET", help="endpoint columns of an edge")
    add("--comments", action=BooleanOptionalAction, help="whether '#a b' is a comment or an edge")


def _add_seed(command: ArgumentParser) -> None:
    command.add_argument("--seed", type=_parse_integer, default=0, help="default: 0")


def _add_device(command: ArgumentParser) -> None:
    command.add_argument(
        "--device", help="training device, such as cpu, cuda:1 or mps; default: CUDA if available"
    )


def _add_conditions(command: ArgumentParser, option: str, summary: str) -> None:
    help_text = f"{summary}; can be repeated"
    command.add_argument(option, action="append", default=[], metavar="CONDITION", help=help_text)


def _parse_integer(text: str, minimum: int = 0) -> int:
    with suppress(ValueError):
        if minimum <= int(text) <= MAX_INTEGER:
            return int(text)
    raise ArgumentTypeError(f"must be an integer from {minimum} to {MAX_INTEGER}, got {text!r}")


def _parse_count(text: str) -> int:
    return _parse_integer(text, minimum=1)


def _parse_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")] if text else []


def parse_conditions(
    texts: Sequence[str], names: Sequence[str], label_names: Collection[str] = ()
) -> dict[str, Any]:
    """Parse conditions into {column: label or (low, high)}. Ranges on one column are intersected.

    >>> parse_conditions(["loss>=1", "loss<=5", "zone=north"], ["loss", "zone"], ["zone"])
    {'loss': (1.0, 5.0), 'zone': 'north'}
    """
    # The longest name first, because a name may contain an operator.
    name_pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    conditions: dict[str, Any] = {}
    for text in texts:
        match = re.fullmatch(rf"\s*({name_pattern})\s*(<=|>=|==?|<|>)\s*(.*?)\s*", text, re.S)
        if not match:
            raise InputError(
                f"a condition must be a column, one of = < <= > >=, and a value, got {text!r}."
                f" The columns are {', '.join(names)}"
            )
        name, operator, value = match.groups()
        if name in label_names:
            if operator[0] != "=" or conditions.setdefault(name, value) != value:
                raise InputError(
                    f"{text!r}: {name} contains labels, so it can only equal one of them"
                )
            continue
        low, high = conditions.get(name, (-math.inf, math.inf))
        new_low, new_high = _build_interval(operator, _parse_number(value, text))
        conditions[name] = (max(low, new_low), min(high, new_high))
    return conditions


def _parse_number(text: str, condition: str) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(BOOLEANS.get(text.lower(), text))):
            return number
    raise InputError(f"{condition!r} must end in a number, such as 2.5 or 1e6")


def _build_interval(operator: str, number: float) -> tuple[float, float]:
    return {
        "<": (-math.inf, math.nextafter(number, -math.inf)),
        "<=": (-math.inf, number),
        ">": (math.nextafter(number, math.inf), math.inf),
        ">=": (number, math.inf),
    }.get(operator, (number, number))
