"""`method="vae"` against known distributions, and against its own unconditional samples."""

import numpy as np
import pandas as pd
import pytest
from examples import generate_claims
from scipy import integrate, stats

from paretovae import ParetoVAE

STUDENT_T = stats.multivariate_t(np.zeros(3), 0.7 + 0.3 * np.eye(3), df=4)


def fit_vae(table, **parameters):
    return ParetoVAE(method="vae", n_steps=100, random_state=0, **parameters).fit(table)


@pytest.fixture(scope="module")
def model():
    return fit_vae(STUDENT_T.rvs(3000, random_state=0))


def test_scores_match_the_true_log_density_with_and_without_missing_values(model):
    rows = STUDENT_T.rvs(500, random_state=1)
    assert model.score(rows) == pytest.approx(STUDENT_T.logpdf(rows).mean(), abs=0.08)
    expected = stats.multivariate_t([0, 0], STUDENT_T.shape[:2, :2], df=4).logpdf(rows[:, :2])
    rows[:, 2] = np.nan
    assert model.score(rows) == pytest.approx(expected.mean(), abs=0.08)
    assert model.score([[np.nan] * 3]) == pytest.approx(0)


def test_missing_value_is_marginalized(model):
    u = np.linspace(-6, 6, 300)
    density = np.exp(model.score_samples(np.c_[np.tile([2.0, 1.0], (300, 1)), np.sinh(u)]))
    expected = np.log(integrate.trapezoid(density * np.cosh(u), u))
    assert model.score([[2.0, 1.0, np.nan]]) == pytest.approx(expected, abs=0.05)


def test_extreme_outliers_have_decreasing_scores_of_a_power_law(model):
    rows = np.c_[[1e2, 1e4, 1e6], np.zeros((3, 2))]
    scores = model.score_samples(rows)
    assert (np.diff(scores) < 0).all()
    assert (scores > 2 * STUDENT_T.logpdf(rows)).all()


def test_network_that_memorizes_a_wide_table_is_not_overconfident(monkeypatch):
    monkeypatch.setattr("paretovae.tabular.neural_copula.SURROGATE_ROWS", 240)
    train, test = np.random.default_rng(0).normal(size=(2, 40, 40))
    excess_per_column = (stats.norm.logpdf(test).sum(1).mean() - fit_vae(train).score(test)) / 40
    assert 0 < excess_per_column < 1


def test_conditional_samples_and_imputations_agree_with_the_network(model):
    samples = model.sample(100_000, random_state=0)
    accepted = samples[samples[:, 0] > 2]
    conditional = model.sample(3000, random_state=0, given={0: (2, None)})
    imputed = model.impute(accepted * [1, np.nan, np.nan], random_state=0)
    for rows in (conditional, imputed):
        assert stats.ks_2samp(rows[:, 1], accepted[:, 1]).statistic < 0.06


def test_nu_changes_every_output():
    table = generate_claims(200).to_numpy()
    outputs = [
        [
            model.sample(5),
            model.sample(5, given={0: (3000, None)}),
            model.score_samples(table[:5]),
            model.impute(table[:5] * [1, np.nan, 1]),
            model.transform(table[:5]),
        ]
        for model in (fit_vae(table, nu=nu) for nu in (1.5, 100))
    ]
    for first, second in zip(*outputs, strict=True):
        assert not np.allclose(first, second, rtol=1e-3)


def test_values_missing_at_random_do_not_bias_samples():
    complete = STUDENT_T.rvs(3000, random_state=0)
    incomplete = complete.copy()
    incomplete[complete[:, 0] > 0.5, 1] = np.nan
    samples = fit_vae(incomplete).sample(20_000)
    assert stats.ks_2samp(incomplete[:, 1], complete[:, 1], nan_policy="omit").statistic > 0.1
    assert stats.ks_2samp(samples[:, 1], complete[:, 1]).statistic < 0.05


def test_labels_bounds_and_rules_hold_and_survive_saving(tmp_path):
    rng, table = np.random.default_rng(0), generate_claims(800).round(2)
    table = table.assign(
        total=(table["loss"] + table["expense"]).round(2),
        zone=np.where(table["loss"] * rng.lognormal(0, 0.3, 800) > 2000, 7, 3),
        fraction=rng.beta(2, 5, 800),
    )
    model = fit_vae(table, bounds={"fraction": (0, 0.9)}, categorical=["zone"])
    samples = model.sample(20_000)
    assert samples.dtypes.equals(table.dtypes)
    assert samples["fraction"].between(0, 0.9).all()
    assert np.allclose(samples["total"], samples["loss"] + samples["expense"])
    medians = [frame.groupby("zone")["loss"].median().to_dict() for frame in (samples, table)]
    assert medians[0] == pytest.approx(medians[1], rel=0.1)

    model.save(tmp_path / "model")
    loaded = ParetoVAE.load(tmp_path / "model")
    assert (loaded.method, loaded.method_) == ("vae", "vae")
    assert np.array_equal(loaded.score_samples(table[:9]), model.score_samples(table[:9]))
    given = {"zone": 7, "total": (5000, None)}
    pd.testing.assert_frame_equal(*(x.sample(9, 0, given=given) for x in (loaded, model)))
