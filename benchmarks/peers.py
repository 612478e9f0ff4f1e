"""Time paretovae against other libraries: `make bench`."""

import argparse
import logging
import os
import sys
import warnings
from importlib import import_module
from pathlib import Path

from record import record_table

GROUPS = ("training", "sweep", "metrics")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=GROUPS, nargs="+", default=GROUPS)
    parser.add_argument("--prepared", type=Path, default=Path("results/prepared"))
    parser.add_argument("--threads", default="1")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    options = parser.parse_args()
    # Before any numerical library loads, so that all implementations get the same thread count.
    for library in ("OMP", "MKL", "OPENBLAS", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = options.threads
    os.environ |= {"TQDM_DISABLE": "1", "BENCH_DEVICE": options.device}
    logging.disable(logging.WARNING)
    warnings.filterwarnings("ignore", "The number of replications is low")

    # The docs show single-threaded CPU results. Other configurations get a file name suffix.
    is_default = (options.device, options.threads) == ("cpu", "1")
    suffix = "" if is_default else f"_{options.device}_{options.threads}"
    all_agree = True
    for group in options.only:
        comparisons = list(import_module(group).run_comparisons(options.prepared, options.device))
        all_agree &= all(comparison.agree for comparison in comparisons)
        record_table(group + suffix, [comparison.format_cells() for comparison in comparisons])
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
