"""The parameters by which rules describe tables and pages to the reporting steps.

They hold names, which the steps resolve in the results directory. They are named tuples, because
Snakemake detects changes only in builtin containers. They are apart from their builders in
`config/`, so that a step neither imports the config nor reruns when its code changes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from paretovae.replication.report.metrics import Metric


class RowSpec(NamedTuple):
    """A row of a table.

    Attributes:
        run: the row's name, which encodes the settings that it changes.
        label: the model's label, the note and the varied settings.
        varied: the settings that a sweep gives this row.
        control: whether it is shown without being a baseline.
        isolates: the cause that its difference from the next row measures.
        directory: the location of its models, relative to the results directory.
        variant: the `model` of its records in the scores file.
        scoring: that file is scores/<data set>/<scoring>.json.
    """

    run: str
    model: str
    model_label: str
    note: str
    label: str
    varied: dict[str, Any]
    control: bool
    isolates: str
    tuned: bool
    directory: str
    variant: str
    scoring: str


class BlockSpec(NamedTuple):
    """A table's rows on one data set.

    Attributes:
        dataset: its name in scores/.
        splits: its name in prepared/.
        has_controls: whether scores/<dataset>/controls.json is shown. A search omits it, since
            controls are scored on test data.
        seeds: if given, only these of the rows' seeds count.
    """

    dataset: str
    label: str
    recipe: str
    splits: str
    rows: list[RowSpec]
    has_controls: bool
    seeds: list[int] | None = None

    @property
    def is_tuned(self) -> bool:
        return any(row.tuned for row in self.rows)


class QuestionSpec(NamedTuple):
    """A study, and the `rule` that answers it. Only `equal_rate` uses `information_rate`."""

    study: str
    question: str
    blocks: list[BlockSpec]
    rule: str
    metrics: list[Metric]
    information_rate: float | None = None


class ProtocolSpec(NamedTuple):
    """`levels` pairs each choice with its level's name. A repeat has new seeds."""

    name: str
    levels: list[tuple[str, str]]
    is_repeat: bool
    block: BlockSpec


class DesignSpec(NamedTuple):
    """One data set's protocols. `choices` pairs each choice with its levels, the default first."""

    dataset: str
    label: str
    claims: list[str]
    metrics: list[Metric]
    choices: list[tuple[str, list[str]]]
    protocols: list[ProtocolSpec]


class SectionSpec(NamedTuple):
    """A heading of the report, and its content in this order. Tables are names in tables/.

    Attributes:
        level: 2 or 3.
        text: plain text.
        verdicts: a table of claims, of which the short form is shown.
        figures: pairs of a name in figures/ and a caption.
        collapsed: pairs of a title and a table that is shown on request.
    """

    heading: str
    level: int
    text: str = ""
    verdicts: str | None = None
    figures: Sequence[tuple[str, str]] = ()
    tables: Sequence[str] = ()
    collapsed: Sequence[tuple[str, str]] = ()


class Outline(NamedTuple):
    """The content of the report, or of a published part.

    Attributes:
        listings: the names of the CSV files in tables/ that are too long for a page.
        bundles: the directories in runs/ of all its runs, as <data set>/<bundle>.
    """

    sections: list[SectionSpec]
    listings: list[str]
    bundles: list[str]

    @property
    def tables(self) -> list[str]:
        return [
            table
            for section in self.sections
            for table in (*section.tables, *(name for _, name in section.collapsed))
        ]

    @property
    def figures(self) -> list[str]:
        return [name for section in self.sections for name, _ in section.figures]


class PartSpec(NamedTuple):
    """A part of the results that can be published on its own.

    Attributes:
        name: `all`, `studies` or `robustness`.
        omissions: descriptions of the data sets, figures and studies that it lacks.
        run_tables: the blocks of its runs.csv.
        default_blocks: if any, its claims are judged on these alone, without any study.
    """

    name: str
    outline: Outline
    omissions: list[str]
    run_tables: dict[str, dict[str, BlockSpec]]
    default_blocks: list[BlockSpec]
