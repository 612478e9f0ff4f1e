import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from examples import ROOT, generate_claims, generate_sparse_counts
from scipy import integrate, sparse, stats
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from paretovae import ParetoVAE
from paretovae.checkpoint import FORMAT_VERSION, read_tensors, write_tensors
from paretovae.errors import InputError
from paretovae.metrics.tails import hill_index


def make_policies(rows):
    """Claims with an id, labels of several types, missing values, a total and coinciding zeros."""
    rng, table = np.random.default_rng(1), generate_claims(rows).round(2)
    return table.assign(
        policy=[f"P{number}" for number in range(rows)],
        region=np.where(table["loss"] * rng.lognormal(0, 0.3, rows) > 2000, "north", "south"),
        size=pd.Categorical(rng.choice(["S", "M", "L"], rows), ["S", "M", "L", "XL"], True),
        fraud=rng.random(rows) < 0.2,
        age=pd.Series(rng.integers(18, 80, rows), dtype="Int16").mask(rng.random(rows) < 0.2),
        total=table["loss"] + table["expense"],
        fee=(table["claims"] > 0) * rng.lognormal(3, 1, rows).astype(np.float32),
    )


@pytest.fixture(scope="module")
def model():
    return ParetoVAE(random_state=0).fit(generate_claims(3000))


def test_grid_search_selects_a_sufficient_latent_size():
    pairs = np.random.default_rng(0).normal(size=(300, 2)).repeat(2, 1)
    table = pairs + np.random.default_rng(1).normal(0, 0.2, pairs.shape)
    pipeline = make_pipeline(StandardScaler(), ParetoVAE(random_state=0))
    search = GridSearchCV(pipeline, {"paretovae__n_components": [1, 2]}, cv=2).fit(table)
    assert search.best_params_ == {"paretovae__n_components": 2}
    assert search.transform(table).shape == (300, 2)


def test_samples_are_new_rows_with_the_training_dtypes(model):
    data, samples = generate_claims(3000), model.sample(30_000, random_state=0)
    assert samples.dtypes.equals(data.dtypes)
    assert (samples["loss"] > 0).all()
    assert (samples["claims"] >= 0).all()
    assert samples["loss"].max() > data["loss"].max()
    assert not samples["loss"].isin(data["loss"]).any()
    assert np.allclose(samples.corr("spearman"), data.corr("spearman"), atol=0.04)
    for name in data:
        assert stats.ks_2samp(data[name], samples[name]).statistic < 0.025


def test_samples_differ_between_calls_unless_seeded(model):
    assert not model.sample(5).equals(model.sample(5))
    assert model.sample(5, random_state=1).equals(model.sample(5, random_state=1))


def test_reconstruction_is_close_and_keeps_names(model):
    data = generate_claims(500, seed=1)
    reconstructed = model.inverse_transform(model.transform(data))
    assert list(reconstructed) == list(data)
    assert np.median(np.abs(np.log(reconstructed["loss"] / data["loss"]))) < 0.05


def test_tails_and_tail_dependence_are_preserved():
    data = stats.multivariate_t([0, 0], [[1, 0.5], [0.5, 1]], df=2, seed=0).rvs(20_000)
    samples = ParetoVAE(random_state=0).fit(data).sample(200_000)

    def compute_tail_dependence(rows):
        extreme = rows > np.quantile(data, 0.98, 0)
        return extreme.all(1).mean() / 0.02

    assert hill_index(samples[:, 0], 0.02) == pytest.approx(hill_index(data[:, 0], 0.02), rel=0.15)
    assert np.quantile(samples, 0.999, 0) == pytest.approx(np.quantile(data, 0.999, 0), rel=0.25)
    # A Gaussian copula of the same correlation has 0.17 here, and the data about 0.4.
    assert compute_tail_dependence(samples) == pytest.approx(
        compute_tail_dependence(data), abs=0.07
    )


@pytest.mark.parametrize(
    ("columns", "rows", "max_divergence"), [(1, 300, 0.05), (3, 5000, 0.02), (12, 5000, 0.06)]
)
def test_scores_match_the_true_log_density(columns, rows, max_divergence):
    units = np.geomspace(1e-3, 1e6, columns)
    distribution = stats.multivariate_t(
        np.zeros(columns), 0.6 + 0.4 * np.eye(columns), df=3, seed=0
    )
    train, test = (distribution.rvs(count).reshape(count, -1) for count in (rows, 2000))
    scores = ParetoVAE(random_state=0).fit(train * units).score_samples(test * units)
    expected = distribution.logpdf(test) - np.log(units).sum()
    assert 0 < (expected - scores).mean() < max_divergence
    assert stats.pearsonr(scores, expected).statistic > 0.95


