"""The held-out gain of each component of the estimator, on one split of each table."""

import argparse
import math

import estimator_data as data
import numpy as np
import pandas as pd
from estimator_peers import score_marginals
from record import record_table

from paretovae import ParetoVAE
from paretovae.tabular.autoencoder import ScoreAutoencoder
from paretovae.tabular.copula import MixtureCopula
from paretovae.tabular.neural_copula import NeuralCopula
from paretovae.tabular.selection import count_validation_rows
from paretovae.tabular.validation import validate_parameters


def measure_ablation(options: argparse.Namespace) -> None:
    tables = data.load_tables(options.tables, options.edges)
    names = ["stocks", "wind", "breast cancer", "generated: river"]
    rows = [_measure_table(name, tables[name]) for name in names]
    rows += [
        _measure_table("generated: curved", data.generate_manifold(6000, column_count))
        for column_count in (32, 64)
    ]
    record_table("estimator_ablation", rows)


def _measure_table(name: str, table: pd.DataFrame) -> dict[str, str]:
    """Train the narrow network that "auto" tries, even where `fit` would not."""
    seed, train, test = next(data.iterate_splits(table))
    model = ParetoVAE(random_state=seed, verbose=False).fit(train)
    intervals, held_out = (
        model.distribution_.compute_intervals(model.schema_.encode(rows)) for rows in (train, test)
    )
    selected, config = model.distribution_.copula, validate_parameters(model.get_params())
    mixture = selected.surrogate if isinstance(selected, NeuralCopula) else selected

    scores, latent_size = intervals.compute_quantile(0.5), math.ceil(math.sqrt(table.shape[1]))
    train_scores = scores[count_validation_rows(len(scores)) :]
    linear = ScoreAutoencoder.fit_pca(scores, latent_size, config)
    trained = linear.train_copy(train_scores, config)
    copulas = {
        "t copula": MixtureCopula.fit_t_copula(intervals, np.random.default_rng(seed)),
        "mixtures": mixture,
        "narrow network": NeuralCopula.fit(trained, train_scores, mixture, seed),
    }
    target = held_out.compute_quantile(0.5)
    errors = (autoencoder.compute_error(target) for autoencoder in (linear, trained))
    return {
        "table": f"{name}, {len(table):,} × {table.shape[1]}",
        **{
            kind: f"{copula.log_prob(held_out).mean() - score_marginals(held_out):.2f}"
            for kind, copula in copulas.items()
        },
        "`method_`": model.method_,
        "latent size": str(latent_size),
        "error: PCA, network": ", ".join(f"{error:.3f}" for error in errors),
    }
