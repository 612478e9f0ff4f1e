import numpy as np
import pytest
import torch
from examples import write_idx
from scipy import sparse, stats
from sklearn.metrics import r2_score

from paretovae._support.files import write_json
from paretovae._support.randomness import use_seed
from paretovae.replication.datasets.generated import generate_pareto_table, generate_power_law_graph
from paretovae.replication.modalities.image import prepare as image_prepare
from paretovae.replication.modalities.image.evaluate import fill_impulses
from paretovae.replication.modalities.loading import load_batches
from paretovae.replication.modalities.splits import load_noisy_images, open_image_writer
from paretovae.replication.modalities.table import evaluate as table_evaluate
from paretovae.replication.modalities.table import prepare as table_prepare
from paretovae.replication.modalities.table.scaling import unscale_rows
from paretovae.replication.modalities.text import evaluate as text_evaluate
from paretovae.replication.runs import Noise, Splits

IMAGE_OPTIONS = {"format": "idx", "size": 32, "validation_every": 10}
TEXT_OPTIONS = {"words": 5, "test_documents": 40, "permutations": 99, "pca_sizes": [3, 20]}


@pytest.mark.parametrize("scaling", ["z_scores", "raw", "log"])
def test_graph_splits_partition_the_nodes_and_use_training_statistics(tmp_path, scaling):
    (edges := tmp_path / "edges").write_bytes(
        generate_power_law_graph(600, np.random.default_rng(0))
    )
    options = {
        "seed": 0,
        "test_share": 0.2,
        "validation_share": 0.1,
        "scaling": scaling,
        "header": None,
        "separator": None,
    }
    info = table_prepare.write_splits({"edges": edges}, options, tmp_path)
    splits = [np.load(tmp_path / f"{name}.npy") for name in ("train", "validation", "test")]
    degrees = unscale_rows(np.concatenate(splits), info).round()
    train = degrees[: len(splits[0])]
    expected = {"z_scores": stats.zscore(train), "raw": train, "log": np.log(1 + train)}
    assert np.allclose(splits[0], expected[scaling], atol=1e-5)
    assert degrees.sum(0).tolist() == [len(np.loadtxt(edges))] * 2
    assert len(splits[2]) == round(0.2 * len(degrees))


def test_image_splits_are_disjoint_and_their_noise_is_deterministic(tmp_path):
    levels = np.arange(1, 51, dtype=np.uint8)[:, None, None].repeat(16, 1).repeat(16, 2)
    files = {
        "train": write_idx(tmp_path / "a.gz", levels[:40]),
        "test": write_idx(tmp_path / "b.gz", levels[40:]),
    }
    info = image_prepare.write_splits(files, IMAGE_OPTIONS, tmp_path)
    assert info["rows"] == {"train": 36, "validation": 4, "test": 10}
    splits = Splits(tmp_path, "images", Noise(0.5, "salt_and_pepper", "clean", seed=0))
    noisy = [load_noisy_images.__wrapped__(splits, "test") for _ in range(2)]
    saved_levels = np.concatenate(
        [np.load(tmp_path / f"{name}.npy")[:, 0, 0, 0] for name in ("train", "validation", "test")]
    )
    assert sorted(saved_levels) == list(range(1, 51))
    assert np.array_equal(*noisy)
    assert (noisy[0] != np.load(tmp_path / "test.npy")).mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("count", [0, 1, 1234])
def test_image_writer_produces_a_valid_npy_file(count, tmp_path):
    images = np.random.default_rng(0).integers(256, size=(count, 2, 3, 1), dtype=np.uint8)
    with open_image_writer(tmp_path / "a.npy", (2, 3, 1)) as write:
        for image in images:
            write(image)
    assert np.array_equal(np.load(tmp_path / "a.npy"), images)


@pytest.fixture
def corpus(tmp_path):
    counts = (
        np.random.default_rng(0).poisson(np.geomspace(0.02, 9, 20), (300, 20)).astype(np.float32)
    )
    sparse.save_npz(tmp_path / "train.npz", sparse.csr_array(counts * 50 + np.arange(20)))
    sparse.save_npz(tmp_path / "test.npz", sparse.csr_array(counts))
    return counts


@pytest.mark.parametrize("factors", [{"readout": np.eye(20)}, {}], ids=["built-in", "plug-in"])
def test_text_scores_of_a_noisy_copy(corpus, tmp_path, factors):
    outputs = corpus + np.random.default_rng(1).uniform(0, 0.9, corpus.shape)
    np.savez(tmp_path / "documents.npz", train_totals=np.arange(20), features=outputs, **factors)
    scores = text_evaluate.score_outputs(
        Splits(tmp_path, "text"),
        "test",
        tmp_path,
        ["r2", "head_p", "tail_p_quadratic"],
        TEXT_OPTIONS,
        0,
    )
    assert scores["r2"] == pytest.approx(r2_score(corpus, outputs, multioutput="variance_weighted"))
    assert scores["r_precision"] == scores["head_jaccard"] == scores["tail_jaccard"] == 1
    assert {name for name in scores if name.startswith(("head_p", "tail_p"))} == {
        "head_p",
        "tail_p_quadratic",
    }


