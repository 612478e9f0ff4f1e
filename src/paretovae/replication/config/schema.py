"""The only declaration of the config's keys, with `fields` and `study_schema`.

`make docs` generates workflow/schemas/config.schema.yaml and the tables of docs/configuration.md
from these modules.
"""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

from paretovae.replication.config.fields import (
    SETTING_TYPES,
    STRICT_KEYS,
    Entry,
    EvaluateOptions,
    Name,
    Names,
    Pair,
    PrepareOptions,
    RunOverrides,
    RunSettings,
    Settings,
    require_unique_items,
)
from paretovae.replication.config.study_schema import DesignConfig, StudyConfig
from paretovae.replication.report.metrics import CLAIM_METRICS
from paretovae.replication.runs import Kind


class ModelConfig(Entry):
    label: str
    """Its name in tables and figures."""
    settings: RunSettings
    """At least `latent_power` and `regulariser`."""

    @field_validator("settings")
    @classmethod
    def _require_objective(cls, settings: Settings) -> Settings:
        if not {"latent_power", "regulariser"} <= settings.keys():
            raise ValueError("latent_power and regulariser are required")
        return settings


class DataConfig(Entry):
    settings: RunSettings = {}
    """Run settings for all models."""
    models: dict[str, RunSettings] = {}
    """Run settings for single models."""
    prepare: PrepareOptions = {}
    """How the data is read and split."""
    evaluate: EvaluateOptions = {}
    """How it is scored."""


class KindConfig(DataConfig):
    plugin_settings: RunSettings = {}
    """The defaults of a plug-in network, in place of those that suit only built-in networks."""


class ResourceRequest(Entry):
    mem_mb: PositiveInt | None = None
    runtime: PositiveInt | None = None


type ClusterRule = Literal["prepare", "train", "reconstruct", "evaluate"]
type Resources = dict[ClusterRule, ResourceRequest]


class FileConfig(Entry):
    """A file is downloaded or generated, never both: generated data cannot replace real data."""

    name: Annotated[str, Field(pattern=r"^[^/{}.][^/{}]*$")]
    checksum: Annotated[str, Field(pattern=r"^(md5|sha256):[0-9a-f]+$")] | None = None
    url: str | list[str] = []
    generator: Literal["power_law_graph", "pareto_table", "zipf_corpus", "drawn_shapes"] | None = (
        None
    )
    size: PositiveInt | None = None
    seed: NonNegativeInt | None = None

    @model_validator(mode="after")
    def _require_one_origin(self) -> Self:
        keys = self.model_fields_set - {"name"}
        if keys not in ({"checksum"}, {"checksum", "url"}, {"generator", "size", "seed"}):
            raise ValueError(
                "a file has a checksum and optionally a url, or else generator, size and seed;"
                f" got {', '.join(sorted(keys))}"
            )
        return self

    @property
    def urls(self) -> list[str]:
        return [self.url] if isinstance(self.url, str) else self.url


class DatasetConfig(DataConfig):
    kind: Kind
    """`graph`, `table`, `text` or `images`."""
    label: str | None = None
    """Its name in tables and figures."""
    path: Annotated[str, Field(min_length=1)] | None = None
    """Your own file or directory, in place of `files`."""
    files: dict[str, FileConfig] = {}
    """By role: a `name`, a `checksum`, and one `url`, a list to try in order, or none."""
    claims: list[Literal[*CLAIM_METRICS]] = []  # type: ignore[valid-type]
    """The paper's claims to judge on it."""
    official_rows: PositiveInt | None = None
    """The size of the official training set, so that a subset is marked as one."""
    resources: Resources = {}
    """Overrides of the top-level `resources`."""


class TableConfig(Entry):
    datasets: Names
    models: Names | None = None
    metrics: Names | None = None


class IllustrationConfig(Entry):
    seed: NonNegativeInt
    nu: Annotated[float, Field(gt=1)]
    scatter_points: PositiveInt
    ccdf_nus: Annotated[list[Annotated[float, Field(gt=0)]], Field(min_length=1, max_length=4)]
    ccdf_points: PositiveInt
    locations: Pair[float]
    scales: Pair[Annotated[float, Field(gt=0)]]


class Config(RunOverrides):
    """The config of the workflow. A run setting at the top level overrides every layer."""

    model_config = STRICT_KEYS

    recipe: str
    """The name that tables and figures carry."""
    results: Annotated[str, Field(pattern=r"^[^{}]*[^{}/]$")]
    """The output directory."""
    use: Names
    """The data sets that `all` covers."""
    skip: list[str] = []
    """Data sets to omit. `studies` and `robustness` omit those from the report."""
    compare: Names
    """The models of each data set's table and figures."""
    plugins: list[str] = []
    """Python files with your own [networks, regularisers and metrics](plugins.md)."""
    settings: RunSettings
    """Default run settings."""
    models: dict[Name, ModelConfig]
    """By name: a `label`, and `settings` with at least `latent_power` and `regulariser`."""
    kinds: dict[Kind, KindConfig]
    """Defaults by kind of data: `settings`, `plugin_settings`, `models`, `prepare`, `evaluate`."""
    datasets: dict[Name, DatasetConfig]
    """The data sets, by name."""
    tables: dict[Name, TableConfig] = {}
    """Further tables, by name: `datasets`, and optionally `models` and `metrics`."""
    studies: dict[Name, StudyConfig] = {}
    """The tables of `snakemake studies`, by name."""
    recheck_seeds: Annotated[list[NonNegativeInt], AfterValidator(require_unique_items)] = []
    """The second seeds of every judged table; `[]` for none."""
    robustness: dict[str, DesignConfig] = {}
    """The design of other protocols, by data set."""
    illustrations: IllustrationConfig
    """The parameters of the three figures about the symPareto distribution."""
    resources: Resources
    """By rule: `mem_mb`, and `runtime` in minutes, for a first attempt on a cluster."""
    keep_models: bool = False
    """Whether the trials of a search and the runs of `robustness` keep their model files once they
    are scored. Changing it trains them again."""
    graph_replay: bool | None = None
    """Whether a GPU replays each training step as a CUDA graph; by default as the library does.
    Changing it retrains nothing."""
    tensorboard: bool = False
    """Whether training writes [TensorBoard events](usage.md#watching-training). Changing it
    retrains nothing."""
    jobs_per_gpu: PositiveInt | None = None
    """The jobs that [share a GPU](usage.md#gpus) and its memory; by default as many as its memory
    and the cores allow."""
    # Set by the workflow itself: for each data set that could not be fetched, its missing files.
    missing: dict[str, list[str]] = {}

    @field_validator("skip", "plugins", mode="before")
    @classmethod
    def _split_names(cls, names: Any) -> Any:
        """`--config skip=a,b` gives one string, and `skip=` gives None."""
        if isinstance(names, str | None):
            return [name.strip() for name in (names or "").split(",") if name.strip()]
        return names

    @cached_property
    def overrides(self) -> dict[str, Any]:
        """The run settings at the top level, where `--config nu=10` puts them."""
        return {key: getattr(self, key) for key in SETTING_TYPES if key in self.model_fields_set}
