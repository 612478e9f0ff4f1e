"""Validated settings of a run. This module imports no torch, so the workflow can load it early."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal, Self

from paretovae.errors import InputError
from paretovae.registry import (
    HAS_HEAVY_TAILS,
    IMAGE_NETWORKS,
    LATENT_MAP_NETWORKS,
    NETWORKS,
    REGULARISERS,
)

# The settings that may differ between the runs of a stack.
PER_RUN_SETTINGS = (
    *("nu", "sigma", "weight", "seeds"),
    *("learning_rate", "decay_power", "ramp", "weight_decay", "keep"),
)
MAX_DEFAULT_LATENT_SIZE = 32


@dataclass(frozen=True)
class Settings:
    @classmethod
    def from_mapping(cls, settings: Mapping[str, Any]) -> Self:
        """Build an instance from the keys of `settings` that are fields of this class."""
        return cls(**{f.name: settings[f.name] for f in fields(cls) if f.name in settings})

    def _require_positive(self, *names: str) -> None:
        for name in names:
            if not 0 < (value := getattr(self, name)) < math.inf:
                raise InputError(f"{name} must be finite and above 0, got {value}")


@dataclass(frozen=True)
class Objective(Settings):
    """The loss, which distinguishes the models. The defaults give ParetoVAE with the t decoder.

    Attributes:
        latent_power: p: 1 for symPareto or Laplace latents, 2 for Student's t or normal ones.
        data_power: r: 2 for the squared reconstruction error, 1 for the absolute one.
        regulariser: `bound` for the paper's γ-loss, `exact` for its exact form, `kl` for the ELBO,
            `none` for a plain autoencoder, or the name of a plug-in.
        nu: ν, the prior's degrees of freedom, above `latent_power`. Only the γ-loss uses it.
        sigma: σ, the decoder's scale.
        weight: a factor on the regulariser.

    Examples:
        >>> Objective(latent_power=2, regulariser="kl").heavy_tailed
        False
    """

    latent_power: int = 1
    data_power: int = 2
    regulariser: str = "bound"
    nu: float = 3.1
    sigma: float = 1.0
    weight: float = 1.0

    def __post_init__(self) -> None:
        for name in ("latent_power", "data_power"):
            if (power := getattr(self, name)) not in (1, 2):
                raise InputError(f"{name} must be 1 or 2, got {power!r}")
        if self.heavy_tailed and not self.latent_power < self.nu < math.inf:
            raise InputError(
                f"nu must be finite and above {self.latent_power} (latent_power), got {self.nu}"
            )
        self._require_positive("sigma", "weight")

    @property
    def heavy_tailed(self) -> bool:
        return is_heavy_tailed(self.regulariser)


@dataclass(frozen=True)
class Architecture(Settings):
    """The encoder and decoder networks.

    Attributes:
        network: a built-in network, such as `dense` for tables, or the name of a plug-in.
        shape: the shape of one example: (columns,) or (height, width, channels).
        hidden: the widths of the encoder's hidden layers, which the decoder mirrors. `linear` takes
            one, and image networks other than `t3vae` and `flat` take three.
        latent: the latent size, or the channel count of a built-in image network's latent map.
            None means the number of columns, up to 32.
        batch_norm: for `dense`, whether batch normalization follows each hidden layer.
        zero_readout: for a bag of words, whether the last layer is initialized to zero, instead of
            as `nn.Linear` is.
        latent_units: `normalized` gives the networks z/k, so that all objectives start at the same
            scale. `plain` gives them z itself.

    Examples:
        >>> Architecture("dense", shape=[5], hidden=[64, 64], latent=None).latent
        5
    """

    network: str
    shape: Sequence[int]
    hidden: Sequence[int]
    latent: int
    batch_norm: bool = False
    zero_readout: bool = True
    latent_units: Literal["normalized", "plain"] = "normalized"

    def __post_init__(self) -> None:
        NETWORKS.require_name(self.network)
        if self.latent_units not in ("normalized", "plain"):
            raise InputError(f"latent_units must be normalized or plain, got {self.latent_units!r}")
        object.__setattr__(self, "shape", tuple(self.shape))
        object.__setattr__(self, "hidden", tuple(self.hidden))
        if self.latent is None:
            object.__setattr__(self, "latent", min(self.shape[-1], MAX_DEFAULT_LATENT_SIZE))
        self._require_positive("latent")
        hidden = list(self.hidden)
        if self.network in NETWORKS.builtin_names and min(hidden, default=0) < 1:
            raise InputError(f"hidden must be one or more positive widths, got {hidden}")
        if self.network in LATENT_MAP_NETWORKS and len(hidden) != 3:
            raise InputError(f"hidden must have three widths for images, got {hidden}")
        if self.network == "linear" and len(hidden) != 1:
            raise InputError(f"hidden must have one width for the linear network, got {hidden}")
        stride = 2 ** len(hidden)
        if self.network in IMAGE_NETWORKS and any(side % stride for side in self.shape[:2]):
            raise InputError(
                f"the image size in shape must be a multiple of {stride}, got {self.shape[:2]}"
            )


@dataclass(frozen=True)
class Schedule(Settings):
    """The training length and the optimizer's settings.

    Attributes:
        steps: the number of optimizer steps.
        batch_size: the rows per batch. A smaller data set is one batch.
        learning_rate: Adam's peak learning rate.
        kernel_rate: if positive, Muon trains the convolution kernels, at this peak learning rate.
        decay_power: the learning rates decay as (1 − step/steps) to this power. 0 disables decay.
        ramp: the fractions of the steps at which the regulariser's warm-up starts and ends.
        snapshots: the number of evenly spaced copies of the weights, for a convergence curve.
        weight_decay: the L2 coefficient, applied to the gradient as in `torch.optim.Adam`.
        keep: `last` keeps the final weights, and `best` those with the lowest validation loss,
            which is evaluated every 50 steps.
        learning_rate_warmup: the fraction of the steps over which the learning rates rise from 0.

    Examples:
        >>> Schedule(steps=100, batch_size=32, learning_rate=0.01).regulariser_factor(50)
        1.0
    """

    steps: int
    batch_size: int
    learning_rate: float
    kernel_rate: float = 0.0
    decay_power: float = 1.0
    ramp: Sequence[float] = (0.25, 0.5)
    snapshots: int = 0
    weight_decay: float = 0.0
    keep: Literal["last", "best"] = "last"
    learning_rate_warmup: float = 0.02

    def __post_init__(self) -> None:
        self._require_positive("steps", "batch_size", "learning_rate")
        start, end = self.ramp
        if not 0 <= start <= end < 1:
            raise InputError(f"ramp must be [start, end] with 0 ≤ start ≤ end < 1, got {self.ramp}")
        for name in ("kernel_rate", "decay_power", "snapshots", "weight_decay"):
            if not (value := getattr(self, name)) >= 0:
                raise InputError(f"{name} must be non-negative, got {value}")
        if not 0 <= self.learning_rate_warmup < 1:
            raise InputError(
                f"learning_rate_warmup must be in [0, 1), got {self.learning_rate_warmup}"
            )
        if self.keep not in ("last", "best"):
            raise InputError(f"keep must be last or best, got {self.keep!r}")
        if self.snapshots > self.steps:
            raise InputError(
                f"snapshots must be at most steps ({self.steps}), got {self.snapshots}"
            )

    def compute_learning_rate_factor(self, step: int) -> float:
        """A linear warm-up times a polynomial decay to zero."""
        warmup = min((step + 1) / max(self.learning_rate_warmup * self.steps, 1), 1.0)
        return warmup * (1 - step / self.steps) ** self.decay_power

    def regulariser_factor(self, step: int) -> float:
        """The regulariser's warm-up factor: 0 before `ramp`, 1 after it, and linear within it."""
        start, end = self.ramp
        fraction = step / self.steps
        if fraction >= end:
            return 1.0
        if fraction < start:
            return 0.0
        return (fraction - start) / (end - start)

    @cached_property
    def snapshot_steps(self) -> list[int]:
        return [self.steps * i // self.snapshots for i in range(1, self.snapshots + 1)]


def is_heavy_tailed(regulariser: str) -> bool:
    if regulariser in HAS_HEAVY_TAILS:
        return HAS_HEAVY_TAILS[regulariser]
    REGULARISERS.require_name(regulariser)
    return REGULARISERS.options[regulariser]["heavy_tailed"]


def uses_plugins(settings: Mapping[str, Any]) -> bool:
    """Whether the network or the regulariser is not built in."""
    return any(
        settings[registry.kind] not in registry.builtin_names
        for registry in (NETWORKS, REGULARISERS)
    )


def is_stackable(settings: Mapping[str, Any]) -> bool:
    """Whether runs with these settings can be trained in one batched computation per step."""
    return settings["network"] == "dense" and not uses_plugins(settings)


def select_shared_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that fix a step's shapes and operations, and so must agree within a stack."""
    return {key: value for key, value in settings.items() if key not in PER_RUN_SETTINGS}
