"""Plots of distribution tails: survival functions and quantiles."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import GridSpec
from numpy.typing import ArrayLike
from scipy.special import betaincinv, logit

from paretovae.plots import style

MAX_SURVIVAL_PANELS, MAX_SURVIVAL_POINTS = 36, 120
DATA_STYLE = {"color": "black", "marker": "o", "linestyle": "none", "markersize": 2.5, "zorder": 3}
MAX_QUANTILE_COLUMNS, RANKS_PER_TAIL, MAX_DISCRETE_TICKS = 3, 40, 8
LEVEL_TICKS = {1e-4: "0.01%", 0.01: "1%", 0.5: "50%", 0.99: "99%", 1 - 1e-4: "99.99%"}


@mpl.rc_context(style.RC_PARAMS)
def plot_survival(
    names: Sequence[str],
    data: ArrayLike,
    comparisons: Sequence[tuple[ArrayLike, Mapping[str, Any]]],
) -> Figure:
    """Plot P(|X| ≥ t) of each column on log-log axes, where a power-law tail is a straight line.

    `comparisons` contains pairs: a table with the columns of `data`, and `Axes.plot` arguments.
    """
    panel_count = min(len(names), MAX_SURVIVAL_PANELS)
    column_count = min(panel_count, 3 if panel_count <= 9 else 4)
    row_count = -(-panel_count // column_count)
    width = max(4.5, min(style.TEXT_WIDTH, 3.2 * column_count))
    height = 0.7 + row_count * (2.6 if column_count < 3 else 1.8)
    figure = style.StyledFigure(figsize=(width, height))
    for index, name in enumerate(names[:panel_count]):
        ax = figure.add_subplot(row_count, column_count, index + 1, xscale="log", yscale="log")
        for table, line_style in [(data, {**DATA_STYLE, "label": "Data"}), *comparisons]:
            ax.plot(*compute_survival(np.asarray(table)[:, index]), **line_style)
        ax.set_xlabel(style.escape_mathtext(name))
        style.label_log_axis(ax.xaxis)
    figure.supylabel("Fraction at least this large", fontsize="medium")
    title = f"The first {panel_count} of {len(names)} columns" if panel_count < len(names) else None
    style.add_legend(figure, title)
    return figure


def compute_survival(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return thresholds t at log-spaced ranks, and the empirical P(|X| ≥ t). NaN is ignored."""
    values = values[~np.isnan(values)]
    descending = -np.sort(-np.abs(values))
    ranks = np.unique(np.geomspace(1, len(values), MAX_SURVIVAL_POINTS).astype(int))
    thresholds = np.unique(descending[ranks - 1])
    thresholds = thresholds[thresholds > 0]
    return thresholds, np.searchsorted(-descending, -thresholds, "right") / len(values)


@mpl.rc_context(style.RC_PARAMS)
def plot_quantiles(panels: Sequence[tuple[str, np.ndarray, np.ndarray]]) -> Figure:
    """Plot both tails of each (name, held-out values, samples), on logit and arcsinh axes."""
    column_count = min(len(panels), MAX_QUANTILE_COLUMNS)
    row_count = -(-len(panels) // column_count)
    figure = style.StyledFigure(figsize=(3.3 * column_count, 2.3 * row_count))
    # Fixed margins, because a constrained layout of dozens of panels takes seconds.
    figure.set_layout_engine("none")
    grid = GridSpec(
        row_count,
        column_count,
        figure,
        left=0.2 / column_count,
        right=0.99,
        bottom=0.13 / row_count,
        top=1 - 0.11 / row_count,
        wspace=0.27,
        hspace=0.36,
    )
    for index, (name, held_out, samples) in enumerate(panels):
        ax = figure.add_subplot(grid[index], title=style.escape_mathtext(name))
        _draw_quantile_panel(ax, np.sort(held_out[~np.isnan(held_out)]), np.sort(samples))
    figure.axes[0].legend(loc="upper left")
    return figure


def _draw_quantile_panel(ax: Axes, held_out: np.ndarray, samples: np.ndarray) -> None:
    """Draw the order statistics of `held_out` in the 95% band of `samples`. Both are sorted."""
    value_count = len(held_out)
    lower_ranks = np.geomspace(1, (value_count + 1) / 2, RANKS_PER_TAIL).astype(int)
    ranks = np.unique([lower_ranks, value_count + 1 - lower_ranks])
    # The quantile level of the r-th order statistic of n values is Beta(r, n + 1 − r).
    levels = betaincinv(ranks, value_count + 1 - ranks, np.array([[0.025], [0.5], [0.975]]))
    quantiles = samples[(levels * len(samples)).astype(int).clip(max=len(samples) - 1)]
    magnitudes = np.abs(samples[samples != 0])
    scale = np.median(magnitudes) if len(magnitudes) else 1.0

    x, color = logit(levels[1]), style.get_model_style("pareto")["color"]
    low, median, high, observed = np.arcsinh(np.array([*quantiles, held_out[ranks - 1]]) / scale)
    ax.fill_between(x, low, high, color=color, alpha=0.2, linewidth=0)
    ax.plot(x, median, color=color, label="Samples")
    ax.plot(x, observed, "o", color="black", markersize=2, label="Held out")

    x_ticks = {
        logit(level): text for level, text in LEVEL_TICKS.items() if abs(logit(level)) <= x[-1] + 1
    }
    ax.set_xticks(list(x_ticks), list(x_ticks.values()))
    bottom, top = ax.get_ylim()
    y_ticks = scale * np.sinh(np.linspace(bottom, top, 11)[1::2])
    digits = 2 + max(0, int(np.log10(np.abs(y_ticks).max() / np.ptp(y_ticks))))
    y_ticks = np.unique([float(f"{tick:.{digits}g}") for tick in y_ticks])
    if len(distinct_values := np.unique(samples)) <= MAX_DISCRETE_TICKS:
        y_ticks = distinct_values
    ax.set_yticks(np.arcsinh(y_ticks / scale), [f"{tick:.{max(digits, 6)}g}" for tick in y_ticks])
