"""Rare labels, identifiers and individual records stay out of model files and samples."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paretovae import ParetoVAE
from paretovae.errors import InputError
from paretovae.tabular.rules import LookupRule, PartialLookupRule


def make_visits(name, identifiers, visit_count):
    """Return a table in which each person's identifier, age and salary repeat in every visit."""
    rng, size = np.random.default_rng(0), len(identifiers)
    people = pd.DataFrame(
        {
            name: identifiers,
            "age": rng.integers(18, 90, size),
            "salary": rng.lognormal(10, 0.5, size).round(2),
        }
    )
    visits = people.loc[people.index.repeat(visit_count)]
    return visits.assign(loss=rng.lognormal(size=len(visits)))


def make_towns(dtype="str"):
    """Return 8 towns of 60 rows and 30 villages of 3 rows, each in one of 3 counties."""
    town = np.r_[np.arange(8).repeat(60), np.arange(8, 38).repeat(3)]
    names = [f"{'town' if index < 8 else 'village'} {index}" for index in town]
    return pd.DataFrame(
        {
            "town": pd.Series(names, dtype=dtype),
            "county": [f"county {index % 3}" for index in town],
            "loss": np.random.default_rng(0).lognormal(town >= 8, 1),
        }
    )


def read_saved_bytes(model, directory):
    model.save(directory / "model")
    return (directory / "model").read_bytes()


@pytest.fixture(scope="module")
def town_model():
    return ParetoVAE(random_state=0).fit(make_towns())


@pytest.mark.parametrize(
    ("name", "identifiers", "visit_count"),
    [
        ("who", [f"person {i}" for i in range(100)], 4),
        ("who", pd.Categorical([f"person {i}" for i in range(100)]), 9),
        ("who", [f"person {i}" for i in range(100)], 12),
        ("who", [f"person{i}@example.org" for i in range(10)], 40),
        ("who", [f"person {i}" for i in range(12)], 1),
        ("customer_id", 7_000_000 + 7919 * np.arange(100), 6),
        ("patientID", np.arange(100), 12),
    ],
)
def test_identifiers_are_excluded(name, identifiers, visit_count, tmp_path, caplog):
    model = ParetoVAE(random_state=0).fit(make_visits(name, identifiers, visit_count))
    assert list(model.left_out_) == [name]
    assert f"{name!r} is left out" in caplog.text
    assert b"person" not in read_saved_bytes(model, tmp_path) + caplog.text.encode()


@pytest.mark.parametrize("visit_count", [2, 4, 6, 9])
def test_samples_do_not_copy_repeated_numbers(visit_count):
    identifiers = np.random.default_rng(1).integers(10**8, 10**9, 100)
    table = make_visits("account", identifiers, visit_count)
    model = ParetoVAE(random_state=0).fit(table)
    assert model.rules_ == []
    samples = model.sample(2000)
    for name in ("account", "salary"):
        assert samples[name].isin(table[name]).mean() < 0.01


@pytest.mark.parametrize("dtype", ["str", "string", object, "category"])
def test_rare_labels_are_pooled(dtype, tmp_path, caplog):
    table = make_towns(dtype)
    model = ParetoVAE(random_state=0).fit(table)
    assert "'town' has 30 labels with fewer than 10 rows" in caplog.text
    assert b"village" not in read_saved_bytes(model, tmp_path)
    loaded = ParetoVAE.load(tmp_path / "model")
    towns = loaded.sample(5000)["town"]
    assert towns.dtype.name == table["town"].dtype.name
    assert set(towns) == {"(other)", *(f"town {index}" for index in range(8))}
    assert (towns == "(other)").mean() == pytest.approx(90 / 570, abs=0.02)
    assert loaded.score_samples(table) == pytest.approx(model.score_samples(table))


def test_unused_categories_are_not_stored(tmp_path):
    table = make_towns("category").head(480)
    assert b"village" not in read_saved_bytes(ParetoVAE().fit(table), tmp_path)


