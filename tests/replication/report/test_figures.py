"""The notebooks draw what their inputs hold."""

import numpy as np
import pandas as pd
import pytest
from examples import ROOT

from paretovae._support.files import write_json
from paretovae.plots import style

RESULTS = ROOT / "docs/results"


def test_robustness_bars_are_the_published_fractions(run_notebook):
    directory = RESULTS / "robustness"
    figure = run_notebook(
        "robustness",
        verdicts_file=directory / "protocol_verdicts.csv.gz",
        scores_file=directory / "protocols.csv.gz",
        dataset="epinions",
        choices=[["latent", ["2", "1"]]],
    )
    holds, undecided, fails = (
        [bar.get_width() for bar in bars] for bars in figure.axes[3].containers
    )
    total = pd.read_csv(directory / "robustness.csv").set_index("rule").loc["best_tail_swd"]
    expected = [total[f"{name}_without_ae"] for name in ("holds", "undecided", "fails")]
    assert [holds[0], undecided[0], fails[0]] == pytest.approx(expected, abs=1e-5)
    effects = pd.read_csv(directory / "robustness_choices.csv")
    effect = effects.query("metric == 'swd_tail' and choice == 'latent'").squeeze()
    expected = [effect["holds_from_without_ae"], effect["holds_to_without_ae"]]
    assert holds[1:] == pytest.approx(expected, abs=1e-5)


def test_each_lead_has_its_baselines_color(run_notebook):
    path = RESULTS / "all/claims.csv"
    figure = run_notebook("leads", table_file=path)
    claim = pd.read_csv(path).iloc[0]
    points = [line for line in figure.axes[0].lines if len(line.get_xdata()) == 1]
    assert [point.get_xdata()[0] for point in points] == [claim.effect, claim.without_ae_effect]
    assert points[0].get_color() == style.get_model_style(claim.against)["color"]


def test_only_a_constant_output_is_labelled_as_collapsed(tmp_path, run_notebook):
    truth = np.random.default_rng(0).integers(0, 200, (9, 8, 8, 1), dtype=np.uint8)
    outputs = [truth + 25, np.full_like(truth, 255)]
    np.savez(tmp_path / "examples.npz", truth=truth, noisy=truth, outputs=outputs)
    write_json(tmp_path / "info.json", {"note": "official files"})
    figure = run_notebook(
        "denoising",
        prepared=tmp_path,
        examples=tmp_path / "examples.npz",
        models=[["pareto", "A"], ["vae", "B"]],
        shows_psnr=True,
    )
    working, collapsed = (ax.get_ylabel() for ax in figure.axes[2:])
    assert working == f"A\n{20 * np.log10(255 / 25):.1f} dB"
    assert collapsed.endswith("dB\ncollapsed")
    assert not figure.texts
