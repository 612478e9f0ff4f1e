import subprocess
import sys
from dataclasses import replace
from itertools import product

import device_checks
import device_timings
import pytest
import torch
from catalogues import build_catalogue
from examples import ARCHITECTURES, OBJECTIVES, ROOT, create_small_batches, create_small_model
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from paretovae.settings import Architecture, Schedule
from paretovae.stacks import Run
from paretovae.training import StackTraining, Training

SCHEDULE = Schedule(200, 16, learning_rate=0.01, kernel_rate=0.02, snapshots=100)


class OperationRecorder(TorchDispatchMode):
    """Records each operation with its arguments, a tensor as its device, dtype and layout."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        # This overload has no meta kernel. On CUDA it reads `lr` on the device.
        is_skipped = operation is torch.ops.aten._fused_adam_.tensor_lr and args[0][0].is_meta
        result = None if is_skipped else operation(*args, **(kwargs or {}))
        leaves = [
            (leaf.device.type, leaf.dtype, leaf.shape, leaf.stride())
            if isinstance(leaf, torch.Tensor)
            else leaf
            for leaf in tree_leaves([args, kwargs, result])
            if not isinstance(leaf, torch.Generator)
        ]
        self.calls.append((operation, leaves))
        return result


def record_step(step):
    with OperationRecorder() as recorder:
        step.run()
    return recorder.calls


@pytest.mark.parametrize(
    ("network", "objective"),
    [*product(ARCHITECTURES, ["pareto_l1"]), *product(["dense", "sparse"], OBJECTIVES)],
)
def test_step_neither_uses_the_host_nor_synchronizes(network, objective, monkeypatch):
    """The meta device stores no values, so `.item()` or a data-dependent shape raises."""
    monkeypatch.setattr("paretovae.training.steps.Generator", lambda device: None)
    data = create_small_batches(network, "meta")
    (trainer,) = Training(create_small_model(network, objective), data, SCHEDULE).trainers
    calls = record_step(trainer.step)
    devices = {leaf[0] for _, leaves in calls for leaf in leaves if isinstance(leaf, tuple)}
    assert devices == {"meta"}


@pytest.mark.parametrize("network", ["dense", "weighted", "flat"])
def test_all_steps_launch_identical_operations(network):
    """A graph replays its captured arguments, so none may depend on the step."""
    training = Training(create_small_model(network), create_small_batches(network), SCHEDULE)
    (trainer,), recordings = training.trainers, []
    trainer.seek(0)
    for start in (0, 50, 150):  # before, during and after the regulariser's warm-up
        trainer.step.load_round(range(start, start + 50))
        recordings += [record_step(trainer.step) for _ in range(2)]
    assert all(recording == recordings[0] for recording in recordings)


def test_the_operations_of_a_step_do_not_grow_with_the_stack():
    def count_operations(run_count):
        runs = [Run(create_small_model(seed=seed), SCHEDULE, seed) for seed in range(run_count)]
        return len(record_step(StackTraining(runs, create_small_batches()).trainers[0].step))

    assert count_operations(2) == count_operations(20)


@pytest.mark.parametrize("job", device_timings.JOBS[:5], ids=lambda job: job.name)
def test_the_timed_jobs_have_the_default_recipe(job):
    catalogue = build_catalogue()
    for dataset in job.datasets:
        variant = catalogue.default_variants[dataset, "pareto"]
        settings = {**variant.settings, "shape": job.architecture.shape}
        assert Architecture.from_mapping(settings) == job.architecture
        assert replace(Schedule.from_mapping(settings), ramp=(0.25, 0.5)) == job.schedule
        assert len(variant.seeds) == job.run_count


@pytest.mark.cuda
@pytest.mark.parametrize(
    "check", device_checks.CHECKS + device_checks.CUDA_CHECKS, ids=lambda check: check.__name__
)
@pytest.mark.parametrize("network", device_checks.ARCHITECTURES)
def test_cuda_matches_cpu(check, network):
    check(network, "cuda")


@pytest.mark.slow
def test_gpu_check_runs_with_only_torch_numpy_scipy_and_safetensors():
    blocked_modules = ["PIL", "bs4", "matplotlib", "pydantic", "pandas", "pyarrow", "pytest"]
    blocked_modules += ["regex", "sklearn", "tqdm", "yaml"]
    program = f"""
import runpy, sys
sys.modules.update(dict.fromkeys({blocked_modules}))
sys.path.insert(0, "benchmarks")
sys.argv[1:] = ["--device", "cpu", "--steps", "1"]
runpy.run_path("benchmarks/check_gpu.py", run_name="__main__")
"""
    output = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)
    check_count = len(device_checks.CHECKS) * len(device_checks.ARCHITECTURES)
    assert f"{check_count} passed, 0 failed" in output
