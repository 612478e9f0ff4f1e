"""Clean and noisy test images, all of the shape (height, width, channels)."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage import data

from paretovae.data.images import make_pil_image
from paretovae.data.noise import add_salt_and_pepper

COLOR_PHOTO = data.astronaut()[:301:2, 100:391:2]  # public domain, bundled with scikit-image
GRAY_PHOTO = data.camera()[60:220, 160:320, None]
TEXT = "Invoice 1234, of 5.6.78: pay the total of 90.12 to J. Smith in thirty days. " * 20


def add_noise(clean, fraction, channel_count=1, seed=0, max_value=255):
    uniform = np.random.default_rng(seed).random((*clean.shape[:2], channel_count))
    return add_salt_and_pepper(clean, uniform, fraction, clean.dtype.type(max_value))


def compress_jpeg(pixels, quality):
    make_pil_image(pixels).save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return np.atleast_3d(Image.open(buffer))


def render_text(font_size, antialias=False):
    image = Image.new("L", (320, 240), 255)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(font_size)
    draw.fontmode = "L" if antialias else "1"
    for top in range(2, 230 - font_size, font_size + 4):
        draw.text((3, top), TEXT[top : top + 70], 0, font)
    return np.atleast_3d(image)


def render_line_art():
    image = Image.new("L", (240, 240), 255)
    draw = ImageDraw.Draw(image)
    for endpoints in np.random.default_rng(0).integers(240, size=(12, 4)).tolist():
        draw.line(endpoints, 0)
        draw.ellipse([*endpoints[:2], endpoints[0] + 40, endpoints[1] + 30], outline=0)
    return np.atleast_3d(image)


def add_point_sources(background, amplitudes, sigma=0.0, seed=0):
    """Add Gaussian spots of the peak `amplitudes` at random positions, and clip to [0, 255]."""
    rng, spots = np.random.default_rng(seed), np.zeros(background.shape[:2])
    spots.flat[rng.choice(spots.size, len(amplitudes), replace=False)] = amplitudes
    kernel_peak = ndimage.gaussian_filter(np.pad([[1.0]], 8), sigma).max()
    spots = ndimage.gaussian_filter(spots, sigma) / kernel_peak
    return (background + spots[..., None]).clip(0, 255)
