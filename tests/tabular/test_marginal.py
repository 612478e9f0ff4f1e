import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from paretovae.metrics.tails import hill_index
from paretovae.tabular.intervals import compute_log_normal_mass
from paretovae.tabular.marginal import LOG_ZERO, Marginal, pool_tail_shapes
from paretovae.tabular.tails import fit_generalised_pareto

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "positive": lambda rng, n: rng.pareto(1.5, n),
    "negative": lambda rng, n: -rng.lognormal(0, 2, n),
    "counts": lambda rng, n: rng.poisson(3, n),
    "positive counts": lambda rng, n: rng.zipf(2.2, n),
    "large counts": lambda rng, n: np.round(1e6 * (0.01 + rng.pareto(2, n))),
    "binary": lambda rng, n: rng.random(n) < 0.1,
    "mostly zero": lambda rng, n: (rng.random(n) < 0.3) * rng.pareto(2, n),
    "rare counts": lambda rng, n: rng.poisson(0.3, n),
    "rare losses": lambda rng, n: (np.arange(n) < 4) * rng.pareto(1, n),
    "capped": lambda rng, n: np.minimum(rng.exponential(size=n), 1.5),
    "rounded": lambda rng, n: rng.normal(size=n).round(1),
    "two clusters": lambda rng, n: rng.normal(size=n) + 1000 * (rng.random(n) < 0.4),
    "cents": lambda rng, n: (100 * rng.lognormal(0, 1.5, n)).round(2),
    "quarters": lambda rng, n: 1 + rng.integers(20, size=n) / 4,
    "days in years": lambda rng, n: (rng.integers(1, 366, n) / 365.25).round(9),
    "fraction": lambda rng, n: rng.beta(4, 1, n),
    "minimum claim": lambda rng, n: (rng.random(n) < 0.5) * np.maximum(rng.lognormal(6, 1, n), 200),
    "heaped ages": lambda rng, n: np.where(
        rng.random(n) < 0.5, rng.integers(18, 70, n), 5 * rng.integers(4, 14, n)
    ),
    "deductibles": lambda rng, n: rng.choice([250, 500, 1000, 5000], n),
    "constant": lambda rng, n: np.full(n, 2.5),
}
parametrize_kinds = pytest.mark.parametrize("kind", COLUMNS)


def compute_log_prob(marginal, x):
    low, high, log_jacobian = marginal.encode_values(x)
    return compute_log_normal_mass(low, high) + log_jacobian


def fit_column(kind, n=2000, seed=0):
    rng = np.random.default_rng(seed)
    x = COLUMNS[kind](rng, n).astype(float)
    marginal = Marginal.fit(x)
    return x, marginal, marginal.decode_scores(rng.normal(size=20_000))


@pytest.mark.parametrize("shape", [-0.3, 0.1, 0.7, 1.3])
def test_tail_fit_matches_scipy_maximum_likelihood(shape):
    excess = np.sort(stats.genpareto(shape, scale=3).rvs(2000, random_state=0))
    best_shape, _, best_scale = stats.genpareto.fit(excess, floc=0)
    assert fit_generalised_pareto(excess) == pytest.approx(
        (best_scale, best_shape), abs=0.02, rel=0.01
    )


def test_hill_index_recovers_the_pareto_index():
    assert hill_index(1 + np.random.default_rng(0).pareto(2.5, 200_000), 0.05) == pytest.approx(
        2.5, rel=0.03
    )


@parametrize_kinds
@settings(max_examples=20)
@given(n=st.integers(2, 400), seed=st.integers(0, 999))
def test_samples_keep_sign_and_integrality_and_training_values_are_possible(kind, n, seed):
    x, marginal, samples = fit_column(kind, n, seed)
    assert np.isfinite(samples).all()
    for predicate in (lambda v: v == v.round(), lambda v: v > 0, lambda v: v >= 0, lambda v: v < 0):
        assert predicate(samples).all() or not predicate(x).all()
    intervals = marginal.encode_values(np.sort(x))
    assert (intervals.log_jacobian > LOG_ZERO / 2).all()
    assert (np.diff(intervals.compute_quantile(0.5)) >= 0).all()


@parametrize_kinds
def test_samples_match_the_data(kind):
    x, _, samples = fit_column(kind)
    assert stats.ks_2samp(x, samples).statistic < 0.025


@parametrize_kinds
def test_scores_decode_to_their_values(kind):
    x, marginal, _ = fit_column(kind)
    assert marginal.decode_scores(marginal.encode_values(x).compute_quantile(0.5)) == pytest.approx(
        x, rel=1e-6, abs=1e-9
    )


@pytest.mark.parametrize("kind", ["normal", "cauchy", "positive", "negative"])
def test_density_integrates_to_one(kind):
    marginal, u = fit_column(kind)[1], np.linspace(-25, 25, 400_001)
    x = np.sinh(u) / 1000
    mass = integrate.trapezoid(np.exp(compute_log_prob(marginal, x)) * np.cosh(u) / 1000, u)
    assert mass == pytest.approx(1, abs=0.002)


@pytest.mark.parametrize("kind", ["counts", "positive counts", "binary"])
def test_count_probabilities_sum_to_one(kind):
    marginal = fit_column(kind)[1]
    assert np.exp(compute_log_prob(marginal, np.arange(-5.0, 300_000))).sum() == pytest.approx(
        1, abs=1e-3
    )


