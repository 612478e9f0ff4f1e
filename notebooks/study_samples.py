# %% [markdown]
# # Generated samples against held-out data
# The fraction of rows whose ℓ2 norm is at least $t$, in the data's units, on log-log axes. There is
# one panel for each source of latents, and one line for each model's first seed.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from paretovae._support.files import read_json
from paretovae.plots import style
from paretovae.plots.tails import DATA_STYLE, compute_survival
from paretovae.replication.modalities.table.scaling import unscale_rows
from paretovae.replication.report.layout import read_csv

# %% tags=["parameters"]
table_file = "../results/tables/study_samples_epinions.csv"
prepared = "../results/prepared/epinions"
examples = "../results/examples/study_samples_epinions.npz"
outputs = []
source = "Epinions"
datasets = [["epinions", "Epinions"]]
models = [["pareto", "ParetoVAE"]]
metrics = []

# %%
info = read_json(Path(prepared) / "info.json")
table, arrays = read_csv(table_file), np.load(examples)
rows = table[~table["control"]].assign(samples=list(arrays["outputs"]))
panels = rows.groupby("note", sort=False)


def compute_norm_survival(values):
    return compute_survival(np.linalg.norm(unscale_rows(values, info), axis=1))


test_rows = arrays["truth"]
test_curve, train_curve = (
    compute_norm_survival(test_rows),
    compute_norm_survival(np.load(f"{prepared}/train.npy")[: len(test_rows)]),
)

# %%
plt.rcParams.update(style.RC_PARAMS)
line_styles = style.build_line_styles(models)
figure, (axes,) = plt.subplots(
    1, len(panels), figsize=(style.TEXT_WIDTH, 3.1), sharex=True, sharey=True, squeeze=False
)
for ax, (latent_source, runs) in zip(axes, panels, strict=True):
    ax.plot(*test_curve, **DATA_STYLE, label="Test rows")
    ax.plot(*train_curve, color="#bbbbbb", lw=4, label="Other rows")
    for model, run in runs.groupby("model", sort=False):
        curve = compute_norm_survival(run["samples"].iloc[0])
        ax.plot(*curve, markevery=0.2, **line_styles[model])
    title = f"Latents:\n{latent_source}" if latent_source else ""
    ax.set(title=style.escape_mathtext(title), xscale="log", yscale="log")
    ax.set(xlabel="Norm of a row", xlim=(test_curve[0].min() / 2, None))
axes[0].set_ylabel("Fraction at least this large")
style.add_legend(figure)
style.save_figure(figure, outputs, f"{source}: {table['data'][0]}; {table['recipe'][0]} recipe")