@pytest.mark.parametrize("factor", [1, 1.02, 3])
def test_word_total_p_values_match_scipys_permutation_test(factor, tmp_path):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.geomspace(1, 4, 800), (50, 800)).astype(np.float32)
    for split in ("train", "test"):
        sparse.save_npz(tmp_path / f"{split}.npz", sparse.csr_array(counts))
    true_totals = counts.sum(0)
    totals = rng.permutation(true_totals) * factor  # the words' identities do not matter
    np.savez(tmp_path / "documents.npz", train_totals=totals, features=counts)
    metrics = ["head_p_totals", "tail_p_totals", "tail_p_totals_quadratic"]
    options = TEXT_OPTIONS | {"words": 200, "permutations": 999}
    splits = Splits(tmp_path, "text")
    scores = text_evaluate.score_outputs(splits, "test", tmp_path, metrics, options, 0)

    pooled = np.concatenate([np.sort(true_totals)[:200], np.sort(totals)[:200]]).astype(float)
    squares = np.subtract.outer(pooled, pooled) ** 2
    kernel = np.exp(-squares / (2 * np.median(squares[squares > 1e-6]))) - np.eye(400)

    def compute_mmd(x, y):
        signs = np.zeros(400)
        signs[x], signs[y] = 1, -1
        return signs @ kernel @ signs

    indices = np.arange(400).reshape(2, 200)
    expected = stats.permutation_test(
        indices, compute_mmd, n_resamples=999, alternative="greater", rng=0
    )
    assert scores["tail_p_totals_quadratic"] == pytest.approx(expected.pvalue, abs=0.06)
    # The linear-time test has too little power for a shift of 2%.
    assert (scores["head_p_totals"] < 0.01) == (scores["tail_p_totals"] < 0.01) == (factor == 3)


def test_mean_document_has_full_overlap_and_nonpositive_r2(corpus, tmp_path):
    scores = text_evaluate.score_controls(Splits(tmp_path, "text"), ["r2"], TEXT_OPTIONS, seed=0)[
        "mean_document"
    ]
    assert scores["head_overlap"] == scores["tail_overlap"] == 1
    assert scores["r2"] <= 0


def test_pca_r2_matches_an_svd_projection(corpus, tmp_path):
    train = np.random.default_rng(1).poisson(np.geomspace(0.02, 9, 20), (500, 20)).astype(float)
    sparse.save_npz(tmp_path / "train.npz", sparse.csr_array(train))
    axes = np.linalg.svd(train - train.mean(0))[2][:3]
    outputs = (corpus - train.mean(0)) @ axes.T @ axes + train.mean(0)
    scores = text_evaluate.score_controls(Splits(tmp_path, "text"), ["r2"], TEXT_OPTIONS, seed=0)
    assert list(scores) == [
        "mean_document",
        "pca_3",
    ]  # 20 components of 20 words would not compress
    expected = r2_score(corpus, outputs, multioutput="variance_weighted")
    assert scores["pca_3"]["r2"] == pytest.approx(expected, rel=1e-4)


def test_fill_impulses_replaces_only_black_and_white_pixels():
    gradient = np.add.outer(np.arange(12) * 9, np.arange(12) * 5) + 40
    clean = np.stack([gradient, gradient, np.zeros_like(gradient)], -1)[None].astype(np.uint8)
    noisy = clean.copy()
    noisy[0, 4, 4], noisy[0, 8, 7] = 0, 255
    assert np.array_equal(fill_impulses(noisy), clean)

    white = np.full((1, 12, 12, 1), 255, np.uint8)
    corrupted = white.copy()
    corrupted[0, 5, 5] = 0
    assert np.array_equal(fill_impulses(corrupted), white)


@pytest.mark.parametrize("kind", ["salt_and_pepper", "gaussian"])
def test_noisy_targets_equal_the_inputs_and_have_the_training_noise_level(tmp_path, kind):
    grey = np.full((40, 32, 32), 128, np.uint8)
    files = {role: write_idx(tmp_path / f"{role}.gz", grey) for role in ("train", "test")}
    image_prepare.write_splits(files, IMAGE_OPTIONS, tmp_path)
    inputs, test_images = {}, []
    for targets in ("clean", "noisy"):
        splits = Splits(tmp_path, "images", Noise(0.1, kind, targets, seed=0))
        batches = load_batches(splits, "cpu")
        target = next(batches.in_order(36))
        with use_seed(0):
            inputs[targets] = batches.make_training_pair(target)[0]
        assert torch.equal(inputs[targets], target) == (targets == "noisy")
        test_images.append(load_noisy_images(splits, "test"))
    assert np.array_equal(*test_images)
    std = 0.1 if kind == "gaussian" else 0.5 * 0.1**0.5
    for noisy in (*inputs.values(), test_images[0] / 255):
        assert (float(noisy.mean()), float(noisy.std())) == pytest.approx((0.5, std), rel=0.03)


def test_tail_statistics_of_generated_rows_match_the_pareto_distribution(tmp_path):
    (file := tmp_path / "rows.csv").write_bytes(
        generate_pareto_table(50_000, np.random.default_rng(0))
    )
    rows = np.loadtxt(file, delimiter=",", skiprows=1)
    assert min(stats.kstest(column, stats.pareto(2).cdf).pvalue for column in rows.T) > 0.01

    write_json(tmp_path / "info.json", {"scaling": "z_scores", "mean": [5.0], "sd": [3.0]})
    for split in ("train", "test"):
        np.save(tmp_path / f"{split}.npy", (rows[:, :1] - 5) / 3)
    options = {"tail_share": 0.001, "projections": 2, "permutations": 9}
    scores = table_evaluate.score_controls(Splits(tmp_path, "table"), [], options, seed=0)[
        "real_sample"
    ]
    assert [scores[name] for name in ("hill", "q99", "q999")] == pytest.approx(
        [2, 10, 1000**0.5], rel=0.15
    )
