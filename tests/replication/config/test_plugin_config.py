"""Plug-ins in the config: their names, their default settings, and the jobs that get them."""

import subprocess
import sys

import pytest
from catalogues import build_catalogue, define_study, select_targets
from plugin_files import use_plugin_directory, write_files  # noqa: F401

from paretovae.errors import InputError
from paretovae.registry import METRICS, NETWORKS, REGULARISERS
from paretovae.replication.config.bundles import Bundles
from paretovae.replication.config.plugins import declare_plugins

SOURCE = """
from paretovae import register_metric
import helper

register_metric(helper.NAME, higher_is_better=True)(max)
"""
PARETO = {"latent_power": 1, "regulariser": "bound"}


@pytest.fixture(autouse=True)
def declare_names(use_plugin_directory):  # noqa: F811
    NETWORKS.declare_plugin("net", {})
    REGULARISERS.declare_plugin("wae", {"heavy_tailed": False})
    METRICS.declare_plugin("error", {"higher_is_better": False})


def define_model(**settings):
    return {"models": {"mine": {"label": "Mine", "settings": PARETO | settings}}}


def test_the_listing_is_cached_until_an_imported_file_changes(monkeypatch):
    write_files({"mine.py": SOURCE, "helper.py": "NAME = 'first'"})
    assert build_catalogue(plugins="./mine.py").metrics["first"].best == "high"
    assert "mine" not in sys.modules
    with monkeypatch.context() as patch:
        patch.delattr(subprocess, "run")
        assert list(declare_plugins(["mine.py"])) == [("metric", "first")]
    write_files({"helper.py": "NAME = 'other'"})
    assert list(declare_plugins(["mine.py"])) == [("metric", "other")]


@pytest.mark.parametrize(
    ("helper", "message"),
    [
        ("NAME = 'seed'", "the metric 'seed' has a reserved column name"),
        ("NAME = 'r2'", "the metric 'r2' has a reserved column name"),
        ("import absent", r"^the plug-in file mine\.py cannot be imported: .*helper\.py:1"),
    ],
)
def test_an_invalid_file_is_named(helper, message):
    write_files({"mine.py": SOURCE, "helper.py": helper})
    with pytest.raises(InputError, match=message):
        declare_plugins(["mine.py"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"plugins": ["absent.py"]}, r"plugins names absent\.py"),
        (define_model(regulariser="wea"), "the model mine.*wae, got 'wea'"),
        (define_model(network="ent"), "the model mine.*net, got 'ent'"),
        ({"tables": {"t": {"datasets": ["mnist"], "metrics": ["eror"]}}}, "Did you mean error"),
        ({"models": {"fill": define_model()["models"]["mine"]}}, "reserved name fill"),
        (define_model(network="net", hidden=[3]), "hidden has no effect: a plug-in network"),
        (define_model(regulariser="wae", nu=5), "nu has no effect"),
    ],
)
def test_an_invalid_use_is_rejected(changes, message):
    with pytest.raises(InputError, match=message):
        select_targets(**changes).validate_settings(changes)


@pytest.mark.parametrize(
    "changes",
    [
        define_model(network="net", latent=7),
        define_model() | {"network": "net", "latent": 7},
        define_model() | {"datasets": {"svhn": {"settings": {"network": "net", "latent": 7}}}},
        define_model() | define_study({"settings": {"network": "net", "latent": 7}}),
    ],
    ids=["model", "override", "data set", "study"],
)
def test_a_plugin_network_has_its_own_defaults_below_the_users_settings(changes):
    if is_study := "studies" in changes:
        changes["studies"]["mine"]["datasets"] = ["svhn"]
    catalogue = build_catalogue(**changes)
    variant = catalogue.default_variants["svhn", "mine"]
    settings = (catalogue.studies["mine"].rows[0].variant if is_study else variant).settings
    defaults = catalogue.config.kinds["images"].plugin_settings
    assert settings["latent"] == 7
    assert settings["learning_rate"] == defaults["learning_rate"] < 0.015


def test_a_new_model_and_metric_change_no_training_job_and_only_their_own_scores():
    table = {"datasets": ["mnist"], "models": ["pareto", "mine"], "metrics": ["error"]}
    before = Bundles(build_catalogue())
    after = Bundles(build_catalogue(**define_model(network="net"), tables={"mine": table}))
    for key, bundle in before.training.items():
        assert after.training[key].build_specs() == bundle.build_specs()
    changed = [key for key, old in before.scoring.items() if after.scoring[key][1:] != old[1:]]
    assert changed == [("mnist", "pareto")]
    assert "error" in after.get_control_metrics(after.datasets["mnist"])
    assert "error" not in after.get_control_metrics(after.datasets["svhn"])
