"""`GammaLoss`, as used with a user's own networks."""

from dataclasses import replace

import pytest
import torch
from examples import OBJECTIVES, REFERENCE, create_small_model
from torch import nn
from torch.distributions import Normal

import paretovae
from paretovae import GammaLoss, SymPareto, gamma_divergence
from paretovae.errors import InputError

every_objective = pytest.mark.parametrize("name", OBJECTIVES)


@pytest.mark.parametrize("case", REFERENCE["regulariser"])
def test_loss_matches_reference(case):
    n, r, sigma = case["n"], case["r"], case["sigma"]
    loss = GammaLoss(n, len(case["loc"]), case["nu"], sigma, latent_power=case["p"], data_power=r)
    q = loss.encoder(*(torch.tensor([case[key]] * 3).double() for key in ("loc", "scale")))
    value = loss(torch.zeros(3, n), torch.full((3, n), 0.5), q)
    assert value.item() == pytest.approx((n * (0.5 / sigma) ** r + case["paper"]) / r, rel=1e-6)


@every_objective
def test_autoencoder_loss_matches_gamma_loss(name):
    model, x = create_small_model(objective=name), torch.randn(9, 2)
    q, noise = model.encode(x), model.criterion.encoder_noise(x)
    public = GammaLoss.from_objective(OBJECTIVES[name], 2, 2)(
        x, model.decode(q.loc + q.scale * noise), q
    )
    torch.testing.assert_close(public, model.loss(x, x, noise=noise))


@every_objective
@pytest.mark.parametrize("batch", [(), (1,), (6,), (2, 3)])
def test_images_and_latent_maps_match_their_flattened_forms(name, batch):
    loss = GammaLoss.from_objective(OBJECTIVES[name], 20, 8)
    (x, output), (loc, scale) = torch.rand(2, *batch, 1, 4, 5), torch.rand(2, *batch, 2, 2, 2)
    q, flat = loss.encoder(loc, scale), loss.encoder(loc.view(-1, 8), scale.view(-1, 8))
    assert q.rsample().shape == loc.shape
    assert q.log_prob(loc).shape == loss.regulariser(q).shape == batch
    expected = loss(x.view(-1, 20), output.view(-1, 20), flat)
    torch.testing.assert_close(loss(x, output, q), expected)
    torch.testing.assert_close(loss(x, output.view(-1, 20), q), expected)


def test_multiple_samples_are_averaged():
    loss, x, outputs = GammaLoss(4, 2), torch.rand(5, 4), torch.rand(3, 5, 4)
    q = loss.encoder(torch.rand(5, 2), 0.5)
    torch.testing.assert_close(
        loss(x, outputs, q), sum(loss(x, output, q) for output in outputs) / 3
    )


def make_step(loss, encoder, decoder):
    def compute_loss(x):
        loc, raw_scale = encoder(x).chunk(2, -1)
        q = loss.encoder(loc, nn.functional.softplus(raw_scale))
        return loss(x, decoder(q.rsample()), q)

    return compute_loss


@every_objective
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_under_autocast_the_loss_stays_in_float32(name, dtype):
    loss, encoder = GammaLoss.from_objective(OBJECTIVES[name], 3000, 4), nn.Linear(3000, 8)
    step, x = make_step(loss, encoder, nn.Linear(4, 3000)), 9 * torch.rand(4, 3000)
    torch.manual_seed(1)
    full = step(x)
    torch.manual_seed(1)
    with torch.autocast("cpu", dtype):
        mixed = step(x)
    torch.testing.assert_close(mixed, full, rtol=0.02, atol=0)
    assert torch.autograd.grad(mixed, encoder.weight)[0].isfinite().all()


def compile_to_one_graph(function):
    """torch.compile disables the validation at its first use only, and conftest.py enables it."""
    torch.distributions.Distribution.set_default_validate_args(False)
    return torch.compile(function, fullgraph=True, backend="aot_eager")


@pytest.mark.parametrize("name", ["pareto_exact", "t3vae", "lvae"])
def test_step_compiles_to_one_graph_with_the_same_gradient(name):
    encoder, x = nn.Linear(6, 4), torch.rand(5, 6)
    step = make_step(GammaLoss.from_objective(OBJECTIVES[name], 6, 2), encoder, nn.Linear(2, 6))
    gradients = []
    for version in (step, compile_to_one_graph(step)):
        torch.manual_seed(1)
        gradients.append(torch.autograd.grad(version(x), encoder.weight))
    torch.testing.assert_close(*gradients)


def test_divergence_compiles_to_one_graph():
    def compute_divergence(loc):
        return gamma_divergence(SymPareto(4.0, loc), SymPareto(4.0, 0 * loc))

    compiled, loc = compile_to_one_graph(compute_divergence), torch.rand(3, 2)
    torch.testing.assert_close(compiled(loc), compute_divergence(loc))


