"""A comparison: an entry under `tables` or `studies`, resolved into its rows."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product

from paretovae.errors import InputError
from paretovae.replication.config.datasets import Dataset, format_name
from paretovae.replication.config.fields import Settings
from paretovae.replication.config.loader import require_known_names
from paretovae.replication.config.schema import Config
from paretovae.replication.config.study_schema import RowGroup, StudyConfig
from paretovae.replication.config.variants import Variant, resolve_variant
from paretovae.replication.report.metrics import (
    PLAIN_AUTOENCODER,
    format_settings,
    get_default_metrics,
    get_valid_metrics,
)
from paretovae.replication.runs import Kind, View


@dataclass(frozen=True)
class Row:
    """A variant in one view. `group` is its entry under `rows`, and `varied` its swept values.

    `is_default_trial` marks a row that `with_default` added to a search.
    """

    variant: Variant
    view: View
    model_label: str
    group: RowGroup
    varied: Settings
    is_default_trial: bool = False

    @property
    def name(self) -> str:
        return format_view_name(self.variant.name, self.view)

    @property
    def label(self) -> str:
        return _join_labels(self.model_label, self.group.note, *format_settings(self.varied))

    @property
    def trial_settings(self) -> Settings:
        """The settings that a tuned model takes from this row, if its search chooses it."""
        settings = self.variant.settings
        if not self.is_default_trial:
            return {"weight": settings["weight"]}
        recipe = {key: settings[key] for key in settings if key not in ("seeds", "snapshots")}
        return recipe | {"is_default_recipe": True}


@dataclass(frozen=True)
class Block:
    """A comparison's rows on one data set."""

    dataset: Dataset
    label: str
    rows: list[Row]


@dataclass(frozen=True)
class Comparison:
    """What one table compares. `key` locates its `config`, for error messages.

    A recheck repeats a table with verdicts with other seeds.
    """

    key: str
    config: StudyConfig
    kind: Kind
    blocks: list[Block]
    is_recheck: bool = False

    @property
    def rows(self) -> list[Row]:
        return [row for block in self.blocks for row in block.rows]

    @property
    def base_datasets(self) -> set[str]:
        return {block.dataset.base_name for block in self.blocks}

    @property
    def is_search(self) -> bool:
        return all(row.view.split == "validation" for row in self.rows)

    @property
    def columns(self) -> list[str]:
        return self.config.columns or get_default_metrics(self.kind)

    @property
    def finding_metrics(self) -> list[str]:
        return self.config.finding.metrics if self.config.finding else []

    @property
    def choice_metrics(self) -> list[str]:
        """The metrics that the study `choose.among` must compute."""
        if not (choice := self.config.choose):
            return []
        return [choice.metric, "rate"] if choice.most_rate else [choice.metric]


def format_view_name(name: str, view: View) -> str:
    changes = {key: value for key, value in view._asdict().items() if value != getattr(View(), key)}
    return format_name(name, changes)


def format_recheck_name(table: str) -> str:
    return f"{table}_recheck"


def resolve_comparison(
    config: Config,
    datasets: Mapping[str, Dataset],
    key: str,
    study: StudyConfig,
    skipped: Collection[str] = (),
) -> Comparison:
    """Resolve `study` into one block for each of its data sets that is not in `skipped`."""
    require_known_names(f"{key}.datasets", [entry.name for entry in study.datasets], datasets)
    kinds = {datasets[entry.name].kind for entry in study.datasets}
    if len(kinds) > 1:
        raise InputError(f"{key}.datasets must all be of one kind")

    blocks = []
    for entry in study.datasets:
        if entry.name not in skipped:
            dataset = datasets[entry.name].change_options(entry.prepare)
            rows = list(_resolve_rows(config, dataset, key, study))
            if study.with_default:
                rows += _resolve_default_trials(config, rows)
            blocks.append(Block(dataset, _join_labels(dataset.label, entry.note), rows))
    comparison = Comparison(key, study, kinds.pop(), blocks)
    metrics = comparison.columns + comparison.finding_metrics + comparison.choice_metrics
    require_known_names(key, metrics, get_valid_metrics(comparison.kind))
    return comparison


def resolve_recheck(
    config: Config,
    datasets: Mapping[str, Dataset],
    name: str,
    table: Comparison,
    skipped: Collection[str],
) -> Comparison:
    """The study `name`, which runs `table` again with the config's `recheck_seeds`."""
    seeds = config.recheck_seeds
    for row in table.rows:
        if shared_seeds := set(seeds) & set(row.variant.seeds):
            raise InputError(
                f"recheck_seeds has {min(shared_seeds)}, which {row.label} already uses"
            )
    groups = [
        group.model_copy(
            update={"more_seeds": None, "settings": {**group.settings, "seeds": seeds}}
        )
        for group in table.config.rows
        # Of the controls, a claim can name only the AE.
        if not group.control or PLAIN_AUTOENCODER in (group.models or [])
    ]
    labels = " and ".join(block.label for block in table.blocks)
    study = StudyConfig(
        question=f"{labels}{', tuned,' if table.config.choose else ''} with other seeds",
        datasets=table.config.datasets,
        models=table.config.models,
        settings=table.config.settings,
        choose=table.config.choose,
        rows=groups,
    )
    recheck = resolve_comparison(config, datasets, f"studies.{name}", study, skipped)
    return replace(recheck, is_recheck=True)


def _resolve_rows(config: Config, dataset: Dataset, key: str, study: StudyConfig) -> Iterator[Row]:
    tuned_by = key.removeprefix("studies.") if study.choose else None
    for group in study.rows:
        models = group.models or study.models or config.compare
        require_known_names(f"{key}.models", models, config.models)
        sweep = dict(sorted(group.vary.items()))
        for model, values in product(models, product(*sweep.values())):
            varied = dict(zip(sweep, values, strict=True))
            study_settings, row_settings = {**study.settings}, {**group.settings, **varied}
            view = {
                name: layer.pop(name)
                for layer in (study_settings, row_settings)
                for name in View._fields
                if name in layer
            }
            arguments = (config, dataset, model, study_settings)
            variant = resolve_variant(*arguments, row_settings, tuned_by)
            if group.more_seeds:
                seeds = list(dict.fromkeys([*variant.seeds, *group.more_seeds]))
                variant = resolve_variant(*arguments, row_settings | {"seeds": seeds}, tuned_by)
            yield Row(variant, View(**view), config.models[model].label, group, varied)


def _resolve_default_trials(config: Config, trials: list[Row]) -> list[Row]:
    """Each model's default settings with its trials' seeds and view, unless it is among them."""
    names, rows = {row.variant.name for row in trials}, []
    for model, row in {row.variant.model: row for row in trials}.items():
        seeds = {"seeds": list(row.variant.seeds)}
        variant = resolve_variant(config, row.variant.dataset, model, row_settings=seeds)
        if variant.name not in names:
            group = RowGroup(note="default recipe")
            rows.append(Row(variant, row.view, row.model_label, group, {}, is_default_trial=True))
    return rows


def _join_labels(*labels: str) -> str:
    return ", ".join(filter(None, labels))
