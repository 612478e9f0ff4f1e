"""Image noise models, for both NumPy arrays and torch tensors."""

from typing import Any


def add_salt_and_pepper(images: Any, uniform: Any, fraction: float, max_value: Any) -> Any:
    """Set a `fraction` of the pixels to 0 or `max_value`, with equal probability.

    `uniform` contains one sample from U[0, 1) for each pixel, and broadcasts over the channels.
    """
    return images * (uniform >= fraction) + max_value * (uniform < fraction / 2)


def add_gaussian_noise(images: Any, normal: Any, relative_std: float, max_value: Any) -> Any:
    """Add `normal` samples scaled by `relative_std * max_value`, and clip to [0, `max_value`]."""
    return (images + max_value * relative_std * normal).clip(0, max_value)
