"""The steps that follow training, on untrained models that are saved in the layout of a bundle."""

import numpy as np
import pytest
import torch
from scipy import stats

from paretovae._support.files import read_json, write_json, write_text
from paretovae.checkpoint import load_model, save_model, write_tensors
from paretovae.errors import DivergedError, ParetoVAEError
from paretovae.model import Autoencoder
from paretovae.replication.evaluate import choose_trial, evaluate_controls, evaluate_runs
from paretovae.replication.illustrate import compute_illustrations
from paretovae.replication.modalities.table.curves import compute_curves
from paretovae.replication.reconstruct import reconstruct_runs, save_examples
from paretovae.replication.runs import (
    DIVERGED_FILE,
    MODEL_FILE,
    PROVENANCE_FILE,
    SNAPSHOTS_FILE,
    VariantRuns,
    View,
)
from paretovae.settings import Architecture, Objective

OPTIONS = {"tail_share": 0.1, "projections": 4, "permutations": 9, "control_seeds": [0, 1]}
AUTOENCODER = VariantRuns("ae", (2, 1, 0), "ae")  # seed 0 has diverged
VAE = VariantRuns("vae", (0,), ".")


@pytest.fixture
def prepared(tmp_path):
    """One-column rows, for which the sliced Wasserstein distance has an exact reference."""
    directory = tmp_path / "prepared"
    write_json(directory / "info.json", {"scaling": "raw", "mean": [0.0], "sd": [1.0]})
    rng = np.random.default_rng(0)
    for split, row_count in (("train", 600), ("validation", 200), ("test", 300)):
        np.save(directory / f"{split}.npy", rng.pareto(3, (row_count, 1)).astype(np.float32))
    return directory


@pytest.fixture
def bundle(tmp_path):
    for variant, regulariser in ((AUTOENCODER, "none"), (VAE, "kl")):
        for seed in variant.seeds:
            directory = tmp_path / "runs" / variant.subdirectory / f"seed{seed}"
            settings = {"regulariser": regulariser, "weight": 0.5}
            write_json(directory / PROVENANCE_FILE, {"settings": {"run": settings}})
            if (variant, seed) == (AUTOENCODER, 0):
                write_text(directory / DIVERGED_FILE, "the loss is nan")
            else:
                architecture = Architecture("dense", shape=[1], hidden=[8], latent=1)
                model = Autoencoder(Objective(2, 2, regulariser), architecture, seed)
                save_model(model, directory / MODEL_FILE)
    return tmp_path / "runs"


def reconstruct_split(run_directory, path):
    with torch.no_grad():
        return load_model(run_directory / MODEL_FILE).reconstruct(torch.tensor(np.load(path)))


@pytest.mark.parametrize("split", ["test", "validation"])
def test_each_run_is_scored_on_the_requested_split(split, prepared, bundle, tmp_path):
    arguments = {
        "prepared": prepared,
        "kind": "table",
        "noise": None,
        "variants": [AUTOENCODER, VAE],
        "view": View(split),
        "metrics": ["swd", "rate"],
        "reconstructions": tmp_path / "reconstructions",
    }
    results = []
    for _ in range(2):
        reconstruct_runs(runs=bundle, **arguments)
        evaluate_runs(options=OPTIONS, scores=tmp_path / "scores.json", **arguments)
        results.append(read_json(tmp_path / "scores.json"))
    assert results[0] == results[1]

    _, autoencoder, diverged, vae = results[0]
    assert diverged == {"model": "ae", "seed": 0, "diverged": "the loss is nan"}
    assert (vae["model"], vae["weight"]) == ("vae", 0.5)
    assert "weight" not in autoencoder
    assert vae["rate"] < autoencoder["rate"] == np.inf
    truth = prepared / f"{split}.npy"
    output = reconstruct_split(bundle / "ae/seed1", truth)
    expected = stats.wasserstein_distance(np.load(truth).ravel(), output.ravel())
    assert autoencoder["swd"] == pytest.approx(expected, rel=1e-4)


def test_each_control_is_scored_for_each_seed(prepared, tmp_path):
    evaluate_controls(prepared, "table", None, ["swd"], OPTIONS, tmp_path / "scores.json")
    rows = {(row["model"], row["seed"]): row for row in read_json(tmp_path / "scores.json")}
    assert set(rows) == {(name, seed) for name in ("real_sample", "test_rows") for seed in (0, 1)}
    assert rows["real_sample", 0]["swd"] != rows["real_sample", 1]["swd"]
    expected = np.quantile(np.load(prepared / "test.npy"), 0.99)
    assert rows["test_rows", 0]["q99"] == pytest.approx(expected)


