"""Resolving the device to train on, and checking that it can run a kernel."""

import logging
import os
import warnings
from functools import cache

import torch

from paretovae._support.gpus import format_cuda_hint, get_visible_gpus
from paretovae.errors import InputError

log = logging.getLogger(__name__)


def resolve_device(name: torch.device | str | None = None) -> torch.device:
    """Return the device `name`. Raise `InputError` with the cause if it is unusable.

    The default is CUDA if it is usable, and otherwise the CPU.
    """
    if name is None:
        return _get_default_device()
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"device must be a torch device such as cpu, cuda:1 or mps, got {name!r}"
        ) from error
    if message := get_device_error(device):
        raise InputError(f"the device {device} cannot be used: {message}")
    return device


def get_device_error(device: torch.device) -> str | None:
    """Return the error of a test kernel on `device`, with any known hint, or None on success."""
    if device.type == "cpu":
        return None
    try:
        # `is_available` is true of a GPU for which this build has no kernels, so run a kernel.
        torch.ones(1, device=device).sum().item()
    except Exception as error:  # the exception type depends on the backend and the build
        reason = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        return f"{reason}. {_format_hint(device)}".strip()
    return None


@cache
def _get_default_device() -> torch.device:
    cuda = torch.device("cuda")
    # One log message replaces torch's warnings about an outdated driver or GPU.
    with warnings.catch_warnings(action="ignore"):
        if torch.cuda.is_available() or get_visible_gpus():
            if not (message := get_device_error(cuda)):
                return cuda
            log.warning("Using the CPU, since torch cannot use the GPU: %s", message)
    return torch.device("cpu")


def _format_hint(device: torch.device) -> str:
    if device.type != "cuda" or torch.version.hip:  # AMD's GPUs are also called cuda
        return ""
    gpus, index = get_visible_gpus(), device.index or 0
    if not gpus:
        return "No CUDA device is visible."
    if index >= len(gpus):
        return f"The last visible CUDA device is cuda:{len(gpus) - 1}."
    gpu = gpus[index] if "CUDA_VISIBLE_DEVICES" in os.environ else str(index)
    return format_cuda_hint(gpu, torch.version.cuda)
