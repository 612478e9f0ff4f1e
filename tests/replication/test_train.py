"""The training step, called directly. A mock raises the out-of-memory errors of a GPU."""

import signal
import sys

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from catalogues import build_catalogue
from examples import ROOT
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from paretovae._support.files import list_files, read_json, write_json
from paretovae.checkpoint import load_model
from paretovae.errors import ParetoVAEError
from paretovae.replication import resume, train
from paretovae.replication.runs import Noise, TrainOptions, VariantRuns, VariantSpec
from paretovae.training import StackTraining

GPU_RECIPE = yaml.safe_load((ROOT / "config/gpu.yaml").read_bytes())
DEFAULT_VARIANTS = build_catalogue().default_variants
SMALL_SETTINGS = {
    "table": DEFAULT_VARIANTS["epinions", "pareto"].settings | {"hidden": [4], "snapshots": 2},
    "images": DEFAULT_VARIANTS["mnist", "pareto"].settings | {"hidden": [2, 2, 2], "latent": 1},
}


class Job:
    """A training job on generated data: 100 training rows, or images of `image_size`."""

    def __init__(self, directory, kind="table", image_size=8):
        self.kind, self.prepared, self.runs = kind, directory / "prepared", directory / "runs/model"
        shape = [2] if kind == "table" else [image_size, image_size, 1]
        write_json(self.prepared / "info.json", {"shape": shape})
        rng = np.random.default_rng(0)
        for split, row_count in (("train", 100), ("validation", 8)):
            values = rng.uniform(0, 255, (row_count, *shape))
            array = values.astype(np.uint8) if kind == "images" else np.float32(values / 255)
            np.save(self.prepared / f"{split}.npy", array)

    def run(self, seed_count=5, tensorboard_directory=None, plugin_inputs=(), **changes):
        settings = SMALL_SETTINGS[self.kind] | {"steps": 60, "batch_size": 8} | changes
        variants = [VariantSpec(VariantRuns("model", tuple(range(seed_count)), "."), settings)]
        noise = Noise(0.5, "salt_and_pepper", "clean", 0) if self.kind == "images" else None
        options = TrainOptions(tensorboard_directory=tensorboard_directory)
        arguments = self.prepared, [], self.runs, "data", self.kind, noise, variants, False, "code"
        temporary = self.runs.parent.with_name("temporary_runs")
        train.train_bundle(
            *arguments, options, temporary, False, list_plugin_inputs=lambda: set(plugin_inputs)
        )
        return {path.relative_to(self.runs): path.read_bytes() for path in list_files(self.runs)}

    def read_losses(self, seed=0):
        return pd.read_csv(self.runs / f"seed{seed}/losses.csv")


class MockDevice:
    """Records the seeds and the first step of each stack that fits in `capacity` runs."""

    def __init__(self):
        self.capacity, self.stacks = 100, []
        self.after_round = lambda training: None

    def run_rounds(self, training, run_rounds):
        if len(training.runs) > self.capacity:
            raise torch.OutOfMemoryError("CUDA out of memory")
        self.stacks.append(([run.seed for run in training.runs], training.step))
        for loss in run_rounds(training):
            yield loss
            self.after_round(training)

    def fill_memory(self, training):
        self.capacity = 0
        raise torch.OutOfMemoryError("CUDA out of memory")


@pytest.fixture(autouse=True)
def device(monkeypatch):
    device, run_rounds = MockDevice(), StackTraining.run_rounds
    monkeypatch.setattr(
        StackTraining, "run_rounds", lambda self: device.run_rounds(self, run_rounds)
    )
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setitem(train.MAX_STACK_SIZE, ("cpu", False), train.MAX_STACK_SIZE["cuda", False])
    handler = signal.getsignal(signal.SIGTERM)
    yield device
    signal.signal(signal.SIGTERM, handler)


