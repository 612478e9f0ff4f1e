"""What a command line selects from the catalogue, and whether the user's settings affect it."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from paretovae.errors import InputError
from paretovae.replication.config.catalogue import FINDINGS_TABLE, PROTOCOL_LISTINGS, Catalogue
from paretovae.replication.config.schema import Config
from paretovae.replication.config.variants import Variant, get_layers, get_unused_reason

SET_BY_EVERY_KIND = ("hidden", "latent", "steps", "batch_size", "learning_rate")


class Selection:
    """The targets of a command, which are rule names or paths.

    Attributes:
        studies: those that are requested, or whose tables exist already. The report has them.
        has_robustness: the same for the other protocols.
    """

    def __init__(self, catalogue: Catalogue, targets: Collection[str]) -> None:
        self.catalogue = catalogue
        self.targets = set(map(os.path.normpath, targets or ["all"]))
        self._results = Path(catalogue.config.results)
        self._tables = {self._parse_name(target, "tables") for target in self.targets}
        self._has_all_studies = "studies" in self.targets or FINDINGS_TABLE in self._tables
        self.studies = [
            name
            for name in catalogue.used_studies
            if self._has_all_studies or name in self._tables or self._has_table(name)
        ]
        robustness_files = {*PROTOCOL_LISTINGS, *catalogue.robustness_tables}
        self.has_robustness = bool(catalogue.designs) and (
            "robustness" in self.targets
            or bool(self._tables & robustness_files)
            or self._has_table("robustness")
        )

    @property
    def answered_studies(self) -> list[str]:
        return [name for name in self.studies if self.catalogue.studies[name].config.finding]

    def get_reachable_targets(self) -> list[str]:
        """The targets that can be built without the config's `missing` data sets."""
        catalogue = self.catalogue
        tables = {
            name
            for name, comparison in catalogue.comparisons.items()
            if comparison.base_datasets.isdisjoint(catalogue.config.missing)
        }
        figures = tables & catalogue.studies.keys() & catalogue.figures.keys()
        other_targets = {"all", "studies", str(self._results / "report.html")}
        tables.add("runs")
        if catalogue.datasets_with_claims:
            tables.add(catalogue.claims_table)
        if self.answered_studies:
            tables.add(FINDINGS_TABLE)
        if catalogue.designs:
            tables.update(PROTOCOL_LISTINGS, catalogue.robustness_tables)
            figures.update(catalogue.design_figures)
            other_targets.add("robustness")
        return sorted(
            target
            for target in self.targets
            if target in other_targets
            or self._parse_name(target, "tables") in tables
            or self._parse_name(target, "figures") in figures
        )

    def validate_settings(self, overlay: Mapping[str, Any]) -> list[str]:
        """Reject a setting of the user's `overlay` that has no effect on any target.

        Return a warning for each general setting that applies to only some data sets.
        """
        catalogue, config = self.catalogue, self.catalogue.config
        if config.missing:  # the run that failed to fetch those data sets has validated it
            return []
        variants = self._get_variants()
        for setting, value in config.overrides.items():
            if variants and not any(setting in variant.overrides for variant in variants):
                reason = _get_unused_reason(setting, value, variants[0]) or "every row sets it"
                raise InputError(f"{setting} has no effect on the targets: {reason}")
        unique_variants = {
            (variant.dataset.base_name, variant.model): variant for variant in variants
        }
        warnings = _check_general_settings(config, overlay, list(unique_variants.values()))
        unique_warnings = list(dict.fromkeys(warnings))
        _validate_layers(config, overlay, list(catalogue.default_variants.values()))
        return unique_warnings

    def _get_variants(self) -> list[Variant]:
        """The variants that the targets may depend on."""
        catalogue = self.catalogue
        tables = [name for name in catalogue.comparisons if name in self._tables]
        if self._has_all_studies:
            tables += catalogue.used_studies
        other_targets = {
            target for target in self.targets if self._parse_name(target, "tables") not in tables
        }
        if other_targets:
            tables += catalogue.used_tables
        variants = [row.variant for name in tables for row in catalogue.comparisons[name].rows]
        if other_targets - {"all", "studies"}:  # any other file may depend on any variant
            variants += catalogue.default_variants.values()
        return variants

    def _parse_name(self, target: str, directory: str) -> str | None:
        """The stem of a target in that directory of the results, or else None."""
        return Path(target).stem if Path(target).parent == self._results / directory else None

    def _has_table(self, name: str) -> bool:
        return (self._results / f"tables/{name}.csv").exists()


def _check_general_settings(
    config: Config, overlay: Mapping[str, Any], variants: Sequence[Variant]
) -> Iterator[str]:
    for setting in overlay.get("settings", {}):
        reasons = [
            _get_no_effect_reason(config, "settings", setting, variant) for variant in variants
        ]
        hint = f"To set it for all runs, put `{setting}` at the top level or after --config"
        if reasons and all(reasons):
            raise InputError(f"settings.{setting} has no effect: {reasons[0]}. {hint}")
        for variant, reason in zip(variants, reasons, strict=True):
            if reason and not _get_unused_reason(setting, config.settings[setting], variant):
                dataset = variant.dataset.base_name
                yield f"settings.{setting} does not apply to {dataset}: {reason}. {hint}"


def _validate_layers(
    config: Config, overlay: Mapping[str, Any], variants: Sequence[Variant]
) -> None:
    # These are rejected even if the user has written them into config/config.yaml itself.
    layers = {"settings": [name for name in config.settings if name in SET_BY_EVERY_KIND]}
    for group in ("kinds", "datasets", "models"):
        for name, entry in overlay.get(group, {}).items():
            layers[f"{group}.{name}.settings"] = entry.get("settings", [])
            for model, settings in entry.get("models", {}).items():
                layers[f"{group}.{name}.models.{model}"] = settings
    for key, settings in layers.items():
        affected_variants = [
            variant
            for variant in variants
            if key in get_layers(config, variant.dataset, variant.model)
        ]
        for setting in settings:
            reasons = [
                _get_no_effect_reason(config, key, setting, variant)
                for variant in affected_variants
            ]
            if reasons and all(reasons):
                raise InputError(f"{key}.{setting} has no effect: {reasons[0]}")


def _get_no_effect_reason(config: Config, key: str, setting: str, variant: Variant) -> str | None:
    """Return why `setting` in the layer `key` does not affect `variant`, or None if it does."""
    layers = get_layers(config, variant.dataset, variant.model)
    last_key = [name for name, settings in layers.items() if setting in settings][-1]
    if layers[last_key][setting] != layers[key][setting]:
        return f"{last_key}.{setting} overrides it"
    return _get_unused_reason(setting, layers[key][setting], variant)


def _get_unused_reason(setting: str, value: Any, variant: Variant) -> str | None:
    return get_unused_reason(setting, value, variant.dataset.kind, variant.settings)
