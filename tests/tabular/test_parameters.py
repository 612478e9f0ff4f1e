"""Every parameter changes the result, or is named in a warning or an error."""

import warnings
from functools import cache

import numpy as np
import pytest
import torch
from examples import generate_claims, generate_sparse_counts
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from paretovae import ParetoVAE
from paretovae.errors import InputError

pytestmark = pytest.mark.usefixtures("small_calibration")

TABLE = generate_claims(40).to_numpy()
INPUTS = {"dense": TABLE, "sparse": generate_sparse_counts(40, 100)}
FITS = [("auto", "dense"), ("copula", "dense"), ("vae", "dense"), ("auto", "sparse")]
CHANGES = {
    "n_components": 1,
    "bounds": {0: (None, 1.01 * TABLE[:, 0].max())},
    "categorical": [2],
    "nu": 100,
    "noise": 0.3,
    "hidden": (5,),
    "n_steps": 20,
    "random_state": 1,
}


def fit_model(method, kind, **changes):
    uses_network = method == "vae" or kind == "sparse"
    parameters = {"random_state": 0, "n_steps": 5 if uses_network else None, **changes}
    return ParetoVAE(method=method, **parameters).fit(INPUTS[kind])


def compute_outputs(model, kind):
    return sparse.csr_array(model.sample(300)).toarray(), model.score_samples(INPUTS[kind])


@cache
def compute_default_outputs(method, kind):
    with warnings.catch_warnings(action="error", category=UserWarning):
        return compute_outputs(fit_model(method, kind), kind)


def test_every_parameter_is_covered():
    assert {*CHANGES, "method", "device", "verbose"} == set(ParetoVAE().get_params())


@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.parametrize(("method", "kind"), FITS)
def test_parameter_changes_samples_and_scores_or_is_reported(method, kind, name):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            model = fit_model(method, kind, **{name: CHANGES[name]})
        except InputError as error:
            assert kind == "sparse" and name in str(error)  # noqa: PT017, PT018
            return
    pairs = zip(compute_outputs(model, kind), compute_default_outputs(method, kind), strict=True)
    is_changed = [not np.array_equal(*pair) for pair in pairs]
    is_reported = any(f"({name}=" in str(warning.message) for warning in caught)
    assert is_changed == [not is_reported] * 2


@pytest.mark.parametrize(("method", "kind"), FITS)
def test_device_is_used_for_training_or_is_reported(method, kind, monkeypatch):
    devices = []

    def resolve_device(name):
        devices.append(name)
        return torch.device("cpu")

    monkeypatch.setattr("paretovae.tabular.validation.resolve_device", lambda name: None)
    monkeypatch.setattr("paretovae.batches.resolve_device", resolve_device)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = fit_model(method, kind, device="cuda:7")
    is_reported = any("device='cuda:7'" in str(warning.message) for warning in caught)
    assert ("cuda:7" in devices, is_reported) == (model.method_ == "vae", model.method_ == "copula")


@pytest.mark.parametrize("verbose", [True, False])
@pytest.mark.parametrize(("method", "kind"), FITS)
def test_verbose_controls_the_progress_bars(method, kind, verbose, monkeypatch, capsys):
    monkeypatch.setattr("paretovae._support.progress.DELAY_SECONDS", 0)
    fit_model(method, kind, verbose=verbose).score(INPUTS[kind])
    assert bool(capsys.readouterr().err) == verbose


def test_method_is_fitted_as_requested_or_refused():
    assert [fit_model(*fit).method_ for fit in FITS] == ["copula", "copula", "vae", "vae"]
    assert fit_model("vae", "sparse").method_ == "vae"
    with pytest.raises(InputError, match="method='copula' require a dense X"):
        fit_model("copula", "sparse")


def test_network_that_gives_only_the_latents_warns_unless_the_copula_was_requested():
    angles = np.random.default_rng(0).uniform(0, 4, 100)
    table = np.c_[np.sin(angles), np.cos(angles), angles]
    table += np.random.default_rng(1).normal(0, 0.01, table.shape)
    with pytest.warns(UserWarning, match=r"\(hidden=\(32,\)\).*only the latents depend"):
        ParetoVAE(1, hidden=(32,), random_state=0).fit(np.r_[table, [[0, 0, np.nan]]])
    with warnings.catch_warnings(action="error", category=UserWarning):
        model = ParetoVAE(1, method="copula", hidden=(32,), random_state=0).fit(table)
    assert model.distribution_.autoencoder.is_trained


def test_grid_search_compares_methods_and_network_parameters():
    grid = [{"method": ["copula"]}, {"method": ["vae"], "n_steps": [5], "nu": [1.5, 100]}]
    search = GridSearchCV(ParetoVAE(random_state=0), grid, cv=2, error_score="raise").fit(TABLE)
    assert len(set(search.cv_results_["mean_test_score"])) == 3
    assert search.best_estimator_.method_ == search.best_params_["method"]


@parametrize_with_checks([ParetoVAE(n_steps=5, hidden=(4,), method=x) for x in ("auto", "vae")])
@pytest.mark.filterwarnings("ignore:The network's parameters")
def test_scikit_learn_checks_pass(estimator, check):
    check(estimator)
