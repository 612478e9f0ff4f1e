"""The table of claims, and its summary."""

import pandas as pd
import pytest

from paretovae.replication.report.verdicts import summarise_verdicts, write_claims

PAPER_VALUES = "dataset,model,metric,value,sd\nd,pareto,swd,0.1,\nd,vae,swd,0.2,\nx,ae,swd,0,\n"


def build_records(**means):
    return {
        model: [{"swd": mean * factor, "weight": 1} for factor in (1, 1.01, 0.99)]
        for model, mean in means.items()
    }


@pytest.fixture
def paths(tmp_path, write_block, get_table_paths):
    """The AE is best by default, but not with other seeds. After tuning it is a control."""
    default = write_block(build_records(pareto=2, vae=3, ae=1))
    recheck = write_block(build_records(pareto=2, vae=3, ae=4), scoring="recheck")
    tuned = write_block(build_records(pareto=2, vae=1.9, ae=1), scoring="tuned", tuned=True)
    tuned.rows[-1] = tuned.rows[-1]._replace(control=True)
    paths, claims = get_table_paths("claims"), {"d": ["best_swd"]}
    write_claims(
        tmp_path, [default, tuned], [recheck, None], claims, PAPER_VALUES, "X is missing.", paths
    )
    return paths


def test_csv_has_verdict_without_ae_and_with_other_seeds(paths):
    default, tuned = pd.read_csv(paths[0]).astype(object).fillna("").to_dict("records")
    expected = {"verdict": "does not hold", "against": "ae", "effect": -1, "changes": True}
    expected |= {"without_ae": "holds", "without_ae_effect": 1, "without_ae_changes": False}
    expected |= {"recheck": "holds", "recheck_against_label": "VAE"}
    expected |= {"paper": "PARETO 0.100, VAE 0.200", "ae_is_control": False}
    assert {key: default[key] for key in expected} == expected
    expected = {"claim": "D, tuned: it has the best SWD", "against": "vae", "as_good": True}
    expected |= {"recheck": "", "changes": False, "ae_is_control": True}
    assert {key: tuned[key] for key in expected} == expected


def test_markdown_shows_changed_verdict_and_notice(paths):
    lines = paths[1].read_text("utf-8").splitlines()
    assert lines[2].startswith(
        "| D: it has the best SWD | **does not hold** | changes: holds | holds |"
    )
    assert lines[-1].startswith("X is missing. The claims about ParetoVAE, with the tiny recipe.")


def test_summary_has_one_row_for_each_claim_and_counts_verdicts(paths):
    _, _, row, _, caption = summarise_verdicts(paths[0]).splitlines()
    assert row.strip("| ").split(" | ") == [
        "D: it has the best SWD",
        "does not hold: AE is ahead; with other seeds, holds",
        "holds",
        "does not hold: VAE is ahead, but within the margin (AE left out)",
    ]
    assert "Without the AE: hold 1, do not hold 0, undecided 0." in caption
    assert caption.endswith("Other seeds checked 2 verdicts, and changed 1.")
