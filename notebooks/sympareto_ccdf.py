# %% [markdown]
# # The tail of symPareto
# $P(|X| > t) = (1 + t/\nu)^{-\nu}$ is a power law of index $\nu$, and tends to the Laplace
# distribution's $e^{-t}$. Lines are the closed forms, and points are empirical estimates.

# %%
import matplotlib.pyplot as plt
import numpy as np

from paretovae.plots import style

# %% tags=["parameters"]
illustrations = "../results/illustrations"
outputs = []
note = ""

# %%
arrays = np.load(f"{illustrations}/sympareto_ccdf.npz")
t, sample_count = arrays["t"], int(arrays["count"])
labels = [f"ν = {nu:g}" for nu in arrays["nus"]] + ["Laplace, ν → ∞"]
# Reds for symPareto, and the LVAE's color for the Laplace distribution.
pareto_colors = plt.colormaps["Reds"](np.linspace(1, 0.45, len(labels) - 1))
colors = [*pareto_colors, style.get_model_style("lvae")["color"]]

# %%
plt.rcParams.update(style.RC_PARAMS)
figure, ax = plt.subplots(figsize=(4.8, 3.3))
for index, label in enumerate(labels):
    marker_style = {"color": colors[index], "marker": "os^Dv"[index], "markerfacecolor": "white"}
    ax.plot(t, arrays["closed"][index], color=colors[index])
    ax.plot(t[::8], arrays["empirical"][index, ::8], linestyle="none", **marker_style)
    ax.plot([], [], label=label, **marker_style)
ax.set_yscale("log", nonpositive="mask")
ax.set(
    xscale="log",
    xlim=(t[0], t[-1]),
    ylim=(5 / sample_count, 1.5),
    xlabel="$t$",
    ylabel="$P(|X| > t)$",
)
ax.legend(
    title=f"Lines: closed form\nPoints: {sample_count:,} draws", alignment="left", loc="lower left"
)
style.save_figure(figure, outputs, note)
