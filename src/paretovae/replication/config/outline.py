"""The content of the report and of the published results: the sections, and what figures show."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from paretovae.errors import InputError
from paretovae.replication.config.blocks import build_run_tables, build_table_blocks
from paretovae.replication.config.bundles import Bundles
from paretovae.replication.config.catalogue import (
    FINDINGS_TABLE,
    ILLUSTRATIONS,
    LATENTS_TABLE,
    LEADS_FIGURE,
    PROTOCOL_LISTINGS,
    Catalogue,
    Figure,
)
from paretovae.replication.config.datasets import Dataset
from paretovae.replication.config.designs import Design
from paretovae.replication.config.selection import Selection
from paretovae.replication.config.variants import Variant
from paretovae.replication.report.metrics import RANKING_CLAIMS, format_settings
from paretovae.replication.report.specs import Outline, PartSpec, SectionSpec
from paretovae.replication.runs import View

type Captions = Mapping[str, str]  # by notebook

POSTER_NOTEBOOKS = ("hexbin", "survival", "convergence", "denoising")
VERDICTS_TEXT = (
    "Under the default protocol, each loss has the weight that its formula gives it. The AE has no"
    " prior, and can only reconstruct, so each verdict is also given among the VAEs alone."
)
TUNED_TEXT = " Tuned, every model had the same trials over that weight, on validation data."
SAMPLE_VIEWS = [View(output="alternative"), View(output="mixture")]
ROBUSTNESS_TEXT = (
    "The poster leaves many choices open. Here the same models run under each of many plausible"
    " answers. These are no random sample of what the authors did, so the fractions have no"
    " p-value. The network “lab” is a much smaller copy of t³VAE's, and says little about that one."
)


def build_outline(selection: Selection, bundles: Bundles, captions: Captions) -> Outline:
    """The report: the poster's items in its order, then the verdicts, then our additions."""
    catalogue = selection.catalogue
    sections = [
        *_build_poster_sections(catalogue, captions),
        *_build_verdict_sections(catalogue, captions, bool(selection.studies), has_figure=True),
        *_build_further_sections(catalogue, captions),
    ]
    outlines = [Outline(sections, ["runs"], _list_bundles(bundles, catalogue.used_variants))]
    if selection.studies:
        outlines.append(_build_studies_outline(selection, bundles, captions))
    if selection.has_robustness:
        outlines.append(_build_robustness_outline(catalogue, bundles, captions))
    return _merge_outlines(outlines)


def build_part(name: str, selection: Selection, bundles: Bundles, captions: Captions) -> PartSpec:
    """The part `name` of the published results, which reads no table or figure of another part."""
    catalogue, default_blocks = selection.catalogue, []
    run_tables = build_run_tables(selection, bundles)
    judged_tables = [dataset.table_name for dataset in catalogue.datasets_with_claims]
    if name == "all":
        # The figure of the leads has the studies' results if any exist, so it belongs to them.
        sections = [
            *_build_poster_sections(catalogue, captions),
            *_build_verdict_sections(catalogue, captions, has_studies=False, has_figure=False),
            *_build_further_sections(catalogue, captions),
        ]
        outline = Outline(sections, ["runs"], _list_bundles(bundles, catalogue.used_variants))
        table_names = set(catalogue.reported_tables)
        default_blocks = [
            block
            for table in judged_tables
            for block in build_table_blocks(catalogue, bundles, table)
        ]
    elif name == "studies":
        if not selection.studies:
            raise InputError("no study can be published: all are skipped")
        # Its verdicts include the default protocol, so it lists those runs too.
        sections = [*_build_verdict_sections(catalogue, captions, True, has_figure=True)]
        variants = [row.variant for table in judged_tables for row in catalogue.tables[table].rows]
        verdicts = Outline(sections, ["runs"], _list_bundles(bundles, variants))
        outline = _merge_outlines([verdicts, _build_studies_outline(selection, bundles, captions)])
        table_names = {*selection.studies, *judged_tables}
        for table in judged_tables:
            blocks = build_table_blocks(catalogue, bundles, table)
            run_tables[table] = {block.dataset: block for block in blocks}
    else:
        if not selection.has_robustness:
            raise InputError("no other protocol can be published: all are skipped")
        outline = _build_robustness_outline(catalogue, bundles, captions)
        table_names = run_tables.keys() - catalogue.comparisons.keys()
    run_tables = {table: run_tables[table] for table in sorted(table_names)}
    return PartSpec(name, outline, list_omissions(selection, [name]), run_tables, default_blocks)


