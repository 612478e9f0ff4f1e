"""A design: an entry under `robustness`, resolved into a balanced sample of its protocols."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import combinations, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paretovae.errors import InputError
from paretovae.replication.config.comparisons import Block, Comparison, Row
from paretovae.replication.config.datasets import Dataset
from paretovae.replication.config.fields import SETTING_TYPES, Settings
from paretovae.replication.config.loader import require_known_names
from paretovae.replication.config.schema import Config
from paretovae.replication.config.study_schema import (
    DesignConfig,
    RowGroup,
    StudyConfig,
    StudyDataset,
    format_level,
)
from paretovae.replication.config.variants import Variant, get_unused_reason, resolve_variant
from paretovae.replication.report.metrics import (
    CLAIM_METRICS,
    get_default_metrics,
    get_valid_metrics,
)
from paretovae.replication.runs import View

type Protocol = tuple[int, ...]  # for each choice, the index of its level

DEFAULT_PROTOCOL = "default"
MAX_COMBINATIONS = 100_000
EXCHANGE_PASSES = 3
RESERVED_COLUMNS = {"dataset", "protocol", "model", "repeat", "seeds", "recipe", "run", "folder"}


@dataclass(frozen=True)
class Design:
    """The protocols of one data set.

    Attributes:
        choices: the names of each choice's levels, the default first.
        protocols: by name.
        drawn: all models under the drawn protocols. Each is a block, labelled with its name.
        repeated: the same for the protocols that are run again with new seeds.
    """

    dataset: Dataset
    choices: Mapping[str, list[str]]
    protocols: Mapping[str, Protocol]
    drawn: Comparison
    repeated: Comparison

    def get_levels(self, protocol: str) -> dict[str, str]:
        indices = zip(self.choices.items(), self.protocols[protocol], strict=True)
        return {choice: names[index] for (choice, names), index in indices}


def resolve_design(config: Config, dataset: Dataset) -> Design:
    key, design = f"robustness.{dataset.name}", config.robustness[dataset.name]
    _validate_design(key, design, dataset)
    names = {
        choice: [level["name"] for level in levels] for choice, levels in design.choices.items()
    }
    drawn, repeated = _draw_protocols(key, design, names)
    seeds = config.overrides.get("seeds", design.seeds)
    repeat_seeds = design.repeat.seeds if design.repeat else seeds
    if design.repeat and (shared_seeds := set(seeds) & set(repeat_seeds)):
        raise InputError(f"{key}.repeat requires new seeds, got {min(shared_seeds)}")

    def resolve_protocols(protocols: Mapping[str, Protocol], seeds: list[int]) -> Comparison:
        blocks = []
        for name, protocol in protocols.items():
            values: dict[str, Any] = {}
            for levels, index in zip(design.choices.values(), protocol, strict=True):
                values |= levels[index]
            blocks.append(_resolve_block(config, dataset, name, values, seeds))
        study = StudyConfig(
            question="",
            datasets=[StudyDataset(name=dataset.name)],
            columns=design.columns,
            settings={"seeds": seeds},
        )
        return Comparison(key, study, dataset.kind, blocks)

    comparisons = resolve_protocols(drawn, seeds), resolve_protocols(repeated, repeat_seeds)
    return Design(dataset, names, drawn | repeated, *comparisons)


@cache
def draw_balanced_protocols(
    sizes: tuple[int, ...], count: int, fixed: tuple[Protocol, ...]
) -> list[Protocol]:
    """Draw `count` protocols, the `fixed` ones first. `sizes` are the choices' numbers of levels.

    Each pair of choices has a contingency table of its levels. The sum over all tables of
    cells × Σ count² is minimal when each table is uniform. Protocols are added, and then
    exchanged, greedily minimizing that sum. All sums are integers and ties are broken by a hash,
    so every machine draws the same protocols.
    """
    free_protocols = [protocol for protocol in product(*map(range, sizes)) if protocol not in fixed]
    if count >= math.prod(sizes) or len(sizes) == 1:
        return [*fixed, *free_protocols][: max(count, len(fixed))]
    candidates = [
        *fixed,
        *sorted(free_protocols, key=lambda protocol: hashlib.sha256(bytes(protocol)).digest()),
    ]

    # For each pair of choices: each protocol's cell in their table, and the table's size.
    pairs, levels = list(combinations(range(len(sizes)), 2)), np.array(candidates)
    cells = np.array([levels[:, a] * sizes[b] + levels[:, b] for a, b in pairs], np.int8)
    weights = np.array([sizes[a] * sizes[b] for a, b in pairs], np.float32)

    def compute_overlap(index: int) -> NDArray[np.float32]:
        return weights @ (cells == cells[:, index, None])

    costs, selected = np.zeros(len(candidates)), list(range(len(fixed)))
    for index in selected:
        costs += compute_overlap(index)
    for position in list(range(len(fixed), count)) * (1 + EXCHANGE_PASSES):
        if position < len(selected):
            costs -= compute_overlap(selected.pop(position))
        candidate_costs = costs.copy()
        candidate_costs[selected] = np.inf
        selected.insert(position, int(candidate_costs.argmin()))
        costs += compute_overlap(selected[position])
    return [*fixed, *sorted(candidates[index] for index in selected[len(fixed) :])]


def _validate_design(key: str, design: DesignConfig, dataset: Dataset) -> None:
    columns = design.columns or get_default_metrics(dataset.kind)
    require_known_names(f"{key}.columns", columns, get_valid_metrics(dataset.kind))
    for claim in dataset.config.claims:
        if CLAIM_METRICS[claim] not in columns:
            raise InputError(f"{key}.columns requires {CLAIM_METRICS[claim]}, to evaluate {claim}")
    if math.prod(map(len, design.choices.values())) > MAX_COMBINATIONS:
        raise InputError(f"{key}.choices give more than {MAX_COMBINATIONS:,} combinations")
    if DEFAULT_PROTOCOL in design.always:
        raise InputError(f"{key}.always must not have the reserved name {DEFAULT_PROTOCOL}")
    for choice, levels in design.choices.items():
        choice_key = f"{key}.choices.{choice}"
        if choice in RESERVED_COLUMNS:
            raise InputError(f"{choice_key} has a reserved column name")
        if not all("name" in level for level in levels):
            raise InputError(f"{choice_key} has a level without a name")
        if len({level["name"] for level in levels}) < len(levels):
            raise InputError(f"{choice_key} has duplicate level names")
        for level in levels:
            require_known_names(
                choice_key, level, ["name", *SETTING_TYPES, *dataset.prepare_options]
            )
            if "seeds" in level:
                raise InputError(f"{choice_key} must not set seeds: all protocols share them")
            for setting, value in level.items():
                if reason := get_unused_reason(
                    setting, value, dataset.kind, {"regulariser": "bound"}
                ):
                    raise InputError(f"{choice_key} changes {setting} to no effect: {reason}")


def _draw_protocols(
    key: str, design: DesignConfig, names: Mapping[str, list[str]]
) -> tuple[dict[str, Protocol], dict[str, Protocol]]:
    """The drawn and the repeated protocols. One without a name is named by its indices: `p0120`."""
    name_by_protocol: dict[Protocol, str] = {}
    for name, levels in {DEFAULT_PROTOCOL: {}, **design.always}.items():
        name_by_protocol.setdefault(_parse_protocol(f"{key}.always.{name}", levels, names), name)

    def name_protocols(protocols: Iterable[Protocol]) -> dict[str, Protocol]:
        return {
            name_by_protocol.get(protocol) or f"p{''.join(map(str, protocol))}": protocol
            for protocol in protocols
        }

    sizes = tuple(map(len, names.values()))
    drawn = draw_balanced_protocols(
        sizes, design.count or math.prod(sizes), tuple(name_by_protocol)
    )
    repeats = design.repeat.protocols if design.repeat else []
    repeated = [_parse_protocol(f"{key}.repeat", levels, names) for levels in repeats]
    return name_protocols(drawn), name_protocols(repeated)


def _parse_protocol(key: str, levels: Settings, names: Mapping[str, list[str]]) -> Protocol:
    """A choice that `levels` omits has its first level."""
    require_known_names(key, levels, names)
    indices = dict.fromkeys(names, 0)
    for choice, level in levels.items():
        name = level if level in names[choice] else format_level(level)
        require_known_names(f"{key}.{choice}", [name], names[choice])
        indices[choice] = names[choice].index(name)
    return tuple(indices.values())


def _resolve_block(
    config: Config, dataset: Dataset, name: str, values: Settings, seeds: list[int]
) -> Block:
    """`values` are the settings and the `prepare` options of a protocol's levels."""
    settings = {key: value for key, value in values.items() if key in SETTING_TYPES}
    options = {key: value for key, value in values.items() if key in dataset.prepare_options}
    dataset, group = dataset.change_options(options), RowGroup()
    rows = []
    for model in config.compare:
        variant = _resolve_shared_variant(config, dataset, model, settings, seeds)
        rows.append(Row(variant, View(), config.models[model].label, group, varied={}))
    return Block(dataset, name, rows)


def _resolve_shared_variant(
    config: Config, dataset: Dataset, model: str, settings: Settings, seeds: list[int]
) -> Variant:
    """Omit the settings that this model ignores, so that protocols share its runs."""
    model_settings = {**config.models[model].settings, **settings}
    used_settings = {
        setting: value
        for setting, value in settings.items()
        if not get_unused_reason(setting, value, dataset.kind, model_settings)
    }
    variant = resolve_variant(config, dataset, model, row_settings=used_settings)
    if model_settings["regulariser"] == "none" and not variant.settings["weight_decay"]:
        used_settings.pop(
            "sigma", None
        )  # it only scales the loss, to which Adam and Muon are invariant
        variant = resolve_variant(config, dataset, model, row_settings=used_settings)
    if variant.is_default and set(seeds) <= set(variant.seeds):
        return variant  # `all` already includes these runs
    return resolve_variant(config, dataset, model, row_settings={**used_settings, "seeds": seeds})
