"""The precedence of settings, and the rejection of a setting that has no effect."""

import pytest
from catalogues import build_catalogue, define_study, select_targets
from snakemake.cli import parse_config

from paretovae.errors import InputError
from paretovae.replication.config.blocks import build_table_blocks
from paretovae.replication.config.bundles import Bundles
from paretovae.replication.config.outline import build_notebook_parameters


def get_settings(catalogue, dataset="epinions", model="pareto"):
    (spec,) = Bundles(catalogue).training[dataset, model].build_specs()
    return spec.settings


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("nu", "10", 10),
        ("sigma", "1e-1", 0.1),
        ("steps", "10", 10),
        ("seeds", "[3,4]", [3, 4]),
        ("ramp", "[0,1e-1]", [0, 0.1]),
        ("latent", "null", None),
        ("batch_norm", "true", True),
        ("regulariser", "exact", "exact"),
    ],
)
@pytest.mark.parametrize(
    "pattern", ["{}={}", "datasets={{epinions: {{models: {{pareto: {{{}: {}}}}}}}}}"]
)
def test_command_line_values_are_parsed_at_any_depth(pattern, name, text, expected):
    overlay = parse_config([pattern.format(name, text)])
    selection = select_targets("epinions.csv", **overlay)
    assert get_settings(selection.catalogue)[name] == expected
    assert selection.validate_settings(overlay) == []


def test_nested_command_line_values_equal_those_of_a_config_file():
    rows = [{"models": ["pareto"], "vary": {"nu": [3, 4.5]}, "control": False}]
    design = {"choices": {"sigma": [1.0, 0.5]}, "always": {"mine": {"sigma": 0.5}}}
    overlay = {
        "kinds": {"text": {"prepare": {"token": "123", "min_count": 7}}},
        "studies": {"mine": {"question": "42", "datasets": ["epinions"], "rows": rows}},
        "robustness": {"omniglot": design | {"repeat": {"protocols": []}}},
    }
    texts = parse_config([f"{key}={value}" for key, value in overlay.items()])
    assert texts["kinds"]["text"]["prepare"]["min_count"] == "7"
    actual, expected = build_catalogue(**texts), build_catalogue(**overlay)
    assert repr(actual.config.kinds) == repr(expected.config.kinds)
    assert repr(actual.config.studies) == repr(expected.config.studies)
    assert actual.designs["omniglot"].protocols == expected.designs["omniglot"].protocols


def test_override_takes_precedence_over_a_model_and_a_study_but_not_a_sweep():
    catalogue = build_catalogue(steps=7, nu=10, data_power=2)
    assert get_settings(catalogue, "mnist")["data_power"] == 2
    studies = catalogue.studies
    assert {row.variant.settings["steps"] for row in studies["study_noise"].rows} == {7}
    assert [row.variant.settings["nu"] for row in studies["study_nu"].rows[:2]] == [1.1, 1.5]


def test_tables_and_figures_name_an_override():
    catalogue, expected = build_catalogue(nu=10), "laptop (nu = 10)"
    assert build_table_blocks(catalogue, Bundles(catalogue), "epinions")[0].recipe == expected
    assert build_notebook_parameters(catalogue, "epinions_hexbin")["recipe"] == expected
    assert catalogue.format_recipe(catalogue.used_variants) == expected


def test_an_override_does_not_change_a_model_that_ignores_it():
    before, after = build_catalogue(), build_catalogue(nu=10)
    assert repr(get_settings(before, model="vae")) == repr(get_settings(after, model="vae"))


def test_an_override_need_only_be_valid_for_the_targets():
    catalogue = build_catalogue(hidden=["32"])
    assert get_settings(catalogue)["hidden"] == [32]
    with pytest.raises(InputError, match="pareto on mnist: hidden must have"):
        build_table_blocks(catalogue, Bundles(catalogue), "denoising")


@pytest.mark.parametrize(
    "change",
    [
        {"decay_power": -1},
        {"kernel_rate": -1},
        {"steps": 0},
        {"steps": 1.5},
        {"ramp": [0.1]},
        {"snapshots": 0},
        {"steps": True},
        {"sigma": True},
    ],
)
def test_a_value_out_of_range_is_rejected(change):
    with pytest.raises(InputError, match=next(iter(change))):
        build_catalogue(kinds={"images": {"settings": change}})


@pytest.mark.parametrize(
    ("target", "overlay", "message"),
    [
        ("all", {"settings": {"steps": 10}}, ".settings.steps overrides it"),
        ("epinions.csv", {"settings": {"sigma": 0.1}}, "put `sigma` at the top level"),
        ("epinions.csv", {"kernel_rate": 0.1}, "kernel_rate has no effect.*for images"),
        ("epinions.csv", {"network": "sparse"}, "network has no effect.*got sparse"),
        ("wikitext.csv", {"network": "flat"}, "network has no effect.*got flat"),
        ("all", {"models": {"vae": {"settings": {"nu": 9}}}}, "only the γ-loss has a ν"),
        ("all", {"kinds": {"text": {"settings": {"snapshots": 9}}}}, "convergence curve"),
        ("all", {"datasets": {"mnist": {"models": {"ae": {"weight": 2}}}}}, "no regulariser"),
        (
            "all",
            define_study({"models": ["vae"], "vary": {"nu": [3, 4]}}),
            "changes nu to no effect",
        ),
        ("all", define_study(settings={"kernel_rate": 0.1}), "changes kernel_rate to no effect"),
    ],
)
def test_a_setting_with_no_effect_is_rejected(target, overlay, message):
    with pytest.raises(InputError, match=message):
        select_targets(target, **overlay).validate_settings(overlay)


def test_a_general_setting_that_every_kind_overrides_is_rejected_even_if_edited_in_place():
    with pytest.raises(InputError, match=r"settings\.steps has no effect"):
        select_targets(settings={"steps": 10}).validate_settings({})


def test_a_setting_that_applies_to_only_some_data_sets_warns_about_the_others():
    overlay = {"settings": {"sigma": 0.1}}
    (warning,) = select_targets("all", **overlay).validate_settings(overlay)
    assert "does not apply to epinions" in warning
    assert select_targets("wikitext.csv", **overlay).validate_settings(overlay) == []


def test_a_general_default_may_be_replaced_for_every_kind():
    overlay = {
        "kinds": {kind: {"settings": {"nu": 9}} for kind in ("graph", "table", "text", "images")}
    }
    assert select_targets(**overlay).validate_settings(overlay) == []
