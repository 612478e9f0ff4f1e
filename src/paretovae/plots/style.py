"""The style of all figures, which is independent of the user's matplotlib configuration."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any, override

import matplotlib as mpl
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from paretovae._support.files import stage_file

# The Okabe-Ito palette, which is distinguishable under common color vision deficiencies.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY_BLUE, GRAY = "#CC79A7", "#56B4E9", "#555555"
LIGHT_GRAY = "#EEEEEE"  # for backgrounds
TEXT_WIDTH = 7.0  # inches. Scaled to a 5.5-inch column, the text has 7 points.
GENERATED_NOTICE = "generated data"

# The marker identifies a model in grayscale print.
MODEL_STYLES = {
    "pareto": (VERMILION, "o"),
    "lvae": (ORANGE, "s"),
    "t3vae": (BLUE, "^"),
    "vae": (GREEN, "D"),
    "ae": (GRAY, "v"),
    "pareto_exact": (PURPLE, "P"),
}
# For users' models: the remaining Okabe-Ito blue, then colors of Paul Tol's muted scheme, which is
# also color-blind safe. The lengths are coprime, so 35 models get different pairs.
EXTRA_COLORS = (SKY_BLUE, "#882255", "#332288", "#999933", "#AA4499")
EXTRA_MARKERS = ("X", "*", "<", ">", "p", "d", "h")

# Every parameter that affects rendering is set, so that no matplotlibrc or style sheet applies.
SESSION_PARAMS = ("backend", "backend_fallback", "interactive")
RC_PARAMS: dict[Any, Any] = {
    **{key: value for key, value in mpl.rcParamsDefault.items() if key not in SESSION_PARAMS},
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9,
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
}


class StyledFigure(Figure):
    """A figure that is saved under `RC_PARAMS`: matplotlib creates ticks only when it renders."""

    @override
    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with mpl.rc_context(RC_PARAMS):
            super().savefig(*args, **kwargs)


def get_model_style(model: str) -> dict[str, str]:
    """Return the `color` and `marker` arguments of `Axes.plot` for a model of the paper."""
    color, marker = MODEL_STYLES[model]
    return {"color": color, "marker": marker}


def build_line_styles(models: Iterable[Sequence[str]]) -> dict[str, dict[str, str]]:
    """Return the `color`, `marker` and `label` arguments of `Axes.plot` for each (name, label)."""
    extra_styles, line_styles = zip(cycle(EXTRA_COLORS), cycle(EXTRA_MARKERS)), {}
    for name, label in models:
        color, marker = MODEL_STYLES.get(name) or next(extra_styles)
        # A legend omits a label that starts with an underscore.
        text = f" {label}" if label.startswith("_") else label
        line_styles[name] = {"color": color, "marker": marker, "label": escape_mathtext(text)}
    return line_styles


def add_legend(figure: Figure, title: str | None = None) -> None:
    """Add one legend above all axes, with as many columns as fit in the width of `figure`."""
    handles = {
        label: handle
        for ax in figure.axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    for column_count in range(len(handles), 0, -1):
        legend = figure.legend(
            handles.values(), handles, loc="outside upper center", ncols=column_count, title=title
        )
        if column_count == 1 or legend.get_window_extent().width <= figure.bbox.width:
            return
        legend.remove()


def label_log_axis(axis: Axis) -> None:
    """Add ticks between the powers of ten if `axis` spans few decades."""
    low, high = axis.get_view_interval()
    axis.set_minor_formatter(NullFormatter())
    if high < 300 * low and 1e-3 < low < high < 1e5:
        axis.set_major_locator(LogLocator(subs=(1, 3) if high > 10 * low else (1, 2, 5)))
        axis.set_major_formatter("{x:g}")


def escape_mathtext(text: str) -> str:
    return text.replace("$", r"\$")


@mpl.rc_context(RC_PARAMS)
def save_figure(
    figure: Figure, output_paths: Sequence[str], provenance: str, credit_text: str = ""
) -> None:
    """Write `figure` in the format of each path's suffix, with `provenance` as its metadata.

    Only `credit_text` is drawn below it, and a notice if `provenance` names generated data.
    """
    FigureCanvasAgg(figure)  # replaces the canvas of the user's backend
    if footnote := credit_text or (GENERATED_NOTICE if GENERATED_NOTICE in provenance else ""):
        figure.supxlabel(escape_mathtext(footnote), x=0.995, ha="right", fontsize=8, color=GRAY)
    for path in output_paths:
        metadata = {
            ".png": {"Description": provenance},
            ".pdf": {"Subject": provenance, "CreationDate": None},  # reproducible without a date
        }
        with stage_file(Path(path)) as temporary:
            figure.savefig(temporary, metadata=metadata.get(Path(path).suffix))
        figure.set_layout_engine("none")  # later renderings reuse the layout, which is slow
