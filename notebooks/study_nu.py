# %% [markdown]
# # Degrees of freedom
# The scores of the γ models against ν: means over seeds, with error bars of one standard deviation.
# The ELBO models have no ν, and are horizontal lines.

# %%
import matplotlib.pyplot as plt

from paretovae.plots import style
from paretovae.replication.report.layout import read_csv
from paretovae.replication.report.metrics import Metric

# %% tags=["parameters"]
table_file = "../results/tables/study_nu.csv"
outputs = []
source = "Epinions"
datasets = [["epinions", "Epinions"]]
models = [["pareto", "ParetoVAE"]]
metrics = [["swd_tail", "Tail SWD", "low"]]  # the fields of each Metric

# %%
table, metrics = read_csv(table_file), [Metric(*fields) for fields in metrics]

# %%
plt.rcParams.update(style.RC_PARAMS)
line_styles = style.build_line_styles(models)
figure, (axes,) = plt.subplots(1, len(metrics), figsize=(style.TEXT_WIDTH, 2.9), squeeze=False)
for ax, metric in zip(axes, metrics, strict=True):
    for model, runs in table[~table["control"]].groupby("model", sort=False):
        line_style = line_styles[model]
        if runs["nu"].isna().all():
            ax.axhline(runs[metric.name].mean(), **line_style | {"marker": "", "linestyle": ":"})
        else:
            means, sds = runs[metric.name], runs[f"{metric.name}_sd"]
            ax.errorbar(runs["nu"], means, sds, elinewidth=0.7, **line_style)
    ax.set(xlabel="ν", ylabel=style.escape_mathtext(metric.heading), xscale="log")
    if table[metric.name].min() >= 0:
        ax.set_ylim(bottom=0)
    style.label_log_axis(ax.xaxis)
style.add_legend(figure)
style.save_figure(figure, outputs, f"{source}: {table['data'][0]}; {table['recipe'][0]} recipe")
