"""The latent statistics and the rate's upper bound, on distributions where they are known."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from paretovae.model import Autoencoder
from paretovae.replication.latents import describe_latents, estimate_rate_bound, measure_latents
from paretovae.replication.modalities.image import reconstruct
from paretovae.replication.modalities.splits import load_noisy_images
from paretovae.replication.runs import Noise, Splits, View
from paretovae.settings import Architecture, Objective

STATISTICS = ["active_units", "near_zero_fraction", "tail_index"]


def sample_units(distribution, unit_count=20, seed=0):
    return torch.from_numpy(distribution.rvs((4000, unit_count), random_state=seed))


@pytest.mark.parametrize("distribution", [stats.norm(), stats.laplace()])
def test_near_zero_fraction_ignores_collapsed_units(distribution):
    loc = sample_units(distribution)
    loc[:, 15:] *= 0.01
    result = describe_latents(loc, loc + sample_units(stats.norm(), seed=1))
    assert (result["active_units"], result["unit_count"]) == (15, 20)
    expected = 2 * distribution.cdf(0.1 * distribution.std()) - 1
    assert result["near_zero_fraction"] == pytest.approx(expected, abs=0.004)


def test_tail_index_of_pareto_latents():
    loc = sample_units(stats.pareto(4))
    assert describe_latents(loc, loc)["tail_index"] == pytest.approx(4, rel=0.1)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.lists(st.floats(-6, 6), min_size=3, max_size=3))
def test_statistics_do_not_depend_on_the_scale_of_any_unit(exponents):
    loc = sample_units(stats.t(3), 3) * torch.tensor([1, 1, 0.01])
    latents, scale = loc + sample_units(stats.norm(), 3, seed=1), 10 ** torch.tensor(exponents)
    expected, actual = (describe_latents(loc * s, latents * s) for s in (1, scale))
    assert [actual[key] for key in STATISTICS] == pytest.approx(
        [expected[key] for key in STATISTICS]
    )


def test_constant_latents_have_no_statistics():
    result = describe_latents(torch.ones(50, 3), torch.ones(50, 3))
    np.testing.assert_equal([result[key] for key in STATISTICS], [0, math.nan, math.nan])


def estimate_channel_rate(inputs, noise_scale):
    noise = noise_scale * np.random.default_rng(1).standard_normal(inputs.shape)
    log_probs = torch.from_numpy(stats.norm(0, noise_scale).logpdf(noise).sum(1))
    train, held_out = torch.from_numpy(inputs + noise).chunk(2)
    return estimate_rate_bound(train, held_out, log_probs.chunk(2)[1])


@pytest.mark.parametrize("noise_scale", [0.01, 1, 100])
def test_rate_bound_of_independent_gaussian_channels_is_shannons_formula(noise_scale):
    inputs = 7 + np.random.default_rng(0).standard_normal((8000, 20))
    expected = 20 * math.log1p(noise_scale**-2) / 2
    assert estimate_channel_rate(inputs, noise_scale) == pytest.approx(expected, abs=0.2)


def test_rate_bound_counts_a_duplicated_unit_twice():
    inputs = np.random.default_rng(0).standard_normal((8000, 1)).repeat(2, 1)
    assert estimate_channel_rate(inputs, 0.1) == pytest.approx(math.log(101), abs=0.08)


def test_rate_bound_of_a_sparse_unit_matches_quadrature():
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((8000, 4)) * (rng.random((8000, 4)) < 0.1)
    z = np.linspace(-8, 8, 100_001)
    density = 0.9 * stats.norm(0, 0.01).pdf(z) + 0.1 * stats.norm(0, math.hypot(1, 0.01)).pdf(z)
    information = np.trapezoid(-density * np.log(density), z) - stats.norm(0, 0.01).entropy()
    assert estimate_channel_rate(inputs, 0.01) == pytest.approx(4 * information, abs=0.15)


@pytest.fixture
def splits(tmp_path):
    for seed, split in enumerate(("train", "validation", "test")):
        images = np.random.default_rng(seed).integers(256, size=(40, 16, 16, 1), dtype=np.uint8)
        np.save(tmp_path / f"{split}.npy", images)
    with torch.no_grad():
        yield Splits(tmp_path, "images", Noise(0.5, "salt_and_pepper", "clean", 0))


def create_model(regulariser="bound"):
    architecture = Architecture("convolutional", (16, 16, 1), hidden=[4, 4, 4], latent=2)
    return Autoencoder(Objective(regulariser=regulariser), architecture)


def test_each_measure_is_reproducible_and_independent_of_the_others(splits):
    model = create_model()
    both = measure_latents(model, splits, "test", ["tail_index", "rate_bound"])
    assert measure_latents(model, splits, "test", ["rate_bound"]).items() <= both.items()
    assert measure_latents(model, splits, "test", ["psnr"]) == {}
    plain = measure_latents(create_model("none"), splits, "test", ["active_units", "rate_bound"])
    assert (plain["active_units"], plain["rate_bound"]) == (8, math.inf)


@pytest.mark.parametrize("count", [1, 3, 8, 99])
def test_only_the_largest_latents_are_decoded(count, splits, tmp_path):
    model, decoded = create_model(), []
    decode = model.network.decode
    model.network.decode = lambda latents: decoded.append(latents) or decode(latents)
    reconstruct.save_outputs(model, splits, View(top_latents=count), [], tmp_path)
    loc = model.encode(load_noisy_images(splits, "test")).loc.numpy() / model.bottleneck.unit
    expected = loc * (stats.rankdata(-np.abs(loc), axis=1) <= count)
    assert np.allclose(decoded[0], expected, atol=1e-6)
