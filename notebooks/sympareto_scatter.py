# %% [markdown]
# # symPareto, Student's t and the Gaussian
# Equally many samples from each distribution, on shared axes. The top row shows the outliers. The
# bottom row shows the center, with the contours that contain 50% and 90% of the sample.

# %%
import matplotlib.pyplot as plt
import numpy as np

from paretovae.plots import style

# %% tags=["parameters"]
illustrations = "../results/illustrations"
outputs = []
note = ""

# %%
arrays = np.load(f"{illustrations}/sympareto_scatter.npz")
nu, grid = arrays["nu"], arrays["axis"]
titles = [f"symPareto, ν = {nu}", f"Student's t, ν = {nu}", "Gaussian"]
prior_models = ["pareto", "t3vae", "vae"]

# %%
plt.rcParams.update(style.RC_PARAMS)
figure, axes = plt.subplots(2, 3, figsize=(style.TEXT_WIDTH, 4.9), sharex="row", sharey="row")
full_limit = 1.05 * np.abs(arrays["samples"]).max()
for index, (full_ax, zoomed_ax) in enumerate(axes.T):
    color = style.get_model_style(prior_models[index])["color"]
    for ax, limit, alpha in ((full_ax, full_limit, 0.7), (zoomed_ax, grid.max(), 0.35)):
        ax.scatter(
            *arrays["samples"][index].T, s=4, color=color, alpha=alpha, lw=0, rasterized=True
        )
        ax.set(xlim=(-limit, limit), ylim=(-limit, limit), aspect="equal", xlabel="$x_1$")
    zoomed_ax.contour(
        grid,
        grid,
        arrays["log_densities"][index],
        arrays["levels"][index],
        colors="black",
        linestyles="solid",
        linewidths=0.8,
    )
    full_ax.set_title(titles[index])
axes[0, 0].set_ylabel("$x_2$, all samples")
axes[1, 0].set_ylabel("$x_2$, the centre")
style.save_figure(figure, outputs, note)
