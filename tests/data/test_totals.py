from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from paretovae.data.columns import Column
from paretovae.data.layout import find_totals
from paretovae.errors import InputError


def make_claims(row_count=30, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "who": [f"r{i}" for i in range(row_count)],
            "loss": (rng.pareto(1.5, row_count) * 500).round(2),
            "change": rng.normal(0, 100, row_count).round(2),
        }
    )


def insert_row(frame, index, *cells):
    row = pd.DataFrame([cells], columns=frame.columns)
    return pd.concat([frame[:index], row, frame[index:]])


def compute_total_row(frame, label):
    return label, *frame.iloc[:, 1:].sum().round(2)


def assert_totals_rejected_or_dropped(read_content, table, expected):
    content = table.to_csv(index=False)
    with pytest.raises(InputError, match="--totals drop"):
        read_content(content)
    frame, notes = read_content(content, totals="drop")
    assert frame["loss"].tolist() == expected["loss"].tolist()
    assert any(note.startswith("left out as totals: line") for note in notes)
    assert len(read_content(content, ["loss"], totals="keep").frame) == len(table)


@pytest.mark.parametrize(
    ("index", "label"),
    [*product([0, 11, 30], ["Total", "合计"]), *product([0, 30], ["", "Yhteenveto"])],
)
def test_totals_row_is_detected(read_content, index, label):
    frame = make_claims()
    assert_totals_rejected_or_dropped(
        read_content, insert_row(frame, index, *compute_total_row(frame, label)), frame
    )


@pytest.mark.parametrize("index", [0, 30])
@pytest.mark.parametrize("digits", [0, 1])
def test_unlabelled_total_of_rounded_values_is_detected(read_content, index, digits):
    exact = pd.DataFrame({"loss": np.random.default_rng(1).pareto(2, 30) * 40})
    table = insert_row(exact, index, exact["loss"].sum()).round(digits)
    assert_totals_rejected_or_dropped(read_content, table, exact.round(digits))


@pytest.mark.parametrize("index", [0, 30])
@pytest.mark.parametrize("values", [[0, 1, 2] * 10, [0] * 27 + [1200, 350, 4071]])
def test_totals_of_small_counts_and_sparse_values_are_detected(read_content, index, values):
    frame = pd.DataFrame({"loss": values})
    assert_totals_rejected_or_dropped(read_content, insert_row(frame, index, sum(values)), frame)


def test_small_total_of_signed_values_is_detected(read_content):
    frame = pd.DataFrame({"who": list("abcdefgh"), "loss": [5, -9, 12, -7, 3, -2, 8, -6]})
    assert_totals_rejected_or_dropped(read_content, insert_row(frame, 3, "Total", 4), frame)


def test_labelled_approximate_total_and_mean_are_detected(read_content):
    frame = make_claims()
    table = insert_row(frame, 30, "Average", *frame.iloc[:, 1:].mean())
    table = insert_row(table, 9, "Total claims", frame["loss"].sum().round(-3), 0)
    assert_totals_rejected_or_dropped(read_content, table, frame)


def test_total_label_in_numeric_column_is_dropped_with_row(read_content):
    frame = make_claims().assign(who=range(1990, 2020))
    content = insert_row(frame, 30, *compute_total_row(frame, "Total")).to_csv(index=False)
    assert read_content(content, totals="drop").frame["who"].tolist() == list(range(1990, 2020))


@pytest.mark.parametrize("label", ["Subtotal", "North total"])
@pytest.mark.parametrize("grand", [False, True])
def test_subtotals_are_detected(read_content, label, grand):
    table = frame = make_claims()
    for end in (30, 20, 10):
        table = insert_row(table, end, *compute_total_row(frame[end - 10 : end], label))
    if grand:
        table = insert_row(table, 33, *compute_total_row(frame, "Grand Total"))
    assert_totals_rejected_or_dropped(read_content, table, frame)


def test_unlabelled_subtotals_are_rejected(read_content):
    table = frame = make_claims()
    for start, label in ((15, "South"), (0, "North")):
        table = insert_row(table, start, *compute_total_row(frame[start : start + 15], label))
    content = insert_row(table, 32, *compute_total_row(frame, "Grand Total")).to_csv(index=False)
    with pytest.raises(InputError, match="subtotals that cannot be told"):
        read_content(content, totals="drop")


@pytest.mark.parametrize("label", ["Total", "Mean", "** SUM **", "（合计）"])
def test_aggregate_label_in_last_row_is_rejected_for_any_values(read_content, label):
    frame = make_claims()
    frame.loc[29, "who"] = label
    with pytest.raises(InputError, match=r"line 31\. .*--totals keep"):
        read_content(frame.to_csv(index=False))
    assert len(read_content(frame.to_csv(index=False), totals="keep").frame) == 30


@pytest.mark.parametrize("label", ["Total", "Sum", "Average", "Total S.A."])
@pytest.mark.parametrize("rows", [[7], [0, 29], range(0, 30, 2), range(20, 30), range(30)])
def test_category_named_like_aggregate_is_data(read_content, label, rows):
    frame = make_claims().assign(who="Partial")
    frame.loc[rows, "who"] = label
    assert len(read_content(frame.to_csv(index=False)).frame) == 30


def test_labels_containing_total_words_are_data(read_content):
    frame = make_claims().assign(kind=["partial", "partial", "total loss"] * 10)
    frame.loc[5:8, "who"] = ["Résumé", "Summers", "Max", "TotalEnergies"]
    assert len(read_content(frame.to_csv(index=False)).frame) == 30


def test_total_of_few_counts_is_detected(read_content):
    frame = pd.DataFrame({"loss": [3, 1, 4, 1, 5, 9, 2]})
    assert_totals_rejected_or_dropped(read_content, insert_row(frame, 7, 25), frame)


@pytest.mark.parametrize("digits", [0, 2])
def test_false_positive_rate_on_heavy_tails_is_low(digits):
    rng = np.random.default_rng(0)
    false_positive_count = 0
    for _ in range(300):
        rows = int(rng.integers(20, 500))
        columns = [
            10 * rng.pareto(1, rows),
            rng.standard_t(2, rows),
            rng.poisson(0.1, rows),
        ]
        labels = pa.array(rng.choice(["a", "b", ""], rows, p=[0.6, 0.39, 0.01]))
        arrays = [labels, *(pa.array(values.round(digits)) for values in columns)]
        false_positive_count += find_totals(
            [Column.from_arrow("", 0, pa.chunked_array([array])) for array in arrays]
        ).any()
    assert false_positive_count <= 3
