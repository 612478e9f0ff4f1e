# %% [markdown]
# # Samples
# New images from `Autoencoder.sample` for each model's first seed, without and with its `data`.

# %%
import matplotlib.pyplot as plt
import numpy as np

from paretovae.plots import style

TITLES = ("Latents from the regulariser's minimizer", "Latents from a fitted Gaussian mixture")

# %% tags=["parameters"]
examples = "../results/examples/samples_mnist.npz"
outputs = []
dataset = "MNIST"
note = ""
models = [["pareto", "ParetoVAE"]]

# %%
plt.rcParams.update(style.RC_PARAMS)
figure, axes = plt.subplots(2, figsize=(5.6, 0.6 + 1.04 * len(models)))
labels = [style.escape_mathtext(label) for _, label in models]
for ax, rows, title in zip(axes, np.split(np.load(examples)["outputs"], 2), TITLES, strict=True):
    padded = np.pad(rows, [(0, 0), (0, 0), (1, 1), (1, 1), (0, 0)], constant_values=160)
    grid = np.vstack([np.hstack(images) for images in padded])
    ax.imshow(grid.squeeze(), cmap="gray", vmin=0, vmax=255, interpolation="none")
    ax.set_yticks((np.arange(len(models)) + 0.5) * padded.shape[2], labels)
    ax.set(title=title, xticks=[], frame_on=False)
    ax.tick_params(length=0)
style.save_figure(figure, outputs, f"{dataset}: {note}" if note else dataset)
