"""The tables that the estimator is measured on, real and generated."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.datasets import load_breast_cancer

from paretovae.data.edges import COLUMNS, read_graph
from paretovae.replication.datasets.generated import generate_power_law_graph

SPLITS = 5
MOTOR_ROWS, EPINIONS_NODES = 3_000, 10_000  # a vine of discrete columns is slow on more


def iterate_splits(
    table: pd.DataFrame, count: int = SPLITS
) -> Iterator[tuple[int, pd.DataFrame, pd.DataFrame]]:
    """Yield each seed with its 80% training and 20% test rows."""
    for seed in range(count):
        shuffled = table.sample(frac=1, random_state=seed)
        yield seed, shuffled[len(table) // 5 :], shuffled[: len(table) // 5]


def load_stock_losses(directory: Path) -> pd.DataFrame:
    return -pd.read_csv(directory / "stocks.csv.gz").drop(columns="Date")


def load_degrees(edges: Path) -> pd.DataFrame:
    return pd.DataFrame(read_graph(edges).degrees, columns=COLUMNS)


def generate_degrees(node_count: int) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "edges.txt")).write_bytes(
            generate_power_law_graph(node_count, np.random.default_rng(0))
        )
        return load_degrees(path)


def make_student_t(
    column_count: int, df: float, seed: int
) -> stats._multivariate.multivariate_t_frozen:
    return stats.multivariate_t(
        np.zeros(column_count), 0.5 + 0.5 * np.eye(column_count), df, seed=seed
    )


def generate_river(row_count: int, gauge_count: int) -> pd.DataFrame:
    """Return a max-linear model on a random tree, with lognormal noise."""
    rng = np.random.default_rng(0)
    flows = rng.pareto(3, (row_count, gauge_count))
    for j in range(1, gauge_count):
        flows[:, j] = np.maximum(0.9 * flows[:, rng.integers(j)], 0.4 * flows[:, j])
    return pd.DataFrame((0.2 + flows) * rng.lognormal(0, 0.1, flows.shape))


def generate_manifold(row_count: int, column_count: int) -> pd.DataFrame:
    """Return noisy sines of three latent variables."""
    rng = np.random.default_rng(1)
    angles = rng.normal(0, 0.8, (row_count, 3)) @ rng.normal(size=(3, column_count)) + rng.uniform(
        0, 6, column_count
    )
    return pd.DataFrame(np.sin(angles) + rng.normal(0, 0.1, angles.shape))


def load_tables(directory: Path, edges: Path) -> dict[str, pd.DataFrame]:
    motor = pd.read_csv(directory / "motor.csv.gz").sample(MOTOR_ROWS, random_state=0)
    blocks = np.hstack([make_student_t(4, 3, seed).rvs(3000) for seed in range(2)])
    return {
        "stocks": load_stock_losses(directory),
        "wind": pd.read_csv(directory / "wind.csv.gz")[["S1", "S2", "S3", "S4"]],
        "injuries": pd.read_csv(directory / "injuries.csv").drop(columns="CASENUM"),
        "motor": motor,
        "motor, no claims": motor.drop(columns=["ClaimOcc", "ClaimNb", "ClaimAmount"]),
        "Epinions": load_degrees(edges).sample(EPINIONS_NODES, random_state=0),
        "breast cancer": load_breast_cancer(as_frame=True).data,
        "generated: two t₃ blocks": pd.DataFrame(blocks),
        "generated: river": generate_river(600, 20),
    }