@every_objective
def test_loss_is_on_the_input_device(name):
    loss, ones = GammaLoss.from_objective(OBJECTIVES[name], 2, 2), torch.ones(3, 2, device="meta")
    q = loss.encoder(ones, ones, validate_args=False)
    assert loss(ones, q.rsample(), q).is_meta


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda loss, x, q: loss(x[:, :3], x[:, :3], q),
            "of x must contain n_features = 4 values, got shape .5, 3.",
        ),
        (lambda loss, x, q: loss(x[:2], x[:2], q), "same batch shape, got .2,. and .5,."),
        (lambda loss, x, q: loss(x, x[:1], q), "output must contain x.numel"),
        (lambda loss, x, q: loss(x, x.T, q), "of output"),
        (lambda loss, x, q: loss(x, x, Normal(q.loc, q.scale)), "result of this loss.s encoder"),
        (lambda loss, x, q: loss(x, x, SymPareto(3.1, q.loc, validate_args=True)), "df 5.1"),
        (lambda loss, x, q: loss.encoder(q.loc, q.scale[:, None]), "scale must broadcast"),
        (lambda loss, x, q: loss.encoder(q.loc, x[:, 0]), "scale must broadcast"),
        (lambda loss, x, q: loss.decoder(x, q.loc[:, None]), "z must have the batch shape"),
        (lambda loss, x, q: loss.decoder(x, x), "of z must be n_components"),
        (lambda loss, x, q: loss.decoder(x.view(5, 2, 2), q.loc), "of output must be n_features"),
        (lambda loss, x, q: loss.encoder_noise(x), "of like must be n_components"),
        (lambda loss, x, q: loss(x, x, q, torch.ones(5)), "ramp must be"),
        (lambda loss, x, q: loss(x, x, q, -1), "ramp must be"),
        (lambda loss, x, q: loss(x.numpy(), x, q), "x must be a real tensor"),
        (lambda loss, x, q: loss(x, 1j * x, q), "output must be a real tensor"),
        (lambda loss, x, q: create_small_model().loss(q.loc, x[:, :1]), "target must have shape"),
        (lambda loss, x, q: loss.encoder(q.loc[:0], 1.0), "loc must not be empty"),
        (lambda loss, x, q: loss.encoder(x, x), "n_components"),
        (lambda loss, x, q: GammaLoss(4.5, 2), "n_features must be a positive integer"),
        (lambda loss, x, q: GammaLoss(4, 2, nu=1), "above 1"),
        (lambda loss, x, q: GammaLoss(4, 2, regulariser="elbo"), "one of bound, exact, kl, none"),
    ],
)
def test_invalid_argument_is_rejected_by_name(call, message):
    loss = GammaLoss(4, 2)
    with pytest.raises(InputError, match=message):
        call(loss, torch.rand(5, 4), loss.encoder(torch.zeros(5, 2), 1.0))


@pytest.mark.parametrize(
    ("x_shape", "output_shape", "q_shape"),
    [
        ((4, 3, 2, 5), (4, 2, 5, 3), (4,)),  # channels-last
        ((4, 3, 2, 5), (4, 3, 5, 2), (4,)),  # transposed
        ((4, 3, 2, 5), (4, 10, 3), (4,)),
        ((4, 3, 2, 5), (7, 4, 2, 5, 3), (4,)),  # several samples
        ((3, 2, 5), (2, 5, 3), ()),
        ((4, 30), (4, 7, 30), (4,)),  # samples after the batch
        ((2, 3, 30), (3, 2, 30), (2, 3)),  # time-major against batch-major
        ((6, 30), (3, 2, 30), (2, 3)),
        ((2, 3, 30), (2, 3, 30), (3, 2)),
        ((4, 30), (0, 4, 30), (4,)),
    ],
)
def test_mismatched_layout_is_rejected(x_shape, output_shape, q_shape):
    loss = GammaLoss(30, 2)
    q = loss.encoder(torch.zeros(*q_shape, 2), 1.0)
    with pytest.raises(InputError, match="shape"):
        loss(torch.rand(x_shape), torch.rand(output_shape), q)


@pytest.mark.parametrize("x_shape", [(4, 30), (4, 1, 6, 5)])
@pytest.mark.parametrize("output_shape", [(4, 30), (4, 6, 5), (4, 6, 5, 1), (1, 4, 1, 6, 5)])
def test_flat_and_singleton_dimensions_are_accepted(x_shape, output_shape):
    loss, (x, output) = GammaLoss(30, 2), torch.rand(2, 4, 30)
    q = loss.encoder(torch.zeros(4, 2), loss.k)  # where the regulariser is 0
    actual = loss(x.view(x_shape), output.view(output_shape), q)
    torch.testing.assert_close(actual, (x - output).square().sum(1).mean() / 2)


@every_objective
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.int64, torch.uint8])
def test_half_and_integer_inputs_match_float32(name, dtype):
    loss = GammaLoss.from_objective(replace(OBJECTIVES[name], sigma=1.5), 3000, 4)
    tensors = [torch.randint(1, 200, (5, size)) for size in (3000, 3000, 4, 4)]

    def compute_outputs(x, output, loc, scale):
        q = loss.encoder(loc, scale)
        return loss(x, output, q), loss.regulariser(q), loss.decoder(output, loc).log_prob(x)

    actual = compute_outputs(*(tensor.to(dtype) for tensor in tensors))
    torch.testing.assert_close(actual, compute_outputs(*(tensor.float() for tensor in tensors)))
    like = tensors[2].to(dtype)
    assert loss.prior(like).sample().isfinite().all()
    assert loss.encoder_noise(like).isfinite().all()


def test_negative_scale_is_rejected():
    with pytest.raises(ValueError, match="scale"):
        GammaLoss(4, 2).encoder(torch.zeros(5, 2), -torch.ones(5, 2), validate_args=True)


def test_package_lists_its_names_and_version():
    assert set(dir(paretovae)) == {*paretovae.__all__, "__version__"}
    assert all(getattr(paretovae, name) for name in dir(paretovae))
