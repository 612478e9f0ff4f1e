# The functions behind the inputs and params of ../models.smk.

from paretovae.replication.config.outline import list_plotted_outputs
from paretovae.replication.runs import TrainOptions
from paretovae.settings import is_stackable


def get_bundle(wildcards):
    return bundles.training[wildcards.dataset, wildcards.bundle]


def get_scoring(wildcards):
    return bundles.scoring[wildcards.dataset, wildcards.scoring]


@cache
def list_plotted_bundles():
    """The bundles whose outputs a protocol's figure shows."""
    return {
        bundles.get_bundle_name(variant)
        for name, figure in catalogue.figures.items()
        if figure.design and figure.dataset
        for variant, _ in list_plotted_outputs(catalogue, name)
    }


def has_temporary_models(dataset, bundle):
    """Dense models are always kept: they are small, and a new row of their stack reuses them."""
    return (
        not catalogue.config.keep_models
        and (dataset, bundle.name) in bundles.auxiliary
        and not is_stackable(bundle.variants[0].settings)
        and f"{dataset}/{bundle.name}" not in list_plotted_bundles()
    )


def get_scored_runs(wildcards):
    bundle = get_scoring(wildcards).bundle
    parent = "temporary_runs" if has_temporary_models(wildcards.dataset, bundle) else "runs"
    return RESULTS / parent / wildcards.dataset / bundle.name


def get_train_options(wildcards):
    directory = RESULTS / "logs/tensorboard" / wildcards.dataset
    return TrainOptions(
        catalogue.config.graph_replay, directory if catalogue.config.tensorboard else None
    )


def get_choice_file(wildcards):
    variant = get_bundle(wildcards).variants[0]
    return expand(
        RESULTS / "choices/{study}/{model}.json", study=variant.tuned_by or [], model=variant.model
    )


def get_choice(wildcards):
    return catalogue.studies[wildcards.study].config.choose


def get_trials(wildcards):
    search = catalogue.studies[get_choice(wildcards).among]
    return [row for row in search.rows if row.variant.model == wildcards.model]
