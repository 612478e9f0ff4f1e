"""Timing of two implementations of one task, in alternating runs."""

import os
import resource
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple


class Comparison(NamedTuple):
    """The median time and the result of each implementation."""

    work: str
    peer: str
    our_seconds: float
    peer_seconds: float
    our_value: float
    peer_value: float
    agree: bool

    def format_cells(self) -> dict[str, str]:
        disagreement = "" if self.agree else f", but {self.our_value:g} ≠ {self.peer_value:g}"
        return {
            "work": self.work,
            "against": self.peer,
            "ours": f"{self.our_seconds:.3g} s",
            "theirs": f"{self.peer_seconds:.3g} s",
            "speed-up": f"{self.peer_seconds / self.our_seconds:.2f}×{disagreement}",
        }


# Performs the untimed setup, and returns the function to time.
Setup = Callable[[], Callable[[], float]]


def read_clock() -> float:
    """CPU time, including child processes, on one thread. Otherwise, or on a GPU, wall time."""
    if os.environ.get("OMP_NUM_THREADS") != "1" or os.environ.get("BENCH_DEVICE", "cpu") != "cpu":
        return time.perf_counter()
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def compare_timings(
    work: str,
    peer: str,
    ours: Setup,
    theirs: Setup,
    rel: float = 0,
    tol: float = 0,
    turns: int = 5,
) -> Comparison:
    """The results agree if they differ by at most `rel` times the peer's, plus `tol`."""
    seconds: tuple[list[float], list[float]] = ([], [])
    values = [0.0, 0.0]
    for _ in range(turns):
        for index, set_up in enumerate((ours, theirs)):
            run = set_up()
            start = read_clock()
            values[index] = float(run())
            seconds[index].append(read_clock() - start)
    agree = abs(values[0] - values[1]) <= rel * abs(values[1]) + tol
    return Comparison(work, peer, *map(statistics.median, seconds), *values, agree)


def get_peak_megabytes() -> float:
    """This process's peak resident set size so far, on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