def test_mixed_density_is_normalized_and_matches_the_samples():
    model = ParetoVAE(random_state=0).fit(generate_claims(2000)[["claims", "loss"]].to_numpy())
    u, samples = np.linspace(-6, 22, 700), model.sample(100_000)
    masses = [
        integrate.trapezoid(
            np.exp(model.score_samples(np.c_[np.full(700, count), np.exp(u)]) + u), u
        )
        for count in range(30)
    ]
    assert sum(masses) == pytest.approx(1, abs=0.02)
    assert masses[:4] == pytest.approx([(samples[:, 0] == k).mean() for k in range(4)], abs=0.01)


def test_fit_is_scale_equivariant():
    table = generate_claims(400)[["loss", "expense"]].to_numpy()
    small, large = (ParetoVAE(random_state=0).fit(table * unit) for unit in (2.0**-40, 2.0**20))
    assert small.sample(50) * 2.0**60 == pytest.approx(large.sample(50), rel=1e-3)


def test_outliers_have_low_finite_scores(model):
    inliers = generate_claims(300, seed=1)
    mismatched = inliers.assign(
        loss=np.sort(inliers["loss"]), expense=-np.sort(-inliers["expense"])
    ).iloc[np.r_[:15, -15:0]]
    impossible = inliers[:4].assign(loss=[-1, 0, 1e300, -1e300])
    scores = model.score_samples(pd.concat([inliers, impossible]))
    assert np.isfinite(scores).all()
    assert scores[-4:].max() < scores[:-4].min()
    assert (
        roc_auc_score([1] * 300 + [0] * 30, [*scores[:-4], *model.score_samples(mismatched)]) > 0.9
    )


