"""The serialization tags are the file format: add to them, but never rename or remove one."""

import json
from dataclasses import fields

import pandas as pd
import pytest
from examples import ROOT

from paretovae import ParetoVAE
from paretovae.tabular.storage import RECORDS, STATE_TAGS

FROZEN_TAGS = {
    "Schema": "fields names reasons is_frame",
    "Field": "name dtype labels categories ordered pooled_label pooled_count",
    "Marginal": "knots levels tails grid coarse atoms atom_widths width",
    "Grid": "step origin decimals",
    "Tail": "sign threshold mass bound scale shape",
    "Support": "column ends",
    "Lookup": "source targets keys table",
    "PartialLookup": "target source keys values",
    "Order": "smaller larger clips",
    "Sum": "target sources factors constant slack precision",
    "Tie": "target source flag",
    "Zeros": "target source value equal otherwise",
    "DenseLaw": "marginals width joined copula coder rules kept rows",
    "MixtureCopula": "width groups merit gain",
    "Group": "columns mixture link",
    "CurvedCopula": "model codes spread df link seed mixture",
    "VaeCopula": "model prior noise_std df link seed mixture",
    "TMixture": "weights means whitening df",
    "Link": "scores heights",
    "Coder": "model link is_trained",
    "HurdleLaw": "model codes sizes unit least rate slope offset gain",
    "Sizes": "marginals law factor loading",
}


def test_tags_are_frozen():
    assert STATE_TAGS == ("parameters", "seed", "schema", "law")
    actual = {tag: set(record.attributes) for tag, record in RECORDS.items()}
    assert actual == {tag: set(field_tags.split()) for tag, field_tags in FROZEN_TAGS.items()}


@pytest.mark.parametrize("tag", RECORDS)
def test_every_attribute_has_exactly_one_tag(tag):
    dataclass, attributes = RECORDS[tag]
    assert sorted(attributes.values()) == sorted(field.name for field in fields(dataclass))


def test_released_model_with_rules_gives_the_same_results():
    path = ROOT / "tests/saved/format2/estimator_rules.model"
    model, expected = ParetoVAE.load(path), json.loads(path.with_suffix(".json").read_bytes())
    samples = pd.DataFrame(expected["samples"])
    assert model.rules_ == expected["rules"]
    pd.testing.assert_frame_equal(model.sample(4, random_state=0), samples)
    assert model.score_samples(samples) == pytest.approx(expected["scores"])
