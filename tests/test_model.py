from types import SimpleNamespace

import numpy as np
import pytest
import torch
from examples import ARCHITECTURES, OBJECTIVES, create_small_batches, create_small_model

from paretovae.errors import InputError
from paretovae.model import Autoencoder
from paretovae.networks.convolutions import supports_bfloat16
from paretovae.networks.sparse import compute_squared_error
from paretovae.settings import Architecture, Objective


@pytest.mark.parametrize("rows", [2, 4])
@pytest.mark.parametrize(("power", "expected"), [(2, 2), (1, 4)])
def test_error_is_summed_over_coordinates_and_averaged_over_rows(rows, power, expected):
    model = Autoencoder(Objective(1, power), Architecture("dense", [4], [3], 2))
    torch.nn.init.zeros_(model.network.decoder[-1].weight)
    torch.nn.init.ones_(model.network.decoder[-1].bias)
    x = torch.zeros(rows, 4)
    assert model.loss(x, x, ramp=0).item() == expected


@pytest.mark.parametrize("network", ARCHITECTURES)
def test_all_objectives_start_from_the_same_weights_and_seeds_differ(network):
    def get_weights(*arguments):
        return torch.nn.utils.parameters_to_vector(
            tensor.contiguous() for tensor in create_small_model(network, *arguments).parameters()
        )

    assert all(torch.equal(get_weights(name), get_weights("pareto")) for name in OBJECTIVES)
    assert not torch.equal(get_weights("pareto", 1), get_weights("pareto", 0))


def test_deterministic_reconstruction_decodes_the_posterior_location():
    model, x = create_small_model(), torch.randn(5, 2)
    torch.testing.assert_close(model.decode(model.encode(x).mean), model.reconstruct(x, False))


def test_only_the_plain_autoencoder_is_deterministic():
    x = torch.randn(5, 2)
    for name in OBJECTIVES:
        model = create_small_model(objective=name)
        assert torch.equal(model.reconstruct(x), model.reconstruct(x, False)) == (name == "ae")


def test_sparse_error_and_its_gradients_equal_the_dense_ones():
    data = create_small_batches("sparse")
    rows, dense = next(data.in_order(70)), torch.from_numpy(data.matrix.toarray())
    h, w = torch.randn(70, 5, requires_grad=True), torch.randn(30, 5, requires_grad=True)
    actual, expected = compute_squared_error(rows, h, w), (dense - h @ w.T).square().sum()
    torch.testing.assert_close(rows.to_dense(30), dense)
    torch.testing.assert_close(actual, expected)
    gradients = (torch.autograd.grad(error, (h, w)) for error in (actual, expected))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


def test_clipped_pixel_has_a_gradient():
    model = create_small_model("convolutional", "pareto_l1")
    bias = torch.nn.init.constant_(model.network.decoder[-2].bias, 50)
    black = torch.zeros(1, 16, 16, 3)
    assert (model.reconstruct(black) == 1).all()
    assert (torch.autograd.grad(model.loss(black, black), bias)[0] > 0).all()


def test_flagged_network_masks_black_and_white_pixels():
    pixels = torch.tensor([[0, 0, 0], [255, 255, 255], [0, 0, 1], [255, 254, 255]]) / 255
    assert create_small_model("flagged").network.compute_input_features(pixels)[:, 3].tolist() == [
        0,
        0,
        1,
        1,
    ]


def test_polynomial_features_match_chebyshev_polynomials():
    pixels = torch.rand(50, 3)
    features = (
        create_small_model("polynomial").network.compute_input_features(pixels).view(50, 3, 3).mT
    )
    expected = np.polynomial.chebyshev.chebvander(2 * pixels.numpy() - 1, 3)[..., 1:]
    assert np.allclose(features, expected, atol=1e-6)


@pytest.mark.parametrize("current_index", [0, 1])
def test_bfloat16_support_is_queried_on_the_given_device(current_index, monkeypatch):
    """Two mock GPUs: cuda:0 has compute capability 7, without bfloat16, and cuda:1 has 8."""

    def exchange_device(index):
        nonlocal current_index
        previous_index, current_index = current_index, index
        return previous_index

    for name, mock in {
        "is_available": lambda: True,
        "current_device": lambda: current_index,
        "get_device_properties": lambda index: SimpleNamespace(major=7 + index),
        "_exchange_device": exchange_device,
        "_maybe_exchange_device": exchange_device,
    }.items():
        monkeypatch.setattr(torch.cuda, name, mock)
    devices = map(torch.device, ["cpu", "cuda:0", "cuda:1"])
    assert list(map(supports_bfloat16, devices)) == [False, False, True]


def test_loss_takes_arrays():
    model = create_small_model("polynomial", "ae")
    pixels = np.random.default_rng(0).integers(256, size=(3, 16, 16, 3), dtype=np.uint8)
    batch = torch.from_numpy(pixels) / 255
    assert model.loss(pixels, pixels) == model.loss(batch, batch)


def test_float_images_outside_the_unit_interval_are_rejected():
    with pytest.raises(InputError, match=r"floats in \[0, 1\], got 255"):
        create_small_model("polynomial").encode(np.full((1, 16, 16, 3), 255.0))
