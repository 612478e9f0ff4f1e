"""The device of a job, and its fraction of a GPU's memory."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from paretovae.devices import get_device_error
from paretovae.errors import ParetoVAEError
from paretovae.replication.execution.locks import get_gpu_slots

CUDA_CONTEXT_BYTES = 750 * 2**20  # an estimate of what a process uses outside torch's allocator
log = logging.getLogger(__name__)


@contextmanager
def use_job_device(memory_settings: str) -> Iterator[torch.device]:
    """Yield the one GPU that is visible to the job, or else the CPU.

    A job that shares its GPU is limited to an equal fraction of the memory, so that it cannot make
    another job fail. An out-of-memory error names `jobs_per_gpu`, or else `memory_settings`.
    """
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not gpu:
        yield torch.device("cpu")
        return
    device, job_count = torch.device("cuda"), get_gpu_slots().count(gpu)
    if reason := get_device_error(device):
        raise ParetoVAEError(
            f"this job was given GPU {gpu} and cannot use it: {reason}\n"
            "To use the CPU, pass --resources gpu=0"
        )
    log.info("GPU %s: %s", gpu, get_device_name(device))
    hint = f"Lower {memory_settings}"
    if job_count > 1:
        hint = f"Lower jobs_per_gpu, which is {job_count}: pass --config jobs_per_gpu=1"
        total_bytes = torch.cuda.get_device_properties(device).total_memory
        fraction = 1 / job_count - CUDA_CONTEXT_BYTES / total_bytes
        torch.cuda.set_per_process_memory_fraction(max(fraction, 0.0))
    try:
        yield device
    except torch.OutOfMemoryError as error:
        log.info("%s", error)
        notes = "".join(f" {note}" for note in getattr(error, "__notes__", ()))
        raise ParetoVAEError(f"GPU {gpu} is out of memory. {hint}.{notes}") from error


def get_device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU ({torch.backends.cpu.get_cpu_capability()})"
