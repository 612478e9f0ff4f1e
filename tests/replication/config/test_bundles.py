"""Many runs share few jobs, and each job gets only the parameters that it needs."""

import re

from catalogues import build_catalogue, define_study
from hypothesis import given, settings
from hypothesis import strategies as st

from paretovae.replication.config.blocks import build_table_blocks
from paretovae.replication.config.bundles import MAX_RUNS, Bundles
from paretovae.replication.config.datasets import format_name


def build_sweep(row_count, **entry):
    weights = [(1 + index) / 1024 for index in range(row_count)]
    rows = {"models": ["pareto"], "vary": {"weight": weights}}
    return build_catalogue(**define_study(rows, **entry))


def get_bundles(catalogue, study="mine"):
    """The study's training jobs, by their names."""
    bundles = Bundles(catalogue)
    names = {bundles.get_bundle_name(row.variant) for row in catalogue.studies[study].rows}
    return {name: bundles.training[*name.split("/")] for name in names}


def test_5000_runs_are_partitioned_into_fewer_than_100_jobs():
    catalogue = build_sweep(1000)
    jobs = [bundle.build_specs() for bundle in get_bundles(catalogue).values()]
    assert len(jobs) < 100
    assert all(5 * len(specs) <= MAX_RUNS for specs in jobs)
    names = sorted(spec.runs.name for specs in jobs for spec in specs)
    assert names == sorted(row.name for row in catalogue.studies["mine"].rows)


def test_a_new_row_changes_only_its_own_bundle():
    assert len(get_bundles(build_sweep(200)).keys() - get_bundles(build_sweep(201)).keys()) <= 1


def test_a_table_trains_no_rows_of_other_tables():
    catalogue = build_catalogue()
    for name in ("study_nu", "epinions_search"):
        expected = {row.variant.name for row in catalogue.studies[name].rows}
        bundles = get_bundles(catalogue, name).values()
        assert {variant.name for bundle in bundles for variant in bundle.variants} == expected


def test_unstackable_networks_have_a_job_for_each_row():
    assert len(get_bundles(build_sweep(4, datasets=["mnist"]))) == 4


def test_only_the_required_metrics_are_computed():
    catalogue = build_sweep(3, columns=["swd_tail"], finding={"rule": "ends", "metrics": ["swd"]})
    (name,) = get_bundles(catalogue)
    assert Bundles(catalogue).scoring[*name.split("/")].metrics == ["swd", "swd_tail"]


def test_no_study_changes_the_jobs_of_all():
    catalogues = build_catalogue(), build_sweep(1024)
    first, second = (Bundles(catalogue).scoring["epinions", "pareto"] for catalogue in catalogues)
    assert first == second


def test_data_sets_that_differ_in_their_noise_share_their_splits():
    catalogue = build_catalogue()
    blocks = build_table_blocks(catalogue, Bundles(catalogue), "study_noise")
    assert len({block.dataset for block in blocks}) == 6
    assert {block.splits for block in blocks} == {"mnist"}


texts = st.text(max_size=300)
values = texts | st.lists(texts, max_size=3) | st.floats(0, 1e9) | st.lists(st.integers(0, 999))


@settings(max_examples=200)
@given(values, values)
def test_any_value_gives_a_safe_and_unique_name(first, second):
    names = [format_name("set", {"token": value}) for value in (first, second)]
    assert re.fullmatch(r"[a-z0-9_.+-]{1,130}", names[0])
    assert (names[0] == names[1]) == (first == second)
