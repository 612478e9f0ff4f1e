"""The layout of a trained run, and the parameters by which rules describe data and runs to steps.

Rule parameters are named tuples, because Snakemake detects changes only in builtin containers.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from paretovae._support.files import read_json

Kind = Literal["graph", "table", "text", "images"]
Output = Literal["reconstruction", "posterior", "prior", "alternative", "mixture"]
type Options = dict[str, Any]  # a data set's `prepare` or `evaluate` options

MODEL_FILE = "model.safetensors"
SNAPSHOTS_FILE = "snapshots.safetensors"
PROVENANCE_FILE = "provenance.json"
LOSSES_FILE = "losses.csv"
DIVERGED_FILE = "diverged.txt"  # replaces MODEL_FILE, and holds the error message


class Noise(NamedTuple):
    """How images are corrupted. The noise is drawn from the seed on demand, and never stored."""

    level: float  # the fraction of the pixels, or the standard deviation
    kind: Literal["salt_and_pepper", "gaussian"]
    targets: Literal["clean", "noisy"]
    seed: int


class Splits(NamedTuple):
    """A prepared data set."""

    directory: Path
    kind: Kind
    noise: Noise | None = None

    def read_info(self) -> dict[str, Any]:
        return read_json(self.directory / "info.json")


class View(NamedTuple):
    """How a trained model is evaluated: on which split, and with which of its outputs.

    Attributes:
        output: `posterior` decodes a sample of q(z|x), as a reconstruction does except on images.
        top_latents: if set, all but this many of each image's latents, the largest, are zeroed.
    """

    split: Literal["test", "validation"] = "test"
    output: Output = "reconstruction"
    top_latents: int | None = None


class VariantRuns(NamedTuple):
    """The runs of one variant of a model, one for each seed.

    Attributes:
        subdirectory: their location in the training job's output; "." if it has no other variant.
    """

    name: str
    seeds: tuple[int, ...]
    subdirectory: str


class VariantSpec(NamedTuple):
    """A variant to train. `settings` has every run setting of the config."""

    runs: VariantRuns
    settings: dict[str, Any]


@dataclass(frozen=True)
class TrainOptions:
    """How a job trains. It is no named tuple, so that changing it invalidates no result.

    Attributes:
        graph_replay: passed to `StackTraining`.
        tensorboard_directory: where to write the data set's TensorBoard events, if anywhere.
    """

    graph_replay: bool | None = None
    tensorboard_directory: Path | None = None


def get_seed_directory(directory: Path, seed: int) -> Path:
    return directory / f"seed{seed}"


def get_modality_module(kind: Kind, step: str) -> str:
    """The name of the module that has a step's code for one kind of data.

    Steps import it by name, so that a job depends on the code of its own modality alone.
    """
    modality = {"graph": "table", "images": "image"}.get(kind, kind)  # a graph gives degree rows
    return f"paretovae.replication.modalities.{modality}.{step}"
