"""A registered `compute_penalty(z, q, prior)` in `GammaLoss`, `Bottleneck` and `Autoencoder`."""

import copy
import pickle

import pytest
import torch
from torch.distributions import kl_divergence

from paretovae import Bottleneck, GammaLoss, SymPareto, register_regulariser
from paretovae.errors import PluginError
from paretovae.model import Autoencoder
from paretovae.registry import REGULARISERS
from paretovae.settings import Architecture, Objective

DENSE = Architecture("dense", [6], [8], 2)


@pytest.fixture(autouse=True)
def isolate_registry(monkeypatch):
    monkeypatch.setattr(REGULARISERS, "plugins", dict(REGULARISERS.plugins))


def compute_mean_kl(z, q, prior):
    return kl_divergence(q, prior).mean()


def compute_losses(**settings):
    """The loss through each of the three interfaces, and its gradient."""
    torch.manual_seed(0)
    x, output, features = torch.rand(5, 6), torch.rand(5, 6), torch.randn(5, 4, requires_grad=True)
    loss, layer = GammaLoss(6, 2, **settings), Bottleneck(6, 2, **settings).eval()
    model = pickle.loads(pickle.dumps(copy.deepcopy(Autoencoder(Objective(**settings), DENSE))))
    losses = torch.stack(
        [
            loss(x, output, loss.encoder(features[:, :2], features[:, 2:].exp()), ramp=0.5),
            layer.compute_loss(x, output, layer(features)[1]),
            model.loss(x, x, ramp=torch.tensor(0.5), noise=torch.ones(5, 2)),
        ]
    )
    return losses, torch.autograd.grad(losses.sum(), [features, *model.parameters()])


@pytest.mark.parametrize("latent_power", [1, 2])
@pytest.mark.parametrize("data_power", [1, 2])
def test_mean_kl_as_a_plugin_equals_the_builtin_elbo(latent_power, data_power):
    register_regulariser("mean_kl")(compute_mean_kl)
    settings = {"latent_power": latent_power, "data_power": data_power, "sigma": 0.7, "weight": 3}
    torch.testing.assert_close(
        *(compute_losses(regulariser=name, **settings) for name in ("mean_kl", "kl")),
        atol=1e-4,
        rtol=1e-4,
    )


@pytest.mark.parametrize("heavy_tailed", [False, True])
def test_plugin_gets_the_decoded_latent_and_the_standard_prior(heavy_tailed):
    calls, decoded = [], []

    @register_regulariser("recorder", heavy_tailed=heavy_tailed)
    def record_arguments(z, q, prior):
        calls.append((z, q, prior))
        return z.sum()

    x, layer = torch.rand(5, 6), Bottleneck(6, 2, regulariser="recorder")
    z, q = layer(torch.randn(5, 4))
    layer.compute_loss(x, x, q)
    model = Autoencoder(Objective(regulariser="recorder"), DENSE)
    model.network.decoder.register_forward_pre_hook(lambda _, inputs: decoded.extend(inputs))
    model.loss(x, x)

    torch.testing.assert_close(calls[0][1].scale, q.scale)
    for (latent, posterior, prior), expected in zip(calls, [z, *decoded], strict=True):
        assert torch.equal(latent, expected)
        assert posterior.log_prob(latent).shape == prior.log_prob(latent).shape == (5,)
        assert (prior.loc.tolist(), prior.scale.tolist()) == ([0, 0], [1, 1])
        assert isinstance(prior, SymPareto) == heavy_tailed


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda z, q, prior: z.sum(1), r"must return a scalar tensor, got shape \(5,\)"),
        (lambda z, q, prior: 0.5, "must return a scalar tensor, got float"),
        (lambda z, q, prior: 1 / 0, "raised ZeroDivisionError"),
    ],
)
def test_faulty_plugin_is_named(function, message):
    register_regulariser("faulty")(function)
    with pytest.raises(PluginError, match=f"'faulty' {message}"):
        compute_losses(regulariser="faulty")


def test_plugin_has_no_value_per_example():
    register_regulariser("mean_kl")(compute_mean_kl)
    loss = GammaLoss(6, 2, regulariser="mean_kl")
    with pytest.raises(PluginError, match="'mean_kl' has one value per batch"):
        loss.regulariser(loss.encoder(torch.zeros(5, 2), 1.0))
