"""The project's own config with a test's changes, resolved without Snakemake's start-up."""

from examples import ROOT

from paretovae.replication.config.catalogue import Catalogue
from paretovae.replication.config.loader import DEFAULT_FILES, load_config
from paretovae.replication.config.selection import Selection

DEFAULT_TEXTS = [(ROOT / name).read_text("utf-8") for name in DEFAULT_FILES]
RESULTS = "no results yet"


def build_catalogue(**changes):
    return Catalogue(load_config(DEFAULT_TEXTS, {"results": RESULTS, **changes}))


def select_targets(*targets, **changes):
    return Selection(build_catalogue(**changes), list(map(expand_target, targets)))


def expand_target(target):
    return f"{RESULTS}/tables/{target}" if target.endswith(".csv") else target


def define_study(*rows, datasets=("epinions",), **entry):
    """The changes that add the study `mine`."""
    entry = {"question": "Why?", "datasets": list(datasets), "rows": list(rows) or [{}], **entry}
    return {"studies": {"mine": entry}}
