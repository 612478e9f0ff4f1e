"""Locks between the jobs on one machine. No torch import: locking precedes CUDA start-up."""

import getpass
import hashlib
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from paretovae._support.gpus import get_visible_gpus
from paretovae.errors import ParetoVAEError

POLL_SECONDS = 0.2
GPU_SLOTS_VARIABLE = "PARETOVAE_GPU_SLOTS"


def get_gpu_slots() -> list[str]:
    """Each GPU, repeated once for each job that may use it at a time. By default that is one."""
    slots = os.environ.get(GPU_SLOTS_VARIABLE)
    return slots.split(",") if slots else get_visible_gpus()


@contextmanager
def acquire_gpu() -> Iterator[str]:
    """Wait for a slot that no other job holds, and restrict CUDA_VISIBLE_DEVICES to its GPU."""
    slots = get_gpu_slots()
    if not slots:
        raise ParetoVAEError(
            "this job was given a GPU, but no CUDA device is visible."
            " To use the CPU, pass --resources gpu=0"
        )
    # SLURM numbers each allocation's devices from 0, so only jobs within one allocation compete.
    allocation = os.environ.get("SLURM_JOB_ID", "")
    while True:
        for index, gpu in enumerate(slots):
            lock = create_lock(f"gpu {allocation} {gpu} {slots[:index].count(gpu)}")
            with suppress(Timeout):
                lock.acquire(blocking=False)
            if lock.is_locked:
                os.environ["CUDA_VISIBLE_DEVICES"] = gpu
                try:
                    yield gpu
                finally:
                    lock.release()
                return
        time.sleep(POLL_SECONDS)


def create_lock(name: str) -> FileLock:
    """A lock among this user's processes. The OS releases it when its process exits."""
    directory = Path(tempfile.gettempdir()) / f"paretovae-locks-{getpass.getuser()}"
    return FileLock(directory / hashlib.sha256(name.encode()).hexdigest()[:16])
