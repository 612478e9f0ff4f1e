"""A variant: all seeds of a model on a data set, with every layer of its settings resolved."""

from dataclasses import dataclass
from typing import Any

from paretovae import registry
from paretovae.errors import InputError
from paretovae.registry import IMAGE_NETWORKS, SPARSE_NETWORKS
from paretovae.replication.config.datasets import Dataset, format_name
from paretovae.replication.config.fields import SETTING_DEFAULTS, SETTING_TYPES, Number, Settings
from paretovae.replication.config.schema import Config
from paretovae.settings import Architecture, Objective, Schedule, is_heavy_tailed

# The networks of each kind of data. The first is the default.
NETWORKS = {
    "graph": ("dense",),
    "table": ("dense",),
    "text": SPARSE_NETWORKS,
    "images": IMAGE_NETWORKS,
}


@dataclass(frozen=True)
class Variant:
    """All seeds of a model on a data set.

    Attributes:
        name: the model's name, with `changes`. Equal runs have one name, and are trained once.
        tuned_by: the study whose search chooses its weight, if any.
        changes: the settings that a study changes.
        overrides: the settings that come from the config's top level or the command line.
    """

    dataset: Dataset
    model: str
    name: str
    settings: Settings
    tuned_by: str | None
    changes: Settings
    overrides: Settings

    @property
    def key(self) -> tuple[str, str]:
        return self.dataset.name, self.name

    @property
    def seeds(self) -> tuple[int, ...]:
        return tuple(self.settings["seeds"])

    @property
    def is_default(self) -> bool:
        """Whether it is an unchanged model of the config, on an unchanged data set."""
        return self.name == self.model and not self.dataset.changes

    def validate_settings(self) -> None:
        """Check the ranges of the settings, and constraints between them such as ν > p."""
        image_size = self.dataset.prepare_options.get("size", 1)
        try:
            if reason := _get_network_error(self.settings["network"], self.dataset.kind):
                raise InputError(reason)
            Objective.from_mapping(self.settings)
            Architecture.from_mapping({**self.settings, "shape": (image_size, image_size)})
            Schedule.from_mapping(self.settings)
        except InputError as error:
            raise InputError(f"the model {self.name} on {self.dataset.name}: {error}") from error


def get_layers(config: Config, dataset: Dataset, model: str) -> dict[str, Settings]:
    """The settings that each key of the config gives this model. Later layers take precedence."""
    kind_key, dataset_key = f"kinds.{dataset.kind}", f"datasets.{dataset.base_name}"
    layers = {
        "settings": config.settings,
        f"{kind_key}.settings": dataset.kind_config.settings,
        f"{dataset_key}.settings": dataset.config.settings,
        f"models.{model}.settings": config.models[model].settings,
        f"{kind_key}.models.{model}": dataset.kind_config.models.get(model, {}),
        f"{dataset_key}.models.{model}": dataset.config.models.get(model, {}),
    }
    # The built-in networks' recipe does not suit others. A plug-in's defaults go before the layer
    # that names it, so that the settings beside its name win, but never before the kind's.
    items = list(layers.items())
    index = max((i for i, (_, layer) in enumerate(items) if "network" in layer), default=0)
    if _is_plugin(items[index][1].get("network")):
        defaults = dataset.kind_config.plugin_settings
        items.insert(max(index, 2), (f"{kind_key}.plugin_settings", defaults))
    return dict(items)


