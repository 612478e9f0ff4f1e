"""A t copula and vine copulas, which are given the estimator's own marginals."""

import time
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyvinecopulib as pv
from pyvinecopulib import families
from scipy.special import ndtr

from paretovae import ParetoVAE
from paretovae.tabular.copula import MixtureCopula
from paretovae.tabular.intervals import ScoreIntervals, draw_uniforms
from paretovae.tabular.marginal import Marginal, encode_table
from paretovae.tabular.rules import Ranges, TieRule, ZeroRule

# pyvinecopulib's default tries all families by likelihood, which takes ten times as long as these.
VINES = {
    "parametric": {"family_set": families.itau, "parametric_method": "itau"},
    "kernel": {"family_set": [families.indep, families.tll]},
}
DISCRETE_MASS = 0.05  # a column of smaller ties is fitted as continuous, which is much faster


class MarginalEncoder(NamedTuple):
    """The estimator's marginals, without its rules."""

    model: ParetoVAE
    marginals: list[Marginal]

    @classmethod
    def from_model(cls, model: ParetoVAE, train: pd.DataFrame) -> "MarginalEncoder":
        values, distribution = model.schema_.encode(train), model.distribution_
        marginals = distribution.marginals[: distribution.column_count]
        for rule in distribution.rules:
            if isinstance(rule, ZeroRule | TieRule):  # its marginal omits the determined rows
                marginals[rule.target] = Marginal.fit(values[:, rule.target])
        return cls(model, marginals)

    def encode(self, table: pd.DataFrame) -> ScoreIntervals:
        values = self.model.schema_.encode(table)
        return encode_table(self.marginals, *Ranges.from_values(values, len(self.marginals)))

    def decode(self, scores: np.ndarray) -> np.ndarray:
        columns = zip(self.marginals, scores.T, strict=True)
        return np.stack([marginal.decode_scores(x) for marginal, x in columns], 1)


def score_marginals(intervals: ScoreIntervals) -> float:
    """Return the mean log-density under the independence copula."""
    return MixtureCopula(intervals.low.shape[1], []).log_prob(intervals).mean()


class Vine:
    """A vine copula. A missing value is a discrete value with mass 1."""

    def __init__(self, intervals: ScoreIntervals, controls: dict, seed: int) -> None:
        is_discrete = (ndtr(intervals.high) - ndtr(intervals.low)).mean(0) > DISCRETE_MASS
        points = intervals.compute_quantile(
            draw_uniforms(np.random.default_rng(seed), *intervals.low.shape)
        )
        data = _to_uniforms(
            intervals.low, np.where(is_discrete, intervals.high, points), is_discrete
        )
        start = time.process_time()
        self.vine = pv.Vinecop.from_data(
            data, pv.FitControlsVinecop(**controls), var_types=_to_variable_types(is_discrete)
        )
        self.seconds = time.process_time() - start

    def compute_gain(self, intervals: ScoreIntervals) -> float:
        """Return the mean copula log-density, treating every tie as an interval."""
        is_discrete = (intervals.low != intervals.high).any(0)
        self.vine.var_types = _to_variable_types(is_discrete)
        density = self.vine.pdf(_to_uniforms(intervals.low, intervals.high, is_discrete))
        # Clipping the density can only favour the vine.
        return np.log(np.nan_to_num(density).clip(1e-12)).mean()


def _to_uniforms(low: np.ndarray, high: np.ndarray, is_discrete: np.ndarray) -> np.ndarray:
    return np.asfortranarray(ndtr(np.hstack([high, low[:, is_discrete]])))


def _to_variable_types(is_discrete: np.ndarray) -> list[str]:
    return ["d" if flag else "c" for flag in is_discrete]
