"""The config's keys under `studies` and `robustness`."""

# ruff: noqa: RUF012 - pydantic copies mutable defaults

from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    PositiveInt,
    field_validator,
    model_validator,
)

from paretovae.replication.config.fields import (
    Entry,
    Level,
    Name,
    Names,
    NonEmpty,
    Positive,
    PrepareOptions,
    Seeds,
    StudySettings,
    Sweep,
)


class StudyDataset(Entry):
    name: str
    note: str = ""
    prepare: PrepareOptions = {}

    @model_validator(mode="before")
    @classmethod
    def _expand_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value


class RowGroup(Entry):
    models: Names | None = None
    """By default the study's."""
    settings: StudySettings = {}
    """Settings of these rows."""
    vary: Sweep = {}
    """Lists of values of numeric settings. Every combination is a row."""
    note: str = ""
    """An addition to the label."""
    more_seeds: Seeds | None = None
    """Seeds beyond the default ones."""
    control: bool = False
    """Whether the rows are shown without being baselines."""
    isolates: str = ""
    """The cause of the difference from the next row."""


class WeightChoice(Entry):
    among: str
    lowest: str | None = None
    highest: str | None = None
    most_rate: Positive | None = None

    @model_validator(mode="after")
    def _require_one_metric(self) -> Self:
        if (self.lowest is None) == (self.highest is None):
            raise ValueError("exactly one of lowest and highest is required")
        return self

    @property
    def metric(self) -> str:
        return self.lowest or self.highest or ""


class FindingConfig(Entry):
    rule: Literal["spread", "working", "lead", "ladder", "equal_rate", "ends", "sweep", "samples"]
    metrics: Names
    rate: Positive | None = None

    @model_validator(mode="after")
    def _require_rate(self) -> Self:
        if self.rule == "equal_rate" and self.rate is None:
            raise ValueError("the rule equal_rate requires rate")
        return self


class StudyConfig(Entry):
    question: str
    """Its heading in the report."""
    datasets: NonEmpty[StudyDataset]
    """Names, or entries with a `name`, other `prepare` options and a `note` for the label."""
    models: Names | None = None
    """By default those of `compare`."""
    settings: StudySettings = {}
    """Settings of all rows."""
    rows: NonEmpty[RowGroup] = [RowGroup()]
    """Groups of rows, with the keys of the next table."""
    choose: WeightChoice | None = None
    """Tunes each model's `weight`: `among` names the study of its trials, `lowest` or `highest`
    the metric, and on a graph `most_rate` limits the information rate in nats."""
    with_default: bool = False
    """For a search: whether each model's default settings are a trial too, if no row has them."""
    verdicts: bool = False
    """Whether the paper's claims are also judged on this tuned table."""
    columns: Names | None = None
    """The metrics to compute. All data also offers `rate_bound` and the columns of `latents.csv`,
    and graphs and tables `hill`, `q99` and `q999`."""
    finding: FindingConfig | None = None
    """The `rule` that answers the question, and its `metrics`."""
    figure: Literal["dots", "rate", "nu", "samples", "curves"] | None = None
    """The notebook `study_<figure>` that draws those metrics."""

    @model_validator(mode="after")
    def _require_dependent_keys(self) -> Self:
        if self.figure and not self.finding:
            raise ValueError("figure requires finding")
        if self.verdicts and not self.choose:
            raise ValueError("verdicts requires choose")
        return self


class RepeatConfig(Entry):
    seeds: Seeds
    protocols: list[dict[str, Any]]


class DesignConfig(Entry):
    choices: Annotated[
        dict[Name, Annotated[list[Level], Field(min_length=2, max_length=10)]], Field(min_length=1)
    ]
    """The levels of each choice, the default first. A level has a `name`, settings and `prepare`
    options, or is a plain value of the setting or option that has the choice's name."""
    seeds: Seeds
    """The seeds of every protocol."""
    count: PositiveInt | None = None
    """The number of protocols to draw; by default all combinations."""
    always: dict[Name, dict[str, Any]] = {}
    """Protocols that are always drawn, by name, each given by its levels."""
    columns: Names | None = None
    """The metrics to compute."""
    repeat: RepeatConfig | None = None
    """`protocols` to run again with new `seeds`. On images the first is the figure
    `<data set>_collapse`."""

    @field_validator("choices", mode="before")
    @classmethod
    def _expand_plain_levels(cls, choices: Any) -> Any:
        def expand_level(choice: str, level: Any) -> Any:
            is_plain = not isinstance(level, dict)
            return {"name": format_level(level), choice: level} if is_plain else level

        if not isinstance(choices, dict):
            return choices
        return {
            choice: [expand_level(choice, level) for level in levels]
            if isinstance(levels, list)
            else levels
            for choice, levels in choices.items()
        }


def format_level(value: Any) -> str:
    """The name of a plain level. It is the same for a value and for its text in `--config`."""
    text = str(value)
    with suppress(ValueError):
        return text if text.isdigit() else f"{float(text):g}"
    return {"true": "yes", "false": "no"}.get(text.lower(), text)