@pytest.mark.parametrize(
    ("epochs", "batch_size", "expected_steps"),
    [(5, 8, 60), (0.5, 10, 5), (3, 512, 3), (0.01, 50, 1)],
)
def test_epochs_replace_steps(epochs, batch_size, expected_steps, tmp_path):
    job = Job(tmp_path)
    job.run(1, steps=1000, epochs=epochs, batch_size=batch_size)
    assert job.read_losses().step.iloc[-1] == expected_steps
    assert (
        read_json(job.runs / "seed0/provenance.json")["settings"]["run"]["steps"] == expected_steps
    )


@pytest.mark.parametrize("kind", ["table", "images"])
def test_losses_have_both_splits_and_both_terms(kind, tmp_path):
    job = Job(tmp_path, kind)
    job.run(1)
    losses = job.read_losses()
    assert list(losses.step) == [50, 60]
    for prefix in ("", "validation_"):
        terms = losses[f"{prefix}error"] + losses[f"{prefix}regulariser"]
        np.testing.assert_allclose(losses[f"{prefix}loss"], terms, rtol=1e-4, equal_nan=False)


def test_stacks_shrink_to_fit_the_memory_without_changing_the_results(device, tmp_path):
    """With images, since the size of a stack of dense networks changes their rounding."""
    expected = Job(tmp_path / "large", "images").run(steps=3)
    device.capacity = 2
    assert Job(tmp_path / "small", "images").run(steps=3) == expected
    assert [seeds for seeds, _ in device.stacks] == [[0, 1, 2, 3, 4], [0, 1], [2, 3], [4]]


@pytest.mark.parametrize(("content", "expected_seeds"), [("old", [2, 3]), ("new", [0, 1, 2, 3])])
def test_progress_is_discarded_if_a_plugins_input_changed(
    content, expected_seeds, device, tmp_path
):
    job, weights = Job(tmp_path), tmp_path / "weights.txt"
    weights.write_text("old")
    device.capacity = 2
    device.after_round = lambda training: training.runs[0].seed and device.fill_memory(training)
    with pytest.raises(torch.OutOfMemoryError):
        job.run(4, steps=3, plugin_inputs=[weights])

    device.__init__()
    weights.write_text(content)
    job.run(4, steps=3, plugin_inputs=[weights])
    assert device.stacks == [(expected_seeds, 0)]


def test_finished_runs_survive_out_of_memory_and_another_stack_size(device, tmp_path):
    expected, job = Job(tmp_path / "clean", "images").run(steps=3), Job(tmp_path / "full", "images")
    device.capacity = 2
    device.after_round = lambda training: training.runs[0].seed and device.fill_memory(training)
    with pytest.raises(torch.OutOfMemoryError, match="Finished runs are kept"):
        job.run(steps=3)
    assert not job.runs.exists()

    device.__init__()
    assert job.run(steps=3) == expected
    assert device.stacks == [([2, 3, 4], 0)]
    assert list(job.runs.parent.iterdir()) == [job.runs]


def test_a_stack_with_saved_progress_is_resumed_and_never_split(device, monkeypatch, tmp_path):
    monkeypatch.setattr(resume, "SAVE_INTERVAL_SECONDS", 0)
    device.capacity = 3
    expected, job = Job(tmp_path / "clean").run(), Job(tmp_path / "failing")
    device.after_round = device.fill_memory
    with pytest.raises(torch.OutOfMemoryError, match=r"smaller stacks, delete .*\.safetensors"):
        job.run()

    device.__init__()
    assert job.run() == expected
    assert device.stacks == [([0, 1, 2], 50), ([3, 4], 0)]


def test_finished_runs_with_other_settings_are_not_reused(device, tmp_path):
    job = Job(tmp_path)
    device.capacity = 1
    device.after_round = lambda training: training.runs[0].seed and device.fill_memory(training)
    with pytest.raises(torch.OutOfMemoryError):
        job.run(2)
    device.__init__()
    job.run(2, batch_size=4)
    assert device.stacks == [([0, 1], 0)]


