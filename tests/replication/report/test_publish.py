"""Publishing each part of the results on its own, and the README's excerpts."""

import pandas as pd
import pytest

from paretovae._support.files import list_files, write_json, write_text
from paretovae.replication.report.excerpts import update_excerpts
from paretovae.replication.report.publish import MISMATCH_NOTICE, publish_results
from paretovae.replication.report.specs import Outline, PartSpec, SectionSpec
from paretovae.replication.report.verdicts import write_claims

PAPER_VALUES, CLAIMS = "dataset,model,metric,value\n", {"d": ["best_swd"]}
COMMIT = "0123456789" * 4


@pytest.fixture
def publish_part(tmp_path, write_block, get_table_paths):
    """A function that publishes one part to `tmp_path/published`, and returns the index page."""
    write_text(tmp_path / "README.md", "a\n<!-- results: provenance -->\nSTALE<!-- end -->\nb")

    def run_step(name, commit=COMMIT, swd=1):
        block = write_block({"pareto": [{"swd": swd}] * 2, "vae": [{"swd": 2}] * 2})
        blocks = [block, block._replace(rows=[row._replace(tuned=True) for row in block.rows])]
        records = {"pareto": [{"swd": swd, "weight": 1}] * 2, "vae": [{"swd": 2, "weight": 1}] * 2}
        write_block(records)
        paths = get_table_paths("claims")
        write_claims(tmp_path, blocks, [block, None], CLAIMS, PAPER_VALUES, "", paths)
        write_text(tmp_path / "figures/leads.png", "pixels")
        write_json(tmp_path / "runs/d/seed0/provenance.json", {"commit": commit, "device": "CPU"})
        section = SectionSpec(
            "<i>", 2, verdicts="claims", figures=[("leads", "")], collapsed=[("<b>", "claims")]
        )
        outline = Outline([section], listings=["runs"], bundles=["d"])
        default_blocks = [block] if name == "all" else []
        part = PartSpec(name, outline, ["a_b"], {name: {"d": block}}, default_blocks)
        paths = tmp_path / "published", tmp_path / "README.md"
        publish_results(tmp_path, [part], "claims", CLAIMS, PAPER_VALUES, ["swd"], *paths)
        return (tmp_path / "published/README.md").read_text("utf-8")

    return run_step


def test_part_has_each_table_once_and_displays_it(tmp_path, publish_part):
    directory = tmp_path / "published/studies"
    write_text(directory / "stale.csv", "")
    publish_part("studies")
    expected = {"README.md", "claims.csv", "leads.png", "runs.csv.gz"}
    assert {path.name for path in directory.iterdir()} == expected
    assert pd.read_csv(directory / "runs.csv.gz")["value"].tolist() == [1, 1, 2, 2]
    page = (directory / "README.md").read_text("utf-8")
    table = (tmp_path / "tables/claims.md").read_text("utf-8").strip()
    assert f"<summary>&lt;b&gt;</summary>\n\n{table} [CSV](claims.csv)\n\n</details>" in page
    assert {r"Left out: a\_b.", r"## \<i\>", "![leads](leads.png)"} <= set(page.split("\n\n"))


def test_publishing_a_part_keeps_the_others_and_names_each_commit(tmp_path, publish_part):
    def read_studies():
        return {path: path.read_bytes() for path in list_files(tmp_path / "published/studies")}

    publish_part("studies")
    expected = read_studies()
    index = publish_part("all", commit="f" * 40 + "-dirty")
    assert read_studies() == expected
    provenance = (
        "- `all`: 1 runs, trained on CPU at commit `fffffff-dirty`.\n"
        "- `studies`: 1 runs, trained on CPU at commit `0123456`.\n"
        "- `robustness`: not published.\n"
    )
    assert provenance in index
    readme = (tmp_path / "README.md").read_text("utf-8")
    assert readme == f"a\n<!-- results: provenance -->\n{provenance}<!-- end -->\nb"


def test_claims_of_all_have_no_result_of_a_study(tmp_path, publish_part):
    assert "Tuned" not in publish_part("all")
    claims = pd.read_csv(tmp_path / "published/all/claims.csv")
    assert claims["tuned"].tolist() == [False]
    assert claims["recheck"].isna().all()


def test_index_shows_studies_verdicts_only_if_their_default_runs_match(tmp_path, publish_part):
    publish_part("all")
    index = publish_part("studies")
    assert "| Tuned |" in index
    assert MISMATCH_NOTICE not in index

    index = publish_part("all", swd=3)
    assert "| Tuned |" not in index
    assert "does not hold: VAE is ahead" in index
    assert MISMATCH_NOTICE in index
    assert MISMATCH_NOTICE in (tmp_path / "README.md").read_text("utf-8")


TABLE = """dataset,model,label,control,swd,swd_paper,p_tail,p_tail_median,p_tail_paper
d,pareto,<P>,False,0.2,0.1,0.3,0.01,0.2
d,vae,VAE,False,0.1235,,0.3,0.3,
d,fill,Fill,True,0.01,,,,
d,other,Other,True,0.01,,,,
"""


@pytest.mark.parametrize(
    ("marker", "expected"),
    [
        (
            "t metrics=swd,p_tail controls=fill",
            "| Ours (paper) | SWD ↓ | Tail p |\n|---|---|---|\n"
            "| \\<P\\> | 0.200 (0.100) | 0.300 ✗ (0.200 ✓) |\n"
            "| VAE | **0.124** | 0.300 ✓ |\n| Fill | 0.010 |  |\n",
        ),
        (
            "t metrics=swd,psnr datasets=absent:A,d:D",
            "| Ours (paper) | D SWD ↓ |\n|---|---|\n"
            "| \\<P\\> | 0.200 (0.100) |\n| VAE | **0.124** |\n",
        ),
        ("t metrics=swd datasets=absent:A", "This was not run.\n"),
        ("absent metrics=swd", "This was not run.\n"),
    ],
)
def test_excerpt_shows_our_values_beside_the_papers(tmp_path, marker, expected):
    write_text(tmp_path / "t.csv", TABLE)
    page = f"before\n<!-- results: {marker} -->\nSTALE<!-- end -->\nafter"
    assert update_excerpts(page, tmp_path, "") == page.replace("STALE", expected)
