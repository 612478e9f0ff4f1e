"""The self-contained HTML report."""

import base64
import re
from pathlib import Path
from typing import Any

from jinja2 import Environment
from markdown_it import MarkdownIt

from paretovae._support.files import read_json, write_text
from paretovae.replication.report.specs import Outline
from paretovae.replication.report.verdicts import summarise_verdicts
from paretovae.replication.runs import PROVENANCE_FILE

DOCS_LINK = re.compile(r"\[([^]]+)\]\((?:#|[^)]*\.md)[^)]*\)")


def write_report(
    results: Path,
    outline: Outline,
    template: str,
    documents: dict[str, str],
    skipped: list[str],
    missing: str,
    generated: bool,
    recipe: str,
    has_studies: bool,
    has_robustness: bool,
    report: Path,
) -> None:
    """Render the Jinja source `template` to an HTML file that embeds its tables and figures.

    Args:
        documents: the Markdown text of the docs pages to embed, by name.
        skipped: descriptions of the data sets, figures and studies that the report omits.
        generated: whether the data is generated, as in the demo.
    """
    tables, figures = results / "tables", results / "figures"
    render_markdown = MarkdownIt("commonmark", {"html": False}).enable("table").render
    environment = Environment(autoescape=True, trim_blocks=True)
    environment.filters |= {
        "render_table": lambda name: render_markdown((tables / f"{name}.md").read_text("utf-8")),
        "render_verdicts": lambda name: render_markdown(summarise_verdicts(tables / f"{name}.csv")),
        "encode_png": lambda name: base64.b64encode(
            (figures / f"{name}.png").read_bytes()
        ).decode(),
        # The report is distributed without the docs, so links into them become plain text.
        "render_document": lambda text: render_markdown(DOCS_LINK.sub(r"\1", text)),
    }
    runs = read_provenance(results, outline)
    files = {file["checksum"]: file for run in runs for file in run["data"]["files"].values()}
    html = environment.from_string(template).render(
        sections=outline.sections,
        documents=documents,
        skipped=skipped,
        missing=missing,
        generated=generated,
        recipe=recipe,
        has_studies=has_studies,
        has_robustness=has_robustness,
        runs=runs,
        files=files.values(),
    )
    write_text(report, html)


def read_provenance(results: Path, outline: Outline) -> list[dict[str, Any]]:
    return [
        read_json(path)
        for bundle in outline.bundles
        for path in sorted((results / "runs" / bundle).rglob(PROVENANCE_FILE))
    ]
