"""The studies in the config are unbiased, and a biased or invalid one is rejected."""

import math

import pytest
from catalogues import build_catalogue

from paretovae.errors import InputError
from paretovae.losses import GammaLoss
from paretovae.settings import Objective

CATALOGUE = build_catalogue()
OBJECTIVE = {"latent_power", "data_power", "regulariser", "weight"}


def test_models_differ_only_in_the_objective():
    for table in CATALOGUE.tables.values():
        runs = {row.variant.model: row.variant.settings for row in table.blocks[0].rows}
        for run in runs.values():
            assert find_differences(run, runs["ae"]) <= {
                "latent_power",
                "data_power",
                "regulariser",
            }
        assert runs["pareto"]["data_power"] == (1 if table.kind == "images" else 2)


def get_settings(study):
    rows = CATALOGUE.studies[study].rows
    return [row.variant.settings for row in rows]


def find_differences(first, second):
    return {key for key in first if first[key] != second[key]}


@pytest.mark.parametrize("name", ["epinions", "wikitext", "denoising"])
def test_tuned_models_and_their_trials_share_one_recipe(name):
    tuned = get_settings(f"{name}_tuned")[:5]
    for other in tuned:
        assert find_differences(tuned[0], other) <= OBJECTIVE | {"snapshots"}
    for row in CATALOGUE.studies[f"{name}_search"].rows:
        differences = find_differences(tuned[0], row.variant.settings)
        assert row.is_default_trial or differences <= OBJECTIVE | {"seeds", "snapshots"}


@pytest.mark.parametrize("name", ["epinions", "wikitext", "denoising"])
def test_the_default_is_one_of_the_trials_and_all_have_its_training_budget(name):
    search = CATALOGUE.studies[f"{name}_search"]
    for tuned in CATALOGUE.studies[f"{name}_tuned"].blocks[0].rows[:4]:
        model = tuned.variant.model
        default = CATALOGUE.default_variants[tuned.variant.dataset.name, model].settings
        trials = [row for row in search.rows if row.variant.model == model]
        outcomes = [{**tuned.variant.settings, **row.trial_settings} for row in trials]
        is_default = [
            all(outcome[key] == default[key] for key in default.keys() - {"snapshots"})
            for outcome in outcomes
        ]
        assert sum(is_default) == 1
        for settings in (*outcomes, *(row.variant.settings for row in trials)):
            assert not find_differences(default, settings) & {"steps", "epochs", "batch_size"}


@pytest.mark.parametrize(("study", "n"), [("images", 64 * 64), ("text", 20_037)])
def test_matched_elbo_has_the_kl_weight_of_the_gamma_loss(study, n):
    bound, exact, matched, elbo, *_ = get_settings(f"study_causes_{study}")
    assert find_differences(bound, exact) == {"regulariser", "seeds"}
    assert find_differences(matched, elbo) == {"weight", "seeds"}
    assert find_differences(exact, matched) == {"regulariser", "weight"}
    k = GammaLoss.from_objective(Objective.from_mapping(exact), n, 64).k
    assert math.isclose(matched["weight"], k / exact["data_power"], rel_tol=0.01)


def test_a_skipped_data_set_removes_its_studies_and_those_tuned_on_it():
    removed = set(CATALOGUE.used_studies) - set(build_catalogue(skip="mnist").used_studies)
    assert removed == {
        *("denoising_search", "denoising_tuned", "denoising_tuned_recheck"),
        *("denoising_mnist_recheck", "study_causes_images", "study_norm", "study_noise"),
        *("study_rate_images", "study_sparsity"),
    }
    assert build_catalogue(skip="omniglot").studies["denoising_tuned"].base_datasets == {"mnist"}
    assert build_catalogue(skip="studies").used_studies == []


WEIGHTS = {"vary": {"weight": [1, 0.1]}}
UNEQUAL_TRIALS = [
    {"models": ["pareto"], "vary": {"weight": [1, 0.1, 0.2]}},
    {"models": ["vae"], **WEIGHTS},
]


@pytest.mark.parametrize(
    ("study", "change", "message"),
    [
        ("epinions_search", {"settings": {"split": "test"}}, "split: validation"),
        ("epinions_search", {"rows": [WEIGHTS | {"settings": {"split": "test"}}]}, "rows all have"),
        ("wikitext_tuned", {"choose": {"most_rate": 1}}, "names 'rate'"),
        ("wikitext_tuned", {"rows": [{"vary": {"latent": [8, 9]}}]}, "two rows for pareto"),
        ("epinions_search", {"rows": UNEQUAL_TRIALS}, "every model the same trials"),
        ("epinions_search", {"rows": [{"vary": {"sigma": [1, 2]}}]}, "only the weight"),
        ("epinions_tuned", {"choose": {"among": "epinion_search"}}, "mean epinions_search"),
        ("epinions_tuned", {"choose": {"lowest": "psnr"}}, "names 'psnr'"),
        ("study_nu", {"rows": [{"vary": {"nu": [2]}}]}, "t3vae.*nu must be"),
        ("study_nu", {"rows": [{}, {"note": "again"}]}, "two rows for pareto on epinions"),
        ("study_nu", {"settings": {"network": "flagged"}}, "must be dense, got flagged"),
        ("study_noise", {"settings": {"output": "prior"}}, "for graphs and tables"),
        ("study_rate_images", {"settings": {"output": "reconstruction"}}, "output: posterior"),
        ("study_rate_text", {"settings": {"top_latents": 3}}, "is for images"),
        ("study_sparsity", {"rows": [{"vary": {"top_latents": [0]}}]}, "must be positive"),
    ],
)
def test_invalid_study_raises_with_the_cause(study, change, message):
    with pytest.raises(InputError, match=message):
        build_catalogue(studies={study: change})


@pytest.mark.parametrize(
    "change",
    [
        {"compare": ["pareto", "pareto_exact"]},
        {"settings": {"ramp": [0, 0], "data_power": 1, "weight": 0.184}},
        {"kinds": {"text": {"models": {"lvae": {"weight": 0.0585}}}}},
        {"kinds": {"images": {"prepare": {"noise": 0.2, "targets": "noisy"}}}},
        {"kinds": {"images": {"models": {"pareto": {"data_power": 2}}}}},
    ],
)
def test_other_defaults_do_not_change_the_rows_of_studies(change):
    def get_labels(studies):
        base_studies = {name: study for name, study in studies.items() if not study.is_recheck}
        return {
            name: [row.label for row in study.rows if not row.is_default_trial]
            for name, study in base_studies.items()
        }

    assert get_labels(build_catalogue(**change).studies) == get_labels(CATALOGUE.studies)
