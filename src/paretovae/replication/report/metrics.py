"""The metrics that tables show. The config imports this module, so it uses no heavy library."""

from collections.abc import Mapping
from itertools import chain
from typing import Any, Literal, NamedTuple

from paretovae import registry

SIGNIFICANCE_LEVEL = 0.05
SYMBOLS = {"nu": "ν", "sigma": "σ", "latent": "m", "top_latents": "k"}
PROPOSED_MODEL = "pareto"  # the model that claims and findings are about
PLAIN_AUTOENCODER = "ae"  # it has no prior, so each verdict is also computed without it
# The columns of score records and tables, which no plug-in metric may replace.
RESERVED_COLUMNS = {
    *("table", "dataset", "model", "run", "seed", "seeds", "label", "model_label", "note"),
    *("varied", "control", "isolates", "tuned", "directory", "variant", "scoring", "folder"),
    *("recipe", "data", "diverged", "protocol", "repeat", "distance", "agreement"),
    *("metric", "value", "latent_survival", "is_default_recipe"),
}


class Metric(NamedTuple):
    """A score's column in a table.

    Attributes:
        best: the direction of improvement; "test" for a p-value.
        margin: the equivalence margin, below which a difference is negligible.
        relative: whether the score has the data's units. `margin` is then a fraction of the score.
    """

    name: str
    heading: str
    best: Literal["low", "high", "test", "none"]
    digits: int = 3
    margin: float = 0.0
    relative: bool = False

    @property
    def sign(self) -> int:
        return -1 if self.best == "low" else 1

    def get_margin(self, score: float) -> float:
        return self.margin * score if self.relative else self.margin


DEFAULT_METRICS = {
    "table": [
        Metric("swd", "SWD", "low", margin=0.1, relative=True),
        Metric("swd_tail", "Tail SWD", "low", margin=0.1, relative=True),
        Metric("p_tail", "Tail p", "test"),
        Metric("p_tail_quadratic", "Tail p, quadratic", "test"),
    ],
    "text": [
        Metric("head_overlap", "Head overlap", "high"),
        Metric("head_jaccard", "Head Jaccard", "high", margin=0.01),
        Metric("head_p", "Head p", "test"),
        Metric("tail_overlap", "Tail overlap", "high"),
        Metric("tail_jaccard", "Tail Jaccard", "high", margin=0.01),
        Metric("tail_p", "Tail p", "test"),
        Metric("r2", "Held-out R²", "high", margin=0.01),
        Metric("r_precision", "R-precision", "high"),
        Metric("head_p_quadratic", "Head p, quadratic", "test"),
        Metric("tail_p_quadratic", "Tail p, quadratic", "test"),
        Metric("head_p_totals", "Head p, word totals", "test"),
        Metric("tail_p_totals", "Tail p, word totals", "test"),
    ],
    "images": [Metric("psnr", "PSNR in dB", "high", 2, margin=0.3), Metric("ssim", "SSIM", "high")],
}
DEFAULT_METRICS["graph"] = [*DEFAULT_METRICS["table"], Metric("rate", "Rate in nats", "none", 2)]
TAIL_STATISTICS = [
    Metric("hill", "Hill index", "none", 2),
    Metric("q99", "99% quantile", "none", 1),
    Metric("q999", "99.9% quantile", "none", 1),
]
LATENT_STATISTICS = [
    Metric("active_units", "Active units", "none", 1),
    Metric("near_zero_fraction", "Fraction near zero", "none"),
    Metric("tail_index", "Tail index", "none", 2),
    Metric("unit_count", "All units", "none", 0),
]
RATE_BOUND = Metric("rate_bound", "Rate in nats, upper bound", "none", 1)
METRICS = {
    metric.name: metric
    for metric in chain(*DEFAULT_METRICS.values(), TAIL_STATISTICS, LATENT_STATISTICS, [RATE_BOUND])
}

# The metric that decides each claim. RANKING_CLAIMS are the claims that ParetoVAE scores best.
RANKING_CLAIMS = {
    "best_swd": "swd",
    "best_tail_swd": "swd_tail",
    "best_head": "head_jaccard",
    "best_tail": "tail_jaccard",
    "best_denoiser": "psnr",
}
CLAIM_METRICS = RANKING_CLAIMS | {
    "tail_test": "p_tail",
    "alone_passes": "tail_p",
    "alone_works": "psnr",
}


def get_default_metrics(kind: str) -> list[str]:
    """The columns of a table on this `kind` of data, unless its config lists them."""
    return [metric.name for metric in DEFAULT_METRICS[kind]]


def get_all_metrics(kind: str) -> list[str]:
    """The built-in columns for this `kind` of data, except RATE_BOUND, which is slow."""
    statistics = TAIL_STATISTICS if kind in ("graph", "table") else []
    return get_default_metrics(kind) + [metric.name for metric in statistics + LATENT_STATISTICS]


def get_plugin_metrics() -> dict[str, Metric]:
    """The columns of the plug-ins that this process has imported or declared."""
    return {
        name: Metric(name, name, "high" if options["higher_is_better"] else "low")
        for name, options in registry.METRICS.options.items()
        if name not in METRICS
    }


def get_valid_metrics(kind: str) -> list[str]:
    return [*get_all_metrics(kind), RATE_BOUND.name, *get_plugin_metrics()]


def format_number(value: float, digits: int) -> str:
    """Format with `digits` decimals and a Unicode minus sign. NaN gives an empty string."""
    return f"{value:z.{digits}f}".replace("-", "−").replace("inf", "∞").replace("nan", "")


def format_settings(varied: Mapping[str, Any]) -> list[str]:
    """Format each setting as an equation, with its symbol if it has one.

    >>> format_settings({"nu": 3, "weight": 0.1})
    ['ν = 3', 'weight = 0.1']
    """
    return [f"{SYMBOLS.get(key, key)} = {value}" for key, value in varied.items()]
