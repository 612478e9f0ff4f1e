"""The tables of means, and the listing of every seed."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from paretovae.replication.report.layout import Cell, Layout
from paretovae.replication.report.metrics import METRICS
from paretovae.replication.report.tables import write_runs, write_table

PAPER_VALUES = "dataset,model,metric,value,sd\nd,b,swd,0.7,0.01\n"
DIVERGED = {"diverged": "the loss is nan"}


@pytest.fixture
def render_table(tmp_path, get_table_paths):
    """A function that runs `write_table`, and returns the frame, the Markdown and the LaTeX."""

    def run_step(*blocks, **overrides):
        paths = get_table_paths("scores")
        arguments = {"kind": "table", "changes": {}, "missing": ""}
        arguments["metrics"] = [METRICS["swd"], METRICS["p_tail"]]
        arguments |= {"paper_values": PAPER_VALUES, "with_paper": True, **overrides}
        write_table(tmp_path, blocks=list(blocks), table=paths, **arguments)
        return pd.read_csv(paths[0]), paths[1].read_text("utf-8"), paths[2].read_text("utf-8")

    return run_step


@pytest.fixture
def block(write_block):
    records = {
        "b": [{"swd": swd, "p_tail": p} for swd, p in [(1, 0.01), (2, 0.02), (3, 0.9)]],
        "<a>_$1|&": [{"swd": 5, "p_tail": p} for p in (0.06, 0.06, 0)],
    }
    controls = [
        {"model": "control", "label": "C", "swd": 0, "p_tail": 1},
        {"model": "unscored", "label": "U", "hill": 2},
    ]
    return write_block(records, controls=controls)


def test_csv_has_mean_sample_sd_and_paper_value(block, render_table):
    frame, _, _ = render_table(block)
    assert frame["model"].tolist() == ["b", "<a>_$1|&", "control"]
    assert frame.loc[0, ["swd", "swd_sd", "swd_paper", "seeds"]].tolist() == [2, 1, 0.7, 3]
    assert frame["swd_paper"].isna().tolist() == [False, True, True]
    assert frame.loc[0, "folder"] == "runs/d/bundle/b"


def test_markdown_marks_tests_by_median_and_bolds_best_model(block, render_table):
    _, markdown, _ = render_table(block, missing="X is missing.", changes={"steps": 5, "seeds": 3})
    lines = markdown.splitlines()
    assert lines[2:6] == [
        "| B | ours | **2.000 ± 1.000** | 0.310 ± 0.511 ✗ |",
        "|  | paper | 0.700 ± 0.010 |  |",
        r"| \<A\>\_\$1\|\& | ours | 5.000 ± 0.000 | 0.040 ± 0.035 ✓ |",
        "| C | control | 0.000 | 1.000 ✓ |",
    ]
    assert lines[-1].startswith(
        "X is missing. Mean ± sd over 3 seeds, with the tiny recipe and steps 5."
    )
    assert "D: synthetic data." in lines[-1]


def test_latex_is_ascii_and_escapes_labels(block, render_table):
    _, _, latex = render_table(block)
    assert latex.isascii()
    assert r"$<$A$>$\_\$1$|$\& & ours & 5.000 $\pm$ 0.000" in latex


@given(st.text("ab1 \\`*_[]()<>|$&~#!;", min_size=1).filter(str.strip))
def test_markdown_cell_parses_as_its_literal_text(text):
    markdown = Layout(["heading"], [[[Cell(text)]]], caption="").to_markdown()
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown)
    _, cell = (token for token in tokens if token.type == "inline")
    assert {child.type for child in cell.children} == {"text"}
    assert "".join(child.content for child in cell.children) == " ".join(text.split())


def test_csv_escapes_spreadsheet_formulas(write_block, render_table):
    frame, _, _ = render_table(write_block({"b": [{"swd": 1}]}, label="=1+1"))
    assert frame["label"].tolist() == ["'=1+1"]


def test_study_table_has_settings_and_no_paper_values(write_block, render_table):
    block = write_block({"b": [{"swd": 1, "weight": 0.25}]}, varied={"nu": 3}, tuned=True)
    frame, _, _ = render_table(block, with_paper=False)
    assert frame.loc[0, ["label", "nu", "weight"]].tolist() == ["B, weight 0.25", 3, 0.25]
    assert "swd_paper" not in frame


@pytest.mark.parametrize(
    ("kind", "datasets", "expected"),
    [("table", "d", False), ("table", "de", True), ("images", "d", True)],
)
def test_dataset_column_is_for_images_or_several_datasets(
    write_block, render_table, kind, datasets, expected
):
    blocks = [write_block({"b": [{"swd": 1}]}, dataset) for dataset in datasets]
    frame, _, _ = render_table(*blocks, kind=kind)
    assert ("dataset" in frame) == expected


@pytest.mark.parametrize(("seeds", "count"), [([{"swd": 1}, DIVERGED], 1), ([DIVERGED] * 2, 2)])
def test_diverged_seed_gives_nan_mean_and_is_counted(write_block, render_table, seeds, count):
    frame, markdown, _ = render_table(write_block({"b": seeds}))
    assert frame["swd"].isna().all()
    assert f"B diverged in {count} of 2 seeds." in markdown


def test_runs_lists_each_selected_seed_under_its_dataset_name(tmp_path, write_block):
    block = write_block({"b": [{"swd": 1, "weight": 9}, DIVERGED]})
    protocol = write_block({"b": [{"swd": 3}, {"swd": 4}]}, "d+log")._replace(seeds=[1])
    path = tmp_path / "runs.csv"
    write_runs(tmp_path, {"main": {"d": block}, "protocols/p1": {"d": protocol}}, ["swd"], path)
    assert path.read_text().splitlines() == [
        "table,dataset,model,run,seed,metric,value",
        "main,d,b,b,0,swd,1",
        "main,d,b,b,1,diverged,1",
        "protocols/p1,d,b,b,1,swd,4",
    ]


def test_runs_without_tables_is_header_only(tmp_path):
    write_runs(tmp_path, {}, ["swd"], path := tmp_path / "runs.csv")
    assert path.read_text() == "table,dataset,model,run,seed,metric,value\n"
