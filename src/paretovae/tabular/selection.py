"""Model selection for t mixtures: add components to a t copula while validation rows improve."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from paretovae._support.arrays import Floats
from paretovae.tabular import truncated_t
from paretovae.tabular.intervals import Link, ScoreIntervals, draw_uniforms
from paretovae.tabular.mixture import (
    MAX_DF,
    MIN_DF,
    CensoredRows,
    Prior,
    TMixture,
    compute_t_log_density,
    find_wide_intervals,
    fit_factor_model,
    normalize_logits,
    run_em,
    run_m_step,
)

VALIDATION_FRACTION, MAX_VALIDATION_ROWS = 0.2, 4_000
COMPONENT_COUNTS, MIN_ROWS_PER_COMPONENT = (2, 4, 8, 16, 32), 20
EM_STEPS, REFIT_STEPS = 45, 9
# One t distribution converges in few steps, unless many of its points are resampled.
T_STEPS, CENSORED_T_STEPS, MIN_CENSORED_FRACTION = 6, 15, 0.02
# Subsample sizes, which bound the time of the search, of fitting ν and of tuning the shrinkage.
MAX_SEARCH_ROWS, MAX_SEARCH_INTERVALS, MIN_ROWS_PER_COLUMN = 16_000, 150_000, 6
MAX_DF_VALUES, MAX_SHRINKAGE_INTERVALS = 200_000, 30_000
MAX_STEP_COST = 3e9  # components × rows × columns² in one EM step
MIN_GAIN = 0.002  # nats per row for doubling the component count
MIN_ENSEMBLE_WEIGHT = 0.05  # a lower weight does not justify a mixture's inference time
SEARCH_PARTICLES = 8  # a mean over thousands of rows needs less precision than one row's score
MIN_PSEUDO_COUNT = 1e-3  # keeps a scatter invertible
MIN_SHRINKAGE_COLUMNS = 8  # fewer columns have too few correlations to benefit
# With few rows EM depends on its initialization, and an average of restarts is better than each.
RESTART_ROWS, MAX_RESTARTS, MAX_RESTART_COMPONENTS = 2_000, 2, 8


class MixtureFit(NamedTuple):
    """A mixture, and the `points` under `link` that it was fitted to.

    Attributes:
        validation_score: the mean log-likelihood of the validation rows, before the refit.
        gain: its improvement over a single t distribution.
    """

    mixture: TMixture
    link: Link
    points: Floats
    validation_score: float = 0.0
    gain: float = 0.0


def count_validation_rows(row_count: int) -> int:
    """Return how many leading rows are held out. The rows are already shuffled."""
    return min(int(VALIDATION_FRACTION * row_count), MAX_VALIDATION_ROWS)


def count_rows_in_budget(intervals: ScoreIntervals, max_intervals: int) -> int:
    """Return how many rows contain `max_intervals` intervals, each of which costs a Gibbs draw."""
    return int(max_intervals / max((intervals.low != intervals.high).sum(1).mean(), 1))


def fit_t_copula(intervals: ScoreIntervals, rng: np.random.Generator) -> MixtureFit:
    """Fit one t distribution to t scores, with the maximum-likelihood ν."""
    row_count, dimension = intervals.low.shape
    scores = intervals.compute_quantile(draw_uniforms(rng, row_count, dimension))
    is_censored = find_wide_intervals(intervals, scores).mean() > MIN_CENSORED_FRACTION
    # The censored points and ν depend on each other, so their updates alternate.
    for _ in range(3 if is_censored else 1):
        df = _fit_copula_df(scores[: max(MAX_DF_VALUES // dimension, 10 * dimension)])
        link = Link.from_student_t(df, dimension)
        rows, initial = CensoredRows(intervals, scores, link), _make_standard_t(df, dimension)
        steps = CENSORED_T_STEPS if is_censored else T_STEPS
        mixture = run_em(initial, rows, Prior(initial, MIN_PSEUDO_COUNT), steps, rng, fit_df=False)
        scores = link.inverse(rows.points)
    return MixtureFit(mixture, link, rows.points)


def fit_latent_mixture(latents: Floats, rng: np.random.Generator) -> TMixture:
    """Fit a mixture to points that are not normal scores."""
    return fit_mixture(ScoreIntervals.from_points(latents), None, rng, _fit_t_distribution).mixture


def fit_mixture(
    intervals: ScoreIntervals,
    factor_count: int | None,
    rng: np.random.Generator,
    fit_baseline: Callable[[ScoreIntervals, np.random.Generator], MixtureFit] = fit_t_copula,
) -> MixtureFit:
    """Fit an ensemble of mixtures of several sizes, weighted by stacking on validation rows.

    The ensemble varies less between seeds than its best member does.
    """
    row_count, dimension = intervals.low.shape
    validation_count = count_validation_rows(row_count)
    max_rows = count_rows_in_budget(intervals, MAX_SEARCH_INTERVALS)
    search_size = min(max(MAX_SEARCH_ROWS, 50 * dimension), max_rows)
    train_rows = slice(
        validation_count, validation_count + max(search_size, MIN_ROWS_PER_COLUMN * dimension)
    )
    baseline, link, points, *_ = fit_baseline(intervals.select_cells(slice(train_rows.stop)), rng)
    validation = link.transform_intervals(intervals.select_cells(slice(validation_count)))
    scores = link.inverse(points)
    rows = CensoredRows(intervals.select_cells(train_rows), scores[train_rows], link)

    baseline_prior = _tune_shrinkage(baseline, rows, validation, factor_count, rng)
    mixtures = [run_em(baseline, rows, baseline_prior, 2, rng, fit_df=False)]
    prior = Prior(mixtures[0], 2 + dimension / 2, factor_count)  # half the rows of a full rank
    log_probs = [compute_log_prob(mixtures[0], validation, SEARCH_PARTICLES)]
    weights, gain = np.ones(1), 0.0
    for component_count in _list_component_counts(*rows.points.shape):
        mixtures.append(_fit_kmeans_mixture(component_count, rows, link, prior, rng))
        log_probs.append(compute_log_prob(mixtures[-1], validation, SEARCH_PARTICLES))
        previous_gain, (weights, gain) = gain, _fit_stacking_weights(np.array(log_probs))
        # Four components can improve the score where two do not, so continue past two.
        if component_count > 2 and gain < previous_gain + MIN_GAIN:
            break

    # The selected mixtures are refitted to all rows.
    scores[train_rows] = link.inverse(rows.points)
    remaining_rows = np.r_[:validation_count, len(scores) : row_count]
    best_mixture = mixtures[weights.argmax()]
    scores = np.vstack([scores, np.empty((row_count - len(scores), dimension))])
    scores[remaining_rows] = _sample_scores(
        best_mixture, link, intervals.select_cells(remaining_rows), rng
    )
    rows = CensoredRows(intervals, scores, link)
    selected, members = np.flatnonzero(weights >= MIN_ENSEMBLE_WEIGHT), []
    for index in selected:
        member_prior = prior if index else baseline_prior
        fits = [run_em(mixtures[index], rows, member_prior, REFIT_STEPS, rng, fit_df=bool(index))]
        if 1 < (component_count := len(fits[0].weights)) <= MAX_RESTART_COMPONENTS:
            restart_count = min(MAX_RESTARTS, RESTART_ROWS // row_count)
            fits += [
                _fit_kmeans_mixture(component_count, rows, link, prior, rng)
                for _ in range(restart_count)
            ]
        members.append(TMixture.from_mixtures(fits, np.full(len(fits), 1 / len(fits))))
    ensemble = TMixture.from_mixtures(members, weights[selected] / weights[selected].sum())
    baseline_score = log_probs[0].sum() / max(validation_count, 1)
    return MixtureFit(ensemble, link, rows.points, baseline_score + gain, gain)


def compute_log_prob(
    mixture: TMixture, intervals: ScoreIntervals, particle_count: int = truncated_t.PARTICLES
) -> Floats:
    """Return each row's log-probability, for intervals on the mixture's scale."""
    low, high, log_jacobian = _collapse_narrow_intervals(mixture, intervals)
    return truncated_t.estimate_log_mass(mixture, low, high, particle_count) + log_jacobian.sum(1)


def _collapse_narrow_intervals(mixture: TMixture, intervals: ScoreIntervals) -> ScoreIntervals:
    """Apply the midpoint rule to intervals across which the density is nearly constant."""
    min_scale = np.diagonal(mixture.precisions, 0, 1, 2).max(0) ** -0.5
    widths = intervals.high - intervals.low
    is_narrow = (widths > 0) & (widths < min_scale / 2)
    # Rows with many intervals are fast only if they share a factorisation, so they keep them all.
    wide_counts = ((widths >= min_scale / 2) & ~intervals.missing).sum(1)
    is_narrow[wide_counts > truncated_t.MAX_SORTED_INTERVALS] = False
    if not is_narrow.any():
        return intervals
    low, high, log_jacobian = (array.copy() for array in intervals)
    low[is_narrow] = high[is_narrow] = intervals.low[is_narrow] + widths[is_narrow] / 2
    log_jacobian[is_narrow] += np.log(widths[is_narrow])
    return ScoreIntervals(low, high, log_jacobian)


def _sample_scores(
    mixture: TMixture, link: Link, intervals: ScoreIntervals, rng: np.random.Generator
) -> Floats:
    """Draw a score in each interval, conditional on the other columns of its row."""
    scores = intervals.compute_quantile(draw_uniforms(rng, *intervals.low.shape))
    is_wide = find_wide_intervals(intervals, scores)
    if (rows := is_wide.any(1)).any():
        low, high = (link.forward(np.where(is_wide, edge, scores)[rows]) for edge in intervals[:2])
        points = truncated_t.sample_truncated_points(mixture, low, high, 1, rng, particle_count=2)
        scores[rows] = link.inverse(points[:, 0])
    return scores


def _list_component_counts(row_count: int, dimension: int) -> list[int]:
    statistical_limit = row_count / max(MIN_ROWS_PER_COMPONENT, dimension)
    max_components = min(statistical_limit, MAX_STEP_COST / (row_count * dimension**2))
    return [count for count in COMPONENT_COUNTS if count <= max_components]


def _make_standard_t(df: float, dimension: int) -> TMixture:
    return TMixture(np.ones(1), np.zeros((1, dimension)), np.eye(dimension)[None], np.array([df]))


def _fit_t_distribution(intervals: ScoreIntervals, rng: np.random.Generator) -> MixtureFit:
    dimension = intervals.low.shape[1]
    link = Link.make_identity(dimension)
    initial = _make_standard_t(np.sqrt(MIN_DF * MAX_DF), dimension)
    rows = CensoredRows(intervals, intervals.low, link)
    mixture = run_em(initial, rows, Prior(initial, MIN_PSEUDO_COUNT), EM_STEPS, rng)
    return MixtureFit(mixture, link, rows.points)


def _fit_copula_df(scores: Floats) -> float:
    n, d = scores.shape
    pseudo_count = MIN_PSEUDO_COUNT if n > 2 * d else d
    scatter = (scores.T @ scores + np.eye(d) * pseudo_count)[None] / n

    def compute_loss(log_df: float) -> float:
        df = np.exp(log_df)
        points = Link.from_student_t(df, 1).forward(scores.reshape(-1, 1)).reshape(n, d)
        joint = TMixture.from_scatters(np.ones(1), 0 * points[:1], scatter, np.array([df]))
        prior = Prior(_make_standard_t(df, d), pseudo_count)
        for _ in range(2):
            weights = (df + d) / (df + joint.compute_distances(points))
            joint = run_m_step(points, np.ones((1, n)), weights, joint.df, prior)
        log_marginals = compute_t_log_density(np.square(points), np.array(df), 1).sum()
        return float(log_marginals - joint.log_prob(points).sum())

    bounds = np.log([MIN_DF, MAX_DF])
    return float(np.exp(minimize_scalar(compute_loss, bounds=bounds, options={"xatol": 0.08}).x))


def _tune_shrinkage(
    baseline: TMixture,
    rows: CensoredRows,
    validation: ScoreIntervals,
    factor_count: int | None,
    rng: np.random.Generator,
) -> Prior:
    """Return a prior that shrinks towards a factor model, with the best validated strength."""
    row_count, dimension = rows.points.shape
    weak_prior = Prior(_make_standard_t(baseline.df[0], dimension), 1.0)
    fitted = run_em(baseline, rows, weak_prior, 2, rng, fit_df=False)
    scatter = fitted.scatters[0]
    std = np.sqrt(np.diag(scatter))
    # The Marchenko–Pastur edge, below which noise explains an eigenvalue.
    max_noise_eigenvalue = (1 + np.sqrt(dimension / row_count)) ** 2
    rank = int((np.linalg.eigvalsh(scatter / np.outer(std, std)) > max_noise_eigenvalue).sum())
    low_rank = fit_factor_model(scatter, rank)[None]
    target = TMixture.from_scatters(fitted.weights, fitted.means, low_rank, fitted.df)
    if dimension < MIN_SHRINKAGE_COLUMNS or not len(validation.low):
        return Prior(target, MIN_PSEUDO_COUNT, factor_count)
    strengths = np.array([0.01, 0.05, 0.15, 0.4, 0.7, 0.95])
    candidates = (
        replace(fitted, whitening=np.linalg.inv(np.linalg.cholesky(shrunk)).T[None])
        for shrunk in scatter + strengths[:, None, None] * (target.scatters[0] - scatter)
    )
    max_rows = count_rows_in_budget(validation, MAX_SHRINKAGE_INTERVALS)
    validation = validation.select_cells(slice(max_rows))
    scores = [compute_log_prob(x, validation, SEARCH_PARTICLES).sum() for x in candidates]
    best_strength = strengths[np.argmax(scores)]
    pseudo_count = (
        row_count * best_strength / (1 - best_strength)
        if best_strength > strengths[0]
        else MIN_PSEUDO_COUNT
    )
    return Prior(target, pseudo_count, factor_count)


def _fit_kmeans_mixture(
    component_count: int, rows: CensoredRows, link: Link, prior: Prior, rng: np.random.Generator
) -> TMixture:
    """Run EM from a k-means++ initialization."""
    points, scores, target = rows.points, link.inverse(rows.points), prior.target
    distances, nearest = np.empty((component_count, len(scores))), np.ones(len(scores))
    for k in range(component_count):
        centre = scores[rng.choice(len(scores), p=nearest / nearest.sum())]
        distances[k] = np.square(scores - centre).sum(1) + 1e-12
        nearest = np.minimum(nearest, distances[k]) if k else distances[0]
    assignments = (distances == nearest) + 0.01 / component_count
    scales = (target.df + target.dimension) / (target.df + target.compute_distances(points))
    df = target.df.repeat(component_count)
    initial = run_m_step(points, assignments, assignments * scales, df, prior)
    return run_em(initial, rows, prior, EM_STEPS, rng).prune_components(2 / len(points))


def _fit_stacking_weights(log_probs: Floats) -> tuple[Floats, float]:
    """Return the maximum-likelihood weights of the mixtures, and the gain over the first.

    The first has weight 1 unless the gain exceeds its standard error.
    """
    weights = np.full(len(log_probs), 1 / len(log_probs))
    if log_probs.shape[1] == 0:
        return weights, 0.0
    for _ in range(40):
        responsibilities = log_probs + np.log(weights + 1e-300)[:, None]
        gains = normalize_logits(responsibilities) - log_probs[0]
        weights = responsibilities.mean(1)
    if gains.mean() <= gains.std() / np.sqrt(len(gains)):
        return np.eye(len(log_probs))[0], 0.0
    return weights, float(gains.mean())
