"""Choosing a device. The GPUs here are simulated: a mock driver, and torch's own errors."""

import re
import warnings
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from driver import CUDA_12_COMMAND, install_mock_driver
from examples import ROOT, create_small_batches, create_small_model, generate_claims
from PIL import Image

from paretovae import devices
from paretovae._support.gpus import PINNED_BUILD, format_cuda_hint, get_visible_gpus
from paretovae.batches import TableBatches
from paretovae.cli import main
from paretovae.devices import resolve_device
from paretovae.errors import InputError
from paretovae.settings import Schedule
from paretovae.training import Training

OLD_DRIVER = (
    "The NVIDIA driver on your system is too old (found version 12040). Please update your GPU"
    " driver by downloading and installing a new version"
)
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device\nSearch for it"


@pytest.fixture(autouse=True)
def reset_device_cache(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    devices._get_default_device.cache_clear()
    yield
    devices._get_default_device.cache_clear()


@pytest.fixture
def cuda_13_build(monkeypatch):
    """Simulate the PyPI build of torch on a GPU host, whose kernels raise `error` if it is set."""

    def simulate_build(available, error=None):
        def create_ones(size, device):
            if error:
                warnings.warn("a long warning", stacklevel=1)
                raise RuntimeError(error)
            return torch.zeros(size) + 1

        monkeypatch.setattr(torch.version, "cuda", "13.0")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
        monkeypatch.setattr(torch, "ones", create_ones)

    return simulate_build


@pytest.mark.parametrize(
    ("driver", "capability", "available", "error", "cause"),
    [
        ("550.54.15", "8.0", False, OLD_DRIVER, "too old (found version 12040). Install a"),
        ("580.65.06", "7.0", True, NO_KERNEL, "no kernel image"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_an_unusable_gpu_falls_back_to_the_cpu_with_one_warning(
    driver, capability, available, error, cause, cuda_13_build, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("PATH", install_mock_driver(tmp_path, driver, [capability]))
    cuda_13_build(available, error)
    assert [TableBatches([[1.0]]).device.type for _ in range(2)] == ["cpu", "cpu"]
    (message,) = caplog.messages
    assert cause in message
    assert message.endswith(CUDA_12_COMMAND)


def test_a_usable_gpu_is_the_default(cuda_13_build, caplog):
    cuda_13_build(available=True)
    assert (resolve_device().type, caplog.messages) == ("cuda", [])


def test_without_a_gpu_the_default_is_the_cpu_silently(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert (resolve_device().type, caplog.messages) == ("cpu", [])


@pytest.mark.parametrize("name", ["gpu", "CUDA", "cuda:x", "cuda:99", "xla", "hpu", "meta"])
def test_an_unusable_device_is_rejected_by_name_with_a_short_message(name):
    with pytest.raises(InputError, match=re.escape(name)) as error:
        resolve_device(name)
    assert len(str(error.value)) < 300


def test_a_named_gpu_never_falls_back_to_the_cpu(cuda_13_build, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", install_mock_driver(tmp_path, capabilities=["8.0"] * 2))
    cuda_13_build(available=False, error=OLD_DRIVER)
    with (
        pytest.warns(UserWarning, match="a long warning"),
        pytest.raises(InputError, match=f"(?s)cuda:1 .*too old.*{re.escape(CUDA_12_COMMAND)}"),
    ):
        TableBatches([[1.0]], "cuda:1")


def test_an_index_past_the_last_gpu_names_the_last_one(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", install_mock_driver(tmp_path, capabilities=["8.0"] * 2))
    with pytest.raises(InputError, match="last visible CUDA device is cuda:1"):
        resolve_device("cuda:99")


@pytest.mark.parametrize(
    ("driver", "capability", "installed", "hint"),
    [
        ("535.183.01", "9.0", "13.0", "+cu126"),  # an H100 under a CUDA 12 driver
        ("580.65.06", "6.1", "13.0", "+cu126"),  # a GTX 1080
        ("580.65.06", "7.5", None, "2.16.0+cu132"),  # a T4, and a CPU build
        ("580.65.06", "12.0", "12.6", "2.16.0+cu132"),  # an RTX 5090
        ("570.86.16", "12.0", "13.0", "driver 580 or later"),
        ("515.65.01", "8.0", "13.0", "driver 525 or later"),
        ("470.57.02", "3.7", "13.0", "No build"),  # a K80
        ("[N/A]", "[N/A]", "13.0", "does not describe"),
    ],
)
def test_the_hint_matches_the_driver_and_the_gpu(
    driver, capability, installed, hint, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", install_mock_driver(tmp_path, driver, [capability]))
    assert hint in format_cuda_hint("0", installed)


@pytest.mark.parametrize("installed", ["12.6", "12.8", "13.0", "13.2", "13.5"])
def test_a_compatible_build_has_no_hint(installed, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", install_mock_driver(tmp_path, "580.65.06", ["8.0"]))
    assert format_cuda_hint("0", installed) == ""


@pytest.mark.parametrize(("machine", "hint"), [("x86_64", "+cu132"), ("aarch64", "No build")])
def test_aarch64_builds_start_at_ampere(machine, hint, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", install_mock_driver(tmp_path, "580.65.06", ["7.5"]))
    monkeypatch.setattr("platform.machine", lambda: machine)
    assert hint in format_cuda_hint("0", None)


def test_a_cuda_ordinal_is_not_used_as_an_nvidia_smi_index(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", install_mock_driver(tmp_path, "580.65.06", ["6.1", "9.0"]))
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    assert get_visible_gpus() == ["GPU-mock0", "GPU-mock1"]
    assert format_cuda_hint("GPU-mock0", "13.2").endswith(CUDA_12_COMMAND)
    assert format_cuda_hint("GPU-mock1", "13.2") == ""
    assert format_cuda_hint("1", "13.2").startswith("If its compute capability is 6.1:")
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    assert format_cuda_hint("1", "13.2") == ""


def test_the_hint_names_the_pinned_torch():
    assert f"torch=={PINNED_BUILD.torch_version}" in (ROOT / "constraints.txt").read_text().split()


@pytest.mark.parametrize(
    ("variable", "gpus"),
    [("", []), ("-1", []), ("NoDevFiles", []), ("3, 1", ["3", "1"]), ("GPU-ab,-1,2", ["GPU-ab"])],
)
def test_cuda_visible_devices_is_parsed_as_in_cuda(variable, gpus, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", variable)
    assert get_visible_gpus() == gpus


@pytest.mark.parametrize(
    ("script", "gpus"),
    [("echo 0; echo 1", ["0", "1"]), ("echo failed; exit 9", []), ("exec /bin/sleep 60", [])],
)
def test_without_cuda_visible_devices_the_driver_is_queried(script, gpus, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("paretovae._support.gpus.QUERY_TIMEOUT_SECONDS", 1)
    assert get_visible_gpus() == gpus


@pytest.mark.parametrize(("device", "is_non_blocking"), [("cuda", True), ("mps", False)])
def test_only_cuda_copies_are_non_blocking(device, is_non_blocking, monkeypatch):
    data, copies = TableBatches([[1.0], [2.0]], "cpu"), []
    data.device = torch.device(device)
    monkeypatch.setattr(torch.Tensor, "to", lambda _, to, non_blocking: copies.append(non_blocking))
    data._copy_to_device(np.arange(2))
    assert copies == [is_non_blocking]


def test_training_seeds_a_generator_on_the_data_device(monkeypatch):
    """The meta device substitutes for one such as mps, which is neither the CPU nor CUDA."""
    generator = Mock()
    monkeypatch.setattr("paretovae.training.steps.Generator", generator)
    Training(create_small_model(), create_small_batches(device="meta"), Schedule(2, 16, 0.01))
    generator.assert_called_once_with(torch.device("meta"))


@pytest.mark.parametrize("command", ["fit claims.csv", "denoise images"])
@pytest.mark.parametrize("device", ["gpu", "cuda:99"])
def test_a_command_rejects_an_invalid_device(command, device, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    generate_claims(100).to_csv("claims.csv", index=False)
    (tmp_path / "images").mkdir()
    Image.new("L", (32, 32), 128).save("images/grey.png")
    assert main([*command.split(), "-o", "out", "--device", device]) == 1
    message = capsys.readouterr().err
    assert device in message
    assert "Traceback" not in message
    assert not (tmp_path / "out").exists()