def test_a_slow_save_postpones_the_next_one(device, monkeypatch, tmp_path):
    """On a mock clock, a round takes 30 s and a save 6 s, which is 5% of 120 s."""
    clock, saved_steps = [0], []

    def write_slowly(path, tensors, header):
        clock[0] += 6
        saved_steps.append(header["step"])

    device.after_round = lambda training: clock.__setitem__(0, clock[0] + 30)
    monkeypatch.setattr(resume.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(resume, "write_tensors", write_slowly)
    Job(tmp_path).run(1, steps=550)
    assert saved_steps == [100, 300, 500]


def test_tensorboard_events_match_the_losses_after_a_resume(device, monkeypatch, tmp_path):
    def interrupt_training(training):
        if training.step == 100:  # the state is that of step 50
            raise KeyboardInterrupt

    expected, job = Job(tmp_path / "clean").run(2, steps=160), Job(tmp_path / "interrupted")
    monkeypatch.setattr(resume, "SAVE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(resume, "MAX_SAVE_TIME_FRACTION", 1e-9)
    device.after_round = interrupt_training
    with pytest.raises(KeyboardInterrupt):
        job.run(2, tmp_path / "events", steps=160)
    viewer = EventAccumulator(str(tmp_path / "events/model/seed1")).Reload()
    assert [event.step for event in viewer.Scalars("loss/training")] == [50, 100]

    device.__init__()
    assert job.run(2, tmp_path / "events", steps=160) == expected
    assert device.stacks == [([0, 1], 50)]
    viewer, losses = EventAccumulator(viewer.path).Reload(), job.read_losses(seed=1)
    for term in ("loss", "error", "regulariser"):
        for split, column in (("training", term), ("validation", f"validation_{term}")):
            events = viewer.Scalars(f"{term}/{split}")
            assert [event.step for event in events] == [50, 100, 150, 160]
            assert [event.value for event in events] == pytest.approx(list(losses[column]), 1e-4)


def test_missing_tensorboard_is_reported_before_training(device, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", None)
    with pytest.raises(ParetoVAEError, match="pip install tensorboard"):
        Job(tmp_path).run(1, tmp_path / "events")
    assert device.stacks == []


def test_the_gpu_recipe_gives_every_model_and_image_set_the_labs_settings():
    expected = {"network": "t3vae", "hidden": [128, 256, 512, 1024, 2048], "latent": 64}
    expected |= {"latent_units": "plain", "epochs": 50, "batch_size": 128, "ramp": [0, 0]}
    expected |= {"learning_rate": 1e-4, "kernel_rate": 0, "decay_power": 0}
    expected |= {"learning_rate_warmup": 0, "weight_decay": 0}
    catalogue = build_catalogue(**GPU_RECIPE)
    variants = [v for v in catalogue.default_variants.values() if v.dataset.kind == "images"]
    assert len({variant.dataset.name for variant in variants}) == 6
    for variant in variants:
        assert {key: variant.settings[key] for key in expected} == expected

    default_protocol = catalogue.designs["omniglot"].drawn.blocks[0]
    assert all(row.variant.is_default for row in default_protocol.rows)
    assert {row.variant.settings["epochs"] for row in catalogue.studies["study_noise"].rows} == {50}
    for row in catalogue.studies["denoising_tuned"].rows:
        assert (row.variant.settings["epochs"], row.variant.settings["steps"]) == (None, 30000)


@pytest.mark.parametrize("model", ["pareto", "lvae", "t3vae", "vae", "ae"])
def test_the_gpu_recipe_trains_each_model_at_a_smaller_width(model, tmp_path):
    settings = build_catalogue(**GPU_RECIPE).default_variants["omniglot", model].settings
    job = Job(tmp_path, "images", image_size=32)
    job.run(1, **settings | {"hidden": [2, 2, 4, 4, 8], "epochs": 2})
    assert np.isfinite(job.read_losses()).all(axis=None)
    assert load_model(job.runs / "seed0/model.safetensors").architecture.network == "t3vae"
