"""Registering plug-ins, and training, saving and loading a plug-in network."""

import math
import runpy

import numpy as np
import pytest
import torch
from examples import ROOT
from plugin_files import isolate_plugins, use_plugin_directory  # noqa: F401
from scipy import sparse
from torch import nn

from paretovae import register_metric, register_network
from paretovae.batches import ImageBatches, SparseBatches, TableBatches
from paretovae.checkpoint import load_model, save_model
from paretovae.errors import InputError, PluginError
from paretovae.model import Autoencoder
from paretovae.registry import METRICS, REGULARISERS
from paretovae.replication.modalities.registered_metrics import compute_metrics
from paretovae.settings import Architecture, Objective, Schedule
from paretovae.training import Training

RNG = np.random.default_rng(0)
TABLE = RNG.normal(size=(64, 4)).astype(np.float32)
IMAGES = RNG.integers(0, 256, (16, 8, 16, 3), np.uint8)
METRIC = '@register_metric("mine", higher_is_better=True)\ndef score(x, y): return {}\n'


def build_model(shape=(4,), network="mine", seed=0, **objective):
    return Autoencoder(Objective(**objective), Architecture(network, shape, [1], latent=2), seed)


def build_linear(input_shape, latent_size):
    size = math.prod(input_shape)
    encoder = nn.Sequential(nn.Flatten(), nn.Linear(size, 2 * latent_size))
    return encoder, nn.Linear(latent_size, size)


class IrregularEncoder(nn.Module):
    def __init__(self, tied, latent_size):
        super().__init__()
        self.projection = torch.randn(4, 4)  # in no `state_dict`
        self.unused, self.frozen = nn.Linear(2, 2), nn.Linear(4, 4).requires_grad_(False)
        self.register_buffer("offset", torch.ones((), dtype=torch.bfloat16))
        self.layers = nn.Sequential(
            tied, nn.BatchNorm1d(4), nn.Dropout(0.1), nn.LazyLinear(2 * latent_size)
        )

    def forward(self, x):
        return self.layers(self.frozen(x @ self.projection + self.offset))


def build_irregular(input_shape, latent_size):
    tied = nn.Linear(4, 4)
    return IrregularEncoder(tied, latent_size), nn.Sequential(nn.Linear(latent_size, 4), tied)


def start_training():
    data, schedule = TableBatches(TABLE, "cpu"), Schedule(100, 32, 0.02, weight_decay=0.01)
    return Training(build_model(seed=3), data, schedule, seed=3)


def test_irregular_network_trains_saves_and_loads():
    register_network("mine")(build_irregular)
    training, initial = start_training(), build_model(seed=3).network.encoder
    losses = training.run()
    encoder = training.model.network.encoder
    assert losses[-10:].mean() < losses[:10].mean()
    assert torch.equal(encoder.frozen.weight, initial.frozen.weight)
    assert encoder.layers[1].num_batches_tracked == 100

    save_model(training.model, "model.safetensors")
    loaded, rows = load_model("model.safetensors"), torch.from_numpy(TABLE)
    assert torch.equal(loaded.reconstruct(rows, False), training.model.reconstruct(rows, False))
    assert loaded.network.encoder.layers[0].weight is loaded.network.decoder[1].weight


def test_irregular_network_resumes_exactly():
    register_network("mine")(build_irregular)
    interrupted, resumed = start_training(), start_training()
    next(interrupted.run_rounds())
    resumed.restore_state(interrupted.get_state(), interrupted.step)
    assert torch.equal(resumed.run(), start_training().run())


def test_loading_asks_for_the_plugin_and_detects_other_layers():
    with isolate_plugins():
        register_network("mine")(build_irregular)
        save_model(build_model(), "model.safetensors")
    with pytest.raises(PluginError, match=r"requires a plug-in.*register_network\('mine'\)"):
        load_model("model.safetensors")
    register_network("mine")(build_linear)
    with pytest.raises(InputError, match="for the network 'mine'"):
        load_model("model.safetensors")


@pytest.mark.parametrize(
    ("data", "shape", "expected"),
    [
        (TableBatches(TABLE, "cpu"), (4,), TABLE),
        (SparseBatches(sparse.csr_array(TABLE.clip(0)), "cpu"), (4,), TABLE.clip(0)),
        (ImageBatches(IMAGES, device="cpu"), (8, 16, 3), IMAGES.transpose(0, 3, 1, 2) / 255),
    ],
    ids=["table", "text", "images"],
)
def test_modules_get_dense_channels_first_batches(data, shape, expected):
    """The encoder stores its input and overwrites it, and the decoder returns the stored input."""
    inputs = []

    class Encoder(nn.Module):
        def forward(self, x):
            inputs.append(x.clone())
            return x.zero_().view(len(x), -1)[:, :4]

    class Decoder(nn.Linear):
        def forward(self, z):
            return inputs[-1]

    @register_network("mine")
    def build_network(input_shape, latent_size):
        assert (input_shape, latent_size) == (expected.shape[1:], 2)
        return Encoder(), Decoder(1, 1)

    model, batch = build_model(shape, regulariser="none"), next(data.in_order(64))
    assert model.loss(batch, batch) == 0
    assert np.allclose(inputs[-1], expected)
    assert np.allclose(model.reconstruct(batch), batch if len(shape) == 3 else expected)


