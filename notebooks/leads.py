# %% [markdown]
# # The effect size behind each verdict
# For each claim that ParetoVAE is best: its advantage over the decisive baseline, with the 95%
# confidence interval over seeds. An interval has the color and the marker of that baseline.

# %%
import matplotlib.pyplot as plt
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from paretovae.plots import style
from paretovae.replication.report.claims import CLAIMS
from paretovae.replication.report.layout import read_csv

# Each variant of a claim: whether its models are tuned, and the prefix of its columns.
VARIANTS = {"Default": (False, ""), "Without the AE": (False, "without_ae_"), "Tuned": (True, "")}

# %% tags=["parameters"]
table_file = "../results/tables/claims.csv"
outputs = []
models = [["lvae", "LVAE"], ["t3vae", "t³VAE"], ["vae", "VAE"], ["ae", "AE"]]

# %%
table = read_csv(table_file)
comparisons = table[[CLAIMS[rule].is_ranking_claim for rule in table["rule"]]]
claims = list(comparisons.groupby(["dataset", "rule"], sort=False))
variants = {name: key for name, key in VARIANTS.items() if (table["tuned"] == key[0]).any()}
has_rechecks = comparisons["recheck_effect"].notna().any()
row_count = -(-len(claims) // 2)

# %%
plt.rcParams.update(style.RC_PARAMS)
figure_size = (style.TEXT_WIDTH, 0.9 + (0.5 + 0.25 * len(variants)) * row_count)
figure, axes = plt.subplots(row_count, 2, figsize=figure_size, sharey=True, squeeze=False)
styles_by_label = dict(
    zip(dict(models).values(), style.build_line_styles(models).values(), strict=True)
)
legend_handles = {}


def draw_lead(ax, row, prefix, y, **marker_style):
    effect, low, high = (row[f"{prefix}effect{suffix}"] for suffix in ("", "_low", "_high"))
    line_style = styles_by_label[row[f"{prefix}against_label"]] | {"markersize": 5}
    ax.plot([low, high], [y, y], color=line_style["color"])
    ax.plot(effect, y, **line_style, **marker_style)
    legend_handles[f"over {line_style['label']}"] = Line2D([], [], **line_style)


for ax, ((_, rule), rows) in zip(axes.flat, claims, strict=False):
    metric = CLAIMS[rule].metric
    for index, (is_tuned, prefix) in enumerate(variants.values()):
        variant_rows = rows[rows["tuned"] == is_tuned]
        for _, row in variant_rows.dropna(subset=f"{prefix}effect").iterrows():
            draw_lead(ax, row, prefix, index - 0.17 * has_rechecks)
        for _, row in variant_rows.dropna(subset=f"{prefix}recheck_effect").iterrows():
            draw_lead(ax, row, f"{prefix}recheck_", index + 0.17, markerfacecolor="white")
    ax.axvline(0, color="black", lw=0.8)
    if not metric.relative:
        ax.axvspan(-metric.margin, metric.margin, color=style.LIGHT_GRAY, zorder=0)
    dataset = rows["claim"].iloc[0].rpartition(": ")[0]
    ax.set_title(style.escape_mathtext(f"{dataset}: {metric.heading}"), loc="left")
    ax.set_yticks(range(len(variants)), variants)
    ax.set_ylim(len(variants) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=5)
    ax.spines["left"].set_visible(False)
for ax in axes.flat[len(claims) :]:
    ax.set_visible(False)
if has_rechecks:
    legend_handles["other seeds"] = Line2D([], [], color="black", marker="o", mfc="white", ms=5)
if not all(CLAIMS[rule].metric.relative for rule in comparisons["rule"]):
    legend_handles["negligible"] = Patch(color=style.LIGHT_GRAY)
figure.legend(
    legend_handles.values(),
    legend_handles,
    title="ParetoVAE's lead: it is ahead to the right of zero",
    loc="outside upper center",
    ncols=6,
    columnspacing=1,
    handlelength=1.5,
)
provenance = f"{'; '.join(table['data'].unique())}; {table['recipe'][0]} recipe"
style.save_figure(figure, outputs, provenance)
