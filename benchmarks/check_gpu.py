"""Check training on a GPU, and time it against a bare torch loop and against the CPU.

`make check-gpu`, or in a copy of the repository `python benchmarks/check_gpu.py`. It installs
nothing, and needs only torch, NumPy, SciPy and safetensors.
"""

import argparse
import sys
import time
import traceback
from itertools import product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "src"))

import torch
from device_checks import ARCHITECTURES, CHECKS, CUDA_CHECKS
from device_timings import iterate_table_rows
from record import record_table


def run_checks(device: str) -> int:
    failure_count, checks = 0, CHECKS + CUDA_CHECKS * device.startswith("cuda")
    for check, network in product(checks, ARCHITECTURES):
        try:
            check(network, device)
        except Exception:
            failure_count += 1
            print(f"FAILED {check.__name__}, {network}:\n{traceback.format_exc()}", flush=True)
    check_count = len(checks) * len(ARCHITECTURES)
    print(f"{check_count - failure_count} passed, {failure_count} failed\n", flush=True)
    return failure_count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu runs without a GPU, and no graphs")
    parser.add_argument("--steps", type=int, help="time at most this many steps of each job")
    options = parser.parse_args()
    is_cuda = options.device.startswith("cuda")
    if is_cuda and not torch.cuda.is_available():
        sys.exit("no CUDA device is available. To run on the CPU, pass --device cpu")
    torch.set_num_threads(1)

    start, rows = time.perf_counter(), []
    failure_count = run_checks(options.device)
    for row in iterate_table_rows(options.device, options.steps):
        print(row, flush=True)
        rows.append(row)
    if is_cuda and not failure_count and not options.steps:
        device_name = torch.cuda.get_device_name(options.device)
        record_table("gpu", rows, f"{device_name}, torch {torch.__version__}")
    print(f"finished in {time.perf_counter() - start:.0f} s")
    return 1 if failure_count else 0


if __name__ == "__main__":
    sys.exit(main())
