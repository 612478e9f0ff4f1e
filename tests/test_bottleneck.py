"""`Bottleneck`, between a user's own networks."""

import math
import re
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import asdict, replace

import pytest
import torch
from examples import OBJECTIVES, ROOT
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend

from paretovae import Bottleneck, GammaLoss
from paretovae.bottleneck import compute_huber_loss
from paretovae.errors import InputError

every_objective = pytest.mark.parametrize("name", OBJECTIVES)


def create_layer(name="pareto_l1", warmup_steps=4, n_features=6):
    return Bottleneck(n_features, 2, **asdict(OBJECTIVES[name]), warmup_steps=warmup_steps)


def compute_fixed_loss(layer, features=None):
    generator = torch.Generator().manual_seed(0)
    x, output = torch.rand(2, 5, 6, generator=generator)
    features = torch.randn(5, 4, generator=generator) if features is None else features
    return layer.compute_loss(x, output, layer(features)[1])


class Model(nn.Module):
    def __init__(self, layer):
        super().__init__()
        n_features = layer.criterion.n_features
        self.encoder, self.decoder = nn.Linear(n_features, 4), nn.Linear(2, n_features)
        self.layer = layer

    def forward(self, x):
        z, q = self.layer(self.encoder(x))
        return self.layer.compute_loss(x, self.decoder(z), q)


@every_objective
def test_loss_and_gradients_equal_gamma_loss_after_the_warmup(name):
    objective = replace(OBJECTIVES[name], sigma=0.6, weight=2)
    layer = Bottleneck(6, 2, **asdict(objective), warmup_steps=3)
    for _ in range(3):
        compute_fixed_loss(layer)
    loss, x = GammaLoss.from_objective(objective, 6, 2), torch.rand(5, 6).double()
    inputs = [torch.randn(5, size).double().requires_grad_() for size in (4, 6)]
    features, output = inputs
    scale = (5 * torch.tanh(features[:, 2:] / 5) - 3).exp()
    values = (
        layer.compute_loss(x, output, layer(features)[1]),
        loss(x, output, loss.encoder(loss.k * features[:, :2], loss.k * scale)),
    )
    torch.testing.assert_close(*values)
    gradients = (torch.autograd.grad(value, inputs, materialize_grads=True) for value in values)
    torch.testing.assert_close(*gradients)


def test_regulariser_rises_linearly():
    layer = create_layer("pareto")
    losses = torch.stack([compute_fixed_loss(layer) for _ in range(6)])
    factors = (losses - losses[0]) / (losses[-1] - losses[0])
    torch.testing.assert_close(factors, torch.tensor([0, 0.25, 0.5, 0.75, 1, 1]))


def test_warmup_pulls_an_output_to_the_mean_and_the_final_loss_to_the_median():
    layer, x = create_layer(n_features=1), torch.tensor([[0.0], [0], [0], [1]])
    candidates = torch.linspace(0, 1, 21)

    @torch.no_grad()
    def find_best_output():
        q = layer(torch.zeros(4, 4))[1]
        return min(candidates, key=lambda value: layer.compute_loss(x, value.expand(4, 1), q))

    assert find_best_output() == pytest.approx(0.25)
    layer.step_count.fill_(4)
    assert find_best_output() == 0


@given(st.sampled_from([0.0, 0.25, 1.0, 40.0]), st.lists(st.integers(-99, 99), min_size=1))
def test_huber_loss_and_its_gradient_match_torch(threshold, integers):
    residuals = (torch.tensor(integers) / 7).requires_grad_()
    actual = compute_huber_loss(residuals.abs(), torch.tensor(threshold)).sum()
    expected = nn.SmoothL1Loss(reduction="sum", beta=threshold)(residuals, 0 * residuals.detach())
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y, residuals) for y in (actual, expected)))


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_only_training_steps_change_the_state(context):
    layer = create_layer()
    with context():
        compute_fixed_loss(layer)
    layer(torch.randn(5, 4))
    evaluation_loss = compute_fixed_loss(layer.eval())
    torch.testing.assert_close(layer.state_dict(), create_layer().state_dict())
    assert evaluation_loss == compute_fixed_loss(create_layer(warmup_steps=0))


def test_accumulated_losses_keep_their_own_warmup_factors():
    gradients = []
    for is_deferred in (False, True):
        torch.manual_seed(0)
        model, batches = Model(create_layer()), torch.rand(3, 5, 6)
        losses = map(model, batches)
        for loss in [sum(losses)] if is_deferred else losses:
            loss.backward()
        gradients.append(model.encoder.weight.grad)
    torch.testing.assert_close(*gradients)


def test_state_dict_restores_the_warmup_and_the_samples():
    layer, restored = create_layer(), create_layer()
    compute_fixed_loss(layer)
    restored.load_state_dict(layer.state_dict())
    results = []
    for instance in (layer, restored):
        torch.manual_seed(1)
        results.append((instance.sample(3), compute_fixed_loss(instance)))
    torch.testing.assert_close(*results, atol=0, rtol=0)
    assert restored.warmup_factor == 0.5
    assert not list(layer.parameters())


@every_objective
def test_latents_follow_q(name):
    z, q = create_layer(name)(torch.tensor([1.0, -2, 3, 5]).expand(20_000, 4))
    quantiles = torch.tensor([0.1, 0.5, 0.9])
    expected = q.sample().quantile(quantiles, 0)
    torch.testing.assert_close(z.quantile(quantiles, 0), expected, atol=0.2, rtol=0)
    assert (z == q.loc).all() == (name == "ae")


