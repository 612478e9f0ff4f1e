"""A study that is incompatible with its rule or figure is rejected before training."""

import pytest
from catalogues import build_catalogue, define_study

from paretovae.errors import InputError
from paretovae.replication.config.validation import FINDING_CHECKS
from paretovae.replication.report.findings import RULES

TWO_MODELS = {"models": ["pareto", "vae"]}
SWEEP = TWO_MODELS | {"vary": {"weight": [1, 0.1]}}
STEP = {"models": ["pareto"], "isolates": "it"}


def define_finding(rule, *rows, metric="swd", **entry):
    return define_study(*rows, finding={"rule": rule, "metrics": [metric], "rate": 1}, **entry)


def test_every_rule_has_a_check():
    assert FINDING_CHECKS.keys() == RULES.keys()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (define_finding("lead", SWEEP), "lead requires one row for each model"),
        (define_finding("lead", TWO_MODELS, metric="rate"), "minimized or maximized"),
        (define_finding("lead", TWO_MODELS, settings={"split": "validation"}), "a control"),
        (define_finding("spread", {"models": ["vae", "ae"]}), "the model pareto and another"),
        (define_finding("ladder", TWO_MODELS), "rows with `isolates`"),
        (define_finding("ladder", {"models": ["vae"]}, STEP), "followed by another row"),
        (
            define_finding("ladder", STEP, STEP | {"models": ["vae"]}, {"models": ["ae"]}),
            "a unique `isolates`",
        ),
        (define_finding("ladder", STEP, {"models": ["vae"], "settings": {"seeds": [9]}}), "a seed"),
        (define_finding("ladder", STEP, {"models": ["ae"]}, metric="rate"), "finite rate"),
        (define_finding("working", TWO_MODELS), "working requires images"),
        (
            define_finding("working", SWEEP, metric="psnr", datasets=["mnist"]),
            "each model and note",
        ),
        (define_finding("equal_rate", SWEEP), "`latent` under `vary`"),
        (
            define_finding("equal_rate", TWO_MODELS | {"vary": {"latent": [1, 2]}}),
            "two or more rows",
        ),
        (define_finding("ends", TWO_MODELS), "rows with `vary`"),
        (
            define_finding("samples", TWO_MODELS, metric="r2", datasets=["wikitext"]),
            "a graph or a table",
        ),
        (define_finding("ends", SWEEP, figure="nu"), "figure nu requires `nu` under `vary`"),
        (define_finding("ends", SWEEP, metric="hill", figure="dots"), "hill among the columns"),
    ],
)
def test_incompatible_finding_is_rejected(change, message):
    with pytest.raises(InputError, match=message):
        build_catalogue(**change)
