"""Distances, two-sample tests and image scores. They import only NumPy."""

from paretovae.metrics.images import psnr, ssim
from paretovae.metrics.mmd import MMDResult, mmd_test
from paretovae.metrics.ranking import jaccard, overlap
from paretovae.metrics.wasserstein import sliced_wasserstein

__all__ = ["MMDResult", "jaccard", "mmd_test", "overlap", "psnr", "sliced_wasserstein", "ssim"]
