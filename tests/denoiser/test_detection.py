import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from image_examples import (
    COLOR_PHOTO,
    GRAY_PHOTO,
    add_noise,
    add_point_sources,
    compress_jpeg,
    render_line_art,
    render_text,
)
from skimage import data

from paretovae.data.images import make_pil_image
from paretovae.denoiser.detection import estimate_noise


def add_grain(pixels, std):
    grain = np.random.default_rng(0).normal(0, std, pixels.shape)
    return (pixels + grain).clip(0, 255).astype(np.uint8)


def render_dot_grid(row_spacing, column_spacing):
    pixels = np.full((200, 200, 1), 255, np.uint8)
    pixels[5::row_spacing, 5::column_spacing] = 0
    return pixels


CLEAN_IMAGES = {
    "photograph": COLOR_PHOTO,
    "overexposed": (2.0 * COLOR_PHOTO).clip(0, 255).astype(np.uint8),
    "stars": data.hubble_deep_field()[:300, :300],
    "grain": add_grain(COLOR_PHOTO, 25),
    "heavy grain": add_grain(GRAY_PHOTO, 70),
    "small text": render_text(11),
    "antialiased text": render_text(12, antialias=True),
    "white on black": 255 - render_text(11),
    "line art": render_line_art(),
    "dot grid": render_dot_grid(10, 10),
    "dotted lines": render_dot_grid(50, 9),
    "halftone": 255 * np.atleast_3d(make_pil_image(COLOR_PHOTO).convert("1")).astype(np.uint8),
    "blank": np.zeros((30, 30, 3), np.uint8),
    "one pixel": COLOR_PHOTO[:1, :1],
}


@pytest.mark.parametrize("name", CLEAN_IMAGES)
def test_clean_image_has_no_noise(name):
    assert estimate_noise(CLEAN_IMAGES[name], lossy=False) is None
    assert estimate_noise(compress_jpeg(CLEAN_IMAGES[name], 90), lossy=True) is None


@given(
    background_level=st.sampled_from([0, 5, 20]),
    log_amplitude=st.floats(4.5, 8),
    count=st.integers(10, 400),
    sigma=st.sampled_from([0, 0.4, 1]),
    channel_count=st.sampled_from([1, 3]),
    is_inverted=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_point_sources_on_uniform_background_are_not_noise(
    background_level, log_amplitude, count, sigma, channel_count, is_inverted, seed
):
    rng = np.random.default_rng(seed)
    background = rng.normal(background_level, background_level / 5, (128, 128, channel_count))
    pixels = add_point_sources(background, rng.lognormal(log_amplitude, 0.6, count), sigma, seed)
    pixels = 255 - pixels if is_inverted else pixels
    assert estimate_noise(pixels.astype(np.uint8), lossy=False) is None
    assert estimate_noise((257 * pixels).astype(np.uint16), lossy=False) is None
    if count <= 300:  # compression can merge denser saturated spots into extended objects
        assert estimate_noise(compress_jpeg(pixels.astype(np.uint8), 90), lossy=True) is None


@pytest.mark.parametrize("count", [60, 300])
@pytest.mark.parametrize("photo", [COLOR_PHOTO, GRAY_PHOTO], ids=["color", "gray"])
def test_specular_highlights_are_not_noise(photo, count):
    amplitudes = np.random.default_rng(0).lognormal(5.3, 0.6, count)
    pixels = add_point_sources(0.6 * photo, amplitudes).astype(np.uint8)
    assert estimate_noise(pixels, lossy=False) is None


@pytest.mark.parametrize("fraction", [0.02, 0.3])
def test_noise_is_detected_in_star_field(fraction):
    rng = np.random.default_rng(1)
    stars = add_point_sources(rng.normal(40, 2, (160, 160, 1)), rng.lognormal(5.3, 0.6, 100))
    noise = estimate_noise(add_noise(stars.astype(np.uint8), fraction), lossy=False)
    assert noise.fraction == pytest.approx(fraction, rel=0.2)


@given(st.floats(0.02, 0.9), st.sampled_from([1, 3]), st.integers(0, 1000))
def test_estimate_matches_added_noise(fraction, channel_count, seed):
    noise = estimate_noise(add_noise(COLOR_PHOTO, fraction, channel_count, seed), lossy=False)
    assert noise.mode == {1: "pixels", 3: "channels"}[channel_count]
    assert noise.fraction == pytest.approx(fraction, rel=0.1, abs=0.01)


@pytest.mark.parametrize(
    "name", ["overexposed", "small text", "antialiased text", "line art", "grain"]
)
def test_saturated_content_is_not_counted_as_noise(name):
    noise = estimate_noise(add_noise(CLEAN_IMAGES[name], 0.1), lossy=False)
    assert noise.fraction == pytest.approx(0.1, rel=0.2)


@pytest.mark.parametrize(
    ("salt", "pepper"), [(0.2, 0), (0, 0.2), (0.3, 0.05), (0.005, 0), (0, 0.005), (0.9, 0)]
)
def test_salt_and_pepper_fractions_are_estimated_separately(salt, pepper):
    uniform = np.random.default_rng(0).random(GRAY_PHOTO.shape)
    pixels = np.where(uniform < salt, 255, np.where(uniform > 1 - pepper, 0, GRAY_PHOTO))
    noise = estimate_noise(pixels, lossy=False)
    assert (noise.salt, noise.pepper) == pytest.approx((salt, pepper), abs=0.015)


def test_noise_is_detected_inside_clean_border_and_in_one_region():
    noisy = add_noise(GRAY_PHOTO, 0.2)
    bordered = np.pad(noisy, [(40, 40), (60, 60), (0, 0)], constant_values=255)
    for pixels in (bordered, np.vstack([noisy, GRAY_PHOTO])):
        assert estimate_noise(pixels, lossy=False).fraction == pytest.approx(0.2, rel=0.2)


@pytest.mark.parametrize("lossy", [True, False])
def test_jpeg_compressed_noise_is_detected_in_either_file_format(lossy):
    noise = estimate_noise(compress_jpeg(add_noise(COLOR_PHOTO, 0.1), 75), lossy)
    assert (noise.mode, noise.fraction) == ("jpeg", pytest.approx(0.1, rel=0.25))
