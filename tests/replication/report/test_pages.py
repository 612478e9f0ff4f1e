"""The HTML report."""

import base64

import pytest
from examples import ROOT

from paretovae._support.files import write_json, write_text
from paretovae.replication.report.pages import write_report
from paretovae.replication.report.specs import Outline, SectionSpec
from paretovae.replication.report.verdicts import write_claims

METHOD = "See [usage](usage.md#a), [verdicts](#verdicts), [ICLR](https://iclr.cc/) and <b>tags</b>."


@pytest.fixture
def outline(tmp_path, write_block, get_table_paths):
    block = write_block({"pareto": [{"swd": 1}, {"swd": 1}], "vae": [{"swd": 2}, {"swd": 2}]})
    paper_values, claims = "dataset,model,metric,value\n", {"d": ["best_swd"]}
    write_claims(tmp_path, [block], [None], claims, paper_values, "", get_table_paths("claims"))
    contents = ["study,answer\na,1 < 2\nb,other\n", "| Question |\n|---|\n| Why? |\n", "latex"]
    for path, text in zip(get_table_paths("findings"), contents, strict=True):
        write_text(path, text)
    write_text(tmp_path / "tables/runs.csv", "seed\n0\n")
    write_text(tmp_path / "figures/leads.png", "pixels")
    files = {"edges": {"name": "edges.txt", "bytes": 7, "checksum": "sha256:00"}}
    for run, commit in [("used/seed0", "abc"), ("used/x/seed0", "abc"), ("unused/seed0", "def")]:
        provenance = {"commit": commit, "device": "CPU", "versions": {}, "data": {"files": files}}
        write_json(tmp_path / "runs/d" / run / "provenance.json", provenance)
    section = SectionSpec(
        "<i>Verdicts</i>",
        level=2,
        verdicts="claims",
        tables=["findings"],
        figures=[("leads", "a < b")],
        collapsed=[("Details", "claims")],
    )
    return Outline([section], listings=["runs"], bundles=["d/used"])


@pytest.fixture
def render_report(tmp_path, outline):
    def run_step(**overrides):
        template = (ROOT / "workflow/report/page.html").read_text("utf-8")
        arguments = {"skipped": [], "missing": "", "generated": False, "recipe": "tiny"}
        arguments |= {"has_studies": True, "has_robustness": True, **overrides}
        path = tmp_path / "report.html"
        write_report(tmp_path, outline, template, {"method": METHOD}, report=path, **arguments)
        return path.read_text("utf-8")

    return run_step


def test_report_embeds_tables_figures_and_provenance(render_report):
    html = render_report()
    assert "<h2>&lt;i&gt;Verdicts&lt;/i&gt;</h2>" in html
    assert "<th>Claim about ParetoVAE</th>" in html
    assert "<td>Why?</td>" in html
    assert '<summary>Details</summary>\n<div class="table" id="claims">' in html
    assert f'src="data:image/png;base64,{base64.b64encode(b"pixels").decode()}"' in html
    assert "2 runs of the tiny recipe, on CPU,\n  at commit <code>abc</code>" in html
    assert html.count("edges.txt") == 1


def test_report_embeds_method_with_external_links_only(render_report):
    assumptions = render_report().partition("<h2>Assumptions</h2>")[2]
    assert assumptions.count("<details>") == 1
    expected = 'See usage, verdicts, <a href="https://iclr.cc/">ICLR</a> and &lt;b&gt;tags'
    assert expected in assumptions


@pytest.mark.parametrize(
    ("overrides", "notice"),
    [
        ({"has_studies": False}, "The studies were not run"),
        ({"has_robustness": False}, "Only one protocol was run"),
        ({"generated": True}, "This is the demo"),
        ({"missing": "<X> is missing."}, "&lt;X&gt; is missing."),
        ({"skipped": ["A", "B"]}, "Skipped: A, B."),
    ],
)
def test_each_argument_adds_only_its_own_notice(render_report, overrides, notice):
    html = render_report(**overrides)
    assert notice in html
    assert html.count('class="notice"') == 1
