"""How long Snakemake takes to find nothing to do in a study of 5,000 finished runs."""

import os
import statistics
import tempfile
from pathlib import Path

import yaml
from measure import read_clock
from record import record_table
from workspace import run_snakemake

ROWS, SEEDS = 1000, [0, 1, 2, 3, 4]
EDGES = {"name": "edges.txt", "generator": "power_law_graph", "size": 300, "seed": 0}
# The runs are real, and as short as they can be.
CONFIG = {
    "datasets": {"tiny": {"kind": "graph", "files": {"edges": EDGES}}},
    "studies": {
        "large": {
            "question": "How large can a study be?",
            "datasets": ["tiny"],
            "settings": {"steps": 1, "hidden": [4], "seeds": SEEDS},
            "rows": [{"models": ["pareto"], "vary": {"weight": list(range(1, ROWS + 1))}}],
            "columns": ["swd_tail"],
        }
    },
}

if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "large.yaml").write_text(yaml.safe_dump(CONFIG))

        def time_run(*options: str) -> tuple[float, str]:
            start = read_clock()
            output = run_snakemake(
                Path(scratch), "results/tables/large.csv", "--configfile", "large.yaml", *options
            )
            return read_clock() - start, output

        first, _ = time_run()
        repeats = [time_run() for _ in range(3)]
        assert all("Nothing to be done" in output for _, output in repeats)
        seconds = {
            f"{ROWS:,} rows of {len(SEEDS)} one-step runs, from nothing": first,
            "the same again, with nothing to do": statistics.median(each for each, _ in repeats),
            "of which Snakemake's own start": time_run("--version")[0],
        }
    record_table(
        "planning", [{"work": work, "CPU time": f"{each:.1f} s"} for work, each in seconds.items()]
    )
