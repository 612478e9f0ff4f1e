"""A container or dtype never changes a metric: it gives the same value, or an error."""

import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from paretovae.batches import TableBatches
from paretovae.errors import InputError
from paretovae.metrics import jaccard, mmd_test, overlap, psnr, sliced_wasserstein, ssim

# Small integers, which every dtype below represents exactly.
X, Y = np.random.default_rng(0).integers(8, size=(2, 12, 3)).astype(float)
ARRAY_CONVERTERS = {
    "list": np.ndarray.tolist,
    "object": lambda array: array.astype(object),
    "float16": lambda array: array.astype(np.float16),
    "big-endian": lambda array: array.astype(">f8"),
    "unmasked": lambda array: np.ma.array(array, mask=False),
    "gradient": lambda array: torch.tensor(array, requires_grad=True),
    "bfloat16": lambda array: torch.tensor(array, dtype=torch.bfloat16),
    "float8": lambda array: torch.tensor(array).to(torch.float8_e4m3fn),
    "sparse tensor": lambda array: torch.tensor(array).to_sparse(),
    "list of tensors": lambda array: list(torch.tensor(array, requires_grad=True).bfloat16()),
}
TABLE_CONVERTERS = ARRAY_CONVERTERS | {
    "uint8": lambda array: array.astype(np.uint8),
    "integer tensor": lambda array: torch.tensor(array).long(),
    "decimal": np.frompyfunc(Decimal, 1, 1),
    "sparse": sparse.coo_array,
    "DataFrame": pd.DataFrame,
    "nullable": lambda array: pd.DataFrame(array).astype("Int64"),
    "Arrow-backed": lambda array: pd.DataFrame(array).astype("double[pyarrow]"),
    "categorical": lambda array: pd.DataFrame(array).astype("category"),
}
sample_metrics = pytest.mark.parametrize("metric", [sliced_wasserstein, mmd_test])
image_metrics = pytest.mark.parametrize("metric", [psnr, ssim])
set_metrics = pytest.mark.parametrize("metric", [jaccard, overlap])


def assert_rejected(metric, invalid, valid, names, cause):
    for name, arguments in zip(names, [(invalid, valid), (valid, invalid)], strict=True):
        with pytest.raises(InputError, match=f"(?s)^{name} .*{cause}"):
            metric(*arguments)


@sample_metrics
@pytest.mark.parametrize("container", TABLE_CONVERTERS)
def test_sample_container_does_not_change_the_value(metric, container):
    convert, expected = TABLE_CONVERTERS[container], pytest.approx(metric(X, Y), rel=1e-12)
    assert metric(convert(X), convert(Y)) == expected
    assert metric(X, convert(Y)) == expected


@pytest.mark.parametrize("container", sorted(TABLE_CONVERTERS))
def test_table_batches_accept_the_same_containers(container):
    assert TableBatches(TABLE_CONVERTERS[container](X), "cpu").values.tolist() == X.tolist()


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_matrix_series_and_boolean_samples():
    assert sliced_wasserstein(np.matrix([[0], [1]]), pd.Series([3, 4], index=[1, 0])) == 3
    assert sliced_wasserstein([True, False], torch.tensor([True, True])) == 0.5


@sample_metrics
@pytest.mark.parametrize("convert", [pd.DataFrame, pa.Table.from_pandas])
@given(st.permutations(["a", "b", "columns"]))
def test_columns_are_aligned_by_name(metric, convert, names):
    x, y = (pd.DataFrame(array, columns=["a", "b", "columns"]) for array in (X, Y))
    assert metric(x, convert(y[names])) == pytest.approx(metric(X, Y), rel=1e-12)


@sample_metrics
@pytest.mark.parametrize(("x_names", "y_names"), [("abc", "abd"), ("aab", "aba"), ("abb", "aab")])
def test_different_or_ambiguous_column_names_are_rejected(metric, x_names, y_names):
    with pytest.raises(InputError, match="x and y must have the same unique column names"):
        metric(pd.DataFrame(X, columns=list(x_names)), pd.DataFrame(Y, columns=list(y_names)))