@every_objective
def test_samples_have_the_location_and_scale_of_the_training_latents(name):
    layer, x = create_layer(name, n_features=30), torch.zeros(500, 30)
    loc, scale = torch.tensor([7.0, -1]), torch.tensor([20.0, 2])
    for _ in range(40):
        z, q = layer(nn.functional.pad(loc + scale * torch.randn(500, 2), (0, 2)))
        layer.compute_loss(x, x, q)
    layer.compute_loss(x, x, layer(torch.full((500, 4), math.nan))[1])  # an overflow is ignored
    z, power = layer.sample(20_000), OBJECTIVES[name].latent_power
    assert ((z.mean(0) - loc).abs() < 0.08 * scale).all()
    expected = scale**2 if power == 2 else scale * math.sqrt(2 / math.pi)
    torch.testing.assert_close(((z - loc).abs() ** power).mean(0), expected, atol=0, rtol=0.08)


@every_objective
@pytest.mark.parametrize("value", [-1e4, 0, 1e4])
def test_extreme_features_and_constant_data_give_finite_gradients(name, value):
    layer, x = create_layer(name, warmup_steps=1), torch.zeros(1, 6)
    for _ in range(2):
        inputs = [torch.full((1, 4), value), x.clone()]
        features, output = (tensor.float().requires_grad_() for tensor in inputs)
        loss = layer.compute_loss(x, output, layer(features)[1])
        gradients = torch.autograd.grad(loss, [features, output], materialize_grads=True)
        assert all(tensor.isfinite().all() for tensor in (loss, *gradients))


@pytest.mark.parametrize(
    ("shape", "batch_shape"), [((4,), ()), ((3, 5, 4), (3, 5)), ((5, 2, 2, 1), (5,))]
)
def test_latents_are_flat_for_any_feature_shape(shape, batch_shape):
    layer, features, x = create_layer().eval(), torch.randn(shape), torch.rand(*batch_shape, 6)
    z, q = layer(features)
    assert z.shape == q.loc.shape == q.scale.shape == (*batch_shape, 2)
    rows = x.view(-1, 6)
    expected = layer.compute_loss(rows, 2 * rows, layer(features.view(-1, 4))[1])
    torch.testing.assert_close(layer.compute_loss(x, 2 * x, q), expected)


@every_objective
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_keeps_the_loss_in_float32(name, dtype):
    model, x = Model(create_layer(name, n_features=3000)).eval(), 9 * torch.rand(4, 3000)
    torch.manual_seed(1)
    full = model(x)
    torch.manual_seed(1)
    with torch.autocast("cpu", dtype):
        mixed = model(x)
    torch.testing.assert_close(mixed, full, rtol=0.02, atol=0)
    with torch.autocast("cpu", dtype):
        model.train()(x).backward()
    assert model.encoder.weight.grad.isfinite().all()
    assert model.to(dtype)(x.to(dtype)).dtype == torch.float32
    assert model.decoder(model.layer.sample(3)).dtype == dtype


@pytest.mark.parametrize("name", ["pareto_l1", "vae"])
def test_one_compiled_graph_serves_every_step(name):
    torch.compiler.reset()
    backend, results = CompileCounterWithBackend("aot_eager"), []
    for is_compiled in (False, True):
        torch.manual_seed(0)
        model = Model(create_layer(name))
        step = torch.compile(model, fullgraph=True, backend=backend) if is_compiled else model
        gradients = [
            torch.autograd.grad(step(x), model.encoder.weight) for x in torch.rand(6, 5, 6)
        ]
        results.append((gradients, model.state_dict()))
    torch.testing.assert_close(*results)
    assert backend.frame_count == 1


def test_training_step_reads_no_value_from_the_device():
    model = Model(create_layer()).to("meta")
    assert model(torch.ones(5, 6, device="meta")).is_meta


def test_distributed_ranks_agree_with_one_process(tmp_path):
    script = ROOT / "tests/helpers/distributed_bottleneck.py"
    commands = [[sys.executable, script, str(rank), tmp_path / "store"] for rank in range(2)]
    with ExitStack() as stack:
        processes = [stack.enter_context(subprocess.Popen(command)) for command in commands]
        for process in processes:
            stack.callback(process.kill)
        assert [process.wait(timeout=120) for process in processes] == [0, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda layer: layer(torch.ones(5, 2)), r"2·n_components = 4 values, got shape \(5, 2\)"),
        (lambda layer: layer((torch.ones(5, 2),) * 2), "features must be a real tensor, got tuple"),
        (lambda layer: compute_fixed_loss(layer, torch.ones(3, 4)), "same batch shape"),
        (lambda layer: layer.compute_loss(*torch.ones(3, 5, 6)), "q must be"),
        (lambda layer: layer.sample(0), "count must be a positive integer"),
        (lambda layer: create_layer(warmup_steps=0.1), "warmup_steps must be"),
    ],
)
def test_invalid_argument_is_rejected_by_name(call, message):
    with pytest.raises(InputError, match=message):
        call(create_layer())


def test_documented_training_loop_converges():
    loop = re.search(r"```python\n(.*?)```", (ROOT / "docs/library.md").read_text(), re.S)[1]
    exec(loop, namespace := {})
    data, loc = namespace["data"], namespace["encoder"](namespace["data"]).chunk(2, -1)[0]
    assert (namespace["decoder"](loc) - data).square().mean() < 0.1 * data.var(0).mean()
