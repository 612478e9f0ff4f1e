# %% [markdown]
# # γ-flatness
# The symPareto distributions with a common location form a manifold. The γ-geodesic between two
# such manifolds leaves the family (a), and its densities have two cusps (b). After translation to
# the origin, both endpoints lie on $S_\gamma$, which contains its geodesics (c). Every curve is
# computed from densities. The height in (a) is the total variation distance to the symPareto
# distribution with the same mean and mean absolute deviation.

# %%
import matplotlib.pyplot as plt
import numpy as np

from paretovae.plots import style

# %% tags=["parameters"]
illustrations = "../results/illustrations"
outputs = []
note = ""

# %%
arrays = np.load(f"{illustrations}/gamma_flat.npz")
geodesic, centered_geodesic = arrays["across_coordinates"], arrays["centred_coordinates"]
endpoint_colors = [style.BLUE, style.GREEN]
geodesic_color, centered_color = style.PURPLE, style.VERMILION

# %%
plt.rcParams.update(style.RC_PARAMS)
figure = plt.figure(figsize=(style.TEXT_WIDTH, 4.0))
panels = figure.subplot_mosaic(
    "ab\nac", width_ratios=[1.5, 1], per_subplot_kw={"a": {"projection": "3d"}}
)

ax_3d = panels["a"]
names = [rf"$\mu = {loc:g}$" for loc in arrays["locations"]] + [r"$S_\gamma$"]
for family, name, color in zip(
    arrays["family_coordinates"], names, [*endpoint_colors, "black"], strict=True
):
    ax_3d.plot(*family.T, color=color, linewidth=1.2)
    ax_3d.text(*family[-1] + [0, 0.1, 0.01], name, color=color, ha="center")
for point in geodesic[::2]:
    ax_3d.plot(
        *np.stack([point, point * [1, 1, 0]]).T, color=geodesic_color, linewidth=0.4, alpha=0.5
    )
ax_3d.plot(*geodesic.T, color=geodesic_color, linewidth=2, label="γ-geodesic between locations")
ax_3d.plot(
    *centered_geodesic.T, color=centered_color, linewidth=3, label="γ-geodesic after translation"
)
for index, color in zip((0, -1), endpoint_colors, strict=True):
    translation = np.stack([geodesic[index], centered_geodesic[index]]).T
    ax_3d.plot(*translation, "o--", color=color, linewidth=0.9, markersize=4.5, zorder=5)
ax_3d.plot([], [], "--", color=style.GRAY, linewidth=0.9, label="Translation")
ax_3d.set(xlabel="Mean", ylabel="Spread", zlabel="Distance from the family")
ax_3d.set_zlim(0, None)
ax_3d.set_title(f"(a) ν = {arrays['nu']}, γ = −{-arrays['gamma']:.3f}", loc="left")
ax_3d.view_init(elev=24, azim=-68)
ax_3d.set_box_aspect((1.3, 1, 0.7), zoom=0.86)
ax_3d.locator_params(nbins=4)
ax_3d.tick_params(pad=0)
ax_3d.tick_params(axis="z", pad=3)
for axis in (ax_3d.xaxis, ax_3d.yaxis, ax_3d.zaxis):
    axis.labelpad = 0
    axis.pane.set_visible(False)
ax_3d.zaxis.labelpad = 3
ax_3d.grid(visible=False)
ax_3d.legend(loc="upper left")

x_limits = (arrays["locations"].min() - 4, arrays["locations"].max() + 4)
for key, densities, color, title in (
    ("b", arrays["across"], geodesic_color, "(b) Between locations: leaves the family"),
    ("c", arrays["centred"], centered_color, r"(c) On $S_\gamma$: stays symPareto"),
):
    ax = panels[key]
    ax.plot(arrays["x"], densities[10:-1:10].T, color=color, linewidth=1)
    for density, endpoint_color in zip(densities[[0, -1]], endpoint_colors, strict=True):
        ax.plot(arrays["x"], density, color=endpoint_color)
    ax.set(xlim=x_limits, ylim=(1e-3, 1.5), yscale="log", xlabel="$x$", ylabel="Density")
    ax.set_title(title, loc="left")
style.save_figure(figure, outputs, note)
