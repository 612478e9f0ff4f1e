"""CPU seconds of the estimator and its commands, on small and large generated tables."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from record import record_table

from paretovae import ParetoVAE

SHAPES = ((300, 3), (1_000_000, 3), (80_000, 31), (20_000, 300))
COMMAND_ROWS = (300, 100_000)


def time_call(function: Callable[[], object]) -> str:
    def get_cpu_seconds() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    start = get_cpu_seconds()
    function()
    return f"{get_cpu_seconds() - start:.2f}"


def generate_amounts(row_count: int, column_count: int) -> pd.DataFrame:
    """Return Pareto columns with a common heavy-tailed scale."""
    rng = np.random.default_rng(0)
    table = (1 + rng.pareto(2, (row_count, 1))) * rng.pareto(3, (row_count, column_count))
    return pd.DataFrame(table).add_prefix("x")


def generate_mixed(row_count: int) -> pd.DataFrame:
    """Return cents, a total, counts, labels and missing values."""
    rng, table = np.random.default_rng(0), (1000 * generate_amounts(row_count, 4)).round(2)
    return table.assign(
        total=(table["x0"] + table["x1"]).round(2),
        claims=rng.poisson(np.log1p(table["x0"] / 1000)),
        zone=pd.qcut(table["x2"] * rng.lognormal(0, 2, row_count), 8, list("abcdefgh")),
        x3=table["x3"].mask(rng.random(row_count) < 0.1),
    )


def time_methods(name: str, table: pd.DataFrame) -> dict[str, str]:
    model, subset = ParetoVAE(random_state=0, verbose=False), table[:1000]
    row = {"table": name, "fit": time_call(lambda: model.fit(table))}
    rare_condition = {"x0": (np.quantile(model.sample(50_000)["x0"], 1 - 1e-4), None)}
    return row | {
        "sample, as many rows": time_call(lambda: model.sample(len(table))),
        "1,000 rows, given 1 in 10,000": time_call(
            lambda: model.sample(1000, given=rare_condition)
        ),
        "score 1,000": time_call(lambda: model.score_samples(subset)),
        "impute 1,000": time_call(lambda: model.impute(subset.assign(x1=np.nan))),
    }


def time_commands(row_count: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as directory:
        generate_mixed(row_count).to_csv(Path(directory, "table.csv"), index=False)

        def time_command(arguments: str) -> str:
            command = [Path(sys.executable).with_name("paretovae"), *arguments.split()]
            return time_call(
                lambda: subprocess.run(command, cwd=directory, check=True, capture_output=True)
            )

        return {
            "rows": f"{row_count:,}",
            "fit --report": time_command("fit table.csv -o model --report fit.html"),
            "sample, as many rows": time_command(f"sample model -n {row_count} -o new.csv"),
            "score": time_command("score model table.csv -o scores.csv"),
        }


def measure_speed(options: argparse.Namespace) -> None:
    results = [time_methods(f"{n:,} × {d} amounts", generate_amounts(n, d)) for n, d in SHAPES]
    results.append(time_methods("100,000 × 7, mixed", generate_mixed(100_000)))
    record_table("estimator_speed", results)
    record_table("estimator_commands", [time_commands(count) for count in COMMAND_ROWS])
