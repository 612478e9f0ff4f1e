"""The types of the config's values. Run settings are the fields of `paretovae.settings`."""

from collections.abc import Mapping
from dataclasses import MISSING, fields
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypedDict, get_type_hints

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    create_model,
    with_config,
)

from paretovae.replication.runs import View
from paretovae.settings import Architecture, Objective, Schedule


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


def _preserve_integer(value: Any, parse: ValidatorFunctionWrapHandler) -> float:
    """Preserve integers, so that names and labels have `nu-10`, not `nu-10.0`."""
    number = parse(_reject_boolean(value))
    return int(number) if str(value).removeprefix("-").isdigit() else number


def require_unique_items(items: list[Any]) -> list[Any]:
    if len(set(items)) < len(items):
        raise ValueError("the items must be unique")
    return items


def _require_odd_number(number: int) -> int:
    if number % 2 == 0:
        raise ValueError("the value must be odd")
    return number


type Integer = Annotated[int, BeforeValidator(_reject_boolean)]
type Number = Annotated[float, WrapValidator(_preserve_integer)]
type Positive = Annotated[float, Field(gt=0), WrapValidator(_preserve_integer)]
type Fraction = Annotated[float, Field(gt=0, lt=0.5)]
type Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
type NonEmpty[T] = Annotated[list[T], Field(min_length=1)]
type Pair[T] = Annotated[list[T], Field(min_length=2, max_length=2)]
type Names = Annotated[NonEmpty[str], AfterValidator(require_unique_items)]
type Seeds = Annotated[NonEmpty[NonNegativeInt], AfterValidator(require_unique_items)]
type Settings = Mapping[str, Any]

STRICT_KEYS = ConfigDict(extra="forbid", frozen=True)
SETTINGS_CLASSES = (Objective, Architecture, Schedule)
SETTING_TYPES: dict[str, Any] = {
    name: {float: Number, int: Integer}.get(hint, hint)
    for settings_class in SETTINGS_CLASSES
    for name, hint in get_type_hints(settings_class).items()
    if name != "shape"  # the data determines it
} | {
    "latent": Integer | None,
    "ramp": Pair[Number],
    "snapshots": PositiveInt,
    "epochs": Positive | None,
    "seeds": Seeds,
}
SETTING_DEFAULTS = {"epochs": None} | {
    field.name: list(field.default) if isinstance(field.default, tuple) else field.default
    for settings_class in SETTINGS_CLASSES
    for field in fields(settings_class)
    if field.default is not MISSING
}


@with_config(extra="forbid")
class PrepareOptions(TypedDict, total=False):
    """Under `prepare`. A kind of data has the options that config/config.yaml lists for it."""

    seed: NonNegativeInt
    """The seed of the split, and of the held-out noise."""
    test_share: Fraction
    """Graphs, tables: the fraction of the rows in the test split."""
    validation_share: Fraction
    """Graphs, tables: the fraction in the validation split."""
    scaling: Literal["z_scores", "raw", "log"]
    """Graphs, tables: the units of the model and of the SWD. `log` is log(1 + value)."""
    columns: NonEmpty[str] | None
    """Tables: the columns to model; by default all numeric ones."""
    # The reader's options, which docs/files.md describes.
    header: bool | None
    separator: Literal[",", ";", "|", " ", "\t"] | None
    decimal: Literal[".", ","] | None
    sheet: int | str | None
    skip: NonNegativeInt
    totals: Literal["keep", "drop"] | None
    text: list[str] | None
    multiline: bool
    comments: bool | None
    ends: Pair[str] | None
    token: str
    """Text: the regular expression of a word."""
    min_count: PositiveInt
    """Text: rarer words are dropped."""
    format: Literal["idx", "omniglot", "cifar", "svhn", "celeba", "photos"]
    """Images: the format of the `files`."""
    size: Annotated[int, Field(ge=16, multiple_of=8)]
    """Images: the side after resizing."""
    crop: PositiveInt | None
    """Images: the side of a central crop before resizing."""
    noise: Annotated[float, Field(ge=0, le=1), WrapValidator(_preserve_integer)]
    """Images: the fraction of corrupted pixels, or the standard deviation."""
    noise_kind: Literal["salt_and_pepper", "gaussian"]
    """Images: the distribution of the noise."""
    targets: Literal["clean", "noisy"]
    """Images: the training targets."""
    validation_every: Annotated[int, Field(ge=2)]
    """Images: one in this many training images is held out."""


@with_config(extra="forbid")
class EvaluateOptions(TypedDict, total=False):
    """Under `evaluate`."""

    tail_share: Fraction
    """Graphs, tables: the fraction of the rows in the tail."""
    projections: PositiveInt
    """Graphs, tables: the directions of the SWD."""
    permutations: PositiveInt
    """The permutations of the quadratic MMD test."""
    words: PositiveInt
    """Text: the size of the head, and of the tail."""
    pca_sizes: list[PositiveInt]
    """Text: the components of each PCA control."""
    test_documents: Annotated[int, Field(ge=2)]
    """Text: the documents on each side of a two-sample test."""
    median_sides: NonEmpty[Annotated[int, Field(ge=3, le=11), AfterValidator(_require_odd_number)]]
    """Images: the candidate window sizes of the median filter."""
    control_seeds: Seeds
    """The seeds of the controls."""


def _create_layer(name: str, types: Mapping[str, Any]) -> Any:
    """A mapping that may set any of these keys, and no other."""
    return with_config(extra="forbid")(TypedDict(name, types, total=False))  # type: ignore[operator]


if TYPE_CHECKING:
    type RunSettings = Settings
    type StudySettings = Settings
    type Sweep = Settings
    type Level = Settings
    RunOverrides = BaseModel
else:
    RunSettings = _create_layer("RunSettings", SETTING_TYPES)
    StudySettings = _create_layer(
        "StudySettings", SETTING_TYPES | get_type_hints(View) | {"top_latents": Integer}
    )
    Sweep = _create_layer(
        "Sweep",
        {
            name: NonEmpty[hint]
            for name, hint in (SETTING_TYPES | {"latent": Integer, "top_latents": Integer}).items()
            if hint in (Integer, Number)
        },
    )
    Level = _create_layer(
        "Level",
        {"name": str} | SETTING_TYPES | get_type_hints(PrepareOptions, include_extras=True),
    )
    RunOverrides = create_model(
        "RunOverrides", **{name: (hint, None) for name, hint in SETTING_TYPES.items()}
    )


class Entry(BaseModel):
    model_config = STRICT_KEYS
