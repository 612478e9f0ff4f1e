# %% [markdown]
# # Convergence in the tail
# The tail SWD between the validation rows and their reconstructions during training: the mean
# and the range over seeds. The regulariser's weight is zero until its warm-up, which is shaded.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from paretovae._support.files import read_json
from paretovae.plots import style

# %% tags=["parameters"]
prepared = "../results/prepared/epinions"
curves = "../results/curves/epinions_convergence.json"
outputs = []
dataset = "Epinions"
recipe = "laptop"
models = [["pareto", "ParetoVAE"]]
ramp = [0.25, 0.5]

# %%
info = read_json(Path(prepared) / "info.json")
points = pd.DataFrame(read_json(Path(curves)))

# %%
plt.rcParams.update(style.RC_PARAMS)
figure, ax = plt.subplots(figsize=(5.6, 3.2))
for model, line_style in style.build_line_styles(models).items():
    by_epoch = points[points["model"] == model].groupby("epoch")["swd_tail"]
    mean, low, high = by_epoch.mean(), by_epoch.min(), by_epoch.max()
    ax.fill_between(mean.index, low, high, color=line_style["color"], alpha=0.2, linewidth=0)
    ax.plot(mean, markeredgewidth=0, **line_style)
warmup_start, warmup_end = (fraction * points["epoch"].max() for fraction in ramp)
if warmup_end > 0:
    ax.axvspan(warmup_start, warmup_end, color=style.LIGHT_GRAY, zorder=0)
    ax.text(
        (warmup_start + warmup_end) / 2,
        1.01,
        "Regulariser warm-up",
        transform=ax.get_xaxis_transform(),
        ha="center",
    )
ax.set(yscale="log", xlabel="Epoch", ylabel="Tail SWD on validation data")
style.label_log_axis(ax.yaxis)
ax.legend(loc="upper left", bbox_to_anchor=(1, 1), title="Mean and range\nover seeds")
style.save_figure(figure, outputs, f"{dataset}: {info['note']}; {recipe} recipe")
