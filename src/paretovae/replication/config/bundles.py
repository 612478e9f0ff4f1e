"""Grouping variants into jobs. With one job per variant, start-up time dominates a sweep."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from paretovae.replication.config.catalogue import Catalogue
from paretovae.replication.config.comparisons import Comparison, Row, format_view_name
from paretovae.replication.config.datasets import Dataset, hash_text
from paretovae.replication.config.variants import Variant
from paretovae.replication.report.metrics import get_all_metrics, get_default_metrics
from paretovae.replication.runs import VariantRuns, VariantSpec, View
from paretovae.settings import is_stackable, select_shared_settings

type Key = tuple[str, str]  # a data set's name, and a name within it

MAX_RUNS = 100  # a few CPU minutes: amortizes the start-up time, and still parallelizes
# The metrics that a finding's rule reads in addition to `finding.metrics`.
IMPLIED_METRICS = {"equal_rate": ["rate"], "samples": ["swd_tail"]}


@dataclass(frozen=True)
class Bundle:
    """The variants that one job trains. They can be stacked, and the same tables use them all."""

    variants: list[Variant]

    @property
    def dataset(self) -> Dataset:
        return self.variants[0].dataset

    @cached_property
    def name(self) -> str:
        first_variant, *other_variants = self.variants
        if not other_variants:
            return first_variant.name
        digest = hash_text(" ".join(variant.name for variant in self.variants))
        return f"{first_variant.model}+bundle-{digest}"

    def get_runs(self, variant: Variant) -> VariantRuns:
        subdirectory = variant.name if len(self.variants) > 1 else "."
        return VariantRuns(variant.name, variant.seeds, subdirectory)

    def build_specs(self) -> list[VariantSpec]:
        for variant in self.variants:
            variant.validate_settings()
        return [
            VariantSpec(self.get_runs(variant), dict(variant.settings)) for variant in self.variants
        ]


class Scoring(NamedTuple):
    """The variants of a bundle that are evaluated in one view, and the metrics to compute."""

    bundle: Bundle
    view: View
    variants: list[VariantRuns]
    metrics: list[str]


class Bundles:
    """The training and the scoring jobs of a catalogue.

    Attributes:
        training: by the wildcards `dataset` and `bundle`.
        scoring: by the wildcards `dataset` and `scoring`.
        datasets: those of the config and of its studies, by the wildcard `dataset`.
        auxiliary: the keys of the bundles that are trials or protocols, and are scored only once.
        splits: a data set that uses each prepared directory, by the wildcard `splits`.
    """

    def __init__(self, catalogue: Catalogue) -> None:
        variants = dict(catalogue.default_variants)
        tables: dict[Key, set[str]] = defaultdict(set)
        metrics: dict[Key, dict[View, set[str]]] = defaultdict(lambda: defaultdict(set))
        # Default variants get all metrics, so that no study ever reruns a job of `all`.
        for key, variant in variants.items():
            metrics[key][View()].update(get_all_metrics(variant.dataset.kind))
        comparisons = dict(catalogue.comparisons)
        for name, design in catalogue.designs.items():
            comparisons |= {f"drawn/{name}": design.drawn, f"repeated/{name}": design.repeated}
        for name, comparison in comparisons.items():
            required_metrics = _get_required_metrics(catalogue, name, comparison)
            for row in comparison.rows:
                variants.setdefault(row.variant.key, row.variant)
                tables[row.variant.key].add(name)
                metrics[row.variant.key][row.view] |= required_metrics

        groups = defaultdict(list)
        for key, variant in sorted(variants.items()):
            groups[_get_group_key(variant, tables[key])].append(variant)
        bundles = [
            Bundle(subgroup) for group in groups.values() for subgroup in _split_group(group)
        ]
        self.training = {(bundle.dataset.name, bundle.name): bundle for bundle in bundles}
        self.datasets = {bundle.dataset.name: bundle.dataset for bundle in bundles}
        self.splits = {dataset.splits_name: dataset for dataset in self.datasets.values()}
        self._by_variant = {
            variant.key: bundle for bundle in bundles for variant in bundle.variants
        }

        self.scoring: dict[Key, Scoring] = {}
        for (dataset, name), bundle in self.training.items():
            for view in {view for variant in bundle.variants for view in metrics[variant.key]}:
                scored_variants = [
                    variant for variant in bundle.variants if view in metrics[variant.key]
                ]
                required_metrics = set().union(
                    *(metrics[variant.key][view] for variant in scored_variants)
                )
                scoring = Scoring(
                    bundle, view, [*map(bundle.get_runs, scored_variants)], sorted(required_metrics)
                )
                self.scoring[dataset, format_view_name(name, view)] = scoring

        auxiliary_tables = {
            name
            for name, comparison in comparisons.items()
            if comparison.is_search or name not in catalogue.comparisons
        }
        self.auxiliary = {
            key
            for key, bundle in self.training.items()
            if not (first := bundle.variants[0]).is_default
            and tables[first.key] & auxiliary_tables
            and len(metrics[first.key]) == 1
        }

    def get_control_metrics(self, dataset: Dataset) -> list[str]:
        """The controls of a graph or a table are other rows, which a plug-in would pair wrongly."""
        metrics = get_all_metrics(dataset.kind)
        if dataset.kind in ("graph", "table"):
            return metrics
        scorings = (scoring for (name, _), scoring in self.scoring.items() if name == dataset.name)
        return metrics + sorted({name for each in scorings for name in each.metrics} - {*metrics})

    def get_runs(self, variant: Variant) -> VariantRuns:
        return self._by_variant[variant.key].get_runs(variant)

    def get_bundle_name(self, variant: Variant) -> str:
        """The variant's training job, as <data set>/<bundle>."""
        return f"{variant.dataset.name}/{self._by_variant[variant.key].name}"

    def get_scoring_name(self, row: Row) -> str:
        return format_view_name(self._by_variant[row.variant.key].name, row.view)


def _get_required_metrics(catalogue: Catalogue, name: str, comparison: Comparison) -> set[str]:
    """Return the metrics that the table, finding, verdicts and dependent tuned studies read."""
    required = {*comparison.columns, *comparison.finding_metrics}
    if finding := comparison.config.finding:
        required.update(IMPLIED_METRICS.get(finding.rule, []))
    if comparison.config.verdicts or comparison.is_recheck:
        required.update(get_default_metrics(comparison.kind))
    for study in catalogue.studies.values():
        if study.config.choose and study.config.choose.among == name:
            required.update(study.choice_metrics)
    return required


def _get_group_key(variant: Variant, tables: set[str]) -> object:
    if variant.is_default or not is_stackable(variant.settings):
        return variant.key
    shared_settings = repr(select_shared_settings(variant.settings))
    return variant.dataset.name, variant.model, variant.tuned_by, frozenset(tables), shared_settings


def _split_group(variants: list[Variant], bit: int = 0) -> Iterator[list[Variant]]:
    """Split by the bits of the names' hashes, so that a new row changes only its own bundle."""
    if len(variants) > 1 and sum(len(variant.seeds) for variant in variants) > MAX_RUNS:
        partitions = defaultdict(list)
        for variant in variants:
            partitions[int(hash_text(variant.name), 16) >> bit & 1].append(variant)
        for partition in partitions.values():
            yield from _split_group(partition, bit + 1)
    else:
        yield variants
