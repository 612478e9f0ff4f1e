from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from paretovae import ParetoVAE
from paretovae.tabular import diagnostics
from paretovae.tabular.copula import MixtureCopula
from paretovae.tabular.report import format_fit_summary, render_report

TABLE = pd.DataFrame(
    stats.multivariate_t(np.zeros(4), 0.5 + 0.5 * np.eye(4), df=3, seed=0).rvs(5000),
    columns=list("abcd"),
)


@pytest.fixture(scope="module")
def model():
    return ParetoVAE(random_state=0).fit(TABLE)


def check_corrupted_model(model, corrupt, monkeypatch):
    monkeypatch.setattr(
        diagnostics, "fit_table", lambda *_: (model.schema_, corrupt(model.distribution_))
    )
    return diagnostics.Diagnostics.from_estimator(model, TABLE)


def test_correct_model_passes_and_covers_the_true_tail_index(model):
    result = diagnostics.Diagnostics.from_estimator(model, TABLE)
    assert result.format_failures() == []
    assert result.likelihood.model == pytest.approx(result.likelihood.t_copula, abs=0.02)
    assert sum(index.low < 3 < index.high for index in result.estimate_tail_indices()) >= 6


def test_missing_tail_dependence_fails_the_check(model, monkeypatch):
    result = check_corrupted_model(
        model, lambda distribution: replace(distribution, copula=MixtureCopula(4, [])), monkeypatch
    )
    failures = "\n".join(result.format_failures())
    for subject in ("joint extremes", "the row sum", "below a t copula's"):
        assert subject in failures
    assert not any(map(result.is_failed, result.tail_tests))
    assert "FAILED" in format_fit_summary(TABLE, TABLE, "copula", [], result)
    assert "These checks failed" in render_report("table", "copula", result, [])


@pytest.mark.parametrize("factor", [0.15, 8])
def test_wrong_tail_scale_fails_the_check(model, monkeypatch, factor):
    def corrupt_tail(distribution):
        upper, lower = distribution.marginals[1].tails
        rescaled = replace(
            distribution.marginals[1], tails=[replace(upper, scale=factor * upper.scale), lower]
        )
        return replace(
            distribution,
            marginals=[distribution.marginals[0], rescaled, *distribution.marginals[2:]],
        )

    result = check_corrupted_model(model, corrupt_tail, monkeypatch)
    assert {test.subject for test in result.tail_tests if result.is_failed(test)} == {"b"}