def resolve_variant(
    config: Config,
    dataset: Dataset,
    model: str,
    study_settings: Settings | None = None,
    row_settings: Settings | None = None,
    tuned_by: str | None = None,
) -> Variant:
    """Apply the config's layers, `study_settings`, the overrides and `row_settings`, in that order.

    `row_settings` take precedence over the overrides, since they distinguish a study's rows.
    """
    study_settings, row_settings = study_settings or {}, row_settings or {}
    base_settings = _apply_layers(
        {**SETTING_DEFAULTS, "network": NETWORKS[dataset.kind][0]},
        *get_layers(config, dataset, model).values(),
    )

    def select_overrides(settings: Settings) -> dict[str, Any]:
        return {
            key: value
            for key, value in config.overrides.items()
            if not get_unused_reason(key, value, dataset.kind, settings)
        }

    def apply_to_base(*layers: Settings) -> dict[str, Any]:
        """As in `get_layers`, a layer that selects a plug-in network brings its defaults."""
        settings = _apply_layers(base_settings, *layers)
        if _is_plugin(settings["network"]) and not _is_plugin(base_settings["network"]):
            return _apply_layers(base_settings, dataset.kind_config.plugin_settings, *layers)
        return settings

    defaults = apply_to_base(select_overrides(base_settings | config.overrides))
    overrides = select_overrides(
        {**base_settings, **study_settings, **config.overrides, **row_settings}
    )
    settings = apply_to_base(study_settings, overrides, row_settings)
    changes = {key: value for key, value in settings.items() if defaults.get(key) != value}
    if settings["regulariser"] == "none":
        tuned_by = None
    name = format_name(model, {**changes, "choice": tuned_by} if tuned_by else changes)

    # Only default variants have a convergence curve, which has at most one point for each step.
    has_curve = (name == model and not dataset.changes) or "snapshots" in changes
    settings["snapshots"] = min(settings["snapshots"], settings["steps"]) if has_curve else 0
    fixed_keys = {*row_settings, "weight"} if tuned_by else row_settings
    overrides = {key: value for key, value in overrides.items() if key not in fixed_keys}
    return Variant(
        dataset, model, name, _normalize_settings(settings), tuned_by, changes, overrides
    )


def get_unused_reason(setting: str, value: Any, kind: str, settings: Settings) -> str | None:
    """Return why a run with this `kind` and these `settings` ignores `setting`, or else None."""
    regulariser = settings["regulariser"]
    if setting in ("hidden", "batch_norm", "zero_readout") and _is_plugin(settings.get("network")):
        return "a plug-in network defines its own layers"
    if setting == "nu" and not is_heavy_tailed(regulariser):
        return "only the γ-loss has a ν"
    if setting in ("weight", "ramp") and regulariser == "none":
        return "a plain autoencoder has no regulariser"
    if setting == "kernel_rate" and kind != "images":
        return "it is for images"
    if setting == "zero_readout" and kind != "text":
        return "it is for text"
    if setting == "network":
        return _get_network_error(value, kind)
    has_rows = kind in ("graph", "table")
    if setting == "batch_norm" and not has_rows:
        return "it is for graphs and tables"
    if setting == "snapshots" and not has_rows:
        return "only graphs and tables have a convergence curve"
    return None


def _apply_layers(*layers: Settings) -> dict[str, Any]:
    """Later layers win. `epochs` replaces `steps`, so a later `steps` resets it."""
    settings: dict[str, Any] = {}
    for layer in layers:
        settings |= {"epochs": None, **layer} if "steps" in layer else layer
    return settings


def _is_plugin(network: str | None) -> bool:
    return network in registry.NETWORKS.options and network not in registry.NETWORKS.builtin_names


def _get_network_error(network: str, kind: str) -> str | None:
    registry.NETWORKS.require_name(network)
    if network in NETWORKS[kind] or _is_plugin(network):
        return None
    return f"the network of the kind {kind} must be {' or '.join(NETWORKS[kind])}, got {network}"


def _normalize_settings(settings: Settings) -> dict[str, Any]:
    """Fix the order of the keys, and make 1 and 1.0 equal: Snakemake compares their text."""
    normalized = {
        key: float(settings[key]) if hint is Number else settings[key]
        for key, hint in SETTING_TYPES.items()
    }
    return normalized | {"ramp": list(map(float, settings["ramp"]))}
