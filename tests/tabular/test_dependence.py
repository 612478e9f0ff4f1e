"""Fits to distributions with known tail dependence and conditionals."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from paretovae import ParetoVAE
from paretovae.errors import InputError

RHO, DF = 0.7, 4


def make_student_t(dimension, rho=RHO, df=DF, seed=0):
    return stats.multivariate_t(
        np.zeros(dimension), rho + (1 - rho) * np.eye(dimension), df, seed=seed
    )


def make_conditional(first):
    return stats.t(DF + 1, RHO * first, np.sqrt((DF + first**2) * (1 - RHO**2) / (DF + 1)))


@pytest.fixture(scope="module")
def bivariate_model():
    return ParetoVAE(random_state=0).fit(make_student_t(2).rvs(20_000))


def compute_joint_extreme_fraction(rows, min_count):
    return ((rows > np.quantile(rows, 0.99, 0)).sum(1) >= min_count).mean()


def test_joint_extremes_have_the_true_frequency():
    distribution = make_student_t(30, rho=0.5, df=3)
    samples = ParetoVAE(random_state=0).fit(distribution.rvs(4000)).sample(100_000)
    expected = compute_joint_extreme_fraction(distribution.rvs(100_000), 10)
    assert compute_joint_extreme_fraction(samples, 10) == pytest.approx(expected, rel=0.25)


def test_independent_blocks_have_no_tail_dependence():
    def sample_blocks(count):
        return np.hstack(
            [make_student_t(3, df=3, seed=count + block).rvs(count) for block in range(2)]
        )

    samples, expected = (
        ParetoVAE(random_state=0).fit(sample_blocks(4000)).sample(200_000),
        sample_blocks(200_000),
    )
    within = [compute_joint_extreme_fraction(rows[:, :3], 3) for rows in (samples, expected)]
    assert within[0] == pytest.approx(within[1], rel=0.2)
    assert compute_joint_extreme_fraction(samples[:, 2:4], 2) < 3 * 0.01**2


def test_uncorrelated_dependence_is_modelled():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 5000))
    train, test = np.split(np.c_[x, x**2 + 0.3 * noise], [3000])
    expected = stats.norm.logpdf([x[3000:], noise[3000:]]).sum(0).mean() - np.log(0.3)
    assert ParetoVAE(random_state=0).fit(train).score(test) == pytest.approx(expected, abs=0.08)


def test_ties_do_not_attenuate_dependence():
    latent = stats.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], seed=0).rvs(4000)
    table = np.c_[latent[:, 0] > 1, np.digitize(latent[:, 1], [0, 1])]
    samples = ParetoVAE(random_state=0).fit(table).sample(50_000)
    assert np.corrcoef(samples.T)[0, 1] == pytest.approx(np.corrcoef(table.T)[0, 1], abs=0.03)


def test_label_effects_need_not_be_monotone():
    rng = np.random.default_rng(0)
    zone = rng.integers(4, size=4000)
    centres = np.array([[0, 0], [1.5, 0], [0, 1.5], [1.5, 1.5]])
    table = pd.DataFrame(centres[zone] + rng.normal(size=(4000, 2))).assign(zone=zone.astype(str))
    model = ParetoVAE(random_state=0).fit(table.rename(columns=str))
    means = [model.sample(3000, given={"zone": str(z)})[["0", "1"]].mean() for z in range(4)]
    assert np.array(means) == pytest.approx(centres, abs=0.2)


@pytest.mark.parametrize("first", [-1.0, 5.0])
def test_samples_given_a_value_follow_the_conditional(bivariate_model, first):
    samples = bivariate_model.sample(5000, random_state=0, given={0: first})
    assert (samples[:, 0] == first).all()
    assert stats.kstest(samples[:, 1], make_conditional(first).cdf).statistic < 0.06


def test_samples_given_a_rare_range_follow_the_conditional(bivariate_model):
    threshold = stats.t(DF).isf(1e-4)
    samples = bivariate_model.sample(5000, random_state=0, given={0: (threshold, None)})
    first = stats.t(DF).isf(np.random.default_rng(0).uniform(0, 1e-4, 20_000))
    assert samples[:, 0].min() >= threshold
    assert stats.ks_2samp(samples[:, 0], first).statistic < 0.1
    assert (
        stats.ks_2samp(samples[:, 1], make_conditional(first).rvs(random_state=0)).statistic < 0.12
    )


def test_impute_samples_the_conditional(bivariate_model):
    rows = make_student_t(2, seed=1).rvs(4000)
    imputed = bivariate_model.impute(np.c_[rows[:, 0], np.full(4000, np.nan)], random_state=0)
    assert (imputed[:, 0] == rows[:, 0]).all()
    assert stats.kstest(make_conditional(rows[:, 0]).cdf(imputed[:, 1]), "uniform").statistic < 0.03


def test_missing_value_is_marginalized(bivariate_model):
    u = np.linspace(-7, 7, 4000)
    density = np.exp(
        bivariate_model.score_samples(np.c_[np.full(4000, 2.0), np.sinh(u)])
    ) * np.cosh(u)
    partially_missing, all_missing = bivariate_model.score_samples(
        [[2.0, np.nan], [np.nan, np.nan]]
    )
    assert partially_missing == pytest.approx(np.log(integrate.trapezoid(density, u)), abs=0.005)
    assert all_missing == pytest.approx(0)


def test_incomplete_rows_contribute_to_the_fit():
    complete = make_student_t(3).rvs(4000)
    incomplete = complete.copy()
    incomplete[complete[:, 0] > 0.5, 1] = (
        np.nan
    )  # dropping these rows would lose column 0's upper tail
    model = ParetoVAE(random_state=0).fit(incomplete)
    assert stats.ks_2samp(model.sample(20_000)[:, 0], complete[:, 0]).statistic < 0.02
    assert stats.ks_2samp(model.sample(20_000)[:, 1], complete[:, 1]).statistic < 0.05
    assert stats.ks_2samp(model.impute(incomplete)[:, 1], complete[:, 1]).statistic < 0.05


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({2: 1}, "is not a column"),
        ({0: (2, 1)}, "must contain a finite value"),
        ({0: "large"}, "must be a number or a pair"),
        ({0: np.nan}, "must contain a finite value"),
        ("loss>1", "must map columns"),
    ],
)
def test_invalid_condition_is_rejected(bivariate_model, given, message):
    with pytest.raises(InputError, match=message):
        bivariate_model.sample(given=given)


def test_neural_copula_is_selected_only_for_a_nonlinear_manifold(tmp_path):
    rng = np.random.default_rng(0)
    angles = rng.normal(0, 0.8, (2500, 3)) @ rng.normal(size=(3, 48)) + rng.uniform(0, 6, 48)
    train, test = np.split(np.sin(angles) + 0.1 * rng.normal(size=angles.shape), [2200])
    model = ParetoVAE(random_state=0).fit(train)
    copula = model.distribution_.copula
    assert model.method_ == "vae"
    intervals = model.distribution_.compute_intervals(test)
    assert copula.log_prob(intervals).mean() > copula.mixture.log_prob(intervals).mean()
    assert (
        max(
            stats.ks_2samp(*columns).statistic
            for columns in zip(model.sample(9999).T, train.T, strict=True)
        )
        < 0.04
    )
    model.save(tmp_path / "model")
    assert ParetoVAE.load(tmp_path / "model").score(test[:9]) == model.score(test[:9])

    with pytest.warns(UserWarning, match="n_steps=100"):
        linear_model = ParetoVAE(n_steps=100, random_state=0).fit(make_student_t(4).rvs(1000))
    assert linear_model.method_ == "copula"
