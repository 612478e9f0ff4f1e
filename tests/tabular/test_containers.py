"""Results do not depend on dtypes or all-missing rows, and `impute` changes only missing cells."""

import numpy as np
import pandas as pd
import pytest

from paretovae import ParetoVAE

LABEL_DTYPES = ["int64", "Int16", "float64", "float32", "str", "category", "int64[pyarrow]", object]


def make_table(labels, dtype=None):
    indices = np.arange(120) % len(labels)
    loss = np.random.default_rng(0).lognormal(indices, 0.3)
    return pd.DataFrame({"zone": pd.Series(np.array(labels)[indices]).astype(dtype), "loss": loss})


def fit_labels(table):
    return ParetoVAE(categorical=["zone"], random_state=0).fit(table)


@pytest.mark.parametrize("fit_dtype", ["int64", "float64", "str"])
def test_labels_match_in_any_dtype(fit_dtype):
    labels = [7, 12, 300]
    model = fit_labels(make_table(labels, fit_dtype))
    expected = model.score_samples(make_table(labels, fit_dtype))
    for dtype in LABEL_DTYPES:
        assert np.array_equal(model.score_samples(make_table(labels, dtype)), expected), dtype
    samples = [model.sample(5, 0, given={"zone": label}) for label in (7, 7.0, "7")]
    assert all(item.equals(samples[0]) for item in samples)


@pytest.mark.parametrize(
    ("stored", "stored_dtype", "scored", "scored_dtype"),
    [
        (["1.10", "007"], "str", [1.1, 7], "float32"),
        ([1.1, 2.5], "float32", ["1.10", "2.5"], "str"),
        (["TRUE", "FALSE"], "str", [True, False], "bool"),
        ([2**60, 2**60 + 1], "int64", [str(2**60), str(2**60 + 1)], "str"),
    ],
)
def test_text_matches_the_number_that_it_parses_to(stored, stored_dtype, scored, scored_dtype):
    table = make_table(stored, stored_dtype)
    model = fit_labels(table)
    assert model.score(make_table(scored, scored_dtype)) == model.score(table)


def test_different_strings_are_different_labels():
    table = make_table(["1.1", "1.10"], "str")
    model = fit_labels(table)
    assert model.inverse_transform(model.transform(table))["zone"].equals(table["zone"])
    assert model.score(table.assign(zone="1.100")) < model.score(table) - 90


@pytest.mark.parametrize("dtype", ["Int16", "float32", "str", "category", "int64[pyarrow]", object])
@pytest.mark.parametrize("fit_dtype", ["int64", "str"])
def test_impute_keeps_the_dtype_of_labels(fit_dtype, dtype):
    table = make_table([7, 12], dtype)
    table.loc[::5, "zone"] = None
    imputed = fit_labels(make_table([7, 12], fit_dtype)).impute(table)
    assert imputed.dtypes.equals(table.dtypes)
    assert set(imputed["zone"].astype(float)) == {7, 12}


def test_impute_changes_only_missing_cells():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "policy_id": pd.array(2**62 + np.arange(100), "Int64"),
            "date": pd.date_range("2020", periods=100, tz="UTC"),
            "empty": np.nan,
            "size": pd.array(2**55 + 1 + 2**40 * rng.integers(50, size=100), "Int64"),
            "loss": rng.lognormal(size=100),
        }
    ).set_axis(pd.Index(rng.integers(9, size=100), name="batch"))
    model = ParetoVAE(random_state=0).fit(table)
    masked = table.astype({"loss": "float32"}).mask(rng.random(table.shape) < 0.2)
    original = masked.copy()
    imputed = model.impute(masked)
    assert imputed[["size", "loss"]].notna().all(axis=None)
    left_out = ["policy_id", "date", "empty"]
    pd.testing.assert_frame_equal(imputed[left_out], original[left_out], check_exact=True)
    pd.testing.assert_frame_equal(imputed.mask(masked.isna().values), original, check_exact=True)
    pd.testing.assert_frame_equal(masked, original, check_exact=True)


def test_impute_does_not_round_into_an_integer_column():
    model = fit_labels(make_table([7, 12], int))
    rows = pd.DataFrame({"zone": 7, "loss": pd.array([2**60 + 1, None], "Int64")})
    observed, imputed = model.impute(rows)["loss"]
    assert observed == 2**60 + 1
    assert imputed % 1 > 0


def test_all_missing_rows_add_nothing_to_a_fit_and_keep_their_position():
    table = make_table(["a", "b", "c"], "str")
    padded = table.reindex([-1, *range(60), -2, -3, *range(60, 120)])
    model, expected = (ParetoVAE(random_state=0).fit(item) for item in (padded, table))
    assert model.sample(50).equals(expected.sample(50))

    is_observed, scores = padded.index >= 0, model.score_samples(padded)
    assert scores[is_observed] == pytest.approx(expected.score_samples(table))
    assert scores[~is_observed] == pytest.approx(0)
    assert model.transform(padded)[is_observed] == pytest.approx(expected.transform(table))
    imputed = model.impute(padded)
    assert imputed.notna().all(axis=None)
    assert imputed[is_observed].equals(padded[is_observed])


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("lines_of_code", np.random.default_rng(0).lognormal(6, 1.5, 200).astype(int)),
        ("lines_of_code", np.random.default_rng(0).choice(10**5, 40, replace=False)),
        ("copy_number", np.random.default_rng(0).lognormal(12, 1.5, 40).astype(int)),
    ],
)
def test_counts_are_modelled_as_numbers(name, counts):
    samples = ParetoVAE(random_state=0).fit(pd.DataFrame({name: counts})).sample(500)
    assert samples[name].isin(counts).mean() < 0.6


@pytest.mark.parametrize(
    "labels",
    [pd.cut(np.arange(120) % 2, 2), pd.to_datetime(np.arange(120) % 2, unit="D")],
    ids=["intervals", "dates"],
)
def test_loaded_model_imputes_labels_that_are_saved_as_text(labels, tmp_path):
    table = make_table([0, 1]).assign(zone=labels)
    fit_labels(table).save(tmp_path / "model")
    masked = table.assign(zone=table["zone"].mask(table.index % 5 == 0))
    imputed = ParetoVAE.load(tmp_path / "model").impute(masked)
    assert imputed.dtypes.equals(table.dtypes)
    assert set(imputed["zone"]) == set(table["zone"])


def test_masked_cells_are_missing_values():
    counts = np.random.default_rng(0).poisson(5, (100, 2))
    counts[::7, 0] = -9999
    arrays = np.ma.masked_equal(counts, -9999), np.where(counts < 0, np.nan, counts)
    actual, expected = (ParetoVAE(random_state=0).fit(array).impute(array) for array in arrays)
    assert np.array_equal(actual, expected)
