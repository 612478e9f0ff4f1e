"""Our metrics against POT, hyppo and scikit-image."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import ot
from hyppo.ksample import MMD
from measure import Comparison, compare_timings
from scipy.spatial.distance import pdist
from skimage.metrics import structural_similarity

from paretovae.data.noise import add_salt_and_pepper
from paretovae.metrics import mmd_test, sliced_wasserstein, ssim
from paretovae.metrics.wasserstein import sample_directions


def run_comparisons(prepared: Path, device: str) -> Iterator[Comparison]:
    """These run on the CPU for any `device`."""
    rng = np.random.default_rng(0)
    for n, m, d in [
        (15000, 15000, 2),
        (5000, 5000, 784),
        (5000, 3000, 784),
        (15000, 9000, 2),
        (300, 300, 5),
    ]:
        yield compare_wasserstein(rng.standard_t(3, (n, d)), rng.standard_t(4, (m, d)))
    yield compare_mmd(rng.normal(size=(500, 2)), rng.normal(0.08, size=(500, 2)))
    for name in ("mnist", "cifar10"):
        clean = np.load(prepared / name / "test.npy")[:1000] / np.float32(255)
        uniform = rng.random((*clean.shape[:3], 1), np.float32)
        yield compare_ssim(clean, add_salt_and_pepper(clean, uniform, 0.5, np.float32(1)))
    photos = rng.random((2, 2, 750, 1000, 3), np.float32)
    yield compare_ssim(photos[0], photos.mean(0))


def compare_wasserstein(x: np.ndarray, y: np.ndarray) -> Comparison:
    directions = sample_directions(256, x.shape[1], seed=0).T
    return compare_timings(
        f"sliced Wasserstein, {len(x):,} and {len(y):,} × {x.shape[1]}",
        "POT",
        lambda: partial(sliced_wasserstein, x, y),
        lambda: partial(ot.sliced_wasserstein_distance, x, y, p=1, projections=directions),
        rel=1e-9,
        turns=3,
    )


def compare_mmd(x: np.ndarray, y: np.ndarray) -> Comparison:
    """hyppo normalizes its statistic, so the p-values are compared, to their sampling error."""
    gamma = 1 / (2 * np.median(pdist(np.concatenate([x, y]), "sqeuclidean")))
    MMD(gamma=gamma).test(x[:20], y[:20], reps=1000)  # JIT warm-up
    return compare_timings(
        f"quadratic MMD test, {len(x)} a side, 199 permutations",
        "hyppo",
        lambda: lambda: mmd_test(x, y, n_permutations=199).pvalue,
        lambda: lambda: MMD(gamma=gamma).test(x, y, reps=199, auto=False, random_state=0).pvalue,
        tol=0.1,
        turns=3,
    )


def compare_ssim(clean: np.ndarray, noisy: np.ndarray) -> Comparison:
    compute_peer_ssim = partial(
        structural_similarity,
        data_range=1,
        gaussian_weights=True,
        use_sample_covariance=False,
        channel_axis=-1,
    )
    return compare_timings(
        f"SSIM of {len(clean):,} images, {' × '.join(map(str, clean.shape[1:]))}",
        "scikit-image",
        lambda: partial(ssim, clean, noisy),
        lambda: lambda: np.mean(list(map(compute_peer_ssim, clean, noisy))),
        tol=1e-5,
    )
