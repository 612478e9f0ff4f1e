"""Checks of training on a device, for each network. Both pytest and `check_gpu` run these."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import sparse

from paretovae.batches import BatchLoader, ImageBatches, SparseBatches, TableBatches
from paretovae.checkpoint import load_model, save_model
from paretovae.model import Autoencoder
from paretovae.registry import IMAGE_NETWORKS
from paretovae.settings import Architecture, Objective, Schedule
from paretovae.stacks import Run
from paretovae.training import StackTraining

ARCHITECTURES = {
    "dense": Architecture("dense", [2], [16, 16], 2),
    "dense with batch norm": Architecture("dense", [2], [16, 16], 2, batch_norm=True),
    "sparse": Architecture("sparse", [30], [8], 3),
    **{name: Architecture(name, [16, 16, 3], [4, 6, 8], 2) for name in IMAGE_NETWORKS},
}
OBJECTIVES = [
    Objective(1, 2, "bound"),
    Objective(1, 1, "exact"),
    Objective(2, 2, "bound"),
    Objective(1, 2, "kl"),
    Objective(2, 2, "kl"),
    Objective(2, 2, "none"),
]
SCHEDULE = Schedule(120, 16, learning_rate=0.01, kernel_rate=0.02, ramp=(0.1, 0.3), snapshots=7)


def generate_data(architecture: Architecture, row_count: int) -> Any:
    rng, shape = np.random.default_rng(0), architecture.shape
    if architecture.network == "dense":
        return rng.standard_t(3, (row_count, *shape))
    if architecture.network == "sparse":
        words = rng.zipf(1.3, (row_count, 30)) % shape[0]
        entries = np.arange(row_count).repeat(words.shape[1]), words.ravel()
        return sparse.csr_array((np.ones(words.size), entries), (row_count, *shape))
    quadrants = rng.integers(256, size=(row_count, 2, 2, shape[2]), dtype=np.uint8)
    return quadrants.repeat(shape[0] // 2, 1).repeat(shape[1] // 2, 2)


def make_loader(rows: Any, device: str) -> BatchLoader:
    if sparse.issparse(rows):
        return SparseBatches(rows, device)
    return TableBatches(rows, device) if rows.ndim == 2 else ImageBatches(rows, 0.5, device)


def make_training(
    network: str, device: str, seeds: Sequence[int], graph_replay: bool = True
) -> StackTraining:
    """Seeds 0 to 6 cover all objectives. Seed 1 stacks with 0, and has the optional features."""
    runs = []
    for seed in seeds:
        model = Autoencoder(OBJECTIVES[max(seed - 1, 0)], ARCHITECTURES[network], seed)
        schedule = replace(SCHEDULE, keep="best", weight_decay=0.01) if seed == 1 else SCHEDULE
        runs.append(Run(model, schedule, seed))
    data = make_loader(generate_data(ARCHITECTURES[network], 70), device)
    return StackTraining(runs, data, validation=data, graph_replay=graph_replay)


def check_loss_and_gradient(network: str, device: str) -> None:
    """With equal weights, batch and noise. Convolutions run in bfloat16, hence the tolerance."""
    tolerance = 0.1 if network in IMAGE_NETWORKS else 1e-3
    for objective in OBJECTIVES:
        results = []
        for device_name in (device, "cpu"):
            model = Autoencoder(objective, ARCHITECTURES[network]).to(device_name)
            batch = next(
                make_loader(generate_data(ARCHITECTURES[network], 32), device_name).in_order(32)
            )
            noise = (
                torch.linspace(-2, 2, 32 * model.network.latent_size).view(32, -1).to(device_name)
            )
            loss = model.loss(batch, batch, noise=noise)
            gradients = torch.autograd.grad(loss, list(model.parameters()))
            results.append(
                (loss.item(), torch.cat([gradient.flatten() for gradient in gradients]).cpu())
            )
        (loss, gradient), (cpu_loss, cpu_gradient) = results
        assert math.isclose(loss, cpu_loss, rel_tol=tolerance / 5), (objective, loss, cpu_loss)
        assert (gradient - cpu_gradient).norm() <= tolerance * cpu_gradient.norm(), objective


def check_training_and_saving(network: str, device: str) -> None:
    """The devices sample different noise, so the final losses agree only approximately."""
    on_device, on_cpu = (make_training(network, name, seeds=[0]) for name in (device, "cpu"))
    loss, cpu_loss = (training.run()[-50:].mean().item() for training in (on_device, on_cpu))
    assert math.isclose(loss, cpu_loss, rel_tol=0.25), (loss, cpu_loss)
    with tempfile.TemporaryDirectory() as directory:
        save_model(on_device.runs[0].model, f"{directory}/model")
        loaded = load_model(f"{directory}/model").state_dict()
    torch.testing.assert_close(loaded, on_device.runs[0].model.state_dict(), check_device=False)


def check_replay_matches_eager_steps(
    network: str, device: str, seeds: Sequence[int] = range(7)
) -> None:
    """Concurrent graphs give exactly the losses, snapshots and weights of sequential steps."""
    replayed, eager = (make_training(network, device, seeds, replay) for replay in (True, False))
    replayed.run()
    eager.run()
    assert_same_results(replayed, eager)


def check_resuming(network: str, device: str) -> None:
    original, resumed = (make_training(network, device, seeds=[0, 1]) for _ in range(2))
    next(original.run_rounds())
    state = {name: tensor.cpu() for name, tensor in original.get_state().items()}
    resumed.restore_state(state, original.step)
    original.run()
    resumed.run()
    assert_same_results(resumed, original)


def assert_same_results(actual: StackTraining, expected: StackTraining) -> None:
    actual_results, expected_results = (
        [training.get_state(), *(run.model.state_dict() for run in training.runs)]
        for training in (actual, expected)
    )
    torch.testing.assert_close(actual_results, expected_results, rtol=0, atol=0)


CHECKS = [check_loss_and_gradient, check_training_and_saving, check_resuming]
CUDA_CHECKS = [check_replay_matches_eager_steps]
