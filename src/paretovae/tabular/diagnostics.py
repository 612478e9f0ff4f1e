"""Held-out diagnostics: refit to part of a table, and compare samples with the other rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import betainc
from sklearn.base import BaseEstimator

from paretovae._support.arrays import Floats
from paretovae.metrics.tails import hill_index
from paretovae.tabular.copula import MixtureCopula
from paretovae.tabular.dense import DenseDistribution
from paretovae.tabular.fitting import fit_table
from paretovae.tabular.intervals import Indices, Mask
from paretovae.tabular.validation import validate_parameters

TEST_FRACTION, MAX_TEST_ROWS, MAX_TRAIN_ROWS = 0.3, 40_000, 100_000
SAMPLE_ROWS, SAMPLE_VALUES, SCORED_ROWS = 200_000, 4 * 10**6, 4_000
TAIL_FRACTIONS = (0.05, 0.005)
EXTREME_FRACTION = 0.05  # of each column, for joint exceedances
SIGNIFICANCE = 0.01  # family-wise, over all exceedance tests
MIN_RATIO = 1.3  # with many rows a smaller error is significant, but not important
MIN_HILL_VALUES, MAX_MISSING_FRACTION = 10, 0.02
SIDES = {"upper": 1, "lower": -1}


class ExceedanceTest(NamedTuple):
    """The number of held-out rows with an event, and the number that the samples predict."""

    subject: str
    event: str
    observed: int
    expected: float
    p_value: float


class TailIndex(NamedTuple):
    """Hill's estimates, with the 95% confidence interval of the held-out one."""

    subject: str
    side: str
    held_out: float
    low: float
    high: float
    samples: float


class LikelihoodTest(NamedTuple):
    """Mean log-densities of the held-out rows, and the standard error of their difference."""

    model: float
    t_copula: float
    standard_error: float

    @property
    def is_failed(self) -> bool:
        return self.model < self.t_copula - 3 * self.standard_error - 0.01


