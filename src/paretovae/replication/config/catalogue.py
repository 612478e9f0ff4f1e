"""Everything that a config defines, by name: data sets, variants, tables, designs and figures."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from paretovae.errors import InputError
from paretovae.replication.config.comparisons import (
    Comparison,
    format_recheck_name,
    resolve_comparison,
    resolve_recheck,
)
from paretovae.replication.config.datasets import Dataset
from paretovae.replication.config.designs import Design, resolve_design
from paretovae.replication.config.loader import require_known_names
from paretovae.replication.config.plugins import declare_plugins
from paretovae.replication.config.schema import ClusterRule, Config, TableConfig
from paretovae.replication.config.study_schema import StudyConfig
from paretovae.replication.config.validation import validate_comparison
from paretovae.replication.config.variants import Variant, resolve_variant
from paretovae.replication.datasets.download import get_data_directory
from paretovae.replication.report.metrics import (
    LATENT_STATISTICS,
    METRICS,
    PROPOSED_MODEL,
    RANKING_CLAIMS,
    get_plugin_metrics,
)

# For each kind of data: its notebooks, and the name of each one's figure.
DATASET_FIGURES = {
    "graph": {"hexbin": "{}_hexbin", "convergence": "{}_convergence", "losses": "losses_{}"},
    "table": {"survival": "{}_survival", "convergence": "{}_convergence", "losses": "losses_{}"},
    "text": {"losses": "losses_{}"},
    "images": {"denoising": "denoising_{}", "losses": "losses_{}", "samples": "samples_{}"},
}
LATENTS_TABLE = "latents"
ILLUSTRATIONS = ("sympareto_scatter", "sympareto_ccdf", "gamma_flat")
LEADS_FIGURE = "leads"
FINDINGS_TABLE = "study_findings"
PROTOCOL_LISTINGS = ("protocols", "protocol_verdicts")
ROBUSTNESS_TABLES = ("robustness", "robustness_choices", "robustness_findings")
# The controls, and the columns of robustness_choices.csv, which has one for each model too.
RESERVED_MODELS = re.compile(
    r"controls|noisy_input|mean_image|median_filter|fill|real_sample|test_rows|mean_document"
    r"|pca_\d+|lead|lead_without_ae|claim|dataset|metric|unit|choice|from|to"
)


class Figure(NamedTuple):
    """A notebook, and what it draws: a data set, a study, a design, or none of these."""

    notebook: str
    dataset: Dataset | None = None
    study: Comparison | None = None
    design: Design | None = None


class Catalogue:
    """The resolved config.

    Attributes:
        plugins: by kind and name.
        metrics: the built-in and the plug-in columns, by name.
        skipped: the names under `skip`, and the data sets that are missing or absent.
        used_datasets: those that `all` covers.
        default_variants: each model on each data set, by the names of both.
        comparisons: the `tables` and the `studies`, by the names of their files.
        designs: the protocols of each used data set that has any.
        claims_table: the name of the table of verdicts.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self.plugins = declare_plugins(config.plugins)
        self.metrics = METRICS | get_plugin_metrics()
        self._validate_names()
        self.datasets = {
            name: Dataset(name, entry, config.kinds[entry.kind])
            for name, entry in config.datasets.items()
        }
        for dataset in self.datasets.values():
            dataset.validate_config()
        absent_datasets = [
            name for name, dataset in self.datasets.items() if self._is_absent(dataset)
        ]
        self.skipped = [*config.skip, *config.missing, *absent_datasets]
        self.used_datasets = [self.datasets[key] for key in config.use if key not in self.skipped]
        self.default_variants = {
            (name, model): resolve_variant(config, dataset, model)
            for name, dataset in self.datasets.items()
            for model in config.models
        }
        self.tables = self._resolve_tables()
        self.studies = self._resolve_studies()
        self.studies |= self._resolve_rechecks()
        self.comparisons = self.tables | self.studies
        self.designs = self._resolve_designs()
        self.figures = self._resolve_figures()
        # Insurance data is often called claims, so a user's table keeps that name.
        self.claims_table = "paper_claims" if "claims" in self.tables else "claims"
        _require_unused_names(
            self.comparisons, ["runs", *PROTOCOL_LISTINGS, *self.robustness_tables]
        )

        # An override need only be valid for the requested targets, so their rules validate it.
        if not config.overrides:
            for variant in self.default_variants.values():
                variant.validate_settings()
            for comparison in self.comparisons.values():
                self.validate_comparison(comparison)

    def validate_comparison(self, comparison: Comparison) -> None:
        choice = comparison.config.choose
        validate_comparison(comparison, self.studies[choice.among] if choice else None)

    @property
    def is_demo(self) -> bool:
        return not self.config.missing and all(
            dataset.is_generated for dataset in self.used_datasets
        )

    @property
    def datasets_with_claims(self) -> list[Dataset]:
        return [dataset for dataset in self.used_datasets if dataset.config.claims]

    @property
    def used_variants(self) -> list[Variant]:
        return [
            variant
            for dataset in self.used_datasets
            for variant in self.get_compared_variants(dataset)
        ]

    @property
    def used_tables(self) -> list[str]:
        used = {dataset.name for dataset in self.used_datasets}
        return [name for name, table in self.tables.items() if table.base_datasets <= used]

    @property
    def used_studies(self) -> list[str]:
        """The studies on used data sets, or on generated data sets."""
        if "studies" in self.skipped:
            return []
        available = {dataset.name for dataset in self.used_datasets}
        available |= {name for name, dataset in self.datasets.items() if dataset.is_generated}
        return [name for name, study in self.studies.items() if study.base_datasets <= available]

    @property
    def reported_tables(self) -> list[str]:
        """The used tables, without a data set's own table if another one contains it."""
        config = self.config
        configured_tables = [name for name in self.used_tables if name in config.tables]
        covered_datasets = {
            dataset
            for name in configured_tables
            if config.tables[name].models in (None, config.compare)
            and not config.tables[name].metrics
            for dataset in self.tables[name].base_datasets
        }
        return [
            dataset.table_name
            for dataset in self.used_datasets
            if dataset.name not in covered_datasets
        ] + configured_tables

    @property
    def robustness_tables(self) -> list[str]:
        return [*ROBUSTNESS_TABLES, *(f"robustness_{name}" for name in self.designs)]

    @property
    def used_figures(self) -> list[str]:
        """In the order of `use`, so that the order of the config's keys changes no page."""
        names = [
            name
            for dataset in self.used_datasets
            for name, figure in self.figures.items()
            if figure.dataset == dataset and not figure.design
        ]
        return [*ILLUSTRATIONS, *names]

    @property
    def design_figures(self) -> list[str]:
        return [name for name, figure in self.figures.items() if figure.design]

    def get_compared_variants(self, dataset: Dataset) -> list[Variant]:
        """The models of a data set's own table and figures."""
        return [self.default_variants[dataset.name, model] for model in self.config.compare]

    def get_resource(self, rule: ClusterRule, dataset: Dataset, name: str) -> int:
        """Return the first attempt's request for the resource `name`, or the rule's default."""
        requests = (dataset.config.resources.get(rule), self.config.resources[rule])
        return next(filter(None, (getattr(request, name, None) for request in requests)))

    def format_recipe(self, variants: Sequence[Variant]) -> str:
        """The recipe's name, with the overrides that these variants have."""
        overrides = {key: value for variant in variants for key, value in variant.overrides.items()}
        override_text = ", ".join(f"{key} = {value}" for key, value in sorted(overrides.items()))
        return f"{self.config.recipe} ({override_text})" if override_text else self.config.recipe

    def format_missing_notice(self, datasets: Iterable[str]) -> str:
        """Return a notice that lists the missing `datasets`, or "" if none is missing."""
        missing = self.config.missing
        sentences = [
            f"{self.datasets[name].label} is missing, since its data could not be fetched:"
            f" put {' and '.join(missing[name])} in {get_data_directory() / name}/."
            for name in dict.fromkeys(datasets)
            if name in missing
        ]
        hint = (
            "Then run the same command again."
            f" The logs in {self.config.results}/logs/download/ have the URLs and the errors."
        )
        return " ".join([*sentences, hint]) if sentences else ""

    def _is_absent(self, dataset: Dataset) -> bool:
        """A data set without URLs is used only if it is in `use` and its files exist."""
        if dataset.local_files and dataset.name not in self.config.use:
            return True
        directories = (get_data_directory(), Path(self.config.results) / "data")
        return not all(
            any((directory / dataset.name / name).is_file() for directory in directories)
            for name in dataset.local_files
        )

    def _validate_names(self) -> None:
        config = self.config
        require_known_names("skip", config.skip, [*config.datasets, "studies", "robustness"])
        require_known_names("robustness", config.robustness, config.datasets)
        require_known_names("use", config.use, config.datasets)
        require_known_names("compare", config.compare, config.models)
        for name in filter(RESERVED_MODELS.fullmatch, config.models):
            raise InputError(f"models must not have the reserved name {name}")
        for group, entries in (("kinds", config.kinds), ("datasets", config.datasets)):
            for name, entry in entries.items():
                require_known_names(f"{group}.{name}.models", entry.models, config.models)

    def _resolve_tables(self) -> dict[str, Comparison]:
        def resolve_table(key: str, table: TableConfig, skipped: Sequence[str]) -> Comparison:
            entry = table.model_dump(exclude={"metrics"})
            study = StudyConfig.model_validate({"question": "", "columns": table.metrics, **entry})
            return resolve_comparison(self.config, self.datasets, key, study, skipped)

        # A data set's own table can be requested by name, even when the data set is skipped.
        tables = {
            dataset.table_name: resolve_table("tables", TableConfig(datasets=[name]), [])
            for name, dataset in sorted(self.datasets.items())
        }
        for name, entry in sorted(self.config.tables.items()):
            if name in tables and set(entry.datasets) != tables[name].base_datasets:
                raise InputError(f"tables.{name} has the name of a data set's own table")
            if (table := resolve_table(f"tables.{name}", entry, self.skipped)).blocks:
                tables[name] = table

        # The only table with several kinds of data: its columns are the same for all.
        _require_unused_names(tables, [LATENTS_TABLE])
        if own_tables := [tables[dataset.table_name] for dataset in self.used_datasets]:
            datasets = [dataset.name for dataset in self.used_datasets]
            columns = [metric.name for metric in LATENT_STATISTICS]
            fields = {"question": "", "datasets": datasets, "columns": columns}
            config = StudyConfig.model_validate(fields)
            blocks = [table.blocks[0] for table in own_tables]
            tables[LATENTS_TABLE] = replace(own_tables[0], config=config, blocks=blocks)
        return tables

    def _resolve_studies(self) -> dict[str, Comparison]:
        _require_unused_names(self.tables, [*self.config.studies, FINDINGS_TABLE])
        studies = {
            name: resolve_comparison(
                self.config, self.datasets, f"studies.{name}", entry, self.skipped
            )
            for name, entry in self.config.studies.items()
        }

        def is_runnable(study: Comparison) -> bool:
            if choice := study.config.choose:
                require_known_names(f"{study.key}.choose.among", [choice.among], studies)
                return bool(study.blocks and studies[choice.among].blocks)
            return bool(study.blocks)

        return {name: study for name, study in studies.items() if is_runnable(study)}

    def _resolve_rechecks(self) -> dict[str, Comparison]:
        if not self.config.recheck_seeds:
            return {}
        verdict_tables = {
            dataset.table_name: self.tables[dataset.table_name]
            for dataset in self.datasets_with_claims
        }
        verdict_tables |= {
            name: study for name, study in self.studies.items() if study.config.verdicts
        }
        tables_by_recheck = {
            format_recheck_name(name): table for name, table in verdict_tables.items()
        }
        _require_unused_names(self.tables | self.studies, tables_by_recheck)
        return {
            name: resolve_recheck(self.config, self.datasets, name, table, self.skipped)
            for name, table in tables_by_recheck.items()
        }

    def _resolve_designs(self) -> dict[str, Design]:
        compared_models = self.config.compare
        if (
            "robustness" in self.skipped
            or PROPOSED_MODEL not in compared_models
            or len(compared_models) < 2
        ):
            return {}
        return {
            dataset.name: resolve_design(self.config, dataset)
            for dataset in self.datasets_with_claims
            if dataset.name in self.config.robustness
        }

    def _resolve_figures(self) -> dict[str, Figure]:
        figures = {name: Figure(name) for name in (*ILLUSTRATIONS, LEADS_FIGURE)}
        for name, design in self.designs.items():
            if RANKING_CLAIMS.keys() & design.dataset.config.claims:
                figures[f"robustness_{name}"] = Figure("robustness", design=design)
            if design.dataset.kind == "images" and design.repeated.blocks:
                figures[f"{name}_collapse"] = Figure("denoising", design.dataset, design=design)
        for name, dataset in self.datasets.items():
            for notebook, pattern in DATASET_FIGURES[dataset.kind].items():
                figures[pattern.format(name)] = Figure(notebook, dataset)
            figures[f"latents_{name}"] = Figure("latents", dataset)
        for name, study in self.studies.items():
            if study.config.figure:
                figures[name] = Figure(f"study_{study.config.figure}", study=study)
        return figures


def _require_unused_names(names: Iterable[str], reserved_names: Iterable[str]) -> None:
    """Reject name conflicts, since tables and studies share one output directory."""
    if conflicts := set(names) & set(reserved_names):
        raise InputError(
            f"{min(conflicts)} is the name of another table. Table names must be unique"
        )
