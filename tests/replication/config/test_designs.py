"""Which protocols are drawn, and which runs they need."""

import math
from collections import Counter
from itertools import combinations, product

import pytest
from catalogues import build_catalogue, select_targets
from hypothesis import given
from hypothesis import strategies as st

from paretovae.errors import InputError
from paretovae.replication.config.blocks import build_claim_blocks, build_designs
from paretovae.replication.config.bundles import Bundles
from paretovae.replication.config.designs import draw_balanced_protocols
from paretovae.settings import Schedule

DESIGNS = build_catalogue().designs


def get_variant(design, protocol, model):
    (block,) = [block for block in design.drawn.blocks if block.label == protocol]
    return next(row.variant for row in block.rows if row.variant.model == model)


def test_levels_and_pairs_of_levels_are_balanced_on_epinions():
    design = DESIGNS["epinions"]
    drawn = [design.protocols[block.label] for block in design.drawn.blocks]
    assert len(set(drawn)) == 128
    sizes = [len(levels) for levels in DESIGNS["epinions"].choices.values()]
    for count in (1, 2):
        for choices in combinations(range(len(sizes)), count):
            counts = Counter(tuple(levels[index] for index in choices) for levels in drawn)
            assert len(counts) == math.prod(sizes[index] for index in choices)
            assert max(counts.values()) - min(counts.values()) <= count


@given(st.lists(st.integers(2, 4), min_size=1, max_size=4), st.integers(1, 40))
def test_sample_has_count_unique_protocols_with_the_fixed_ones_first(sizes, count):
    fixed = (tuple(0 for _ in sizes), tuple(size - 1 for size in sizes))
    drawn = draw_balanced_protocols(tuple(sizes), count, fixed)
    assert tuple(drawn[:2]) == fixed
    assert len(set(drawn)) == len(drawn) == min(max(count, 2), math.prod(sizes))
    assert set(drawn) <= set(product(*map(range, sizes)))


def test_text_and_images_have_every_combination():
    assert [len(DESIGNS[name].protocols) for name in ("wikitext", "omniglot")] == [16, 8]


@pytest.mark.parametrize("name", DESIGNS)
def test_the_default_protocol_has_the_runs_of_all(name):
    assert all(row.variant.is_default for row in DESIGNS[name].drawn.blocks[0].rows)


def test_lab_protocol_applies_to_prepare_options_and_run_settings():
    lab = get_variant(DESIGNS["epinions"], "lab", "t3vae")
    assert lab.dataset.prepare_options["scaling"] == "raw"
    schedule = Schedule.from_mapping(lab.settings)
    assert (schedule.keep, schedule.weight_decay, schedule.compute_learning_rate_factor(1400)) == (
        "best",
        1e-4,
        1,
    )
    assert (lab.settings["nu"], lab.settings["latent"], schedule.regulariser_factor(0)) == (
        30,
        1,
        1,
    )


def test_protocols_share_the_runs_of_a_model_that_ignores_their_difference():
    assert len({row.name for row in DESIGNS["omniglot"].drawn.rows if row.model_label == "AE"}) == 2
    # With weight decay, the scale of the loss matters.
    lab, narrow = (get_variant(DESIGNS["epinions"], name, "ae") for name in ("lab", "lab_narrow"))
    assert (lab.settings["sigma"], narrow.settings["sigma"]) == (1, 0.1)


def test_the_report_has_the_protocols_only_if_they_are_requested():
    assert not select_targets("all").has_robustness
    assert select_targets("robustness").has_robustness
    assert select_targets("protocols.csv").has_robustness
    assert list(build_catalogue(skip="wikitext").designs) == ["epinions", "omniglot"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"choices": {"sigam": [1, 2]}}, "Did you mean sigma"),
        ({"choices": {"sigma": [1, 0.1, -2]}}, "sigma--2 on omniglot: sigma must be"),
        ({"choices": {"sigma": [1, 1.0]}}, "has duplicate level names"),
        ({"choices": {"sigma": 3}}, "sigma: Input should be a valid list"),
        ({"choices": {"batch_norm": [False, True]}}, "to no effect"),
        ({"choices": {"model": [{"name": "a"}, {"name": "b"}]}}, "reserved column name"),
        ({"always": {"mine": {"sigma": 7}}}, "always.mine.sigma names '7'"),
        ({"repeat": {"protocols": [{"nu": 9}], "seeds": [9]}}, "repeat names 'nu'"),
        ({"repeat": {"protocols": [{}], "seeds": [2, 3]}}, "requires new seeds, got 2"),
        ({"columns": ["ssim"]}, "requires psnr, to evaluate best_denoiser"),
    ],
)
def test_invalid_design_raises_with_the_cause(change, message):
    def resolve_designs():
        catalogue = build_catalogue(robustness={"omniglot": change})
        build_designs(catalogue, Bundles(catalogue))

    with pytest.raises(InputError, match=message):
        resolve_designs()


def test_recheck_equals_its_table_except_for_the_seeds():
    changes = {"studies": {"wikitext_tuned": {"settings": {"latent": 7}}}, "steps": 9}
    selection = select_targets("studies", **changes)
    blocks, rechecks = build_claim_blocks(selection, Bundles(selection.catalogue))
    assert [(block.dataset, block.is_tuned) for block in rechecks] == [
        (block.dataset, block.is_tuned) for block in blocks
    ]
    studies = selection.catalogue.studies
    pairs = zip(studies["wikitext_tuned"].rows, studies["wikitext_tuned_recheck"].rows, strict=True)
    for first, second in pairs:
        a, b = dict(first.variant.settings), dict(second.variant.settings)
        assert set(a.pop("seeds")).isdisjoint(b.pop("seeds"))
        assert a == b
    with pytest.raises(InputError, match="recheck_seeds has 4"):
        build_catalogue(recheck_seeds=[4, 5])


def test_a_data_set_without_urls_is_used_where_its_files_exist(tmp_path, monkeypatch):
    monkeypatch.setenv("PARETOVAE_DATA", str(tmp_path))
    (tmp_path / "flowers").mkdir()
    for name in ("flowers.zip", "ATTRIBUTION.csv"):
        assert "flowers" not in build_catalogue().tables["denoising"].base_datasets
        (tmp_path / "flowers" / name).touch()
    assert "flowers" in build_catalogue().tables["denoising"].base_datasets
    assert "denoising_flowers" in build_catalogue().used_figures
    assert "denoising" in build_catalogue(use=build_catalogue().config.use[:-1]).used_tables


@pytest.mark.parametrize(
    "change",
    [{"settings": {"seeds": [10, 11]}}, {"datasets": {"epinions": {"claims": []}}}],
)
def test_a_config_that_ignores_the_designs_and_rechecks_is_accepted(change):
    selection = select_targets("studies", "robustness", **change)
    blocks, _ = build_claim_blocks(selection, Bundles(selection.catalogue))
    assert blocks
