# %% [markdown]
# # Scores of a study
# One panel for each data set and metric. Markers are means over seeds, with error bars of one
# standard deviation. The dotted line is the best model-free baseline.

# %%
from itertools import product

import matplotlib.pyplot as plt

from paretovae.plots import style
from paretovae.replication.report.layout import read_csv
from paretovae.replication.report.metrics import Metric, format_number
from paretovae.replication.report.scores import select_digits

ANNOTATION_STYLE = {"textcoords": "offset points", "ha": "center", "fontsize": 8}

# %% tags=["parameters"]
table_file = "../results/tables/study_causes_images.csv"
outputs = []
source = "MNIST"
datasets = [["mnist", "MNIST"]]
models = [["pareto", "ParetoVAE"]]
metrics = [["psnr", "PSNR in dB", "high"]]  # the fields of each Metric

# %%
table = read_csv(table_file)
if "dataset" not in table:
    table["dataset"] = datasets[0][0]
panels = list(product(datasets, [Metric(*fields) for fields in metrics]))
column_count = min(len(panels), 2)
row_count, rows_per_dataset = (
    -(-len(panels) // column_count),
    (~table["control"]).sum() / len(datasets),
)

# %%
plt.rcParams.update(style.RC_PARAMS)
line_styles = style.build_line_styles(models)
figure, axes = plt.subplots(
    row_count,
    column_count,
    figsize=(
        style.TEXT_WIDTH if column_count > 1 else 5.6,
        0.3 + row_count * (0.65 + 0.28 * rows_per_dataset),
    ),
    sharex=len(metrics) == 1,
    sharey=True,
    squeeze=False,
)
for ax, ((dataset, title), metric) in zip(axes.flat, panels, strict=False):
    rows, digits = table[table["dataset"] == dataset].reset_index(), select_digits(metric, table)
    for index, row in rows[~rows["control"]].iterrows():
        mean, marker_style = row[metric.name], line_styles[row["model"]]
        ax.errorbar(mean, index, xerr=row[f"{metric.name}_sd"], markersize=5, **marker_style)
        ax.annotate(format_number(mean, digits), (mean, index), (0, 4.5), **ANNOTATION_STYLE)
    title = title.removeprefix(f"{source}, ")  # the caption names the data set
    controls = rows[rows["control"]].dropna(subset=metric.name)
    if len(controls):
        best = controls.loc[(metric.sign * controls[metric.name]).idxmax()]
        ax.axvline(best[metric.name], color=style.GRAY, ls=":", lw=1)
        title += f"\ndotted: {best['label']}"
    labels = rows.loc[~rows["control"], "label"]
    ax.set_yticks(labels.index, map(style.escape_mathtext, labels))
    ax.set(
        title=style.escape_mathtext(title),
        xlabel=style.escape_mathtext(metric.heading),
        ylim=(len(labels) - 0.5, -0.9),
    )
    ax.grid(axis="y", color=style.LIGHT_GRAY)
    ax.margins(x=0.08)
    if len(metrics) == 1:
        ax.label_outer()
for ax in axes.flat[len(panels) :]:
    ax.set_visible(False)
style.save_figure(figure, outputs, f"{source}: {table['data'][0]}; {table['recipe'][0]} recipe")
