# %% [markdown]
# # Joint in- and out-degrees
# The test nodes, and their reconstructions by each model's first seed, on a shared color scale.
# Reconstructions are rounded to non-negative integers.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import LogNorm

from paretovae._support.files import read_json
from paretovae.plots import style
from paretovae.replication.modalities.table.scaling import unscale_rows

# %% tags=["parameters"]
prepared = "../results/prepared/epinions"
examples = "../results/examples/epinions_hexbin.npz"
outputs = []
dataset = "Epinions"
recipe = "laptop"
models = [["pareto", "ParetoVAE"]]

# %%
info = read_json(Path(prepared) / "info.json")
arrays = np.load(examples)
scaled = [arrays["truth"], *arrays["outputs"]]
degrees = [unscale_rows(rows, info).round().clip(0) for rows in scaled]
titles = ["Data", *(label for _, label in models)]

# %%
plt.rcParams.update(style.RC_PARAMS)
row_count = -(-len(titles) // 3)
figure_size = (style.TEXT_WIDTH, 2.15 * row_count + 0.4)
figure, axes = plt.subplots(
    row_count, 3, figsize=figure_size, sharex=True, sharey=True, squeeze=False
)
log_limit = np.log10(1 + max(points.max() for points in degrees)) + 0.1
norm, decades = LogNorm(1, len(degrees[0])), range(int(log_limit) + 1)
for ax, points, title in zip(axes.flat, degrees, titles, strict=False):
    # Log values on linear axes, because hexbin takes seconds with log axes.
    hexagons = ax.hexbin(
        *np.log10(1 + points.T), gridsize=24, extent=(0, log_limit) * 2, norm=norm, lw=0.1
    )
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(decades, [f"{10**power:,}" for power in decades])
    ax.set(
        title=style.escape_mathtext(title),
        xlim=(-0.1, log_limit),
        ylim=(-0.1, log_limit),
        box_aspect=1,
    )
    ax.set(xlabel="In-degree + 1", ylabel="Out-degree + 1")
    ax.label_outer()
for ax in axes.flat[len(titles) :]:
    ax.set_visible(False)
figure.colorbar(hexagons, ax=axes, label="Test nodes in the cell", shrink=0.7)
style.save_figure(figure, outputs, f"{dataset}: {info['note']}; {recipe} recipe")