def test_sparse_fit_stays_sparse_and_matches_the_data():
    counts = generate_sparse_counts(1000, 30_000)
    tracemalloc.start()
    model = ParetoVAE(n_steps=30, random_state=0).fit(counts)
    latents, samples = model.transform(counts), model.sample(1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 30_000 * 4
    assert latents.shape == (1000, 32)
    assert sparse.issparse(samples)
    assert samples.nnz / 1000 == pytest.approx(counts.nnz / 1000, rel=0.15)
    assert (samples.data >= 1).all()
    assert (samples.data == samples.data.round()).all()


def test_sparse_scores_are_normalized_and_detect_shuffled_columns():
    counts = generate_sparse_counts(3000, 200)
    model = ParetoVAE(n_components=4, n_steps=100, random_state=0).fit(counts[:2500])
    inliers = counts[2500:].toarray()
    shuffled = np.random.default_rng(0).permuted(inliers, axis=0)
    assert 0 > model.score(inliers) > model.score(shuffled) + 2

    binary = np.random.default_rng(0).random((3000, 1)) < np.array([0.2, 0.3, 0.6])
    model = ParetoVAE(n_steps=10, random_state=0).fit(sparse.csr_array(binary))
    all_rows = np.indices((2, 2, 2)).reshape(3, -1).T
    assert np.exp(model.score_samples(all_rows)).sum() == pytest.approx(1)


@pytest.mark.parametrize(
    "data",
    [make_policies(300), generate_claims(300).to_numpy(), generate_sparse_counts(300, 50)],
    ids=type,
)
@pytest.mark.filterwarnings("ignore:The network's parameters")
def test_loaded_estimator_gives_the_same_results(data, tmp_path):
    model = ParetoVAE(np.int64(2), hidden=(8,), n_steps=20, random_state=3).fit(data)
    model.save(tmp_path / "model")
    loaded = ParetoVAE.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert np.allclose(loaded.score_samples(data), model.score_samples(data), rtol=1e-12)
    assert np.array_equal(loaded.transform(data), model.transform(data))
    assert (loaded.sample(9) != model.sample(9)).sum().sum() == 0
    assert (loaded.rules_, loaded.left_out_) == (model.rules_, model.left_out_)


@pytest.mark.parametrize(
    ("kind", "version"),
    [*product(["dense", "sparse"], range(1, FORMAT_VERSION + 1)), ("vae", 4)],
)
def test_released_formats_load_with_the_same_results(kind, version):
    stem = ROOT / f"tests/saved/format{version}/estimator_{kind}"
    model, expected = (
        ParetoVAE.load(stem.with_suffix(".model")),
        json.loads(stem.with_suffix(".json").read_text()),
    )
    rows = pd.DataFrame(expected["rows"], columns=getattr(model, "feature_names_in_", None))
    assert model.transform(rows) == pytest.approx(np.array(expected["codes"]))
    assert model.score_samples(rows) == pytest.approx(expected["scores"], abs=0.01)
    assert model.sample(3).shape == (3, rows.shape[1])
    assert model.method_ == ("copula" if kind == "dense" and version > 1 else "vae")


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_format_1_gives_the_same_samples_and_can_be_saved_again(kind, tmp_path):
    model = ParetoVAE.load(ROOT / f"tests/saved/format1/estimator_{kind}.model")
    model.save(tmp_path / "model")
    expected = json.loads((ROOT / "tests/saved/format1_samples.json").read_text())[kind]
    for estimator in (model, ParetoVAE.load(tmp_path / "model")):
        samples = estimator.sample(5, random_state=0)
        samples = samples.toarray() if kind == "sparse" else samples.to_numpy()
        assert samples == pytest.approx(np.array(expected))


def test_format_1_supports_conditions_and_missing_values():
    model = ParetoVAE.load(ROOT / "tests/saved/format1/estimator_dense.model")
    samples = model.sample(40_000, random_state=0)
    large = samples[samples["loss"] > 3000]
    conditional = model.sample(3000, random_state=0, given={"loss": (3000, None)})
    assert stats.ks_2samp(large["expense"], conditional["expense"]).statistic < 0.05
    assert np.isfinite(model.score_samples(large[:5].assign(loss=np.nan))).all()


def test_mixed_table_keeps_its_dtypes(caplog):
    data = make_policies(600)
    model = ParetoVAE(random_state=0).fit(data)
    assert list(model.left_out_) == ["policy"]
    assert "'policy' is left out" in caplog.text
    samples = model.sample(5000)
    assert samples.dtypes.equals(data.dtypes.drop("policy"))
    assert samples.notna().all(axis=None)
    for name in ("region", "size", "fraud"):
        frequencies = [
            frame[name].value_counts(normalize=True).to_dict() for frame in (samples, data)
        ]
        assert frequencies[0] == pytest.approx(frequencies[1], abs=0.03)
    medians = [frame.groupby("region")["loss"].median().to_dict() for frame in (samples, data)]
    assert medians[0] == pytest.approx(medians[1], rel=0.1)

    reconstructed = model.inverse_transform(model.transform(data))
    assert reconstructed[["region", "size", "fraud", "claims"]].equals(
        data[["region", "size", "fraud", "claims"]]
    )
    assert model.score(samples) > model.score(samples.assign(region="east")) + 90

    incomplete = data.mask(np.random.default_rng(0).random(data.shape) < 0.2).set_index(
        data.index + 5
    )
    imputed = model.impute(incomplete)
    assert imputed.drop(columns="policy").notna().all(axis=None)
    assert imputed.mask(incomplete.isna()).equals(incomplete)


@pytest.mark.parametrize(
    ("name", "column", "is_excluded"),
    [
        ("row", np.arange(200), True),
        ("CASENUM", np.arange(200) * 37, True),
        ("x", [f"note {i}" for i in range(200)], True),
        ("x", pd.date_range("2020", periods=200), True),
        ("x", np.full(200, np.nan), True),
        ("paid", np.sort(np.random.default_rng(0).lognormal(12, 1, 200).round()), False),
        ("claim_num", np.arange(200) % 4, False),
        ("x", [f"zone {i % 40}" for i in range(200)], True),
        ("x", [f"zone {i % 20}" for i in range(200)], False),
    ],
)
def test_only_ids_dates_and_rare_labels_are_excluded(name, column, is_excluded):
    table = pd.DataFrame({name: column, "loss": np.random.default_rng(1).pareto(2, 200)})
    assert (name in ParetoVAE().fit(table).left_out_) == is_excluded


def test_bounds_and_categorical_constrain_samples():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"fraction": rng.beta(2, 5, 200), "zone": rng.integers(60, size=200) * 7})
    model = ParetoVAE(bounds={"fraction": (None, 0.9)}, categorical=["zone"], random_state=0)
    samples = model.fit(table).sample(50_000)
    assert table["fraction"].max() < samples["fraction"].max() <= 0.9
    assert set(samples["zone"]) == set(table["zone"])
    assert set(
        model.set_params(bounds=None, categorical=[1]).fit(table.values).sample(999)[:, 1]
    ) <= set(table["zone"])


def test_integer_column_names_are_kept_and_checked(tmp_path):
    table = generate_claims(100).set_axis([2021, 2020, 7], axis=1)
    ParetoVAE().fit(table).save(tmp_path / "model")
    model = ParetoVAE.load(tmp_path / "model")
    assert list(model.sample(2)) == [2021, 2020, 7]
    with pytest.raises(InputError, match=r"must have the columns \[2021, 2020, 7\]"):
        model.score_samples(table[[2020, 2021, 7]])


