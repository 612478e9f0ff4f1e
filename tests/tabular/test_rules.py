import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from paretovae import ParetoVAE
from paretovae.errors import InputError
from paretovae.tabular.discovery import find_rules
from paretovae.tabular.marginal import Marginal


def make_ledger(row_count, seed=0):
    rng = np.random.default_rng(seed)
    loss = (100 + 500 * rng.pareto(2, row_count)).round(2)
    expense = rng.lognormal(4, 1, row_count).round(2)
    paid = np.where(
        rng.random(row_count) < 0.4, loss, (loss * rng.uniform(0.5, 1, row_count)).round(2)
    )
    total = (loss + expense).round(2)
    return pd.DataFrame(
        {"total": total, "loss": loss, "paid": paid, "expense": expense, "copy": loss}
    )


def is_valid_ledger(table):
    is_sum = (table["total"] - table["loss"] - table["expense"]).abs() < 0.011
    is_ordered = (table["paid"] <= table["loss"]) & (table["copy"] == table["loss"])
    return (is_sum & is_ordered & (table["expense"] > 0)).all()


def make_survey(row_count, seed=0):
    rng = np.random.default_rng(seed)
    kind, town, claims = (
        rng.integers(4, size=row_count),
        rng.integers(8, size=row_count),
        rng.poisson(0.5, row_count),
    )
    return pd.get_dummies(pd.Series(kind).map(dict(enumerate("abcd")))).assign(
        town=[f"town {index}" for index in town],
        county=[f"county {index % 3}" for index in town],
        claims=claims,
        amount=((claims > 0) * rng.lognormal(5 + kind / 2, 1)).round(2),
    )


def is_valid_survey(table):
    is_one_hot = table[list("abcd")].sum(axis=1) == 1
    is_nested = table["town"].str[-1].astype(int) % 3 == table["county"].str[-1].astype(int)
    return (is_one_hot & is_nested & ((table["claims"] == 0) == (table["amount"] == 0))).all()


@pytest.fixture(scope="module")
def ledger_model():
    return ParetoVAE(random_state=0).fit(make_ledger(1500))


@pytest.fixture(scope="module")
def survey_model():
    return ParetoVAE(random_state=0).fit(make_survey(1500))


def test_rules_are_described(ledger_model, survey_model):
    assert set(ledger_model.rules_) == {
        "total = loss + expense",
        "copy = loss",
        "paid ≤ loss",
        "paid often equals loss",
    }
    assert set(survey_model.rules_) == {
        "exactly one of a, b, c, d is 1",
        "county follows from town",
        "amount = 0 where claims = 0",
    }


@pytest.mark.parametrize(
    ("fixture", "make_table", "is_valid"),
    [
        ("ledger_model", make_ledger, is_valid_ledger),
        ("survey_model", make_survey, is_valid_survey),
    ],
)
def test_samples_imputations_and_reconstructions_satisfy_the_rules(
    fixture, make_table, is_valid, request
):
    model, data = request.getfixturevalue(fixture), make_table(1500)
    samples = model.sample(20_000, random_state=0)
    assert is_valid(samples)
    for name in data.select_dtypes("number"):
        assert stats.ks_2samp(data[name], samples[name]).statistic < 0.04

    incomplete = make_table(300, seed=1).mask(
        np.random.default_rng(0).random((300, data.shape[1])) < 0.3
    )
    imputed = model.impute(incomplete, random_state=0)
    assert is_valid(imputed)
    assert imputed.mask(incomplete.isna()).equals(incomplete)
    assert is_valid(model.inverse_transform(model.transform(incomplete)))


def test_tie_frequency_is_preserved(ledger_model):
    samples = ledger_model.sample(20_000, random_state=0)
    assert (samples["paid"] == samples["loss"]).mean() == pytest.approx(0.4, abs=0.04)


