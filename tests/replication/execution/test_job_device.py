"""A job's memory fraction on a mock GPU."""

from types import SimpleNamespace

import pytest
import torch
from driver import install_mock_driver

from paretovae._support.gpus import get_job_capacity
from paretovae.errors import ParetoVAEError
from paretovae.replication.execution import job_device
from paretovae.replication.execution.locks import GPU_SLOTS_VARIABLE

MEMORY_MIB = 15_000


@pytest.fixture
def memory_limits(monkeypatch):
    """The limits in MiB that a job sets on GPU 5."""
    limits, properties = [], SimpleNamespace(name="Mock", total_memory=MEMORY_MIB * 2**20)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5")
    monkeypatch.setattr(job_device, "get_device_error", lambda device: None)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: properties)
    monkeypatch.setattr(
        torch.cuda,
        "set_per_process_memory_fraction",
        lambda fraction: limits.append(round(fraction * MEMORY_MIB)),
    )
    return limits


@pytest.mark.parametrize(
    ("slots", "expected_limits", "hint"),
    [("5,7,5,7,5,7", [5000 - 750], "jobs_per_gpu, which is 3"), ("5,7", [], "batch_size")],
)
def test_a_job_is_limited_to_its_memory_fraction_and_names_the_setting_to_lower(
    slots, expected_limits, hint, memory_limits, monkeypatch
):
    monkeypatch.setenv(GPU_SLOTS_VARIABLE, slots)
    with (
        pytest.raises(ParetoVAEError, match=f"GPU 5 is out of memory. Lower {hint}"),
        job_device.use_job_device("batch_size"),
    ):
        raise torch.OutOfMemoryError("CUDA out of memory")
    assert memory_limits == expected_limits


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [
        (["GPU-mock0"], 4),
        (["GPU-mock0", "GPU-mock1"], 3),
        (["GPU-mock2"], 1),
        (["GPU-mock3"], 1),
        (["0"], 1),  # an ordinal may denote any of them
        (["MIG-mock"], 1),
        (["GPU-mock4"], 4),
        (["GPU-unlisted"], 4),
    ],
)
def test_job_capacity_follows_the_memory_and_the_compute_mode(
    gpus, expected, monkeypatch, tmp_path
):
    memories = ["81559 MiB, Default", "12288 MiB, Default", "2048 MiB, Default"]
    memories += ["81559 MiB, Exclusive_Process", "[N/A], Default"]
    monkeypatch.setenv("PATH", install_mock_driver(tmp_path, memories=memories))
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    assert get_job_capacity(gpus) == expected
