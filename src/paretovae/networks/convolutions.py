"""Building blocks of the convolutional networks."""

import torch
from torch import Tensor, nn


def flatten_latent_maps(maps: Tensor) -> Tensor:
    """Flatten (rows, height, width, 2·latent) to rows of all locations, then all log-scales."""
    return maps.unflatten(-1, (2, -1)).movedim(3, 1).flatten(1)


def apply_convolutions(layers: nn.Module, images: Tensor) -> Tensor:
    """Apply `layers` to channels-last images, in mixed precision."""
    return apply_in_mixed_precision(layers, images.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def apply_in_mixed_precision(layers: nn.Module, inputs: Tensor) -> Tensor:
    """Apply `layers` in bfloat16 if the device has it. The output has the dtype of `inputs`."""
    is_enabled = supports_bfloat16(inputs.device)
    # CUDA graph capture does not support the cache of cast weights.
    with torch.autocast("cuda", torch.bfloat16, enabled=is_enabled, cache_enabled=False):
        return layers(inputs).to(inputs.dtype)


def supports_bfloat16(device: torch.device) -> bool:
    """Whether `device` is a GPU with native bfloat16."""
    if device.type != "cuda":
        return False
    with torch.cuda.device(device):  # is_bf16_supported queries the current device
        return torch.cuda.is_bf16_supported(including_emulation=False)


def chain_with_relus(*layers: nn.Module) -> nn.Sequential:
    """Chain `layers`, with a ReLU between consecutive ones."""
    return nn.Sequential(
        *[part for layer in layers for part in (layer, nn.ReLU(inplace=True))][:-1]
    )