@pytest.mark.parametrize(
    ("fixture", "name", "condition", "other"),
    [
        ("ledger_model", "total", (3000, np.inf), "loss"),
        ("ledger_model", "total", (500, 520), "expense"),
        ("ledger_model", "copy", (3000, np.inf), "paid"),
        ("ledger_model", "paid", (2000, np.inf), "loss"),
        ("survey_model", "amount", (2000, np.inf), "claims"),
        ("survey_model", "amount", (0, 100), "amount"),
        ("survey_model", "d", (1, 1), "amount"),
        ("survey_model", "d", (0, 0), "amount"),
    ],
)
def test_condition_on_a_rule_target_matches_rejection_sampling(
    fixture, name, condition, other, request
):
    model = request.getfixturevalue(fixture)
    samples = model.sample(60_000, random_state=0)
    conditional = model.sample(2000, random_state=0, given={name: condition})
    assert conditional[name].between(*condition).all()
    accepted = samples[samples[name].between(*condition)]
    assert stats.ks_2samp(conditional[other], accepted[other]).statistic < 0.08


def test_total_can_be_conditioned_and_a_contradiction_is_rejected(ledger_model):
    for total in (1234.56, (50_000, None)):
        assert is_valid_ledger(ledger_model.sample(200, given={"total": total}))
    with pytest.raises(InputError, match="may contradict"):
        ledger_model.sample(given={"paid": 900, "loss": 500})


def test_impossible_value_of_a_rule_target_is_rejected(survey_model):
    assert (survey_model.sample(50, given={"amount": 0})["claims"] == 0).all()
    with pytest.raises(InputError, match="never takes"):
        survey_model.sample(given={"amount": -5})


def test_long_chain_of_orders_is_preserved():
    table = np.sort(np.random.default_rng(0).pareto(2, (200, 30)), 1)
    samples = ParetoVAE(random_state=0).fit(table).sample(3000)
    assert (np.diff(samples) >= 0).all()
    assert np.median(samples, 0) == pytest.approx(np.median(table, 0), rel=0.25)


def test_rule_violation_lowers_the_score(ledger_model, survey_model):
    rows = make_ledger(100, seed=1)
    assert ledger_model.score(rows.assign(total=rows["total"] + 5)) < ledger_model.score(rows) - 20
    rows = make_survey(100, seed=1)
    assert survey_model.score(rows.assign(a=True, b=True)) < survey_model.score(rows) - 20


def test_probabilities_under_rules_sum_to_one():
    rng = np.random.default_rng(0)
    attempts = rng.binomial(4, 0.5, 2000)
    table = np.c_[attempts, successes := rng.binomial(attempts, 0.6), attempts - successes]
    all_rows = np.indices((7, 7, 7)).reshape(3, -1).T
    model = ParetoVAE(random_state=0).fit(table)
    assert np.exp(model.score_samples(all_rows)).sum() == pytest.approx(1, abs=0.02)


def discover_rules(values):
    is_label = np.zeros(values.shape[1], bool)
    return find_rules(values, list(map(Marginal.fit, values.T)), is_label, {}, [])


@settings(max_examples=15)
@given(row_count=st.integers(2, 300), seed=st.integers(0, 999))
def test_independent_columns_have_no_rules(row_count, seed):
    rng = np.random.default_rng(seed)
    columns = [
        *(rng.random((3, row_count)) < 0.1),
        *rng.poisson([[0.2], [3]], (2, row_count)),
        *rng.lognormal([[0], [3], [9]], 1, (3, row_count)) * (rng.random((3, row_count)) < 0.7),
        rng.normal(size=row_count),
    ]
    assert discover_rules(np.array(columns, float).T) == []


@settings(max_examples=15)
@given(seed=st.integers(0, 999), coefficient=st.sampled_from([1, -1, 0.5, 1.19, 1 / 3]))
def test_rounded_linear_relation_is_found_unless_one_row_violates_it(seed, coefficient):
    values = (1000 * np.random.default_rng(seed).pareto(1.5, (3000, 4))).round(2)
    values[:, 3] = (20 + coefficient * values[:, 0] + 5 * values[:, 1]).round(2)
    (rule,) = (rule for rule in discover_rules(values) if hasattr(rule, "coefficients"))
    assert {rule.target, *rule.sources} == {0, 1, 3}
    values[-1, 3] += 1
    assert not any(hasattr(rule, "coefficients") for rule in discover_rules(values))
