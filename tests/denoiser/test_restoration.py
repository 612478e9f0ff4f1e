import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from image_examples import (
    COLOR_PHOTO,
    GRAY_PHOTO,
    add_noise,
    compress_jpeg,
    render_line_art,
    render_text,
)
from scipy import ndimage
from skimage.restoration import inpaint_biharmonic

from paretovae.data.images import make_pil_image
from paretovae.denoiser import restoration
from paretovae.denoiser.detection import Noise, estimate_noise
from paretovae.denoiser.restoration import interpolate_biharmonic, restore_image
from paretovae.denoiser.training import ARCHITECTURE, OBJECTIVE, train_model
from paretovae.metrics import psnr
from paretovae.model import Autoencoder
from paretovae.networks.inpainting import apply_local_filters


def restore_without_model(pixels, lossy=False):
    return restore_image(pixels, estimate_noise(pixels, lossy), model=None)


def inpaint_with_skimage(pixels):
    planes = np.moveaxis(pixels, 2, 0)
    return np.dstack([inpaint_biharmonic(plane, np.isin(plane, (0, 255))) for plane in planes])


def test_model_trained_on_one_image_outperforms_biharmonic_inpainting(tmp_path):
    noisy = add_noise(GRAY_PHOTO, 0.5)
    make_pil_image(noisy).save(path := tmp_path / "a.png")
    noise = estimate_noise(noisy, lossy=False)
    output = restore_image(noisy, noise, train_model({path: noise}, 120, 0, "cpu"), view_count=8)
    baseline_psnr = psnr([GRAY_PHOTO], [inpaint_with_skimage(noisy)])
    interpolation_psnr = psnr([GRAY_PHOTO], [restore_without_model(noisy)])
    assert interpolation_psnr == pytest.approx(baseline_psnr, abs=0.3)
    assert psnr([GRAY_PHOTO], [output]) > baseline_psnr + 1
    is_unsaturated = (noisy > 0) & (noisy < 255)
    assert np.array_equal(output[is_unsaturated], noisy[is_unsaturated])


def test_channel_coupling_outperforms_independent_inpainting():
    noisy = add_noise(COLOR_PHOTO, 0.4, channel_count=3)
    baseline_psnr = psnr([COLOR_PHOTO], [inpaint_with_skimage(noisy)])
    assert psnr([COLOR_PHOTO], [restore_without_model(noisy)]) > baseline_psnr + 3


@pytest.mark.parametrize("fraction", [0.01, 0.05])
@pytest.mark.parametrize(
    "document",
    [
        render_text(11),
        render_text(18),
        render_text(14, antialias=True),
        render_line_art(),
        render_text(11).repeat(3, 2),
    ],
    ids=["small", "large", "antialiased", "line art", "RGB"],
)
def test_documents_keep_strokes_and_have_fewer_errors(document, fraction):
    is_stroke = document < 128
    for clean in (document, 255 - document):
        noisy = add_noise(clean, fraction)
        output = restore_without_model(noisy)
        assert ((output < 128) == (clean < 128))[is_stroke].mean() >= 0.95
        assert (output != clean).sum() < 0.8 * (noisy != clean).sum()


def test_saturated_region_stays_white_at_high_noise_fraction():
    clean = GRAY_PHOTO.copy()
    clean[:60] = 255
    assert (restore_without_model(add_noise(clean, 0.6))[:55] == 255).mean() > 0.99


@pytest.mark.parametrize(("fraction", "quality"), [(0.05, 75), (0.3, 90)])
def test_jpeg_restoration_outperforms_best_median_filter(fraction, quality):
    noisy = compress_jpeg(add_noise(COLOR_PHOTO, fraction), quality)
    medians = [ndimage.median_filter(noisy, (size, size, 1)) for size in (3, 5, 7)]
    baseline_psnr = max(psnr([COLOR_PHOTO], [median]) for median in medians)
    assert psnr([COLOR_PHOTO], [restore_without_model(noisy, lossy=True)]) > baseline_psnr + 1.5


def test_output_is_independent_of_tile_size(monkeypatch):
    noisy, model = add_noise(COLOR_PHOTO, 0.5), Autoencoder(OBJECTIVE, ARCHITECTURE)
    expected = restore_image(noisy, Noise(0.25, 0.25, "pixels"), model)
    monkeypatch.setattr(restoration, "TILE_SIZE", 48)
    actual = restore_image(noisy, Noise(0.25, 0.25, "pixels"), model)
    assert np.abs(actual.astype(int) - expected).max() <= 1


@given(st.integers(1, 20), st.integers(1, 20), st.floats(0, 1), st.integers(0, 1000))
def test_interpolation_preserves_known_and_ignores_missing_pixels(height, width, fraction, seed):
    generator = torch.Generator().manual_seed(seed)
    pixels, other_pixels, uniform = torch.rand(3, 1, 3, height, width, generator=generator)
    missing = uniform[:, :1] < fraction
    expected = interpolate_biharmonic(pixels, missing.float()).pixels
    assert torch.equal(expected.where(missing, pixels), expected)
    actual = interpolate_biharmonic(other_pixels.where(missing, pixels), missing.float()).pixels
    torch.testing.assert_close(actual, expected)


def test_local_filters_match_scipy_and_pass_gradcheck():
    images = torch.rand(1, 2, 4, 5, dtype=torch.float64, requires_grad=True)
    kernel = torch.rand(9, dtype=torch.float64)
    expected = ndimage.correlate(images.detach(), kernel.view(1, 1, 3, 3), mode="nearest")
    assert np.allclose(apply_local_filters(images, kernel.view(1, 9, 1, 1)).detach(), expected)
    filters = torch.rand(1, 9, 4, 5, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(apply_local_filters, (images, filters))


def test_pepper_is_removed_from_bright_regions_of_image_with_black_content():
    clean = (1.5 * GRAY_PHOTO - 60).clip(0, 250).astype(np.uint8)
    is_bright = ndimage.minimum_filter(clean, 5) > 128
    assert (restore_without_model(add_noise(clean, 0.5))[is_bright] > 0).all()


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([1, 3]), st.floats(0, 1))
def test_only_saturated_pixels_change(height, width, channel_count, fraction):
    noisy = add_noise(COLOR_PHOTO[:height, :width], fraction, channel_count)
    noise = estimate_noise(noisy, lossy=False)
    if noise and noise.mode != "jpeg":
        is_unsaturated = (noisy > noisy.min()) & (noisy < noisy.max())
        output = restore_image(noisy, noise, None)
        assert np.array_equal(output[is_unsaturated], noisy[is_unsaturated])