def test_examples_use_the_lowest_seed_that_did_not_diverge(prepared, bundle, tmp_path):
    path, truth = tmp_path / "examples.npz", prepared / "test.npy"
    views = [View(), View(output="prior")]
    save_examples(prepared, [bundle, bundle], "table", None, [AUTOENCODER, VAE], views, path)
    with np.load(path) as examples:
        assert examples["outputs"].shape == (2, 300, 1)
        assert np.array_equal(examples["truth"], np.load(truth))
        assert np.array_equal(examples["outputs"][0], reconstruct_split(bundle / "ae/seed1", truth))

    diverged = AUTOENCODER._replace(seeds=(0,))
    with pytest.raises(DivergedError, match=r"ae, seed 0.*the loss is nan"):
        save_examples(prepared, [bundle], "table", None, [diverged], [View()], path)


def test_curves_score_each_snapshot_on_the_validation_split(prepared, bundle, tmp_path):
    directories, truth = [bundle / "ae/seed2", bundle / "ae/seed1"], prepared / "validation.npy"
    states = [load_model(directory / MODEL_FILE).state_dict() for directory in directories]
    snapshots = {key: torch.stack([state[key] for state in states]) for key in states[0]}
    write_tensors(directories[1] / SNAPSHOTS_FILE, snapshots, {"epochs": [0.5, 3]})
    variant = AUTOENCODER._replace(seeds=(1,))
    options = OPTIONS | {"tail_share": 1}
    compute_curves(prepared, [bundle], "table", [variant], options, tmp_path / "curves.json")

    points = read_json(tmp_path / "curves.json")
    for point, directory, epoch in zip(points, directories, [0.5, 3], strict=True):
        output = reconstruct_split(directory, truth)
        expected = pytest.approx(stats.wasserstein_distance(np.load(truth).ravel(), output.ravel()))
        assert point == {"model": "ae", "seed": 1, "epoch": epoch, "swd_tail": expected}


TRIALS = [
    (name, {"weight": weight}) for name, weight in zip("abcd", [1, 0.1, 0.01, 0], strict=True)
]


@pytest.fixture
def scores(tmp_path):
    """Two seeds of each trial. "d" would be the best, but one of its seeds has diverged."""
    trials = [("a", 1, 0.5, 0.3), ("b", 0.1, 1.5, 0.2), ("c", 0.01, 1.75, 0.1), ("d", 0, 0, 0)]
    rows = [
        {"model": name, "weight": weight, "rate": rate + offset, "error": error + offset * weight}
        for name, weight, rate, error in trials
        for offset in (-0.5, 0.5)
    ]
    rows[-1] = {"model": "d", "diverged": "the loss is nan"}
    write_json(tmp_path / "scores.json", rows)
    return tmp_path / "scores.json"


@pytest.mark.parametrize(
    ("minimize", "max_rate", "expected"), [(True, 1.5, 0.1), (True, None, 0.01), (False, None, 1)]
)
def test_chosen_weight_has_the_best_mean_within_the_rate_limit(
    minimize, max_rate, expected, scores, tmp_path
):
    choice = tmp_path / "choice.json"
    choose_trial([scores] * 4, TRIALS, "search", "error", minimize, max_rate, choice)
    assert read_json(choice) == {"weight": expected}


@pytest.mark.parametrize("minimize", [True, False])
def test_tie_selects_the_first_trial(minimize, tmp_path):
    files, choice = [tmp_path / "a.json", tmp_path / "b.json"], tmp_path / "choice.json"
    for file in files:
        write_json(file, [{"model": file.stem, "error": 0.5}])
    choose_trial(files, TRIALS[:2], "search", "error", minimize, None, choice)
    assert read_json(choice) == {"weight": 1}


@pytest.mark.parametrize(
    ("trials", "max_rate", "message"),
    [(TRIALS, 0.1, "above 0.1 nats"), (TRIALS[3:], None, r"diverged\.")],
)
def test_choose_trial_raises_if_every_trial_is_excluded(
    trials, max_rate, message, scores, tmp_path
):
    files, choice = [scores] * len(trials), tmp_path / "choice.json"
    with pytest.raises(ParetoVAEError, match=f"every trial in search .*{message}"):
        choose_trial(files, trials, "search", "error", True, max_rate, choice)


def test_illustrations_match_the_closed_forms(tmp_path):
    directory = tmp_path / "illustrations"
    compute_illustrations(0, 3.1, 5000, [1.5], 20_000, [-3, 4], [0.5, 1.5], directory)
    with np.load(directory / "sympareto_ccdf.npz") as ccdf:
        expected = np.stack([stats.lomax(1.5, scale=1.5).sf(ccdf["t"]), stats.expon.sf(ccdf["t"])])
        assert np.allclose(ccdf["closed"], expected)
        assert np.allclose(ccdf["empirical"], expected, atol=0.015)
    with np.load(directory / "sympareto_scatter.npz") as scatter:
        # A bivariate normal has the mass p inside the contour of density (1 − p) / 2π.
        assert np.allclose(
            scatter["levels"][2], np.log(np.array([0.1, 0.5]) / (2 * np.pi)), atol=0.1
        )
    with np.load(directory / "gamma_flat.npz") as geodesics:
        assert geodesics["across_coordinates"][[0, -1], 0] == pytest.approx([-3, 4], abs=0.01)
        assert geodesics["centred_coordinates"][:, 2].max() < 0.01
