"""Regularisers, networks and metrics by name. It imports no torch, so the workflow can plan."""

import re
import sys
import traceback
from collections.abc import Callable, Collection
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple

from paretovae.errors import InputError, PluginError

# The built-in names are listed here, since the modules that register them import torch.
HAS_HEAVY_TAILS = {"bound": True, "exact": True, "kl": False, "none": False}  # by regulariser
LATENT_MAP_NETWORKS = ("convolutional", "polynomial", "weighted", "flagged", "unsqueezed")
IMAGE_NETWORKS = (*LATENT_MAP_NETWORKS, "flat", "t3vae")
SPARSE_NETWORKS = ("sparse", "linear")
OTHER_NETWORKS = ("dense", "shortcut", *SPARSE_NETWORKS, "filters", "inpainting")
NAME_PATTERN = r"[A-Za-z][A-Za-z0-9_]*"  # a name becomes part of paths and of column names


class Site(NamedTuple):
    """The top-level statement that registers a plug-in: its `line` in the `code` of `module`."""

    module: str
    code: CodeType
    line: int


@dataclass(frozen=True)
class Plugin:
    """A registered function, with the options of its decorator."""

    kind: str
    name: str
    function: Callable[..., Any]
    options: dict[str, bool]
    site: Site | None = None

    def __call__(self, *arguments: Any) -> Any:
        return self.call(self.function, *arguments)

    def call[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Call any code of the plug-in. An exception is re-raised with the plug-in's name."""
        try:
            return function(*arguments)
        except Exception as error:
            if type(error).__name__ == "OutOfMemoryError":  # torch's: training retries fewer runs
                raise
            raise self.make_error(f"raised {type(error).__name__}: {error}") from error

    def make_error(self, problem: str) -> PluginError:
        return PluginError(f"the {self.kind} {self.name!r} {problem}")


class Registry:
    """The plug-ins of one kind. Only this package may register `builtin_names`."""

    def __init__(self, kind: str, builtin_names: Collection[str]) -> None:
        self.kind, self.builtin_names = kind, builtin_names
        self.plugins: dict[str, Plugin] = {}
        self.options: dict[str, dict[str, bool]] = {}  # also of plug-ins that are only declared

    def __getitem__(self, name: str) -> Plugin:
        self.require_name(name)
        return self.plugins[name]

    def require_name(self, name: str) -> None:
        names = list(dict.fromkeys([*self.builtin_names, *self.options]))
        if name not in names:
            raise PluginError(
                f"{self.kind} must be one of {', '.join(names)}, got {name!r}. For a plug-in,"
                f" import the file with @register_{self.kind}({name!r}), or list it in `plugins`"
            )

    def declare_plugin(self, name: str, options: dict[str, bool]) -> None:
        """Make `name` valid in settings. The workflow plans without importing its function."""
        self.options[name] = options

    def register[F: Callable[..., Any]](self, name: str, **options: bool) -> Callable[[F], F]:
        if not isinstance(name, str) or not re.fullmatch(NAME_PATTERN, name):
            raise InputError(
                f"register_{self.kind} requires a name that matches {NAME_PATTERN}, got {name!r}"
            )

        def decorate(function: F) -> F:
            plugin = Plugin(self.kind, name, function, options, _find_site())
            if name in self.builtin_names and not _get_origin(plugin).startswith("paretovae."):
                raise plugin.make_error("is built in. Choose another name")
            if _is_duplicate(plugin, other := self.plugins.get(name, plugin)):
                origins = f"{_get_origin(other)} and {_get_origin(plugin)}"
                raise plugin.make_error(f"is registered twice, by {origins}")
            self.plugins[name] = plugin
            self.declare_plugin(name, options)
            return function

        return decorate


REGULARISERS = Registry("regulariser", HAS_HEAVY_TAILS)
NETWORKS = Registry("network", (*OTHER_NETWORKS, *IMAGE_NETWORKS))
METRICS = Registry("metric", ("swd", "swd_tail", "psnr", "ssim"))
REGISTRIES = {registry.kind: registry for registry in (REGULARISERS, NETWORKS, METRICS)}


def register_regulariser[F: Callable[..., Any]](
    name: str, *, heavy_tailed: bool = False
) -> Callable[[F], F]:
    """Register `function(z, q, prior)`, which returns the penalty of a batch as a scalar tensor.

    Args:
        name: the value of the setting `regulariser` that selects it.
        heavy_tailed: whether `q` and `prior` are symPareto or Student's t distributions with the
            encoder's degrees of freedom, instead of Laplace or normal ones. `latent_power` selects
            which. The prior has location 0 and scale 1.

    Returns:
        A decorator that returns its function unchanged.

    Examples:
        >>> @register_regulariser("squared_norm")
        ... def compute_penalty(z, q, prior):
        ...     return z.square().sum(-1).mean()
    """
    return REGULARISERS.register(name, heavy_tailed=heavy_tailed)


def register_network[F: Callable[..., Any]](name: str) -> Callable[[F], F]:
    """Register `function(input_shape, latent_size)`, which returns an encoder and a decoder.

    Args:
        name: the value of the setting `network` that selects it.

    Returns:
        A decorator that returns its function unchanged.

    Examples:
        >>> from torch.nn import Linear
        >>> @register_network("affine")
        ... def build_affine(input_shape, latent_size):
        ...     return Linear(*input_shape, 2 * latent_size), Linear(latent_size, *input_shape)
    """
    return NETWORKS.register(name)


def register_metric[F: Callable[..., Any]](
    name: str, *, higher_is_better: bool
) -> Callable[[F], F]:
    """Register `function(data, reconstruction)`, which returns a float for two NumPy arrays.

    Args:
        name: its column in tables.
        higher_is_better: whether the best model has the highest value, instead of the lowest.

    Returns:
        A decorator that returns its function unchanged.

    Examples:
        >>> @register_metric("mean_error", higher_is_better=False)
        ... def compute_mean_error(data, reconstruction):
        ...     return abs(data - reconstruction).mean()
    """
    return METRICS.register(name, higher_is_better=higher_is_better)


def _find_site() -> Site | None:
    for frame, line in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name == "<module>":
            return Site(frame.f_globals.get("__name__", ""), frame.f_code, line)
    return None


def _is_duplicate(plugin: Plugin, other: Plugin) -> bool:
    """Running a notebook cell or a module again redefines its function, which is no duplicate."""
    if plugin.site and other.site and plugin.site.code is other.site.code:
        return plugin.site.line != other.site.line or _get_origin(plugin) != _get_origin(other)
    return _get_origin(plugin) != _get_origin(other)


def _get_origin(plugin: Plugin) -> str:
    function = getattr(plugin.function, "func", plugin.function)  # a partial has no name
    return f"{function.__module__}.{getattr(function, '__qualname__', type(function).__name__)}"
