import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from paretovae.tabular import truncated_t
from paretovae.tabular.intervals import Link
from paretovae.tabular.mixture import TMixture

INF = np.inf


def make_mixture(seed, dimension=3):
    rng = np.random.default_rng(seed)
    roots = rng.normal(size=(2, dimension, dimension + 2))
    means, df = rng.normal(size=(2, dimension)), rng.uniform(2, 12, 2)
    return TMixture.from_scatters(np.array([0.3, 0.7]), means, roots @ roots.mT / dimension, df)


def iterate_components(mixture, columns):
    for weight, mean, scatter, df in zip(
        mixture.weights, mixture.means, mixture.scatters, mixture.df, strict=True
    ):
        yield weight, stats.multivariate_t(mean[columns], scatter[np.ix_(columns, columns)], df)


@given(seed=st.integers(0, 999), observed=st.sets(st.integers(0, 2), min_size=1))
def test_density_with_missing_coordinates_matches_scipy(seed, observed):
    mixture, columns = make_mixture(seed), sorted(observed)
    point = np.random.default_rng(seed).standard_cauchy(3)
    low, high = (np.where(np.isin(range(3), columns), point, bound)[None] for bound in (-INF, INF))
    density = sum(
        weight * distribution.pdf(point[columns])
        for weight, distribution in iterate_components(mixture, columns)
    )
    assert truncated_t.estimate_log_mass(mixture, low, high) == pytest.approx(np.log(density))


@settings(max_examples=10)
@given(seed=st.integers(0, 999))
def test_box_mass_matches_scipy(seed):
    mixture, rng = make_mixture(seed), np.random.default_rng(seed)
    low = rng.normal(size=3)
    high = low + np.array([0.5, 3, 1e3])
    mass = sum(
        weight * distribution.cdf(high, lower_limit=low, maxpts=20_000, random_state=0)
        for weight, distribution in iterate_components(mixture, [0, 1, 2])
    )
    actual = truncated_t.estimate_log_mass(mixture, low[None], high[None], particle_count=1024)
    assert actual == pytest.approx(np.log(mass), abs=0.03)


@pytest.mark.parametrize("df", [2.0, 5.0, 100.0])
@pytest.mark.parametrize("probability", [0.3, 1e-4])
def test_tail_mass_matches_student_t(df, probability):
    distribution = TMixture(np.ones(1), np.zeros((1, 1)), np.ones((1, 1, 1)), np.array([df]))
    low = np.array([[stats.t(df).isf(probability)]])
    assert truncated_t.estimate_log_mass(distribution, low, low + INF) == pytest.approx(
        np.log(probability), abs=0.01
    )


def test_truncated_samples_match_rejection_sampling():
    mixture, rng = make_mixture(0, dimension=4), np.random.default_rng(0)
    low, high = np.array([[1.5, -INF, -INF, 0.48]]), np.array([[INF, 1, INF, 0.52]])
    samples = mixture.sample(2_000_000, rng)
    inside = samples[((low <= samples) & (samples <= high)).all(1)]
    low[0, 3] = high[0, 3] = 0.5
    (conditional,) = truncated_t.sample_truncated_points(mixture, low, high, 5000, rng)
    assert ((low <= conditional) & (conditional <= high)).all()
    for direction in ([1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [1, -1, 1, 0]):
        assert stats.ks_2samp(inside @ direction, conditional @ direction).pvalue > 0.001


def test_mixture_link_gives_normal_marginals_in_the_tails():
    mixture = make_mixture(1)
    scales = np.sqrt(np.diagonal(mixture.scatters, 0, 1, 2))
    link = Link.from_mixtures(
        mixture.weights[:, None].repeat(3, 1), mixture.means, scales, mixture.df
    )
    scores = np.linspace(-7, 0, 30)[:, None].repeat(3, 1)
    standardized = (link.forward(scores)[:, None] - mixture.means) / scales
    cdf = np.einsum("k,nkj->nj", mixture.weights, stats.t.cdf(standardized, mixture.df[:, None]))
    assert cdf == pytest.approx(stats.norm.cdf(scores), rel=0.01)
