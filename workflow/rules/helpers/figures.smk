# The functions behind the inputs and params of ../figures.smk.

import yaml

from paretovae.replication.config.outline import (
    build_notebook_parameters,
    format_caption,
    list_plotted_outputs,
)
from paretovae.replication.execution.digest import find_imports


@cache
def read_captions():
    return yaml.safe_load(read_source("workflow/report/captions.yaml"))


def read_notebook(wildcards):
    return read_source(f"notebooks/{catalogue.figures[wildcards.figure].notebook}.py")


def get_plotted_variants(wildcards):
    return [variant for variant, _ in list_plotted_outputs(catalogue, wildcards.figure)]


def get_plotted_dataset(wildcards):
    return get_plotted_variants(wildcards)[0].dataset


def expand_plotted_runs(wildcards):
    names = [bundles.get_bundle_name(variant) for variant in get_plotted_variants(wildcards)]
    return expand(RESULTS / "runs/{bundle}", bundle=names)


def get_notebook_inputs(wildcards):
    """The files that a notebook reads, by the names of its parameters."""
    name, figure = wildcards.figure, catalogue.figures[wildcards.figure]
    if figure.notebook == "losses":
        return {"runs": expand_plotted_runs(wildcards)}
    if figure.notebook == "latents":
        models = [variant.name for variant in get_plotted_variants(wildcards)]
        return {"scores": [RESULTS / f"scores/{figure.dataset.name}/{key}.json" for key in models]}
    if figure.notebook == "samples":
        return {"examples": RESULTS / f"examples/{name}.npz"}
    inputs = {}
    if figure.study:
        inputs["table_file"] = RESULTS / f"tables/{name}.csv"
    if figure.dataset or figure.notebook == "study_samples":
        inputs["prepared"] = RESULTS / "prepared" / get_plotted_dataset(wildcards).splits_name
        if figure.notebook == "convergence":
            inputs["curves"] = RESULTS / f"curves/{name}.json"
        else:
            inputs["examples"] = RESULTS / f"examples/{name}.npz"
    if figure.notebook == "robustness":
        inputs["verdicts_file"] = RESULTS / "tables/protocol_verdicts.csv"
        inputs["scores_file"] = RESULTS / "tables/protocols.csv"
    if figure.notebook == "leads":
        inputs["table_file"] = RESULTS / f"tables/{catalogue.claims_table}.csv"
    return inputs or {"illustrations": RESULTS / "illustrations"}
