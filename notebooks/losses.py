# %% [markdown]
# # Training and validation loss
# The two terms of each model's loss during training: means over seeds, with the range of the
# training values as a band. The objectives differ in scale, so each model has its own axes.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from paretovae.plots import style
from paretovae.replication.runs import LOSSES_FILE

MAX_MARKERS = 15
VALIDATION_STYLE = {"linestyle": ":", "linewidth": 1, "markerfacecolor": "white"}

# %% tags=["parameters"]
runs = ["../results/runs/epinions/pareto"]
outputs = []
dataset = "Epinions"
note = ""
models = [["pareto", "ParetoVAE"]]
ramps = [[0.25, 0.5]]  # None for a model without a regulariser


# %%
def read_losses(directory):
    """Return a record for each seed and round."""
    paths = sorted(Path(directory).glob(f"seed*/{LOSSES_FILE}"))
    return np.stack([np.genfromtxt(path, delimiter=",", names=True).ravel() for path in paths])


def draw_term(ax, losses, term, line_style, first_validation_step=0):
    steps, training, color = losses["step"][0], losses[term], line_style["color"]
    ax.fill_between(steps, training.min(0), training.max(0), color=color, alpha=0.2, linewidth=0)
    ax.plot(steps, training.mean(0), color=color, marker="." if len(steps) == 1 else "")
    is_shown = steps >= first_validation_step
    validation = losses[f"validation_{term}"].mean(0)[is_shown]
    marker_stride = -(-len(steps) // MAX_MARKERS)
    ax.plot(steps[is_shown], validation, markevery=marker_stride, **line_style, **VALIDATION_STYLE)
    low, high = ax.dataLim.intervaly
    if 0 < 5 * low < high:
        ax.set_yscale("log")
        style.label_log_axis(ax.yaxis)
    else:
        ax.locator_params(axis="y", nbins=3)


# %%
plt.rcParams.update(style.RC_PARAMS)
figure, axes = plt.subplots(
    len(models), 2, figsize=(5.6, 1.0 + 0.95 * len(models)), sharex=True, squeeze=False
)
line_styles = style.build_line_styles(models).values()
for (error_ax, regulariser_ax), directory, ramp, line_style in zip(
    axes, runs, ramps, line_styles, strict=True
):
    losses = read_losses(directory)
    error_ax.set_title(line_style["label"], loc="left", pad=3)
    draw_term(error_ax, losses, "error", line_style)
    if ramp is None:
        regulariser_ax.text(
            0.5, 0.5, "None", color=style.GRAY, ha="center", transform=regulariser_ax.transAxes
        )
        regulariser_ax.set_yticks([])
        continue
    # The training value includes the warm-up factor and the validation value does not, so they
    # are comparable only after the warm-up.
    warmup_start, warmup_end = np.multiply(ramp, losses["step"].max())
    draw_term(regulariser_ax, losses, "regulariser", line_style, warmup_end)
    for ax in (error_ax, regulariser_ax):
        ax.axvspan(warmup_start, warmup_end, color=style.LIGHT_GRAY, linewidth=0, zorder=0)
for column, term in zip(axes.T, ("Error", "Regulariser"), strict=True):
    column[0].annotate(
        term, (0.5, 1), (0, 15), "axes fraction", "offset points", ha="center", weight="bold"
    )
    column[-1].set(xlabel="Step", xlim=(0, None))
legend_handles = {
    "Training": Line2D([], [], color="black"),
    "Validation": Line2D([], [], color="black", marker="o", **VALIDATION_STYLE),
    "Regulariser warm-up": Patch(color=style.LIGHT_GRAY),
}
figure.legend(legend_handles.values(), legend_handles, loc="outside upper center", ncols=3)
style.save_figure(figure, outputs, f"{dataset}: {note}" if note else dataset)
