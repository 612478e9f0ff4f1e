"""A table's cells and caption, and their output as CSV, Markdown and booktabs LaTeX."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from paretovae._support.files import write_text
from paretovae.data.columns import FORMULA_START
from paretovae.data.writing import escape_formula

# These columns hold text, which may be empty or, as a user's label, look like a number.
TEXT_COLUMN = re.compile(r"\w*(label|recheck)|model|dataset|note|claim")
GREEK_LETTERS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"  # those with a LaTeX command


def _format_greek_letter(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return f"$\\{name.capitalize() if letter.isupper() else name}$"


LATEX_ESCAPES = {
    **{letter: _format_greek_letter(letter) for letter in GREEK_LETTERS},
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"${char}$" for char in "<>|"},
    **{char: f"{{{char}}}" for char in "[]*"},  # unbraced, they parse as options of a line break
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
    "−": "$-$",
    "×": r"$\times$",
    "²": "$^2$",
    "³": "$^3$",
    "∞": r"$\infty$",
    "ℓ": r"$\ell$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "✓": r"$\checkmark$",
    "✗": r"$\times$",
}


class Cell(NamedTuple):
    text: str
    bold: bool = False


@dataclass(frozen=True)
class Layout:
    """A table as plain text, which each format escapes.

    Attributes:
        blocks: groups of rows, which LaTeX separates by rules.
        alignment: the LaTeX column specification. By default all columns are left-aligned.
    """

    headings: list[str]
    blocks: list[list[list[Cell]]]
    caption: str
    alignment: str = ""

    def to_markdown(self) -> str:
        lines = [
            _format_markdown_row([Cell(text) for text in self.headings]),
            "|---" * len(self.headings) + "|",
            *(_format_markdown_row(row) for block in self.blocks for row in block),
        ]
        return "\n".join([*lines, "", escape_markdown(self.caption), ""])

    def to_latex(self) -> str:
        lines = [
            r"% Needs \usepackage{adjustbox,amssymb,booktabs}",
            r"\begin{table}\centering",
            rf"\caption{{{_escape_latex(self.caption)}}}",
            r"\begin{adjustbox}{max width=\linewidth}",
            rf"\begin{{tabular}}{{{self.alignment or 'l' * len(self.headings)}}}",
            r"\toprule",
            _format_latex_row([Cell(text) for text in self.headings]),
        ]
        for block in self.blocks:
            lines += [r"\midrule", *map(_format_latex_row, block)]
        footer = [rf"\end{{{name}}}" for name in ("tabular", "adjustbox", "table")]
        return "\n".join([*lines, r"\bottomrule", *footer, ""])


def build_answers_table(rows: list[dict[str, str]], caption: str) -> tuple[pd.DataFrame, Layout]:
    """Each of `rows` has a `study`, its `question` and one `answer`."""
    blocks = [
        [[Cell("" if i else row["question"]), Cell(row["answer"])] for i, row in enumerate(group)]
        for _, group in groupby(rows, key=itemgetter("study"))
    ]
    return pd.DataFrame(rows), Layout(["Question", "Answer"], blocks, caption, "p{4cm}p{11cm}")


def write_formats(
    frame: pd.DataFrame, layout: Layout, paths: Sequence[Path], notice: str = ""
) -> None:
    """Write `frame` as CSV and `layout` as Markdown and LaTeX, with `notice` before the caption."""
    csv_path, markdown_path, latex_path = paths
    layout = replace(layout, caption=f"{notice} {layout.caption}".lstrip())
    write_csv(csv_path, frame)
    write_text(markdown_path, layout.to_markdown())
    write_text(latex_path, layout.to_latex())


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    """Write `frame`, escaping the strings that a spreadsheet would evaluate as formulas."""
    escaped = frame.map(lambda cell: escape_formula(cell) if isinstance(cell, str) else cell)
    write_text(path, escaped.to_csv(index=False, float_format="%.6g", lineterminator="\n"))


def read_csv(path: Path | str) -> pd.DataFrame:
    """The inverse of `write_csv`. In a text column, a missing value is ""."""

    def unescape_formula(cell: str) -> str:
        return re.sub(f"^'{FORMULA_START}", r"\1", cell)

    text_columns = [*filter(TEXT_COLUMN.fullmatch, pd.read_csv(path, nrows=0).columns)]
    types = dict.fromkeys(text_columns, str)
    frame = pd.read_csv(path, dtype=types, keep_default_na=False, na_values=[""])
    frame[text_columns] = frame[text_columns].fillna("").map(unescape_formula)
    return frame


def escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|$&~]", r"\\\g<0>", " ".join(text.split()))


def _escape_latex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(LATEX_ESCAPES))


def _format_markdown_row(cells: Sequence[Cell]) -> str:
    texts = (
        f"**{escape_markdown(text)}**" if bold else escape_markdown(text) for text, bold in cells
    )
    return f"| {' | '.join(texts)} |"


def _format_latex_row(cells: Sequence[Cell]) -> str:
    texts = (
        rf"\textbf{{{_escape_latex(text)}}}" if bold else _escape_latex(text)
        for text, bold in cells
    )
    return " & ".join(texts) + r" \\"
