# %% [markdown]
# # Denoising
# Evenly spaced test images: clean, with the fixed noise, and as restored by each model's first
# seed. A model is labelled as collapsed if its outputs hardly depend on the input.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from paretovae._support.files import read_json
from paretovae.metrics import psnr
from paretovae.plots import style

MAX_COLLAPSED_VARIANCE = 0.01  # across a model's outputs, as a fraction of the clean images'

# %% tags=["parameters"]
prepared = "../results/prepared/omniglot"
examples = "../results/examples/denoising_omniglot.npz"
outputs = []
dataset = "Omniglot"
recipe = "laptop"
models = [["pareto", "ParetoVAE"]]
noise = 0.5
noise_kind = "salt_and_pepper"
shows_psnr = False

# %%
info = read_json(Path(prepared) / "info.json")
arrays = np.load(examples)
image_rows = [arrays["truth"], arrays["noisy"], *arrays["outputs"]]
noise_title = f"Noise of sd {noise:g}" if noise_kind == "gaussian" else f"{noise:.0%} noise"
titles = ["Clean", noise_title]
for (_, label), images in zip(models, arrays["outputs"], strict=True):
    lines = [label]
    if shows_psnr:
        lines.append(f"{psnr(arrays['truth'], images):.1f} dB")
    if images.var(0).mean() < MAX_COLLAPSED_VARIANCE * arrays["truth"].var(0).mean():
        lines.append("collapsed")
    titles.append("\n".join(lines))

# %%
credit_lines = []
if (Path(prepared) / "test_credits.json").exists():
    all_credits = read_json(Path(prepared) / "test_credits.json")
    test_images = np.load(Path(prepared) / "test.npy", mmap_mode="r")
    credit_lines.append("The photographs, cropped and resized, from the left:")
    for image in arrays["truth"]:
        credit = all_credits[(test_images == image).all((1, 2, 3)).argmax()]
        credit_lines.append(f"{credit['author']}, {credit['source_url']}, {credit['licence']}")

# %%
plt.rcParams.update(style.RC_PARAMS)
height = 0.72 * len(image_rows) + 0.135 * len(credit_lines) + 0.1
figure, axes = plt.subplots(len(image_rows), figsize=(style.TEXT_WIDTH, height))
for ax, images, title in zip(axes, image_rows, titles, strict=True):
    padded = np.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=160)
    ax.imshow(np.hstack(padded).squeeze(), cmap="gray", vmin=0, vmax=255, interpolation="none")
    ax.set_ylabel(style.escape_mathtext(title), rotation=0, ha="right", va="center")
    ax.set(xticks=[], yticks=[], frame_on=False)
provenance = f"{dataset}: {info['note']}; {recipe} recipe"
style.save_figure(figure, outputs, provenance, "\n".join(credit_lines))
