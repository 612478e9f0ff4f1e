# %% [markdown]
# # Rate-distortion curves
# Each point is one regulariser weight: the mean over seeds, with error bars of one standard
# deviation. The AE has no finite information rate, and is a horizontal line.

# %%
import matplotlib.pyplot as plt

from paretovae.plots import style
from paretovae.replication.report.layout import read_csv
from paretovae.replication.report.metrics import Metric

# %% tags=["parameters"]
table_file = "../results/tables/study_rate.csv"
outputs = []
source = "Epinions"
datasets = [["epinions", "Epinions"]]
models = [["pareto", "ParetoVAE"]]
metrics = [["swd_tail", "Tail SWD", "low"]]  # the fields of each Metric

# %%
table, metric = read_csv(table_file), Metric(*metrics[0])
panels = table.groupby("latent")

# %%
plt.rcParams.update(style.RC_PARAMS)
line_styles = style.build_line_styles(models)
figure, (axes,) = plt.subplots(1, len(panels), figsize=(style.TEXT_WIDTH, 3), squeeze=False)
for ax, (latent_size, panel) in zip(axes, panels, strict=True):
    for model, runs in panel.groupby("model", sort=False):
        line_style = line_styles[model]
        if runs["control"].all():
            ax.axhline(runs[metric.name].mean(), **line_style | {"marker": "", "linestyle": ":"})
        else:
            means, sds = runs[metric.name], runs[f"{metric.name}_sd"]
            ax.errorbar(runs["rate"], means, sds, elinewidth=0.7, **line_style)
    ax.set(title=f"Latent size {latent_size:g}", xlabel="Rate I(x; z) in nats")
    if metric.relative:
        ax.set_yscale("log")
        style.label_log_axis(ax.yaxis)
axes[0].set_ylabel(style.escape_mathtext(metric.heading))
style.add_legend(figure)
style.save_figure(figure, outputs, f"{source}: {table['data'][0]}; {table['recipe'][0]} recipe")