def _merge_outlines(outlines: Sequence[Outline]) -> Outline:
    return Outline(
        [section for outline in outlines for section in outline.sections],
        list(dict.fromkeys(name for outline in outlines for name in outline.listings)),
        list(dict.fromkeys(name for outline in outlines for name in outline.bundles)),
    )


def _list_bundles(bundles: Bundles, variants: Iterable[Variant]) -> list[str]:
    return list(dict.fromkeys(map(bundles.get_bundle_name, variants)))


def _build_studies_outline(selection: Selection, bundles: Bundles, captions: Captions) -> Outline:
    studies = [selection.catalogue.studies[name] for name in selection.studies]
    variants = [row.variant for study in studies for row in study.rows]
    sections = list(_build_study_sections(selection, captions))
    return Outline(sections, ["runs"], _list_bundles(bundles, variants))


def _build_robustness_outline(
    catalogue: Catalogue, bundles: Bundles, captions: Captions
) -> Outline:
    designs = catalogue.designs.values()
    rows = [row for design in designs for row in (*design.drawn.rows, *design.repeated.rows)]
    return Outline(
        list(_build_robustness_sections(catalogue, captions)),
        ["runs", *PROTOCOL_LISTINGS],
        _list_bundles(bundles, (row.variant for row in rows)),
    )


def list_omissions(selection: Selection, parts: Collection[str] = ("all", "studies")) -> list[str]:
    """Return descriptions of the data sets, figures and studies that `parts` omit."""
    catalogue = selection.catalogue
    skipped = (catalogue.datasets.keys() & catalogue.skipped) - catalogue.config.missing.keys()
    datasets = [catalogue.datasets[name] for name in sorted(skipped)]
    # A data set without URLs is optional, so its absence is not reported.
    omissions = [dataset.label for dataset in datasets if not dataset.local_files]
    omissions += [
        f"the figure {name}, whose images may not be redistributed"
        for name in catalogue.used_figures
        if "all" in parts and _has_restricted_images(catalogue.figures[name])
    ]
    if "studies" in parts and selection.studies:
        studies = dict.fromkeys([*catalogue.config.studies, *catalogue.studies])
        omissions += [f"the study {name}" for name in studies if name not in selection.studies]
    return omissions


def _build_verdict_sections(
    catalogue: Catalogue, captions: Captions, has_studies: bool, has_figure: bool
) -> Iterator[SectionSpec]:
    if datasets := catalogue.datasets_with_claims:
        has_leads = has_figure and any(
            RANKING_CLAIMS.keys() & dataset.config.claims for dataset in datasets
        )
        yield SectionSpec(
            "Verdicts",
            level=2,
            text=VERDICTS_TEXT + (TUNED_TEXT if has_studies else ""),
            verdicts=catalogue.claims_table,
            figures=_build_figures(catalogue, [LEADS_FIGURE] if has_leads else [], captions),
            collapsed=[("The size of each effect, and its interval", catalogue.claims_table)],
        )


def _build_robustness_sections(catalogue: Catalogue, captions: Captions) -> Iterator[SectionSpec]:
    yield SectionSpec(
        "Under other protocols",
        level=2,
        text=ROBUSTNESS_TEXT,
        tables=["robustness", "robustness_findings"],
        collapsed=[("What each choice does to each model", "robustness_choices")],
    )
    for name, design in catalogue.designs.items():
        figures = [key for key, figure in catalogue.figures.items() if figure.design is design]
        title = "Every model's scores under those closest to the paper"
        yield SectionSpec(
            f"The protocols of {design.dataset.label}",
            level=3,
            figures=_build_figures(catalogue, figures, captions),
            collapsed=[(title, f"robustness_{name}")],
        )


