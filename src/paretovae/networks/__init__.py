"""Encoder and decoder networks for each data modality, shared by all objectives."""

from paretovae.networks.base import Network
from paretovae.networks.dense import Dense, Shortcut
from paretovae.networks.images import (
    Convolutional,
    Flagged,
    Flat,
    LegacyInpainting,
    Polynomial,
    T3vaeNetwork,
    Unsqueezed,
    Weighted,
)
from paretovae.networks.inpainting import Inpainting
from paretovae.networks.plugin import PluginNetwork
from paretovae.networks.sparse import Sparse, SparseLinear
from paretovae.registry import NETWORKS, register_network
from paretovae.settings import Architecture

register_network("dense")(Dense)
register_network("shortcut")(Shortcut)
register_network("sparse")(Sparse)
register_network("linear")(SparseLinear)
register_network("convolutional")(Convolutional)
register_network("polynomial")(Polynomial)
register_network("weighted")(Weighted)
register_network("flat")(Flat)
register_network("t3vae")(T3vaeNetwork)
register_network("flagged")(Flagged)
register_network("unsqueezed")(Unsqueezed)
register_network("filters")(Inpainting)
register_network("inpainting")(LegacyInpainting)


def build_network(architecture: Architecture) -> Network:
    """A built-in network takes the whole architecture, since it has more settings."""
    if architecture.network in NETWORKS.builtin_names:
        return NETWORKS[architecture.network].function(architecture)
    return PluginNetwork(architecture)
