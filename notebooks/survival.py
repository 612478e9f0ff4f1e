# %% [markdown]
# # The tail of each column
# The fraction of test rows whose magnitude is at least $t$, on log-log axes, where a power-law tail
# is a straight line. Points are the data, and lines are reconstructions by each model's first seed.

# %%
from pathlib import Path

import numpy as np

from paretovae._support.files import read_json
from paretovae.plots import style
from paretovae.plots.tails import plot_survival
from paretovae.replication.modalities.table.scaling import unscale_rows

# %% tags=["parameters"]
prepared = "../results/prepared/claims"
examples = "../results/examples/claims_survival.npz"
outputs = []
dataset = "Claims"
recipe = "laptop"
models = [["pareto", "ParetoVAE"]]

# %%
info = read_json(Path(prepared) / "info.json")
arrays = np.load(examples)
data, *reconstructions = (
    unscale_rows(rows, info) for rows in [arrays["truth"], *arrays["outputs"]]
)
data[np.abs(data) < 1e-6 * np.abs(info["mean"])] = 0  # undo the round-off of standardization
line_styles = [{**each, "markevery": 0.15} for each in style.build_line_styles(models).values()]

# %%
figure = plot_survival(info["columns"], data, list(zip(reconstructions, line_styles, strict=True)))
style.save_figure(figure, outputs, f"{dataset}: {info['note']}; {recipe} recipe")
