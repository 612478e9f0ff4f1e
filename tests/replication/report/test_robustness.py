"""The robustness tables, on synthetic scores with known verdicts.

The paper's SWD is 0.1 for ParetoVAE, 0.2 for the VAE and 0.4 for the AE. The choice `scale`
multiplies all three scores, and `penalty` multiplies only ParetoVAE's.
"""

from itertools import product

import pandas as pd
import pytest

from paretovae.replication.report.claims import FAILS, UNDECIDED
from paretovae.replication.report.metrics import METRICS, Metric
from paretovae.replication.report.robustness import _find_deciding_level, write_protocols
from paretovae.replication.report.specs import DesignSpec, ProtocolSpec

PAPER_SWD = {"pareto": 0.1, "vae": 0.2, "ae": 0.4}
PAPER_VALUES = "dataset,model,metric,value,sd\n" + "".join(
    f"d,{model},swd,{value},0\n" for model, value in PAPER_SWD.items()
)
CHOICES = [("scale", ["2", "1"]), ("penalty", ["1", "3", "8"])]
COLUMNS = [METRICS["swd"], METRICS["r2"], Metric("own", "own", "high")]  # the last is a plug-in
SEED_FACTORS = [1.0, 1.01, 0.99, 1e6]  # the protocols select only the first three seeds


@pytest.fixture
def compute_table(tmp_path, write_block, get_table_paths):
    """A function that runs `write_protocols`, and returns one of its CSV files."""

    def build_protocol(scale, penalty, is_repeat=False, diverges=False):
        name, records = f"s{scale}p{penalty}", {}
        for model, value in PAPER_SWD.items():
            mean = value * int(scale) * (int(penalty) if model == "pareto" else 1)
            r2 = 0.01 if (model, scale) == ("pareto", "1") else 0.1
            records[model] = [
                {"swd": mean * factor, "r2": r2, "own": mean / 1000} for factor in SEED_FACTORS
            ]
        if diverges:
            records["vae"][0] = {"diverged": "nan"}
        block = write_block(records, f"d+{scale}", f"{name}{is_repeat}")._replace(seeds=[0, 1, 2])
        return ProtocolSpec(name, [("scale", scale), ("penalty", penalty)], is_repeat, block)

    def run_step(name, diverging=None):
        protocols = [
            build_protocol(*levels, diverges=levels == diverging)
            for levels in product(*dict(CHOICES).values())
        ]
        protocols.append(build_protocol("1", "3", is_repeat=True))
        design = DesignSpec("d", "D", ["best_swd"], COLUMNS, CHOICES, protocols)
        write_protocols(
            tmp_path,
            [design],
            PAPER_VALUES,
            missing="",
            scores_csv=tmp_path / "tables/scores.csv",
            verdicts_csv=tmp_path / "tables/verdicts.csv",
            **{
                key: get_table_paths(key) for key in ("fractions", "choices", "findings", "closest")
            },
        )
        return pd.read_csv(tmp_path / f"tables/{name}.csv")

    return run_step


def test_fractions_exclude_repeats_and_name_deciding_choice(compute_table):
    (row,) = compute_table("fractions").to_dict("records")
    values = [row[key] for key in ("protocols", "holds", "fails", "undecided", "best_mean")]
    assert values == pytest.approx([6, 1 / 3, 2 / 3, 0, 1 / 3], abs=1e-5)
    assert row["best_with"] == "penalty = 1"


def test_lead_is_over_deciding_baseline(compute_table):
    verdict = compute_table("verdicts").query("protocol == 's2p8' and with_ae").iloc[0]
    assert verdict["against"] == "vae"
    assert verdict[["lead", "larger"]].tolist() == pytest.approx([0.4 - 1.6, 1.6])


def test_distance_to_paper_depends_only_on_baselines(compute_table):
    scores = compute_table("scores").query("not repeat")
    scores = scores.set_index(["scale", "penalty", "model"]).sort_index()
    assert scores.loc[1, "distance"].tolist() == pytest.approx([0] * 9, abs=1e-9)
    assert scores.loc[2, "distance"].tolist() == pytest.approx([0.693147] * 9)
    agreements = scores.xs((2, "pareto"), level=("scale", "model"))["agreement"]
    assert agreements.tolist() == pytest.approx([1, 2 / 3, 1 / 3], abs=1e-5)


def test_main_effect_recovers_factor_of_each_choice(compute_table):
    effects = compute_table("choices").set_index(["choice", "to"])
    columns = ["pareto", "vae", "lead", "holds_from", "holds_to"]
    assert effects.loc[("scale", 1), columns[:3]].tolist() == pytest.approx([0.5, 0.5, 1])
    assert effects.loc[("penalty", 8), columns].tolist() == pytest.approx([8, 1, 1 / 8, 1, 0])


def test_findings_report_closest_protocols_and_rank_agreement(compute_table):
    first, second, _, ranking = compute_table("findings")["answer"]
    assert "s1p1 has scale = 1" in first
    assert "not repeated" in first
    assert "1.00 with new seeds" in second
    assert "SWD 0.300 (paper 0.100), rank 2 of 3, does not hold" in second
    assert ranking.startswith("D: yes.")
    assert "first in every score in 2 of 6 protocols, and 2 have the paper's whole" in ranking


def test_closest_table_has_repeated_protocols(compute_table):
    rows = compute_table("closest")[["protocol", "model", "dataset", "repeat"]]
    assert rows.to_numpy().tolist() == [["s1p3", model, "d", True] for model in PAPER_SWD]


def test_closest_table_has_plugin_metric(compute_table, tmp_path):
    compute_table("closest")
    assert "**0.000400 ± 0.000000**" in (tmp_path / "tables/closest.md").read_text("utf-8")


def test_chance_level_follows_the_number_of_models(compute_table, tmp_path):
    compute_table("fractions")
    caption = (tmp_path / "tables/fractions.md").read_text("utf-8")
    assert "in a third of them, or half without the AE" in caption


def test_diverged_run_is_counted_and_makes_protocol_undecided(compute_table, tmp_path):
    (row,) = compute_table("fractions", diverging=("2", "1")).to_dict("records")
    assert [row["holds"], row["undecided"]] == pytest.approx([1 / 6, 1 / 6], abs=1e-5)
    assert "1 of 54 runs diverged" in (tmp_path / "tables/fractions.md").read_text("utf-8")


def test_collapsed_paretovae_is_flagged_in_every_table(compute_table, tmp_path):
    verdicts = compute_table("verdicts")
    assert verdicts["flagged"].tolist() == (verdicts["scale"] == 1).tolist()
    markdown = (tmp_path / "tables/fractions.md").read_text("utf-8")
    assert "below 0.02 in 3, and in 1 of the 2 in which a claim holds" in markdown
    answers = pd.read_csv(tmp_path / "tables/findings.csv")["answer"]
    assert "next to nothing, with a test R² below 0.02" in answers[0]


def test_no_deciding_level_if_claim_never_holds():
    verdicts = pd.DataFrame({"verdict": [FAILS, UNDECIDED], "nu": ["3", "9"]})
    assert _find_deciding_level(verdicts, ["nu"]) == ""
