"""A trained `Autoencoder`, as a user calls it: with arrays, and for new samples."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from examples import ARCHITECTURES, OBJECTIVES, create_small_batches, create_small_model
from scipy import sparse, stats

from paretovae import GammaLoss
from paretovae.batches import SparseBatches
from paretovae.errors import InputError
from paretovae.model import Autoencoder
from paretovae.settings import Architecture, Objective

every_objective = pytest.mark.parametrize("name", OBJECTIVES)
ARRAY_CONVERTERS = [
    np.float64,
    np.ndarray.tolist,
    lambda x: x[::-1].astype(">f8")[::-1],
    lambda x: np.broadcast_to(x, x.shape),  # read-only
    lambda x: torch.tensor(x).double(),
]
TABLE_CONVERTERS = [
    *ARRAY_CONVERTERS,
    *(np.uint8, pd.DataFrame, sparse.csr_array, sparse.csc_matrix, sparse.coo_array),
    lambda x: torch.tensor(x).to_sparse(),
]


def assert_same_results(model, batch, expected_batch):
    loc = model.compute_normalized_latent(expected_batch, sample=False)
    torch.testing.assert_close(model.encode(batch).loc, model.criterion.k * loc)
    torch.testing.assert_close(model.reconstruct(batch, sample=False), model.network.decode(loc))


@pytest.mark.parametrize("network", ["dense", "sparse", "linear"])
@pytest.mark.parametrize("convert", TABLE_CONVERTERS)
def test_any_container_of_rows_gives_the_same_results(network, convert):
    model = Autoencoder(Objective(), Architecture(network, [30], [8], 3, zero_readout=False))
    counts = np.random.default_rng(0).poisson(0.2, (7, 30))
    counts[[0, 3, 6]] = 0
    rows = next(SparseBatches(sparse.csr_array(counts), "cpu").in_order(7))
    assert_same_results(model, convert(counts), rows.to_dense(30) if network == "dense" else rows)


@pytest.mark.parametrize("convert", ARRAY_CONVERTERS)
def test_uint8_and_float_images_give_the_same_results(convert):
    model, data = create_small_model("flat").eval(), create_small_batches("flat")
    pixels, expected = data.pixels[:5], next(data.in_order(5))
    for batch in (pixels, pixels.numpy(), convert(pixels.numpy() / 255)):
        assert_same_results(model, batch, expected)


def test_grayscale_images_need_no_channel_dimension():
    model, images = (
        Autoencoder(Objective(), Architecture("flat", [4, 4, 1], [3], 2)),
        torch.rand(5, 4, 4),
    )
    assert_same_results(model, images.numpy(), images[..., None])


def test_only_tensors_track_gradients():
    model, x = create_small_model(), torch.rand(5, 2)
    for method in (model.reconstruct, model.decode, lambda batch: model.encode(batch).scale):
        assert method(x).requires_grad
        assert np.asarray(method(x.double().numpy())).shape == (5, 2)
        with torch.no_grad():
            assert not method(x).requires_grad


@pytest.mark.parametrize("network", ["dense", "sparse", "flat"])
def test_inputs_take_the_device_and_dtype_of_the_model(network):
    model = create_small_model(network).to("meta", torch.float64)
    batch = np.ones((5, *model.architecture.shape), np.uint8)
    z = np.ones((5, model.network.latent_size), np.float32)
    for result in (
        model.encode(batch).loc,
        model.reconstruct(batch),
        model.decode(z),
        model.sample(5),
    ):
        assert (result.device.type, result.dtype, len(result)) == ("meta", torch.float64, 5)


@every_objective
def test_every_model_gives_a_location_and_a_scale(name):
    q = create_small_model(objective=name).encode(np.ones((5, 2)))
    assert q.loc.shape == q.scale.shape == (5, 2)
    assert (q.scale == 0).all() if name == "ae" else (q.scale > 0).all()
    assert (q.sample() == q.loc).all() == (name == "ae")


def create_identity_model(name, latent_units):
    """The encoder returns its input as the location, and the decoder returns its latent."""
    architecture = replace(ARCHITECTURES["dense"], latent_units=latent_units)
    model = Autoencoder(replace(OBJECTIVES[name], sigma=0.2), architecture)
    model.network.encode = lambda x: torch.nn.functional.pad(x, (0, 2), value=-4.0)
    model.network.decode = lambda z: z
    return model


@pytest.mark.parametrize("name", ["pareto", "t3vae", "lvae", "vae"])
@pytest.mark.parametrize("latent_units", ["normalized", "plain"])
def test_default_samples_follow_the_minimizer_of_the_regulariser(name, latent_units):
    model = create_identity_model(name, latent_units)
    loss = model.criterion
    minimizer = loss.encoder(torch.zeros(1, 2), loss.k)
    assert loss.regulariser(minimizer).abs() < 1e-6
    expected = model.decode(minimizer.sample((4000,))[:, 0])
    assert stats.ks_2samp(model.sample(4000)[:, 0], expected[:, 0]).pvalue > 0.01


@pytest.mark.parametrize("name", ["pareto", "ae"])
def test_samples_follow_the_given_data(name):
    rng = np.random.default_rng(0)
    data = np.concatenate([rng.normal(-9, 1, (600, 2)), rng.normal(30, 3, (200, 2))])
    samples = create_identity_model(name, "normalized").sample(800, data)
    assert stats.ks_2samp(samples[:, 0], data[:, 0]).pvalue > 0.01


@pytest.mark.parametrize("network", ["dense", "linear", "convolutional"])
def test_samples_are_reproducible_examples(network):
    model = create_small_model(network)
    data = np.random.default_rng(0).random((5, *model.architecture.shape))
    for source in (None, sparse.coo_array(data) if network == "linear" else data):
        samples = []
        for seed in (1, 1, 2):
            torch.manual_seed(seed)
            samples.append(model.sample(3, source).numpy())
        assert samples[0].shape == (3, *model.architecture.shape)
        assert np.array_equal(*samples[:2])
        assert not np.array_equal(*samples[1:])


@every_objective
def test_plain_units_use_the_network_outputs_as_they_are(name):
    objective = replace(OBJECTIVES[name], sigma=0.2)
    model = Autoencoder(objective, replace(ARCHITECTURES["dense"], latent_units="plain"))
    x, loss = torch.randn(9, 2), GammaLoss.from_objective(objective, 2, 2)
    noise, (loc, log_scale) = loss.encoder_noise(x), model.network.encoder(x).chunk(2, -1)
    z = loc + log_scale.exp() * noise
    expected = loss(x, model.network.decoder(z), loss.encoder(loc, log_scale.exp()), ramp=0.5)
    torch.testing.assert_close(model.loss(x, x, 0.5, noise), expected)
    torch.testing.assert_close(model.encode(x).loc + model.encode(x).scale * noise, z)
    torch.testing.assert_close(model.decode(z), model.network.decoder(z))


@pytest.mark.parametrize(
    ("network", "call", "message"),
    [
        ("dense", lambda model: model.encode(np.ones((5, 3))), r"\(rows, 2\), got \(5, 3\)"),
        ("dense", lambda model: model.encode([[1, np.nan]]), "batch must be finite, got nan"),
        ("dense", lambda model: model.encode([["a", "b"]]), "batch must be an array of real"),
        ("dense", lambda model: model.decode(np.ones((5, 3))), r"z must have shape \(rows, 2\)"),
        ("dense", lambda model: model.sample(2.5), "count must be a positive integer"),
        ("dense", lambda model: model.sample(2, np.ones((4, 2))), "at least 5 rows"),
        ("sparse", lambda model: model.encode(sparse.eye_array(31)), r"\(rows, 30\), got \(31, 31"),
        ("sparse", lambda model: model.encode(np.ones(30)), r"\(rows, 30\), got \(30,\)"),
        ("flat", lambda model: model.encode(torch.ones(5, 3, 16, 16)), r"\(rows, 16, 16, 3\)"),
        ("flat", lambda model: model.encode(np.ones((5, 16, 16, 3), int)), "uint8 or floats"),
        ("flat", lambda model: model.decode(np.ones(6)), r"z must have shape \(rows, 6\)"),
    ],
)
def test_invalid_argument_is_rejected_by_name(network, call, message):
    with pytest.raises(InputError, match=message):
        call(create_small_model(network))
