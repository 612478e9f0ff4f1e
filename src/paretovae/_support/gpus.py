"""Querying a machine's NVIDIA GPUs without torch, and selecting a compatible torch build."""

import os
import platform
import shlex
import subprocess
import sys
from collections.abc import Sequence
from typing import NamedTuple

TORCH_INDEX = "https://download.pytorch.org/whl"
QUERY_TIMEOUT_SECONDS = 30  # nvidia-smi can block indefinitely after a GPU's PCI link fails


class TorchBuild(NamedTuple):
    """A torch build for GPUs with min_capability <= compute capability < max_capability."""

    torch_version: str
    cuda_version: str
    min_driver: int
    min_capability: float
    max_capability: float

    def supports_capability(self, capability: float) -> bool:
        min_capability = (
            AARCH64_MIN_CAPABILITY if platform.machine() == "aarch64" else self.min_capability
        )
        return min_capability <= capability < self.max_capability

    def format_install_command(self) -> str:
        # With the local version, since pip would otherwise accept any installed build.
        tag = f"cu{self.cuda_version.replace('.', '')}"
        pip = [sys.executable, "-m", "pip", "install", f"torch=={self.torch_version}+{tag}"]
        return shlex.join([*pip, "--index-url", f"{TORCH_INDEX}/{tag}"])


# The capabilities are those of PYTORCH_RELEASES_CODE_CC in torch/cuda/__init__.py.
PINNED_BUILD = TorchBuild("2.16.0", "13.2", 580, 7.5, 13.0)
CUDA_12_BUILD = TorchBuild("2.14.1", "12.6", 525, 5.0, 10.0)  # the last release built for CUDA 12
AARCH64_MIN_CAPABILITY = 8.0
JOB_MEMORY_MIB = 3800  # fits the default recipe on all of CelebA, and divides "16 GB" cards by 4
MAX_JOBS_PER_GPU = 4  # processes take turns on a GPU, so more only overlap their work on the host


def get_visible_gpus() -> list[str]:
    """The entries of CUDA_VISIBLE_DEVICES or, when that is unset, the UUID of every GPU.

    CUDA and nvidia-smi number the GPUs in different orders, but both accept a UUID.
    """
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible_devices is None:
        return [uuid for (uuid,) in _query_driver("uuid")]
    entries = [entry.strip() for entry in visible_devices.split(",")]
    # CUDA reads the list up to the first invalid entry, such as "-1".
    is_valid = [entry.isdigit() or entry.startswith(("GPU-", "MIG-")) for entry in entries]
    return entries[: [*is_valid, False].index(False)]


def get_job_capacity(gpus: Sequence[str]) -> int:
    """The number of the workflow's jobs that fit at a time on the smallest of `gpus`."""
    if any(gpu.startswith("MIG-") for gpu in gpus):  # nvidia-smi reports only the entire device
        return 1
    capacities = [
        int(memory.split()[0]) // JOB_MEMORY_MIB if mode == "Default" else 1  # else it is exclusive
        for memory, mode in _query_gpus(gpus, "memory.total", "compute_mode")
        if memory.endswith("MiB")
    ]
    return max(min([*capacities, MAX_JOBS_PER_GPU]), 1)


def format_cuda_hint(gpu: str, installed_cuda: str | None) -> str:
    """Return an installation hint, or "" if the installed build supports `gpu` and its driver.

    Args:
        gpu: a UUID or a CUDA ordinal. nvidia-smi cannot resolve an ordinal, so the hint then
            covers each GPU that it may denote.
        installed_cuda: the CUDA version that torch was built for; None for a CPU build.
    """
    try:
        hints = {
            capability: _format_build_hint(driver, float(capability), installed_cuda)
            for driver, capability in _query_gpus([gpu], "driver_version", "compute_cap")
        }
    except ValueError:  # a field is "[N/A]"
        hints = {}
    if not hints:
        return (
            "nvidia-smi does not describe that GPU. With a driver older than 580, or a V100 or"
            f" older, install torch for CUDA 12:\n    {CUDA_12_BUILD.format_install_command()}"
        )
    if len(set(hints.values())) == 1:
        return hints.popitem()[1]
    return "\n".join(
        f"If its compute capability is {capability}: {hint}"
        for capability, hint in hints.items()
        if hint
    )


def _format_build_hint(driver: str, capability: float, installed_cuda: str | None) -> str:
    builds = [
        build for build in (PINNED_BUILD, CUDA_12_BUILD) if build.supports_capability(capability)
    ]
    if not builds:
        return f"No build of torch supports its compute capability, {capability}."
    compatible_builds = [
        build for build in builds if _parse_major_version(driver) >= build.min_driver
    ]
    if not compatible_builds:
        return f"The GPU requires NVIDIA driver {builds[-1].min_driver} or later, got {driver}."
    # Within a major version of CUDA, every minor version runs on the same drivers.
    compatible_majors = [_parse_major_version(build.cuda_version) for build in compatible_builds]
    if installed_cuda and _parse_major_version(installed_cuda) in compatible_majors:
        return ""
    return f"Install a compatible torch build:\n    {compatible_builds[0].format_install_command()}"


def _parse_major_version(version: str) -> int:
    return int(version.partition(".")[0])


def _query_gpus(gpus: Sequence[str], *fields: str) -> list[list[str]]:
    """Return `fields` for each GPU that one of the UUIDs or CUDA ordinals `gpus` may denote."""

    def may_denote(gpu: str, index: int, uuid: str) -> bool:
        if gpu.isdigit() and os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID":
            return int(gpu) == index
        return uuid.startswith(gpu) or not gpu.startswith("GPU-")  # CUDA accepts a prefix

    return [
        values
        for index, (uuid, *values) in enumerate(_query_driver("uuid", *fields))
        if any(may_denote(gpu, index, uuid) for gpu in gpus)
    ]


def _query_driver(*fields: str) -> list[list[str]]:
    """Return `fields` for each GPU in PCI bus order, or an empty list if nvidia-smi fails."""
    command = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader"]
    try:
        result = subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=QUERY_TIMEOUT_SECONDS
        )
    except (OSError, subprocess.SubprocessError):
        return []
    return [line.split(", ") for line in result.stdout.strip().splitlines()]
