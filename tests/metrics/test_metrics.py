import subprocess
import sys

import numpy as np
import ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats
from scipy.spatial.distance import pdist
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from sklearn.metrics.pairwise import rbf_kernel

from paretovae.metrics import jaccard, mmd_test, overlap, psnr, sliced_wasserstein, ssim
from paretovae.metrics.ranking import r_precision, select_top_indices
from paretovae.metrics.tails import select_tail
from paretovae.metrics.wasserstein import sample_directions
from paretovae.replication.modalities.image.evaluate import apply_median_filter

seeds = st.integers(0, 1000)
both_methods = pytest.mark.parametrize("method", ["quadratic", "linear"])


@given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 6), st.booleans(), seeds)
def test_swd_matches_pot(n, m, d, equal_sizes, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.standard_t(2, (n, d)), rng.poisson(2, (n if equal_sizes else m, d)).astype(float)
    expected = ot.sliced_wasserstein_distance(
        x, y, p=1, projections=sample_directions(70, d, seed).T
    )
    assert sliced_wasserstein(x, y, 70, seed) == pytest.approx(expected, rel=1e-9)


def test_swd_of_integers_and_of_order_one():
    assert sliced_wasserstein([[0], [1], [2]], [[3], [4], [5]]) == pytest.approx(3)
    assert sliced_wasserstein([0, 0, 0, 0], [0, 0, 0, 8]) == pytest.approx(2)


def test_swd_of_a_shift_in_the_plane_is_two_over_pi_of_its_length():
    x = np.random.default_rng(0).normal(size=(50, 2))
    shifted = x + np.array([3, 4])
    assert sliced_wasserstein(x, shifted, 20_000) == pytest.approx(10 / np.pi, rel=0.01)


@pytest.mark.parametrize("metric", [sliced_wasserstein, mmd_test])
@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([], "at least"),
        ([[1, 2], [3, 4]], "columns, got 2 and 1"),
        ([0, np.nan], "row 1, column 0"),
    ],
)
def test_invalid_samples_are_rejected(metric, x, message):
    with pytest.raises(ValueError, match=message):
        metric(x, [0, 1, 2])


def test_tail_is_the_top_fraction_by_norm():
    assert select_tail(np.array([[1, 0], [-9, 0], [3, 4], [0, 2]]), 0.5).tolist() == [
        [-9, 0],
        [3, 4],
    ]


@pytest.mark.parametrize(("n", "m"), [(2, 3), (200, 290), (600, 40)])
def test_quadratic_statistic_matches_the_definition(n, m):
    rng = np.random.default_rng(0)
    x, y = rng.poisson(1, (n, 3)), rng.poisson(1.5, (m, 3))
    squares = pdist(np.concatenate([x, y]), "sqeuclidean")
    median = np.median(squares[squares > 0])
    xx, yy, xy = (rbf_kernel(a, b, gamma=0.5 / median) for a, b in ((x, x), (y, y), (x, y)))
    expected = (xx.sum() - n) / (n * n - n) + (yy.sum() - m) / (m * m - m) - 2 * xy.mean()
    given_bandwidth = None if n + m <= 500 else median
    # Far from the origin too, where inner products lose precision.
    result = mmd_test(x + 1e9, y + 1e9, bandwidth=given_bandwidth)
    assert result.statistic == pytest.approx(expected, rel=1e-9)


def test_quadratic_p_value_matches_scipy_permutation_test():
    def compute_statistic(a, b):
        return mmd_test(a, b, n_permutations=1, bandwidth=1).statistic

    x, y = [0, 0, 1, 2, 0], [1, 3, 2, 2]
    exact = stats.permutation_test(
        (x, y), compute_statistic, alternative="greater", vectorized=False
    )
    actual = mmd_test(x, y, n_permutations=20_000, bandwidth=1)
    assert actual.pvalue == pytest.approx(exact.pvalue, abs=0.015)


def test_linear_statistic_estimates_the_quadratic_one():
    x, y = np.random.default_rng(0).normal([[0], [1]], size=(2, 400))
    linear = [mmd_test(x, y, "linear", 1, seed, bandwidth=1).statistic for seed in range(300)]
    assert np.mean(linear) == pytest.approx(mmd_test(x, y, bandwidth=1).statistic, abs=0.008)


@both_methods
@pytest.mark.parametrize(
    ("sample", "min_level"),
    [
        (lambda rng: rng.standard_t(2, (2, 60, 2)), 0.025),
        (lambda rng: rng.random((2, 1000)) < 0.1, 0.015),  # ties make an exact test conservative
    ],
    ids=["heavy tails", "bernoulli"],
)
def test_level_is_five_percent(method, sample, min_level):
    rng = np.random.default_rng(0)
    p_values = [mmd_test(*sample(rng), method, 39, seed).pvalue for seed in range(300)]
    assert min_level <= np.mean(np.array(p_values) <= 0.05) <= 0.08


