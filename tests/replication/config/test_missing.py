"""The project's own config, with data sets that could not be fetched."""

import pytest
from catalogues import build_catalogue, expand_target, select_targets

from paretovae.replication.config.blocks import build_table_blocks
from paretovae.replication.config.bundles import Bundles
from paretovae.replication.config.outline import list_omissions

DATASETS = [dataset.name for dataset in build_catalogue().used_datasets]
CELEBA = {"celeba": ["img_align_celeba.zip", "list_eval_partition.txt"]}


def list_scorings(selection):
    catalogue, bundles = selection.catalogue, Bundles(selection.catalogue)
    return {
        (block.dataset, row.scoring)
        for table in (*catalogue.used_tables, *selection.studies)
        for block in build_table_blocks(catalogue, bundles, table)
        for row in block.rows
    }


@pytest.fixture(scope="module")
def all_scorings():
    return list_scorings(select_targets("all", "studies"))


@pytest.mark.parametrize("name", DATASETS)
def test_summaries_do_not_depend_on_scores_of_a_missing_data_set(name, all_scorings):
    selection = select_targets("all", "studies", missing={name: ["its file"]})
    assert list_scorings(selection) <= {key for key in all_scorings if not key[0].startswith(name)}
    assert "its file" in selection.catalogue.format_missing_notice(DATASETS)


def test_the_notice_names_only_missing_data_sets(monkeypatch):
    monkeypatch.setenv("PARETOVAE_DATA", "/shared")
    selection = select_targets("studies", missing=CELEBA, skip="svhn")
    notice = selection.catalogue.format_missing_notice(["mnist", "celeba"])
    assert "put img_align_celeba.zip and list_eval_partition.txt in /shared/celeba/" in notice
    assert selection.catalogue.format_missing_notice(["mnist", "svhn"]) == ""
    omissions = list_omissions(selection)
    assert ("SVHN" in omissions, "CelebA" in omissions) == (True, False)


def test_targets_that_depend_on_a_missing_data_set_are_excluded():
    buildable = ["all", "claims.csv", "denoising.csv", "epinions.csv"]
    unbuildable = ["data", "publish", "denoising_celeba.csv"]
    selection = select_targets(*buildable, *unbuildable, missing=CELEBA)
    assert selection.get_reachable_targets() == list(map(expand_target, buildable))
    assert select_targets(missing=CELEBA).get_reachable_targets() == ["all"]
    all_missing = {name: ["its file"] for name in DATASETS}
    assert select_targets(*buildable, missing=all_missing).get_reachable_targets() == ["all"]