def _build_poster_sections(catalogue: Catalogue, captions: Captions) -> Iterator[SectionSpec]:
    """The distribution, then each table. A data set's figures precede the first that has it."""
    figures = _build_figures(catalogue, ILLUSTRATIONS, captions)
    yield SectionSpec("The symPareto distribution", level=2, figures=figures)
    pending = {
        name: catalogue.figures[name].dataset
        for name in catalogue.used_figures
        if catalogue.figures[name].notebook in POSTER_NOTEBOOKS
    }
    for name in catalogue.reported_tables:
        table = catalogue.tables[name]
        names = [
            key
            for key, dataset in pending.items()
            if dataset and dataset.name in table.base_datasets
        ]
        pending = {key: dataset for key, dataset in pending.items() if key not in names}
        heading = ", ".join(block.label for block in table.blocks)
        figures = _build_figures(catalogue, names, captions)
        yield SectionSpec(heading, level=2, figures=figures, tables=[name])


def _build_further_sections(catalogue: Catalogue, captions: Captions) -> Iterator[SectionSpec]:
    """The latents, and the other figures of data sets that the poster has no counterpart of."""
    if names := [
        key for key in catalogue.used_figures if catalogue.figures[key].notebook == "latents"
    ]:
        figures = _build_figures(catalogue, names, captions)
        yield SectionSpec("Latents", level=2, tables=[LATENTS_TABLE], figures=figures)
    notebooks = {*POSTER_NOTEBOOKS, *ILLUSTRATIONS, "latents"}
    names = [
        key for key in catalogue.used_figures if catalogue.figures[key].notebook not in notebooks
    ]
    if figures := _build_figures(catalogue, names, captions):
        yield SectionSpec("Further figures", level=2, figures=figures)


def _build_study_sections(selection: Selection, captions: Captions) -> Iterator[SectionSpec]:
    catalogue, auxiliary = selection.catalogue, []
    yield SectionSpec("Studies", 2, tables=[FINDINGS_TABLE] if selection.answered_studies else [])
    for name in selection.studies:
        study = catalogue.studies[name]
        question = study.config.question
        if name in catalogue.figures:
            figures = _build_figures(catalogue, [name], captions)
            yield SectionSpec(question, level=3, figures=figures, collapsed=[("Its table", name)])
        elif study.is_search or study.is_recheck:
            auxiliary.append((question, name))
        else:
            yield SectionSpec(question, level=3, tables=[name])
    if auxiliary:
        yield SectionSpec("Trials, and other seeds", level=3, collapsed=auxiliary)


def _build_figures(
    catalogue: Catalogue, names: Iterable[str], captions: Captions
) -> list[tuple[str, str]]:
    return [
        (name, format_caption(catalogue.figures[name], captions))
        for name in names
        if not _has_restricted_images(catalogue.figures[name])
    ]


def list_plotted_outputs(catalogue: Catalogue, name: str) -> list[tuple[Variant, View]]:
    """The variants that a figure draws, each with its view. They are all on one data set."""
    figure = catalogue.figures[name]
    if figure.study:
        rows = [row for row in figure.study.rows if not row.group.control]
    elif figure.design:
        rows = figure.design.repeated.blocks[0].rows
    else:
        views = SAMPLE_VIEWS if figure.notebook == "samples" else [View()]
        variants = _list_default_variants(catalogue, figure)
        return [(variant, view) for view in views for variant in variants]
    return [(row.variant, row.view) for row in rows]


