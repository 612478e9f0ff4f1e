# The functions behind the inputs and params of ../tables.smk.

from paretovae.replication.config import blocks
from paretovae.replication.config.catalogue import LATENTS_TABLE


@cache
@exit_on_error
def get_table_blocks(name):
    return blocks.build_table_blocks(catalogue, bundles, name)


@cache
@exit_on_error
def get_claim_blocks():
    """The judged blocks, and each one's recheck or None."""
    return blocks.build_claim_blocks(get_selection(), bundles)


@cache
@exit_on_error
def get_questions():
    return blocks.build_questions(get_selection(), bundles)


@cache
@exit_on_error
def get_designs():
    return blocks.build_designs(catalogue, bundles)


@cache
@exit_on_error
def get_run_tables():
    return blocks.build_run_tables(get_selection(), bundles)


def expand_scores(*block_lists):
    """The files that the rows of these blocks are read from."""
    paths = []
    for block in filter(None, (block for block_list in block_lists for block in block_list)):
        paths.append(RESULTS / f"prepared/{block.splits}")
        paths += [RESULTS / f"scores/{block.dataset}/{row.scoring}.json" for row in block.rows]
        if block.has_controls:
            paths.append(RESULTS / f"scores/{block.dataset}/controls.json")
    return list(dict.fromkeys(paths))


def get_comparison(wildcards):
    return catalogue.comparisons[wildcards.table]


def get_study_changes(wildcards):
    settings = get_comparison(wildcards).config.settings
    return {
        key: settings[key] for key in sorted(settings.keys() - catalogue.config.overrides.keys())
    }


def get_own_data_figures(wildcards):
    """One target gives users everything about their own data, so its table requests the figures."""
    return [
        name
        for name, figure in catalogue.figures.items()
        if figure.dataset and figure.dataset.config.path and figure.dataset.name == wildcards.table
    ]


def declare_table(pattern):
    """A table's three formats. `snakemake --report` shows the first."""
    csv, markdown, latex = multiext(str(RESULTS / pattern), ".csv", ".md", ".tex")
    return [report(str(csv), category="Tables"), str(markdown), str(latex)]