def test_rare_labels_of_an_array_are_pooled(tmp_path):
    array = make_visits("who", [f"person {i}" for i in range(50)], 2).to_numpy()
    model = ParetoVAE(categorical=[]).fit(array)
    assert b"person" not in read_saved_bytes(model, tmp_path)
    assert set(model.sample(20)[:, 0]) == {"(other)"}


def test_categorical_stores_every_label_and_rule():
    model = ParetoVAE(categorical=["town"], random_state=0).fit(make_towns())
    assert model.rules_ == ["county follows from town"]
    assert set(model.sample(5000)["town"]) == set(make_towns()["town"])


def test_lookup_applies_to_frequent_labels(town_model):
    assert town_model.rules_ == ["county follows from town, except for its rare values"]
    masked = make_towns().head(480).assign(town=None)
    for rows in (
        town_model.sample(2000),
        town_model.sample(500, given={"county": "county 1"}),
        town_model.impute(masked),
        town_model.impute(make_towns().assign(county=None)),
    ):
        towns = rows[rows["town"].str.startswith("town")]
        assert len(towns) > len(rows) / 2
        assert (towns["town"].str[-1].astype(int) % 3 == towns["county"].str[-1].astype(int)).all()


def test_probabilities_of_the_training_labels_sum_to_one(town_model):
    table = make_towns()
    pairs = pd.MultiIndex.from_product([table["town"].unique(), table["county"].unique()])
    rows = pairs.to_frame(index=False, name=["town", "county"]).assign(loss=np.nan)
    assert np.exp(town_model.score_samples(rows)).sum() == pytest.approx(1, abs=0.02)


def test_impute_keeps_rare_labels_and_draws_only_stored_ones(town_model):
    table = make_towns("category")
    table.loc[::2, "town"] = None
    imputed = town_model.impute(table)
    assert imputed.mask(table.isna()).equals(table)
    assert imputed["town"][::2].str.startswith("town").all()


def test_given_accepts_the_pooled_label_and_rejects_a_rare_one():
    model = ParetoVAE(random_state=0).fit(make_towns().drop(columns="county"))
    samples = model.sample(2000, random_state=0, given={"town": "(other)"})
    assert np.log(samples["loss"]).mean() == pytest.approx(1, abs=0.3)
    with pytest.raises(InputError, match="village 9"):
        model.sample(given={"town": "village 9"})


def test_pooled_label_differs_from_the_labels_of_the_data():
    table = make_towns().replace("town 0", "(other)")
    assert {"(other)", "((other))"} < set(ParetoVAE().fit(table).sample(2000)["town"])


def test_rare_counts_keep_a_rule_that_needs_no_entry_for_them():
    claims = np.random.default_rng(0).zipf(3, 600) - 1
    table = pd.DataFrame({"claims": claims, "has_claim": claims > 0, "fee": 25 * claims})
    samples = ParetoVAE(random_state=0).fit(table).sample(5000)
    assert samples["has_claim"].equals(samples["claims"] > 0)
    assert samples["fee"].equals(25 * samples["claims"])


@settings(max_examples=15)
@given(seed=st.integers(0, 999), missing_fraction=st.sampled_from([0, 0.5]))
def test_every_lookup_entry_has_ten_rows(seed, missing_fraction):
    rng = np.random.default_rng(seed)
    key = rng.geometric(0.3, 400) - 1
    values = np.c_[key, rng.lognormal(size=key.max() + 1)[key]]
    values[rng.random(400) < missing_fraction, 1] = np.nan
    rules = ParetoVAE(random_state=0).fit(values).distribution_.rules
    (rule,) = (rule for rule in rules if isinstance(rule, LookupRule | PartialLookupRule))
    observed_keys = values[~np.isnan(values).any(1), rule.source]
    assert min(np.count_nonzero(observed_keys == key) for key in rule.keys) >= 10


def test_zeros_coincide_where_every_nonzero_amount_is_a_rare_key():
    rng = np.random.default_rng(0)
    claims = rng.poisson(0.15, 1000)
    table = pd.DataFrame({"claims": claims, "amount": claims * rng.lognormal(6, 1, 1000).round(2)})
    samples = ParetoVAE(random_state=0).fit(table).sample(5000)
    assert (samples["claims"] == 0).equals(samples["amount"] == 0)
