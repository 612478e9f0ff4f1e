"""docs/poster.md agrees with the workflow, and the report has its order."""

import re
from collections import defaultdict

from examples import ROOT
from project import Project

from paretovae.replication.config.bundles import Bundles
from paretovae.replication.config.catalogue import Catalogue
from paretovae.replication.config.loader import DEFAULT_FILES, load_config
from paretovae.replication.config.outline import build_outline
from paretovae.replication.config.selection import Selection

ITEMS = re.findall(
    r"`snakemake (results/(\w+)s/(\w+)\.\w+)` \| (?:\[\w+\]\(\.\./notebooks/(\w+)\.py\) )?\|",
    (ROOT / "docs/poster.md").read_text("utf-8"),
)


def test_each_command_runs_the_job_of_its_item(tmp_path):
    assert len(ITEMS) == 10
    jobs = Project(tmp_path / "project", demo=False).list_jobs(" ".join(item[0] for item in ITEMS))
    assert {f"{rule}/{name}" for _, rule, name, _ in ITEMS} <= jobs


def test_notebooks_and_order_are_those_of_the_report(tmp_path):
    texts = [(ROOT / path).read_text("utf-8") for path in DEFAULT_FILES]
    catalogue = Catalogue(load_config(texts, {"results": str(tmp_path)}))
    for _, rule, name, notebook in ITEMS:
        assert notebook == (catalogue.figures[name].notebook if rule == "figure" else "")

    outline = build_outline(Selection(catalogue, ["studies"]), Bundles(catalogue), defaultdict(str))
    shown = [
        name
        for section in outline.sections
        for name in (*dict(section.figures), *section.tables, section.verdicts)
    ]
    names = [name for _, _, name, _ in ITEMS if name != "denoising_celeba"] + ["claims"]
    assert [name for name in shown if name in names] == names