@dataclass(frozen=True)
class Diagnostics:
    """A comparison of samples with held-out rows, in the numeric columns `names`.

    An exceedance test counts the rows in a tail of one column or of the row sum, or with several
    extreme columns. It fails if the count is wrong by over MIN_RATIO, at SIGNIFICANCE. The
    likelihood test fails if a t copula is better by three standard errors.
    """

    names: Sequence[str]
    train_row_count: int
    held_out: Floats
    samples: Floats
    likelihood: LikelihoodTest
    tail_tests: list[ExceedanceTest]
    joint_tests: list[ExceedanceTest] = field(default_factory=list)
    sum_tests: list[ExceedanceTest] = field(default_factory=list)
    row_sums: tuple[Floats, Floats] | None = None  # of the held-out rows and of the samples

    @classmethod
    def from_estimator(cls, estimator: BaseEstimator, table: pd.DataFrame) -> Self:
        """Repeat the fit of a `ParetoVAE` on part of its training `table`, and test the result."""
        config, schema = validate_parameters(estimator.get_params()), estimator.schema_
        rng = np.random.default_rng(config.seed)
        table = table[schema.field_names].dropna(how="all")
        train, test = (table.iloc[rows] for rows in _split_rows(table, rng))
        schema, distribution = fit_table(train, schema, config)
        held_out = schema.encode(test)
        likelihood = _test_likelihood(distribution, schema.encode(train), held_out, rng)

        numeric_columns = [j for j, column in enumerate(schema.fields) if column.labels is None]
        names = [schema.display_names[j] for j in numeric_columns]
        held_out = held_out[:, numeric_columns]
        sample_count = min(SAMPLE_ROWS, SAMPLE_VALUES // distribution.column_count)
        samples = distribution.sample(sample_count, rng)[:, numeric_columns]
        tester = _ExceedanceTester(len(test) / len(train))
        columns = zip(names, held_out.T, samples.T, strict=True)
        tail_tests = [result for column in columns for result in tester.test_tails(*column)]
        result = cls(names, len(train), held_out, samples, likelihood, tail_tests)

        # Complete rows may be a biased subset, so joint tests use only nearly complete columns.
        is_complete = np.isnan(held_out).mean(0) < MAX_MISSING_FRACTION
        observed = held_out[~np.isnan(held_out[:, is_complete]).any(1)][:, is_complete]
        if is_complete.sum() < 2 or not len(observed):
            return result
        samples = samples[:, is_complete]
        row_sums = (observed.sum(1), samples.sum(1))
        joint_tests = list(tester.test_joint_extremes(observed, samples))
        sum_tests = list(tester.test_tails("the row sum", *row_sums))
        return replace(result, joint_tests=joint_tests, sum_tests=sum_tests, row_sums=row_sums)

    def is_failed(self, test: ExceedanceTest) -> bool:
        test_count = len(self.tail_tests) + len(self.joint_tests) + len(self.sum_tests)
        is_close = test.expected / MIN_RATIO <= test.observed <= test.expected * MIN_RATIO
        return not is_close and bool(test.p_value < SIGNIFICANCE / test_count)

    def format_failures(self) -> list[str]:
        """Return a sentence for each failed test, in order of significance."""
        failed = filter(self.is_failed, self.tail_tests + self.joint_tests + self.sum_tests)
        failures = [
            f"{test.subject}, {test.event}: {test.observed:,} held-out rows,"
            f" where the model expects {test.expected:,.1f}"
            for test in sorted(failed, key=lambda test: test.p_value)
        ]
        if self.likelihood.is_failed:
            deficit = self.likelihood.t_copula - self.likelihood.model
            failures.append(f"the log-likelihood is {deficit:.2f} nats per row below a t copula's")
        return failures

    def estimate_tail_indices(self) -> Iterator[TailIndex]:
        """Use the √n most extreme of n values, on each side that has values of its sign."""
        for name, observed, samples in zip(
            self.names, self.held_out.T, self.samples.T, strict=True
        ):
            observed = observed[~np.isnan(observed)]
            k = max(int(np.sqrt(len(observed))), MIN_HILL_VALUES)
            for side, sign in SIDES.items():
                if np.count_nonzero(sign * observed > 0) > 2 * k:
                    index, sample_index = (
                        hill_index(np.maximum(sign * x, 0), k / len(observed))
                        for x in (observed, samples)
                    )
                    margin = 1.96 * index / np.sqrt(k)
                    yield TailIndex(name, side, index, index - margin, index + margin, sample_index)


@dataclass(frozen=True)
class _ExceedanceTester:
    """`variance_ratio` is the fit's sampling variance divided by that of the held-out rows."""

    variance_ratio: float

    def test_event(self, subject: str, event: str, observed: Mask, sampled: Mask) -> ExceedanceTest:
        # A two-sided binomial test, with an effective sample size that allows for the fit's error.
        p = (sampled.sum() + 0.5) / (len(sampled) + 1)
        k, n = (x / (1 + self.variance_ratio) for x in (observed.sum(), len(observed)))
        upper_tail = betainc(k, n - k + 1, p) if k else 1.0
        lower_tail = betainc(n - k, k + 1, 1 - p) if k < n else 1.0
        p_value, expected = min(1, 2 * upper_tail, 2 * lower_tail), len(observed) * sampled.mean()
        return ExceedanceTest(subject, event, int(observed.sum()), expected, p_value)

    def test_tails(
        self, subject: str, observed: Floats, samples: Floats
    ) -> Iterator[ExceedanceTest]:
        """Test the counts beyond the samples' quantiles, and beyond the held-out extremes."""
        if not len(observed := observed[~np.isnan(observed)]):
            return
        for sign, direction in ((1, "above"), (-1, "below")):
            quantiles = np.quantile(sign * samples, 1 - np.array(TAIL_FRACTIONS), method="lower")
            for threshold in np.unique([*quantiles, (sign * observed).max()]):
                masks = [sign * x > threshold for x in (observed, samples)]
                if any(mask.any() for mask in masks):
                    yield self.test_event(
                        subject, f"{direction} {sign * threshold + 0:.6g}", *masks
                    )

    def test_joint_extremes(self, observed: Floats, samples: Floats) -> Iterator[ExceedanceTest]:
        column_count = observed.shape[1]
        for side, sign in SIDES.items():
            thresholds = np.quantile(sign * samples, 1 - EXTREME_FRACTION, 0)
            counts = [(sign * x > thresholds).sum(1) for x in (observed, samples)]
            for k in sorted(
                {max(2, round(fraction * column_count)) for fraction in (0, 0.25, 0.5, 0.75, 1)}
            ):
                event = (
                    f"{k} or more of {column_count} columns in their {side} {EXTREME_FRACTION:.0%}"
                )
                yield self.test_event("joint extremes", event, *(x >= k for x in counts))


def _split_rows(table: pd.DataFrame, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """Return shuffled train and test indices. Each column has a value in the training rows."""
    order = rng.permutation(len(table))
    required_rows = np.unique(table.notna().to_numpy().argmax(0))
    order = order[~np.isin(order, required_rows)]
    test_count = min(max(1, int(TEST_FRACTION * len(order))), MAX_TEST_ROWS)
    train_rows = np.concatenate([required_rows, order[test_count : test_count + MAX_TRAIN_ROWS]])
    return train_rows, order[:test_count]


def _test_likelihood(
    distribution: DenseDistribution, train: Floats, test: Floats, rng: np.random.Generator
) -> LikelihoodTest:
    train = train[: max(4 * SCORED_ROWS, 20 * distribution.column_count)]
    t_copula = MixtureCopula.fit_t_copula(distribution.compute_intervals(train), rng)
    scores, baseline = (
        model.log_prob(test[:SCORED_ROWS], seed=0, verbose=False)
        for model in (distribution, distribution.replace_copula(t_copula, rng))
    )
    standard_error = np.std(scores - baseline) / np.sqrt(len(scores))
    return LikelihoodTest(scores.mean(), baseline.mean(), standard_error)
