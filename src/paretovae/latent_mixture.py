"""A mixture that is fitted to a trained model's latents, which no prior matches closely."""

import warnings

import numpy as np

from paretovae._support.arrays import Floats

MIXTURE_SIZES = (1, 2, 4, 8, 16, 32)
MIN_ROWS_PER_COMPONENT = 20
MIN_GAIN = 0.003  # in held-out log-likelihood (nats), for each doubling of the mixture's size
MAX_FULL_COVARIANCE_SIZE = 1024  # a full covariance costs the cube of the latent size


def sample_mixture(latents: Floats, held_out: Floats, count: int, seed: int) -> Floats:
    """Sample from a Gaussian mixture that is fitted to `latents`, its size chosen on `held_out`."""
    from sklearn.exceptions import ConvergenceWarning  # slow to import
    from sklearn.mixture import GaussianMixture

    covariance_type = "full" if latents.shape[1] <= MAX_FULL_COVARIANCE_SIZE else "diag"
    mixtures, scores = [], []
    for size in MIXTURE_SIZES:
        mixture = GaussianMixture(
            size, covariance_type=covariance_type, reg_covar=1e-4, max_iter=60, random_state=seed
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            mixtures.append(mixture.fit(latents))
        scores.append(mixture.score(held_out) - MIN_GAIN * np.log2(size))
        # Four components often improve the score where two do not, so one failure is tolerated.
        fits_since_best = len(scores) - 1 - np.argmax(scores)
        if fits_since_best == 2 or 2 * size * MIN_ROWS_PER_COMPONENT > len(latents):
            break
    samples, _ = mixtures[np.argmax(scores)].sample(count)  # sorted by component
    return np.random.default_rng(seed).permutation(samples)
