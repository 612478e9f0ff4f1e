import runpy

import pytest
from examples import ROOT
from hypothesis import given
from hypothesis import strategies as st
from snakemake.cli import get_argument_parser

move_targets_first = runpy.run_path(ROOT / "workflow/hook/paretovae_snakemake_hook.py")[
    "move_targets_first"
]
PARSER = get_argument_parser()
PARTS = [
    "all",
    "results/a.csv",
    "--cores 8",
    "--resources gpu=2",
    "--res a=1 b=2",
    "--config skip=a,b",
    "-n",
    "--",
]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (
            "--cores 8 --resources gpu=2 all --config a=b",
            "all --cores 8 --resources gpu=2 --config a=b",
        ),
        ("--res gpu=2 mem=3 x y", "x y --res gpu=2 mem=3"),
        ("--resources gpu all", "--resources gpu all"),
        ("--resources gpu=2 -- all", "--resources gpu=2 -- all"),
    ],
)
def test_targets_move_to_the_front(typed, meant):
    assert move_targets_first(typed.split()) == meant.split()


@given(st.lists(st.sampled_from(PARTS), max_size=5, unique=True))
def test_a_line_changes_only_if_snakemake_would_take_a_target_for_a_resource(parts):
    words = " ".join(parts).split()
    if move_targets_first(words) != words:
        with pytest.raises(ValueError, match="dictionary update sequence"):
            PARSER.parse_known_args(words)
