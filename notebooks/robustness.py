# %% [markdown]
# # Verdicts by choice
# Each bar is the protocols that have one level of a choice, divided by their verdict on a claim
# that ParetoVAE is best. Each claim has two panels: against all baselines, and without the AE.

# %%
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.patches import Patch

from paretovae.plots import style
from paretovae.replication.report.claims import CLAIMS, FAILS, HOLDS, UNDECIDED
from paretovae.replication.report.metrics import SYMBOLS

# No model has these colors, and they differ in lightness.
VERDICT_COLORS = {HOLDS: "#332288", UNDECIDED: "#DDDDDD", FAILS: "#CC6677"}
CHOICE_LABELS = SYMBOLS | {
    "latent": "Latent size",
    "ramp": "Warm-up",
    "batch_norm": "Batch normalisation",
}

# %% tags=["parameters"]
verdicts_file = "../results/tables/protocol_verdicts.csv"
scores_file = "../results/tables/protocols.csv"
outputs = []
dataset = "omniglot"
source = "Omniglot"
choices = [["sigma", ["1", "0.1"]]]


# %%
def read_protocol_table(path):
    table = pd.read_csv(path, dtype=dict.fromkeys(dict(choices), str))
    return table[(table["dataset"] == dataset) & ~table["repeat"]]


verdicts, scores = read_protocol_table(verdicts_file), read_protocol_table(scores_file)
claims = [claim for claim in verdicts["claim"].unique() if CLAIMS[claim].is_ranking_claim]
panels = list(product(claims, (True, False)))

# A bar has its y position, its label and a mask of its verdicts. Half a row separates the choices.
bars = [(0.0, f"All {verdicts['protocol'].nunique()} protocols", verdicts["protocol"].notna())]
for choice, levels in choices:
    name = CHOICE_LABELS.get(choice, choice.replace("_", " ").capitalize())
    for index, level in enumerate(levels):
        position = bars[-1][0] + (1 if index else 1.5)
        bars.append((position, f"{name}: {level.replace('_', '-')}", verdicts[choice] == level))
positions, labels, masks = zip(*bars, strict=True)

# %%
plt.rcParams.update(style.RC_PARAMS)
figure_size = (min(style.TEXT_WIDTH, 2 + 1.5 * len(panels)), 1.4 + 0.17 * positions[-1])
figure, axes = plt.subplots(1, len(panels), sharey=True, figsize=figure_size)
for ax, (claim, with_ae) in zip(axes, panels, strict=True):
    in_panel = (verdicts["claim"] == claim) & (verdicts["with_ae"] == with_ae)
    left = np.zeros(len(bars))
    for verdict, color in VERDICT_COLORS.items():
        fractions = [(verdicts["verdict"][in_panel & mask] == verdict).mean() for mask in masks]
        ax.barh(positions, fractions, height=0.85, left=left, color=color)
        left = left + fractions
    baselines = "all baselines" if with_ae else "without the AE"
    ax.set(title=f"{CLAIMS[claim].metric.heading},\n{baselines}", xlim=(0, 1))
    ax.set_xticks([0, 0.5, 1], ["0", "50", "100"])
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set_xlabel("Protocols in %")
axes[0].set_yticks(positions, map(style.escape_mathtext, labels))
axes[0].set_ylim(positions[-1] + 0.8, -0.8)
figure.legend(
    [Patch(color=color) for color in VERDICT_COLORS.values()],
    VERDICT_COLORS,
    title=style.escape_mathtext(f"The claim that ParetoVAE is best on {source}"),
    loc="outside upper center",
    ncols=len(VERDICT_COLORS),
)
style.save_figure(
    figure, outputs, f"{source}: {scores['data'].iloc[0]}; {scores['recipe'].iloc[0]} recipe"
)