def build_notebook_parameters(catalogue: Catalogue, name: str) -> dict[str, Any]:
    """The papermill parameters of a figure, other than its input and output paths."""
    figure = catalogue.figures[name]
    if study := figure.study:
        return {
            "source": study.blocks[0].dataset.label,
            "datasets": [(block.dataset.name, block.label) for block in study.blocks],
            "metrics": [catalogue.metrics[name] for name in study.finding_metrics],
            "models": _list_labels(catalogue, [row.variant for row in study.rows]),
        }
    if figure.dataset:
        return _build_dataset_parameters(catalogue, figure, figure.dataset)
    if design := figure.design:
        return {
            "dataset": design.dataset.name,
            "source": design.dataset.label,
            "choices": list(design.choices.items()),
        }
    if name == LEADS_FIGURE:
        return {
            "models": [(key, model.label) for key, model in sorted(catalogue.config.models.items())]
        }
    return {"note": "generated data" if catalogue.is_demo else ""} if name in ILLUSTRATIONS else {}


def format_caption(figure: Figure, captions: Captions) -> str:
    """`captions` has the general text for each notebook."""
    text = captions[figure.notebook]
    if figure.dataset and figure.design:
        subject = f"{figure.dataset.label}, {_format_first_repeat(figure.design)}"
        return f"{subject}. {text}"
    if figure.study:
        labels = dict.fromkeys(block.dataset.label for block in figure.study.blocks)
        return f"{', '.join(labels)}. {text}"
    dataset = figure.design.dataset if figure.design else figure.dataset
    return f"{dataset.label}. {text}" if dataset else text


def _has_restricted_images(figure: Figure) -> bool:
    """CelebA's licence forbids redistributing its images, under any data set name."""
    if figure.notebook not in ("denoising", "samples") or figure.dataset is None:
        return False
    return figure.dataset.prepare_options.get("format") == "celeba"


def _list_default_variants(catalogue: Catalogue, figure: Figure) -> list[Variant]:
    """The compared models. The losses are also drawn for the models of the data set's tables."""
    assert figure.dataset is not None
    models = list(catalogue.config.compare)
    if figure.notebook == "losses":
        rows = [row for name in catalogue.used_tables for row in catalogue.tables[name].rows]
        variants = [row.variant for row in rows if row.variant.dataset.name == figure.dataset.name]
        models += [variant.model for variant in variants if variant.is_default]
    return [catalogue.default_variants[figure.dataset.name, name] for name in dict.fromkeys(models)]


def _list_labels(catalogue: Catalogue, variants: Iterable[Variant]) -> list[tuple[str, str]]:
    models = dict.fromkeys(variant.model for variant in variants)
    return [(model, catalogue.config.models[model].label) for model in models]


def _build_dataset_parameters(
    catalogue: Catalogue, figure: Figure, dataset: Dataset
) -> dict[str, Any]:
    variants = _list_default_variants(catalogue, figure)
    parameters: dict[str, Any] = {
        "dataset": dataset.label,
        "models": _list_labels(catalogue, variants),
    }
    note = "generated data" if dataset.is_generated else ""
    if figure.notebook in ("latents", "samples"):
        return parameters | {"note": note}
    if figure.notebook == "losses":
        parameters["note"] = note
        parameters["ramps"] = [
            None if variant.settings["regulariser"] == "none" else variant.settings["ramp"]
            for variant in variants
        ]
        return parameters
    parameters["recipe"] = catalogue.format_recipe(variants)
    if figure.design:
        parameters["dataset"] += f", {_format_first_repeat(figure.design)}"
        parameters["shows_psnr"] = True
    if figure.notebook == "convergence":
        ramps = {tuple(variant.settings["ramp"]) for variant in variants}
        parameters["ramp"] = ramps.pop() if len(ramps) == 1 else (0, 0)
    if dataset.noise:
        parameters |= {"noise": dataset.noise.level, "noise_kind": dataset.noise.kind}
    return parameters


def _format_first_repeat(design: Design) -> str:
    levels = design.get_levels(design.repeated.blocks[0].label)
    return f"under another protocol ({', '.join(format_settings(levels))})"
