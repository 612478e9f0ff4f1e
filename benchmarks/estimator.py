"""The estimator's held-out quality against other copulas: `make bench-quality`."""

import argparse
import os
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import estimator_data as data
import numpy as np
import pandas as pd
from estimator_ablation import measure_ablation
from estimator_peers import VINES, MarginalEncoder, Vine, score_marginals
from estimator_speed import measure_speed
from record import record_table
from scipy import stats
from scipy.special import ndtri

from paretovae import ParetoVAE
from paretovae.metrics import sliced_wasserstein
from paretovae.metrics.tails import hill_index, select_tail
from paretovae.tabular.copula import MixtureCopula

SAMPLES = 100_000


def fit_model(table: pd.DataFrame | np.ndarray, seed: int, method: str = "auto") -> ParetoVAE:
    return ParetoVAE(method=method, random_state=seed, verbose=False).fit(table)


def format_mean_and_sd(values: Sequence[float], digits: int = 3) -> str:
    return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1):.{digits}f}"


def measure_methods(options: argparse.Namespace) -> None:
    """Compare both methods with a t copula, on the real tables. All have the same marginals."""
    rows = []
    for name, table in data.load_tables(options.tables, options.edges).items():
        if name.startswith("generated"):
            continue
        gains, seconds = defaultdict(list), defaultdict(list)
        for seed, train, test in data.iterate_splits(table, options.splits):
            scores = {}
            for method in ("copula", "vae"):
                start = time.process_time()
                model = fit_model(train, seed, method)
                seconds[method].append(time.process_time() - start)
                scores[method] = model.score(test)
            encoder, rng = MarginalEncoder.from_model(model, train), np.random.default_rng(seed)
            held_out = encoder.encode(test)
            t_copula = MixtureCopula.fit_t_copula(encoder.encode(train), rng)
            scores["t copula"] = t_copula.log_prob(held_out).mean()
            for source, score in scores.items():
                gains[source].append(score - score_marginals(held_out))
        rows.append(
            {
                "table": name,
                **{source: f"{np.mean(values):.3f}" for source, values in gains.items()},
                "vae − copula": format_mean_and_sd(np.subtract(gains["vae"], gains["copula"])),
                "seconds: copula, vae": ", ".join(f"{np.median(x):.2g}" for x in seconds.values()),
            }
        )
        print(rows[-1], flush=True)
    record_table("estimator_methods", rows)