@pytest.mark.parametrize("decimals", [2, 12])
def test_ranking_of_rows_with_zeros_is_scale_invariant(decimals):
    rng = np.random.default_rng(0)
    table = (rng.lognormal(5, 1, (500, 3)) * (rng.random((500, 3)) < 0.5)).round(decimals)
    table[:, 2] *= table[:, 1] > 0
    scores = [
        ParetoVAE(random_state=0).fit(table * unit).score_samples(table * unit)
        for unit in (1, 1e-3 / 1.37)
    ]
    assert stats.spearmanr(*scores).statistic > 0.99


def test_unseeded_estimator_samples_differently_after_each_load(tmp_path):
    ParetoVAE().fit(generate_claims(50)).save(tmp_path / "model")
    first, second = (ParetoVAE.load(tmp_path / "model").sample(5) for _ in range(2))
    assert not first.equals(second)


@pytest.mark.filterwarnings("ignore:The network's parameters")
def test_seeded_fit_is_deterministic_in_threads_under_no_grad():
    def fit_and_encode(_):
        with torch.no_grad():
            model = ParetoVAE(2, n_steps=30, random_state=0).fit(generate_claims(60))
        return np.c_[model.transform(generate_claims(5)), model.sample(5)]

    expected = fit_and_encode(0)
    with ThreadPoolExecutor(3) as threads:
        assert all(
            np.array_equal(actual, expected) for actual in threads.map(fit_and_encode, range(3))
        )


def test_sparse_values_keep_their_correlation():
    rng = np.random.default_rng(0)
    sizes = rng.lognormal(0, 1, (2000, 2)).repeat(2, 1) * [1, 3, 5, 7]
    table = pd.DataFrame(sizes * (rng.random(sizes.shape) < 0.5), columns=list("abcd"))
    model = ParetoVAE(n_steps=20, random_state=0).fit(table.astype(pd.SparseDtype(float, 0)))
    correlation = pd.DataFrame(model.sample(5000).toarray()).replace(0, np.nan).corr("spearman")
    assert correlation.to_numpy() == pytest.approx(np.kron(np.eye(2), np.ones((2, 2))), abs=0.08)
    with pytest.raises(InputError, match="the limit is"):
        model.sample(10**9)
    with pytest.raises(InputError, match="got a sparse fit"):
        model.sample(given={0: 1})


@pytest.mark.parametrize(
    "parameter",
    [
        {"method": "VAE"},
        {"method": None},
        {"hidden": 64},
        {"hidden": (64, 0)},
        {"n_components": 2.5},
        {"n_steps": 0},
        {"nu": 1},
        {"noise": "low"},
        {"device": "abacus"},
        {"random_state": -1},
        {"bounds": (0, 1)},
        {"categorical": "zone"},
    ],
    ids=str,
)
def test_invalid_parameter_is_rejected_by_name(parameter):
    (name,) = parameter
    with pytest.raises(InputError, match=f"The '{name}' parameter of ParetoVAE must be"):
        ParetoVAE(**parameter).fit(generate_claims(50))


def test_invalid_table_is_rejected_with_the_cause(model):
    data = generate_claims(50)
    with pytest.raises(InputError, match="inf in row 7, column 'expense'"):
        ParetoVAE().fit(data.assign(expense=data["expense"].mask(data.index == 7, np.inf)))
    with pytest.raises(InputError, match=r"column 'loss'.* outside its bounds"):
        ParetoVAE(bounds={"loss": (0, 1)}).fit(data)
    with pytest.raises(InputError, match="categorical names 'zone', which is not a column"):
        ParetoVAE(categorical=["zone"]).fit(data)
    with pytest.raises(InputError, match="no column to model"):
        ParetoVAE().fit(pd.DataFrame({"id": range(50)}))
    with pytest.raises(InputError, match="'loss' must be numeric"):
        model.score_samples(data.assign(loss="large"))
    with pytest.raises(InputError, match="the limit is 50,000,000"):
        ParetoVAE().fit(np.broadcast_to(1.0, (10**9, 2)))


def test_file_without_a_valid_estimator_is_rejected(model, tmp_path):
    with pytest.raises(InputError, match="contains no estimator"):
        ParetoVAE.load(ROOT / "tests/saved/format1/dense.safetensors")
    model.save(tmp_path / "model")
    tensors, header = read_tensors(tmp_path / "model")
    header["estimator"]["law"]["part"] = "Path"
    write_tensors(tmp_path / "model", tensors, header)
    with pytest.raises(InputError, match="contains an invalid estimator"):
        ParetoVAE.load(tmp_path / "model")
