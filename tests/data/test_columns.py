from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paretovae.data.columns import parse_numbers


@given(
    cents=st.lists(st.integers(-(10**13), 10**13), min_size=1),
    marks=st.sampled_from([",.", ".,", " ,", "'.", "\N{NARROW NO-BREAK SPACE},"]),
    unit=st.sampled_from(["{}", "${}", "{} €", "CHF {}", "R$ {}", "{} kr"]),
    negative=st.sampled_from(["-{}", "−{}", "({})", "{}-"]),
)
def test_currency_amounts_parse_exactly(cents, marks, unit, negative):
    amounts = [Decimal(amount) / 100 for amount in cents]
    digits = [f"{abs(amount):,.2f}".translate(str.maketrans(",.", marks)) for amount in amounts]
    cells = [
        (negative if amount < 0 else "{}").format(unit.format(text))
        for amount, text in zip(amounts, digits, strict=True)
    ]
    assert parse_numbers(pa.array(cells), marks[1])[0].tolist() == list(map(float, amounts))


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1.1%", 0.011),
        ("(5 %)", -0.05),
        ("1e2%", 1),
        ("$-5", -5),
        ("$ (5.50)", -5.5),
        ("$ -", 0),
        ("+.5", 0.5),
        ("₹1,23,456.5", 123456.5),
    ],
)
def test_signs_and_units_are_parsed(cell, value):
    assert parse_numbers(pa.array([cell]), ".")[0].tolist() == [value]


@pytest.mark.parametrize(
    "cell", ["2020_01", "2020-01", "1,23", "1.2.3", "(5", "-5-", "(-5)", "$5%", "5 kg", "A1", "0x1"]
)
def test_malformed_number_is_nan(cell):
    values, _ = parse_numbers(pa.array([cell, "1"]), ".")
    np.testing.assert_array_equal(values, [np.nan, 1])
