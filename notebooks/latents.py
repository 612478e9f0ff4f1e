# %% [markdown]
# # Latents
# The distribution of |μ|/RMS(μ) over the test rows and the active units, where μ is the
# posterior's location: the mean over the seeds that have an active unit.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import erfc

from paretovae._support.files import read_json
from paretovae.plots import style

# %% tags=["parameters"]
scores = ["../results/scores/mnist/pareto.json"]
outputs = []
dataset = "MNIST"
note = ""
models = [["pareto", "ParetoVAE"]]

# %%
plt.rcParams.update(style.RC_PARAMS)
figure, (center_ax, tail_ax) = plt.subplots(1, 2, figsize=(style.TEXT_WIDTH, 3.2))
for path, line_style in zip(scores, style.build_line_styles(models).values(), strict=True):
    runs = read_json(Path(path))
    active_count = np.mean([run["active_units"] for run in runs])
    line_style["label"] += f" ({active_count:.0f} of {runs[0]['unit_count']})"
    curves = [run["latent_survival"] for run in runs if run["active_units"]]
    t, survival = np.mean(curves, 0).T if curves else np.empty((2, 0))
    center_ax.plot(t, 1 - survival, markevery=4, **line_style)
    tail_ax.plot(t[survival > 0], survival[survival > 0], markevery=2, **line_style)

t = np.geomspace(0.01, 5, 200)
normal_style = {"color": "black", "linestyle": ":", "linewidth": 1, "label": "Normal distribution"}
center_ax.plot(t, 1 - erfc(t / np.sqrt(2)), **normal_style)
tail_ax.plot(t, erfc(t / np.sqrt(2)), **normal_style)
center_ax.set(ylabel="Fraction below t", xscale="log", xlim=(0.01, 3), ylim=(0, 1))
tail_ax.set(ylabel="Fraction above t", xscale="log", yscale="log")
tail_ax.set(xlim=(1, None), ylim=(1e-5, 1))
for ax in (center_ax, tail_ax):
    ax.set_xlabel("t = |μ| / RMS")
    style.label_log_axis(ax.xaxis)
style.add_legend(figure)
style.save_figure(figure, outputs, f"{dataset}: {note}" if note else dataset)