def test_images_are_clipped_but_the_error_is_not():
    register_network("mine")(build_linear)
    model, batch = build_model((8, 16, 3), regulariser="none"), torch.ones(2, 8, 16, 3)
    nn.init.zeros_(model.network.decoder.weight)
    nn.init.constant_(model.network.decoder.bias, 3.0)
    assert (model.reconstruct(batch) == 1).all()
    assert model.loss(batch, batch) == 8 * 16 * 3 * (3 - 1) ** 2 / 2


@pytest.mark.parametrize(
    ("build_network", "message"),
    [
        (lambda shape, size: nn.Linear(4, 4), "must return two nn.Modules.*got Linear"),
        (lambda shape, size: (nn.Linear(4, 2), nn.Linear(2, 4)), r"encoder.*\(3, 4\), got.*3, 2"),
        (lambda shape, size: (nn.Linear(4, 4), nn.Linear(2, 1)), r"decoder.*\(3, 4\), got.*3, 1"),
        (lambda shape, size: (nn.Linear(5, 4), nn.Linear(2, 4)), "raised RuntimeError"),
        (lambda shape, size: (nn.RNN(4, 4), nn.Linear(2, 4)), r"got \(shape"),
        (lambda shape, size: (nn.Identity(), nn.Identity()), "has no trainable parameters"),
        (lambda shape: None, "raised TypeError"),
    ],
)
def test_invalid_network_is_named(build_network, message):
    register_network("mine")(build_network)
    with pytest.raises(PluginError, match=f"the network 'mine' .*{message}"):
        build_model()


@pytest.mark.parametrize("name", ["dense", "my net", "../x", "", build_linear])
def test_builtin_or_malformed_name_is_rejected(name):
    with pytest.raises(InputError, match=r"is built in|requires a name"):
        register_network(name)(build_linear)


def test_a_duplicate_is_rejected_but_a_notebook_cell_can_run_again():
    namespace = {"__name__": "notebook", "register_metric": register_metric}
    for value in (1, 2):
        exec(METRIC.format(value), namespace)
    assert METRICS["mine"](None, None) == 2
    for source in (METRIC.format(3) * 2, METRIC.format(3).replace("score", "other")):
        with pytest.raises(PluginError, match="the metric 'mine' is registered twice"):
            exec(source, namespace)


def test_a_metric_gets_its_own_float_arrays():
    @register_metric("mine", higher_is_better=False)
    def compute_error(data, reconstruction, options):
        data -= reconstruction
        return options["factor"] * data.min()

    data, output = np.array([0], np.uint8), np.array([255], np.uint8)
    assert compute_metrics(["mine"], lambda: (data, output), {"factor": 2}) == {"mine": -2}
    rows = TABLE.copy()
    compute_metrics(["mine"], lambda: (rows, rows), {"factor": 2})
    assert np.array_equal(rows, TABLE)


@pytest.mark.parametrize("value", [None, "1", [1.0], np.ones(2), 1j])
def test_invalid_metric_value_is_named(value):
    register_metric("mine", higher_is_better=True)(lambda data, reconstruction: value)
    with pytest.raises(PluginError, match="the metric 'mine' must return one number"):
        compute_metrics(["mine"], lambda: (TABLE, TABLE), {})


def test_the_example_penalty_is_the_unbiased_mmd():
    runpy.run_path(ROOT / "examples/wae.py")
    z, draws = torch.randn(2, 5, 3, dtype=torch.float64)

    class Prior:
        def sample(self, shape):
            return draws

    def compute_kernel(x, y):
        return 6 / (6 + ((x - y) ** 2).sum())

    pairs = [(i, j) for i in range(5) for j in range(5)]
    within = [compute_kernel(x[i], x[j]) for x in (z, draws) for i, j in pairs if i != j]
    expected = sum(within) / 20 - 2 * sum(compute_kernel(z[i], draws[j]) for i, j in pairs) / 25
    assert REGULARISERS["wae"](z, None, Prior()).item() == pytest.approx(expected.item())


def test_the_example_trains():
    runpy.run_path(ROOT / "examples/wae.py")
    assert len((ROOT / "examples/wae.py").read_text("utf-8").splitlines()) < 60
    model = build_model((8, 16, 3), "resnet", latent_power=2, regulariser="wae")
    losses = Training(model, ImageBatches(IMAGES, device="cpu"), Schedule(30, 8, 0.002)).run()
    assert losses[-1] < losses[0] / 2


def test_a_plugin_for_rows_takes_any_batch_shape_and_needs_no_hidden_widths():
    register_network("affine")(lambda shape, size: (nn.Linear(3, 2 * size), nn.Linear(size, 3)))
    model = Autoencoder(Objective(), Architecture("affine", [3], hidden=[], latent=2))
    rows = torch.randn(4, 5, 3)
    expected = model.reconstruct(rows.flatten(0, 1), sample=False).view(4, 5, 3)
    torch.testing.assert_close(model.decode(model.encode(rows).loc), expected)