@both_methods
def test_mmd_detects_a_mean_shift(method):
    rng = np.random.default_rng(0)
    assert mmd_test(rng.normal(size=500), rng.normal(2, size=400), method).pvalue == 0.001


@both_methods
def test_mmd_accepts_constant_samples_and_rejects_a_single_point(method):
    assert mmd_test(np.zeros(50), np.zeros(60), method) == (0, 1)
    with pytest.raises(ValueError, match="at least 2 row"):
        mmd_test([1], [1, 2, 3], method)


def test_psnr_averages_over_images_at_any_batch_size():
    for copies in (1, 500):
        outputs = np.tile(np.array([0.1, 0.01])[:, None, None], (copies, 28, 28))
        assert psnr(0 * outputs, outputs) == pytest.approx(30, abs=1e-4)


def test_ssim_of_black_against_dark_grey():
    assert ssim(np.zeros((1, 28, 28)), np.full((1, 28, 28), 0.1)) == pytest.approx(0.0099, abs=1e-5)


@given(
    st.integers(11, 170), st.integers(11, 170), st.sampled_from([1, 3]), st.floats(0.01, 1), seeds
)
def test_ssim_and_psnr_match_scikit_image(height, width, channels, contrast, seed):
    rng = np.random.default_rng(seed)
    clean = (255 - 255 * contrast * rng.random((3, height, width, channels))).astype(np.uint8)
    other = (clean / 255 + rng.normal(0, 0.2 * contrast, clean.shape)).clip(0, 1)
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": -1}
    pairs = list(zip(clean / 255, other, strict=True))
    expected = np.mean([structural_similarity(*pair, data_range=1, **options) for pair in pairs])
    assert ssim(clean, other) == pytest.approx(expected, abs=5e-5)
    expected = np.mean([peak_signal_noise_ratio(*pair, data_range=1) for pair in pairs])
    assert psnr(clean, other) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("side", [3, 7])
def test_median_filter_matches_scipy(side):
    images = np.random.default_rng(0).integers(256, size=(2, 12, 15, 3), dtype=np.uint8)
    assert np.array_equal(
        apply_median_filter(images, side), ndimage.median_filter(images, (1, side, side, 1))
    )


def test_overlap_and_jaccard():
    assert (overlap([1, 2, 3, 4], [3, 4, 5, 6]), jaccard([1, 2, 3, 4], [3, 4, 5, 6])) == (
        1 / 2,
        1 / 3,
    )


@pytest.mark.parametrize("truth", [np.arange(20_037), -np.arange(20_037), np.zeros(20_037)])
def test_constant_scores_give_chance_level_overlap(truth):
    rng = np.random.default_rng(0)
    expected, actual = (
        select_top_indices(truth, 2241, rng),
        select_top_indices(np.ones(20_037), 2241, rng),
    )
    assert overlap(expected, actual) == pytest.approx(0.112, abs=0.025)


def test_r_precision_weights_ties_by_probability():
    relevance = np.array([[1, 1, 0, 0]] * 3, bool)
    scores = np.array([[4, 1, 3, 2], [1, 1, 1, 1], [5, 1, 1, 0.0]])
    assert r_precision(relevance, scores).tolist() == [0.5, 0.5, 0.75]


def test_evaluation_and_the_command_line_never_import_torch():
    modules = [
        f"paretovae.replication.modalities.{kind}.evaluate" for kind in ("table", "text", "image")
    ]
    modules += [
        "paretovae.replication.evaluate",
        "paretovae.replication.report.tables",
        "paretovae.cli",
    ]
    program = f"import sys, {', '.join(modules)}; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


@pytest.mark.parametrize(
    "sample",
    [
        lambda rng, size: rng.standard_t(2, (size, 2)),
        lambda rng, size: rng.random((size, 1)) < 0.1,
        lambda rng, size: rng.poisson(0.05, (size, 3)),
        lambda rng, size: rng.normal(size=(size, 300)),
    ],
    ids=["heavy tails", "bernoulli", "counts", "wide"],
)
@pytest.mark.parametrize("sizes", [(1600, 1600), (1200, 30)])
def test_approximation_does_not_change_the_quadratic_p_value(sample, sizes, monkeypatch):
    rng = np.random.default_rng(0)
    x, y = (sample(rng, size) for size in sizes)
    approximate = mmd_test(x, y, n_permutations=299)
    monkeypatch.setattr("paretovae.metrics.mmd.APPROXIMATION_TOLERANCE", np.inf)
    assert approximate == mmd_test(x, y, n_permutations=299)