@sample_metrics
@pytest.mark.parametrize(
    ("invalid", "cause"),
    [
        (np.ma.masked_equal([1, 2, -9], -9), "masked"),
        (list(np.ma.masked_equal([[1], [2], [-9]], -9)), "masked"),
        (np.array([1, 2j]), "complex"),
        (torch.tensor([1, 2j]).conj(), "complex"),
        (["1", "2"], "dtype <U1"),
        ([1, None], "None at index"),
        ([1, 10**400], "too large"),
        ([[1], [2, 3]], "inhomogeneous"),
        ({1, 2}, "got {1, 2}"),
        (pd.Series([1, None], dtype="Int64"), "NaN in row 1"),
        (pd.DataFrame({"a": [1, None], "b": 1}, dtype="Int64"), "<NA> at index"),
        (pd.DataFrame({"a": [1, np.inf]}), "column 'a'"),
        (pd.DataFrame({"a": [1, 2], "b": ["3", "4"]}), "'3' at index"),
        (pd.Series(pd.date_range("2020", periods=2)), "datetime"),
        (torch.ones(2, device="meta"), "meta"),
        (sparse.coo_array((10**6, 10**6)), "limited to"),
        (pd.DataFrame(), "non-empty"),
        (torch.ones(3, 0), "non-empty"),
        (np.ones((2, 2, 2)), "got shape"),
        (1.0, "got shape"),
    ],
)
def test_invalid_sample_is_rejected(metric, invalid, cause):
    assert_rejected(metric, invalid, [0, 1, 2], "xy", cause)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_mmd_rejects_samples_whose_squared_distances_are_not_representable(scale):
    with pytest.raises(InputError, match="x and y must span"):
        mmd_test(scale * X, scale * Y)


@image_metrics
@pytest.mark.parametrize("container", ARRAY_CONVERTERS)
def test_image_container_does_not_change_the_value(metric, container):
    truth, output = np.random.default_rng(0).integers(9, size=(2, 2, 12, 12, 3)) / 8
    convert = ARRAY_CONVERTERS[container]
    assert metric(convert(truth), convert(output)) == metric(truth, output)


def test_white_is_255_in_uint8_and_true_in_bool():
    white = torch.full((1, 4, 4), 255, dtype=torch.uint8)
    assert psnr(white, np.ones((1, 4, 4), bool)) == np.inf


@image_metrics
@pytest.mark.parametrize(
    ("invalid", "cause"),
    [
        (np.ones((1, 12, 12), np.uint16), "uint16"),
        (torch.ones(1, 12, 12, dtype=torch.int64), "int64"),
        (np.ones((1, 12, 12), complex), "complex"),
        (np.ma.array(np.ones((1, 12, 12)), mask=True), "masked"),
        ([list(np.ma.array(np.ones((12, 12)), mask=True))], "masked"),
        (np.ones((0, 12, 12)), "non-empty"),
        (np.full((1, 12, 12), 255.0), "white at 1"),
        (np.full((1, 12, 12), np.nan), "finite"),
        (np.ones((12, 12)), "For one image"),
        (np.ones((12, 12, 3)), "For one image"),
    ],
)
def test_invalid_image_stack_is_rejected(metric, invalid, cause):
    assert_rejected(metric, invalid, np.ones((1, 12, 12)), ["truth", "output"], cause)


@pytest.mark.parametrize(
    "convert",
    [
        *TABLE_CONVERTERS.values(),
        set,
        iter,
        pd.Series,
        pd.Index,
        pa.array,
        lambda array: set(torch.tensor(array)),
    ],
)
def test_set_container_does_not_change_the_value(convert):
    a, b = np.array([1.0, 2, 3, 3]), np.array([2.0, 3, 4, 5])
    assert jaccard(convert(a), convert(b)) == jaccard(convert(a), {2, 3, 4, 5}) == 2 / 5
    assert overlap(convert(a), convert(b)) == 2 / 3


def test_sets_of_strings_pairs_and_timestamps_compare_by_value():
    assert jaccard(pd.Series(["a", "b"]), np.array(["b", "c"])) == 1 / 3
    assert jaccard(zip(torch.arange(2), torch.arange(2), strict=True), [(1, 1)]) == 1 / 2
    days = pd.date_range("2020", periods=3)
    assert jaccard(days[:2].as_unit("ns"), days[1:].as_unit("s")) == 1 / 3
    assert jaccard(days[:2], list(days[1:])) == 1 / 3


@set_metrics
@pytest.mark.parametrize(
    ("invalid", "cause"),
    [
        ([], "at least one"),
        (torch.ones(0), "at least one"),
        (3, "not iterable"),
        ([[1], [2]], "unhashable"),
        (pd.DataFrame({"a": [1], "b": [2]}), "got shape"),
        (torch.ones(2, 2), "got shape"),
        (list(torch.ones(2, 2)), "2 elements"),
        (np.array([1, np.nan]), "missing"),
        (pd.Series(["a", None], dtype="string"), "missing"),
        (np.ma.masked_equal([1, -9], -9), "masked"),
        (np.array([True, False]), "boolean mask"),
    ],
)
def test_invalid_set_is_rejected(metric, invalid, cause):
    assert_rejected(metric, invalid, [1, 2], "ab", cause)


def test_metrics_import_neither_torch_nor_pandas():
    program = (
        "import sys; from paretovae.metrics import *; jaccard([1.0], [1]); mmd_test([0, 1], [2, 3])"
        "; print({'torch', 'pandas', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
