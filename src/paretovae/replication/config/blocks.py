"""The parameters of the rules that write tables, built from the resolved config."""

from paretovae.errors import InputError
from paretovae.replication.config.bundles import Bundles
from paretovae.replication.config.catalogue import Catalogue
from paretovae.replication.config.comparisons import Block, Comparison, Row, format_recheck_name
from paretovae.replication.config.designs import Design
from paretovae.replication.config.selection import Selection
from paretovae.replication.report.specs import (
    BlockSpec,
    DesignSpec,
    ProtocolSpec,
    QuestionSpec,
    RowSpec,
)


def build_table_blocks(catalogue: Catalogue, bundles: Bundles, name: str) -> list[BlockSpec]:
    comparison = catalogue.comparisons[name]
    catalogue.validate_comparison(comparison)
    return [_build_block(catalogue, bundles, comparison, block) for block in comparison.blocks]


def build_claim_blocks(
    selection: Selection, bundles: Bundles
) -> tuple[list[BlockSpec], list[BlockSpec | None]]:
    """Return the blocks with claims, and each block's recheck, or None if it is not reported."""
    catalogue = selection.catalogue
    names = [dataset.table_name for dataset in catalogue.datasets_with_claims]
    names += [name for name in selection.studies if catalogue.studies[name].config.verdicts]
    blocks: list[BlockSpec] = []
    rechecks: list[BlockSpec | None] = []
    for name in names:
        blocks += (table_blocks := build_table_blocks(catalogue, bundles, name))
        if format_recheck_name(name) in selection.studies:
            rechecks += build_table_blocks(catalogue, bundles, format_recheck_name(name))
        else:
            rechecks += [None] * len(table_blocks)
    return blocks, rechecks


def build_questions(selection: Selection, bundles: Bundles) -> list[QuestionSpec]:
    catalogue, questions = selection.catalogue, []
    for name in selection.studies:
        study = catalogue.studies[name].config
        if finding := study.finding:
            blocks = build_table_blocks(catalogue, bundles, name)
            metrics = [catalogue.metrics[metric] for metric in finding.metrics]
            questions.append(
                QuestionSpec(name, study.question, blocks, finding.rule, metrics, finding.rate)
            )
    return questions


def build_designs(catalogue: Catalogue, bundles: Bundles) -> list[DesignSpec]:
    if not catalogue.designs:
        raise InputError("`robustness` must have an entry for a data set in `use`, with ParetoVAE")
    return [_build_design(catalogue, bundles, design) for design in catalogue.designs.values()]


def build_run_tables(selection: Selection, bundles: Bundles) -> dict[str, dict[str, BlockSpec]]:
    """The blocks of every reported table and protocol, by `table` and `dataset` of runs.csv."""
    catalogue = selection.catalogue
    names = [*catalogue.reported_tables, *selection.studies]
    tables = {
        name: {block.dataset: block for block in build_table_blocks(catalogue, bundles, name)}
        for name in names
    }
    for design in build_designs(catalogue, bundles) if selection.has_robustness else []:
        for protocol in design.protocols:
            name = f"{'repeats' if protocol.is_repeat else 'protocols'}/{protocol.name}"
            tables.setdefault(name, {})[design.dataset] = protocol.block
    return dict(sorted(tables.items()))


def _build_design(catalogue: Catalogue, bundles: Bundles, design: Design) -> DesignSpec:
    protocols = []
    for is_repeat, comparison in ((False, design.drawn), (True, design.repeated)):
        for row in comparison.rows:
            row.variant.validate_settings()
        for block in comparison.blocks:
            spec = _build_block(catalogue, bundles, comparison, block)
            spec = spec._replace(seeds=comparison.config.settings["seeds"])
            levels = list(design.get_levels(block.label).items())
            protocols.append(ProtocolSpec(block.label, levels, is_repeat, spec))
    return DesignSpec(
        dataset=design.dataset.name,
        label=design.dataset.label,
        claims=design.dataset.config.claims,
        metrics=[catalogue.metrics[name] for name in design.drawn.columns],
        choices=list(design.choices.items()),
        protocols=protocols,
    )


def _build_block(
    catalogue: Catalogue, bundles: Bundles, comparison: Comparison, block: Block
) -> BlockSpec:
    return BlockSpec(
        dataset=block.dataset.name,
        label=block.label,
        recipe=catalogue.format_recipe([row.variant for row in block.rows]),
        splits=block.dataset.splits_name,
        rows=[_build_row(bundles, row) for row in block.rows],
        has_controls=not comparison.is_search,
    )


def _build_row(bundles: Bundles, row: Row) -> RowSpec:
    variant = row.variant
    directory = f"runs/{bundles.get_bundle_name(variant)}/{bundles.get_runs(variant).subdirectory}"
    return RowSpec(
        run=row.name,
        model=variant.model,
        model_label=row.model_label,
        note=row.group.note,
        label=row.label,
        varied=dict(row.varied),
        control=row.group.control,
        isolates=row.group.isolates,
        tuned=variant.tuned_by is not None,
        directory=directory.removesuffix("/."),
        variant=variant.name,
        scoring=bundles.get_scoring_name(row),
    )