def test_caps_and_clusters_are_kept_and_open_tails_extrapolate():
    x, _, capped = fit_column("capped")
    assert capped.max() == 1.5
    assert (capped == 1.5).mean() == pytest.approx((x == 1.5).mean(), abs=0.01)
    assert set(fit_column("binary")[2]) == {0, 1}
    clusters = fit_column("two clusters")[2]
    assert ((clusters > 10) & (clusters < 990)).mean() < 0.002
    for kind in ("normal", "positive", "counts", "mostly zero", "rare counts", "rare losses"):
        x, marginal, _ = fit_column(kind)
        assert marginal.decode_scores(np.array([5.0])) > x.max()


def fit_and_sample(x, count=200_000, **options):
    return Marginal.fit(x, **options).decode_scores(np.random.default_rng(1).normal(size=count))


@pytest.mark.parametrize(
    ("distribution", "max_divergence"),
    [
        (stats.norm(), 0.006),
        (stats.t(0.5), 0.015),
        (stats.t(3), 0.006),
        (stats.lognorm(1.5), 0.008),
        (stats.pareto(1.5), 0.006),
        (stats.uniform(), 0.006),
    ],
)
def test_density_has_low_kl_divergence(distribution, max_divergence):
    train, test = distribution.rvs(3000, random_state=0), distribution.rvs(100_000, random_state=1)
    assert (
        0
        < np.mean(distribution.logpdf(test) - compute_log_prob(Marginal.fit(train), test))
        < max_divergence
    )


def test_count_tail_uses_many_tied_excesses():
    counts = np.floor(3 * np.random.default_rng(0).pareto(1.5, 60_000))
    upper = Marginal.fit(counts).tails[0]
    assert upper.mass * len(counts) > 1000
    assert upper.shape == pytest.approx(1 / 1.5, abs=0.08)


def test_light_tail_extrapolates_moderately():
    marginals = [Marginal.fit(np.random.default_rng(seed).normal(size=2000)) for seed in range(20)]
    assert np.mean([marginal.decode_scores(np.array([4.0])) for marginal in marginals]) < 5


def test_small_distant_cluster_is_preserved():
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(10, 1, 1970), rng.normal(1000, 10, 30)]
    samples = fit_and_sample(x)
    assert np.quantile(samples, 0.99) == pytest.approx(995, abs=5)
    assert samples.mean() == pytest.approx(x.mean(), rel=0.05)
    assert samples.max() < 2000


def test_rare_cap_and_minimum_claim_are_preserved():
    capped = np.minimum(np.random.default_rng(0).lognormal(9.3, 1.8, 5000).round(2), 1e6)
    samples = fit_and_sample(capped)
    assert samples.max() == 1e6
    assert (samples == 1e6).mean() == pytest.approx((capped == 1e6).mean(), rel=0.1)
    x, _, samples = fit_column("minimum claim")
    assert (samples == 200).mean() == pytest.approx((x == 200).mean(), rel=0.1)
    assert ((samples > 0) & (samples < 200)).mean() < 2e-4


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("make_column", "low", "high"),
    [
        (lambda rng: rng.choice([1.0, 2, 3, 4, 5], 2000, p=[0.04, 0.17, 0.43, 0.33, 0.03]), 1, 5),
        (lambda rng: rng.integers(1, 32, 2000) * 1.0, 1, 31),
        (lambda rng: rng.beta(5, 1.2, 2000), 0, 1),
        (lambda rng: 1e6 * (1 + rng.pareto(1.5, 2000)), 1e6, np.inf),
        (lambda rng: rng.uniform(3.7, 8.2, 2000), 3.7, 8.2),
    ],
)
def test_samples_rarely_exceed_a_truncation(make_column, low, high, seed):
    samples = fit_and_sample(make_column(np.random.default_rng(seed)))
    assert ((samples < low) | (samples > high)).mean() < 1 / 2000


@pytest.mark.parametrize(
    ("kind", "bounds"), [("cauchy", (-1e4, 1e5)), ("normal", (-4, 4)), ("counts", (0, 14))]
)
def test_explicit_bounds_apply_without_distorting_the_marginal(kind, bounds):
    x = fit_column(kind)[0]
    marginal = Marginal.fit(x, bounds)
    samples = marginal.decode_scores(np.linspace(-8, 8, 1001))
    assert bounds[0] <= samples.min() <= x.min()
    assert x.max() < samples.max() <= bounds[1]
    assert stats.ks_2samp(x, fit_and_sample(x, bounds=bounds)).statistic < 0.025


@pytest.mark.parametrize(
    ("kind", "step"),
    [("cents", 0.01), ("quarters", 0.25), ("days in years", 1 / 365.25), ("deductibles", 250)],
)
def test_samples_lie_on_the_grid(kind, step):
    x, _, samples = fit_column(kind)
    assert samples / step == pytest.approx((samples / step).round(), abs=1e-4)
    if kind == "deductibles":
        assert set(samples) == set(x)


def test_fractional_count_is_impossible():
    scores = compute_log_prob(fit_column("counts")[1], np.array([2, 0, 2.4, -0.4]))
    assert (scores[:2] > -5).all()
    assert (scores[2:] <= LOG_ZERO).all()


def test_shape_pooling_helps_similar_tails_and_keeps_a_dissimilar_one():
    rng = np.random.default_rng(0)
    columns = [*stats.genpareto(0.2).rvs((30, 400), random_state=rng), rng.pareto(0.6, 400)]
    unpooled = [Marginal.fit(x) for x in columns]

    def compute_errors(marginals):
        shapes = np.array([marginal.tails[0].shape for marginal in marginals])
        return np.abs(shapes - [*[0.2] * 30, 1 / 0.6])

    pooled = compute_errors(pool_tail_shapes(unpooled, np.full(31, 400)))
    assert pooled[:30].mean() < 0.9 * compute_errors(unpooled)[:30].mean()
    assert pooled[30] < 0.8
