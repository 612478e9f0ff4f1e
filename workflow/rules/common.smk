# The config, and the helpers that all rules use.
#
# Each rule names its function in `params.step`. The script calls it with the rule's named inputs,
# outputs and params as keyword arguments. A job runs again when a param or that code changes.

import os
import re
import sys
from functools import cache, wraps

from paretovae.errors import ParetoVAEError
from paretovae.replication.config.bundles import Bundles
from paretovae.replication.config.catalogue import Catalogue
from paretovae.replication.config.loader import DEFAULT_FILES, load_config
from paretovae.replication.config.schema import Config
from paretovae.replication.config.selection import Selection
from paretovae.replication.execution.digest import hash_modules
from paretovae.replication.execution.integrity import get_stamp, refresh_stamp
from paretovae.replication.execution.step import Step
from paretovae.replication.runs import get_modality_module

IS_MODULE = not workflow.modifier.is_main_snakefile()


def exit_on_error(function):
    """A mistake in the config ends in its message, without Snakemake's traceback."""

    @wraps(function)
    def wrapper(*args):
        try:
            return function(*args)
        except ParetoVAEError as error:
            sys.exit(f"Error in the config: {error}")

    return wrapper


@cache
def read_source(path):
    """The text of a file of this project, which a module may have fetched from GitHub."""
    return Path(workflow.source_path(f"../../{path}")).read_text("utf-8")


@exit_on_error
def load_catalogue():
    # No `configfile:` directive, since Snakemake ignores it in a module that is given a config.
    return Catalogue(load_config(map(read_source, DEFAULT_FILES), OVERLAY))


# `config` has what the user passed. In a module it may also have the parent workflow's keys.
OVERLAY = {key: config[key] for key in config if not IS_MODULE or key in Config.model_fields}
if ignored_keys := sorted(config.keys() - OVERLAY.keys()):
    logger.info(f"paretovae ignores the config keys {', '.join(ignored_keys)}.")
if workflow.modifier.modify_path("results") != "results":
    sys.exit("paretovae does not support a module's prefix. Set the config key `results` instead.")

catalogue = load_catalogue()
bundles = Bundles(catalogue)
RESULTS = Path(catalogue.config.results)

# A cluster's node plans again, after any edit. Its job must have the digest that is recorded here.
PLUGINS = {}
for key, spec in catalogue.plugins.items():
    variable = f"PARETOVAE_{spec.kind}_{spec.name}"
    if workflow.is_main_process:
        os.environ[variable] = spec.code
    PLUGINS[key] = spec._replace(code=os.environ.get(variable, spec.code))


@cache
@exit_on_error
def get_selection():
    """Snakemake knows the targets only when it first calls an input function."""
    targets = list(workflow.dag_settings.targets)
    if IS_MODULE:  # a target rule is renamed or the parent's, so its input files are what counts
        names = targets or [workflow.default_target]
        inputs = [path for rule in workflow.rules if rule.name in names for path in rule.input]
        targets += [str(path) for path in inputs if not path.is_callable()]
    targets += [part for part in ("studies", "robustness") if f"publish_{part}" in targets]
    selection = Selection(catalogue, targets)
    if workflow.is_main_process:
        for warning in selection.validate_settings(OVERLAY):
            logger.warning(f"Note: {warning}")
    return selection


def track_step(function, get_dataset=None):
    """A rule's function in `paretovae.replication`, with a digest of the code that it can run.

    With `get_dataset`, that includes the module of the same name for the data set's modality.
    """
    module_name = function.partition(":")[0]

    def build_step(wildcards):
        modules = [f"paretovae.replication.{module_name}"]
        if get_dataset:
            modules.append(get_modality_module(get_dataset(wildcards).kind, module_name))
        return Step(f"paretovae.replication.{function}", hash_modules(*modules))

    return build_step


def track_plugins(variants=(), metrics=()):
    """The plug-ins that a job imports, each with the digest of its code."""
    keys = {(kind, each.settings[kind]) for each in variants for kind in ("network", "regulariser")}
    keys |= {("metric", name) for name in metrics}
    return [PLUGINS[key] for key in sorted(keys & PLUGINS.keys())]


def check_outputs(rule, may_be_deleted=False, is_verified=False):
    """An input that changes when the rule's outputs were deleted or modified, so that it reruns."""

    def get_input(wildcards):
        get_selection()  # validates the settings before any job starts
        output = Path(getattr(rules, rule).output[0].format(**wildcards))
        if workflow.is_main_process:
            refresh_stamp(output, may_be_deleted=may_be_deleted, is_verified=is_verified)
        return get_stamp(output)

    return get_input


def expand_tables(names):
    return expand(RESULTS / "tables/{name}.{suffix}", name=names, suffix=["csv", "md", "tex"])


def expand_figures(names):
    return expand(RESULTS / "figures/{name}.{suffix}", name=list(names), suffix=["png", "pdf"])


def get_dataset(wildcards):
    if "splits" in wildcards.keys():
        return bundles.splits[wildcards.splits]
    return bundles.datasets[wildcards.dataset]


def match_any(names):
    return "|".join(map(re.escape, sorted(set(names)))) or "(?!)"


wildcard_constraints:
    dataset=match_any(bundles.datasets),
    splits=match_any(bundles.splits),
    bundle=match_any(name for _, name in bundles.training),
    scoring=match_any(name for _, name in bundles.scoring),
    model=match_any(catalogue.config.models),
    study=match_any(catalogue.studies),
    table=match_any(catalogue.comparisons),
    figure=match_any(catalogue.figures),
    file="[^/]+",