def measure_likelihood(options: argparse.Namespace) -> None:
    rows, extremes = [], defaultdict(list)
    for name, table in data.load_tables(options.tables, options.edges).items():
        gains, seconds = defaultdict(list), defaultdict(list)
        for seed, train, test in data.iterate_splits(table, options.splits):
            start = time.process_time()
            model = fit_model(train, seed)
            seconds["ParetoVAE"].append(time.process_time() - start)
            encoder, rng = MarginalEncoder.from_model(model, train), np.random.default_rng(seed)
            intervals, held_out = encoder.encode(train), encoder.encode(test)
            t_copula = MixtureCopula.fit_t_copula(intervals, rng)
            vines = {kind: Vine(intervals, controls, seed) for kind, controls in VINES.items()}

            gains["ParetoVAE"].append(model.score(test) - score_marginals(held_out))
            gains["t copula"].append(t_copula.log_prob(held_out).mean() - score_marginals(held_out))
            for kind, vine in vines.items():
                gains[f"{kind} vine"].append(vine.compute_gain(held_out))
                seconds[f"{kind} vine"].append(vine.seconds)
            if name == "stocks":
                vine = vines["parametric"].vine
                vine.var_types = ["c"] * table.shape[1]
                for source, samples in {
                    "ParetoVAE": model.sample(SAMPLES).to_numpy(),
                    "t copula": encoder.decode(t_copula.sample(SAMPLES, rng)),
                    "parametric vine": encoder.decode(
                        ndtri(vine.sample(SAMPLES // 10, seeds=[seed]))
                    ),
                    "held-out rows": test.to_numpy(),
                }.items():
                    extremes[source].append(compute_tail_statistics(samples))
        best = max((peer for peer in gains if peer != "ParetoVAE"), key=lambda p: np.mean(gains[p]))
        rows.append(
            {
                "table": name,
                "size": f"{len(table):,} × {table.shape[1]}",
                **{source: f"{np.mean(values):.3f}" for source, values in gains.items()},
                "lead on the best peer": format_mean_and_sd(
                    np.subtract(gains["ParetoVAE"], gains[best])
                ),
                "seconds: ours, the vines": ", ".join(
                    f"{np.median(x):.2g}" for x in seconds.values()
                ),
            }
        )
        print(rows[-1], flush=True)
    record_table("estimator_likelihood", rows)
    record_stock_extremes(extremes, data.load_stock_losses(options.tables))


def measure_default_vine(options: argparse.Namespace) -> None:
    """Run pyvinecopulib with its slow defaults, on one split of the narrow wind table."""
    seed, train, test = next(
        data.iterate_splits(data.load_tables(options.tables, options.edges)["wind"])
    )
    start = time.process_time()
    model = fit_model(train, seed)
    seconds, encoder = time.process_time() - start, MarginalEncoder.from_model(model, train)
    vine, held_out = Vine(encoder.encode(train), {}, seed), encoder.encode(test)
    results = {
        "ParetoVAE": (model.score(test) - score_marginals(held_out), seconds),
        "default vine": (vine.compute_gain(held_out), vine.seconds),
    }
    rows = [
        {"wind, one split": name, "nats a row": f"{gain:.3f}", "seconds": f"{duration:.2g}"}
        for name, (gain, duration) in results.items()
    ]
    record_table("estimator_default_vine", rows)


def compute_tail_statistics(losses: np.ndarray) -> tuple[float, float]:
    """Return the mean pairwise χ(0.99), and an equal portfolio's 99.5% expected shortfall."""
    extreme = (losses > np.quantile(losses, 0.99, 0)).astype(float)
    chi = extreme.T @ extreme / extreme.sum(0)
    portfolio = losses.mean(1)
    shortfall = portfolio[portfolio > np.quantile(portfolio, 0.995)].mean()
    return chi[np.triu_indices_from(chi, 1)].mean(), shortfall


def record_stock_extremes(
    statistics: dict[str, list[tuple[float, float]]], losses: pd.DataFrame
) -> None:
    _, train, _ = next(data.iterate_splits(losses))
    label = "ParetoVAE, five seeds on one split"
    # More samples, so that Monte Carlo error is small against the variation between seeds.
    statistics[label] = [
        compute_tail_statistics(fit_model(train, s).sample(5 * SAMPLES).values) for s in range(5)
    ]
    statistics["all rows"] = [compute_tail_statistics(losses.to_numpy())]
    rows = []
    for source, pairs in statistics.items():
        chi, shortfall = np.transpose(pairs)
        errors = (
            shortfall.mean() / np.mean(statistics[name], 0)[1] - 1
            for name in ("held-out rows", "all rows")
        )
        rows.append(
            {
                "source": source,
                "χ(0.99)": f"{chi.mean():.3f}",
                "shortfall": f"{shortfall.mean():.2f}",
                "against held-out rows, all rows": ", ".join(f"{error:+.1%}" for error in errors),
                "largest ÷ least": f"{shortfall.max() / shortfall.min():.2f}",
            }
        )
    record_table("estimator_stocks", rows)


def measure_known_distributions(options: argparse.Namespace) -> None:
    rows, seeds = [], range(options.splits)

    def compute_joint_extreme_fraction(table: np.ndarray) -> float:
        return ((table > stats.t(3).isf(0.01)).sum(1) >= 10).mean()

    fractions = [
        compute_joint_extreme_fraction(
            fit_model(data.make_student_t(30, 3, seed).rvs(10_000), seed).sample(SAMPLES)
        )
        for seed in seeds
    ]
    expected = compute_joint_extreme_fraction(data.make_student_t(30, 3, 99).rvs(10 * SAMPLES))
    description = (
        "10,000 rows of 30 t₃ columns: rows with ten values in their top 1%, samples ÷ truth"
    )
    rows.append(
        {
            "distribution and statistic": description,
            "result": format_mean_and_sd(np.divide(fractions, expected), 2),
        }
    )

    for df in (0.5, 1, 2):
        divergences = []
        for seed in seeds:
            rng = np.random.default_rng(seed)
            x, noise = rng.standard_t(df, (5000, 49)), rng.normal(size=5000)
            train, test = np.split(np.c_[x, x[:, -1] + noise], [3000])
            true_score = (stats.t(df).logpdf(x).sum(1) + stats.norm.logpdf(noise))[3000:].mean()
            divergences.append((true_score - fit_model(train, seed).score(test)) / 50)
        description = f"Hickling and Prangle's, ν = {df}: nats a dimension above the truth"
        rows.append(
            {
                "distribution and statistic": description,
                "result": format_mean_and_sd(divergences, 4),
            }
        )

    for df in (1.5, 3):
        hill_ratios, quantile_ratios = [], []
        for seed in seeds[:2]:
            table = data.make_student_t(3, df, seed).rvs(SAMPLES)
            for x, y in zip(fit_model(table, seed).sample(SAMPLES).T, table.T, strict=True):
                hill_ratios.append(hill_index(x, 0.01) / hill_index(y, 0.01))
                quantile_ratios.append(np.quantile(x, 0.999) / np.quantile(y, 0.999))
        for statistic, ratios in (
            ("Hill's index of the top 1%", hill_ratios),
            ("99.9% quantile", quantile_ratios),
        ):
            description = f"100,000 rows of 3 t columns, ν = {df}: {statistic}, samples ÷ data"
            rows.append(
                {"distribution and statistic": description, "result": format_mean_and_sd(ratios, 2)}
            )
    record_table("estimator_known", rows)


def measure_graphs(options: argparse.Namespace) -> None:
    """Average the distance on each split over ten samples of the test set's size."""
    rows = []
    for name, nodes in (
        ("Epinions", data.load_degrees(options.edges)),
        ("generated, Chung–Lu", data.generate_degrees(82_000)),
    ):
        model_distances, baseline_distances = [], []
        for seed, train, test in data.iterate_splits(nodes, options.splits):
            model, mean, sd = fit_model(train, seed), train.mean(), train.std()

            def extract_standardized_tail(
                rows: pd.DataFrame, mean: pd.Series = mean, sd: pd.Series = sd
            ) -> np.ndarray:
                return select_tail(((rows - mean) / sd).to_numpy(), 0.1)

            for scores, samples in (
                (model_distances, [model.sample(len(test)) for _ in range(10)]),
                (baseline_distances, [train.sample(len(test), random_state=i) for i in range(10)]),
            ):
                distances = [
                    sliced_wasserstein(
                        extract_standardized_tail(test), extract_standardized_tail(x)
                    )
                    for x in samples
                ]
                scores.append(np.mean(distances))
        rows.append(
            {
                "graph": f"{name}, {len(nodes):,} nodes",
                "ParetoVAE": format_mean_and_sd(model_distances),
                "other real nodes": format_mean_and_sd(baseline_distances),
                "ratio": f"{np.mean(model_distances) / np.mean(baseline_distances):.2f}",
            }
        )
    record_table("estimator_graphs", rows)


if __name__ == "__main__":
    benchmarks = {
        "methods": measure_methods,
        "likelihood": measure_likelihood,
        "default_vine": measure_default_vine,
        "known_distributions": measure_known_distributions,
        "graphs": measure_graphs,
        "ablation": measure_ablation,
        "speed": measure_speed,
    }
    data_directory = Path(os.environ.get("PARETOVAE_DATA", "data"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=benchmarks, nargs="+", default=list(benchmarks))
    parser.add_argument(
        "--tables", type=Path, default=data_directory / "tables", metavar="DIRECTORY"
    )
    parser.add_argument(
        "--edges", type=Path, default=data_directory / "epinions/soc-Epinions1.txt.gz"
    )
    parser.add_argument("--splits", type=int, default=data.SPLITS)
    options = parser.parse_args()
    for path in (options.tables, options.edges):
        if not path.exists():
            parser.error(f"{path} does not exist. Set PARETOVAE_DATA, or --tables and --edges")
    for name in options.only:
        benchmarks[name](options)
