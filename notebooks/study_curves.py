# %% [markdown]
# # Scores against the cost of the latents
# The cost is the upper bound on the rate if the table has it, and otherwise the number of latents
# kept. Each point is a mean over seeds, with error bars of one standard deviation.

# %%
import matplotlib.pyplot as plt

from paretovae.plots import style
from paretovae.replication.report.layout import read_csv
from paretovae.replication.report.metrics import RATE_BOUND, Metric

# %% tags=["parameters"]
table_file = "../results/tables/study_rate_images.csv"
outputs = []
source = "MNIST"
datasets = [["mnist", "MNIST"]]
models = [["pareto", "ParetoVAE"]]
metrics = [["psnr", "PSNR in dB", "high"]]  # the fields of each Metric

# %%
table, metrics = read_csv(table_file), [Metric(*fields) for fields in metrics]
cost, cost_label = (
    RATE_BOUND[:2] if RATE_BOUND.name in table else ("top_latents", "Latents kept, k")
)
points = table[~table["control"]].sort_values(cost)

# %%
plt.rcParams.update(style.RC_PARAMS)
size = (min(style.TEXT_WIDTH, 4.6 * len(metrics)), 3.1)
figure, (axes,) = plt.subplots(1, len(metrics), figsize=size, squeeze=False)
for ax, metric in zip(axes, metrics, strict=True):
    for model, line_style in style.build_line_styles(models).items():
        for note, runs in points[points["model"] == model].groupby("note"):
            label = ", ".join(filter(None, [line_style["label"], style.escape_mathtext(note)]))
            means, sds = runs[metric.name], runs[f"{metric.name}_sd"].fillna(0)
            ax.errorbar(runs[cost], means, sds, elinewidth=0.7, **line_style | {"label": label})
    ax.set(xlabel=cost_label, ylabel=style.escape_mathtext(metric.heading), xscale="log")
    style.label_log_axis(ax.xaxis)
style.add_legend(figure)
style.save_figure(figure, outputs, f"{source}: {table['data'][0]}; {table['recipe'][0]} recipe")
