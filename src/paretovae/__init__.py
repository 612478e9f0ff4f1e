"""The Pareto variational autoencoder of Cho, Seong and Won (ICLR 2026)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from paretovae.bottleneck import Bottleneck
    from paretovae.distributions import MultivariateT, SymPareto
    from paretovae.divergence import gamma_divergence
    from paretovae.estimator import ParetoVAE
    from paretovae.losses import GammaLoss
    from paretovae.registry import register_metric, register_network, register_regulariser

__version__ = "0.2.0.dev0"
__all__ = [
    "Bottleneck",
    "GammaLoss",
    "MultivariateT",
    "ParetoVAE",
    "SymPareto",
    "gamma_divergence",
    "register_metric",
    "register_network",
    "register_regulariser",
]

_MODULES = {
    "Bottleneck": "bottleneck",
    "GammaLoss": "losses",
    "MultivariateT": "distributions",
    "ParetoVAE": "estimator",
    "SymPareto": "distributions",
    "gamma_divergence": "divergence",
    "register_metric": "registry",
    "register_network": "registry",
    "register_regulariser": "registry",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the metrics and the command line start without torch.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
