"""The information rate of a model's latents, and the distributions that new latents come from."""

import math

import numpy as np
import pytest
import torch
from scipy import stats

from paretovae._support.randomness import use_seed
from paretovae.model import Autoencoder
from paretovae.replication.modalities.table.reconstruct import (
    estimate_information_rate,
    sample_latents,
)
from paretovae.settings import Architecture, Objective

VAE, PARETO = Objective(2, 2, "kl"), Objective(sigma=0.4)


def create_channel(objective, noise_scale):
    """Return a model whose normalized latent is its input plus noise of scale `noise_scale`."""
    model = Autoencoder(objective, Architecture("dense", shape=[1], hidden=[2], latent=1))
    model.compute_normalized_posterior = lambda rows: (
        rows,
        torch.full_like(rows, math.log(noise_scale)),
    )
    return model


@pytest.mark.parametrize("noise_scale", [0.2, 1, 10])
def test_information_rate_of_a_gaussian_channel_matches_the_shannon_formula(noise_scale):
    with use_seed(0):
        estimate = estimate_information_rate(create_channel(VAE, noise_scale), torch.randn(4000, 1))
    assert estimate == pytest.approx(math.log1p(noise_scale**-2) / 2, abs=0.04)


def test_information_rate_of_a_lossless_encoder_is_the_input_entropy():
    rows = torch.tensor([0.0, 0.0, 1e4, 2e4]).repeat(100)[:, None]
    with use_seed(0):
        assert estimate_information_rate(create_channel(PARETO, 1), rows) == pytest.approx(
            stats.entropy([2, 1, 1]), abs=1e-3
        )
    assert (
        estimate_information_rate(create_channel(Objective(regulariser="none"), 1), rows)
        == math.inf
    )


@pytest.mark.parametrize("source", ["prior", "alternative", "mixture"])
def test_sampled_latents_follow_the_source_distribution(source):
    model = create_channel(PARETO, 0.01)
    k, df = model.criterion.k, model.criterion.encoder_df
    expected = {
        "prior": stats.lomax(3.1, scale=3.1),
        "alternative": stats.lomax(df, scale=k * df),
        "mixture": stats.norm(20 * k, k),
    }[source]
    with use_seed(0):
        latents = sample_latents(model, source, 1000, *(20 + torch.randn(2, 5000, 1)))
    assert stats.kstest(np.abs(latents.numpy().ravel()), expected.cdf).pvalue > 0.01
