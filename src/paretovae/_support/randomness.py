"""Seeded random numbers that leave the caller's global generator unchanged."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

import numpy as np
import torch

CPU = torch.device("cpu")
_DEFAULT_GENERATOR_LOCK = RLock()


def derive_seed(*keys: int) -> int:
    """Derive one seed from `keys`, such as a run's seed and a step."""
    return int(np.random.SeedSequence([len(keys), *keys]).generate_state(1)[0])


def make_generator(*keys: int, device: torch.device = CPU) -> torch.Generator:
    return torch.Generator(device).manual_seed(derive_seed(*keys))


@contextmanager
def use_seed(*keys: int, device: torch.device = CPU) -> Iterator[None]:
    """Temporarily seed the default generators of the CPU and `device`, for code that takes none.

    The default generators are shared by all threads, so a lock serializes the calls.
    """
    accelerators = [] if device.type == "cpu" else [device]
    with _DEFAULT_GENERATOR_LOCK, torch.random.fork_rng(accelerators, device_type=device.type):
        torch.set_rng_state(make_generator(*keys).get_state())
        if accelerators:
            state = make_generator(*keys, device=device).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        yield
