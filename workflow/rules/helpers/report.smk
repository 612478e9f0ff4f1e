# The functions behind the inputs and params of ../report.smk.

from paretovae.replication.config.outline import build_outline, build_part, list_omissions


@cache
def get_outline():
    return build_outline(get_selection(), bundles, read_captions())


def get_outline_inputs(wildcards):
    outline = get_outline()
    return {
        "tables": expand_tables(outline.tables),
        "listings": expand(RESULTS / "tables/{name}.csv", name=outline.listings),
        "figures": expand_figures(outline.figures),
        "runs": expand(RESULTS / "runs/{bundle}", bundle=outline.bundles),
    }


@cache
@exit_on_error
def get_part(name):
    return build_part(name, get_selection(), bundles, read_captions())


def list_complete_parts():
    """A few studies, requested by their tables' paths, must not replace all the published ones."""
    selection = get_selection()
    is_complete = {
        "all": True,
        "studies": selection.studies and selection.studies == catalogue.used_studies,
        "robustness": selection.has_robustness,
    }
    return list(filter(is_complete.get, is_complete))


def list_part_inputs(names):
    for dataset in catalogue.used_datasets:
        if dataset.is_generated:
            sys.exit(f"Only real data is published, and {dataset.name} is generated data.")
    paths = []
    for part in map(get_part, names):
        outline = part.outline
        recomputed = {"runs", catalogue.claims_table} if part.default_blocks else {"runs"}
        listings = [name for name in outline.listings if name not in recomputed]
        paths += expand_tables([name for name in outline.tables if name not in recomputed])
        paths += expand(RESULTS / "tables/{name}.csv", name=listings)
        paths += expand_figures(outline.figures)
        paths += expand(RESULTS / "runs/{bundle}", bundle=outline.bundles)
        paths += expand_scores(part.default_blocks, *map(dict.values, part.run_tables.values()))
    return paths
