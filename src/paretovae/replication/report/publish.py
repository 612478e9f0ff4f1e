"""The published results: a directory for each part, and an index page.

A part is `all`, `studies` or `robustness`. Its directory is replaced as a whole and depends on no
other part, so the parts can be published separately and from different commits.
"""

import gzip
import html
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from paretovae._support.files import stage_directory, write_text
from paretovae.replication.execution.locks import create_lock
from paretovae.replication.report.excerpts import update_excerpts
from paretovae.replication.report.layout import escape_markdown, read_csv
from paretovae.replication.report.pages import read_provenance
from paretovae.replication.report.specs import PartSpec, SectionSpec
from paretovae.replication.report.tables import write_runs
from paretovae.replication.report.verdicts import summarise_verdicts, write_claims

PAGE = "README.md"
PART_TITLES = {
    "all": "The poster's tables and figures",
    "studies": "Studies, tuned models and other seeds",
    "robustness": "The claims under other protocols",
}
PROVENANCE_HEADING = "## Provenance"
INDEX_HEADER = """# Results

`snakemake publish` generates this directory; do not edit it. The [method](../method.md) explains
each column and [verdict](../method.md#verdicts), and the [findings](../findings.md) summarise them.
The paper's values for images are second-hand, from a public summary of it."""
MISMATCH_NOTICE = (
    "**The published `studies` have other results for the default protocol than `all`.** Compare"
    " their numbers and verdicts only with each other."
)


def publish_results(
    results: Path,
    parts: list[PartSpec],
    claims_table: str,
    claims: dict[str, list[str]],
    paper_values: str,
    metrics: list[str],
    directory: Path,
    readme: Path,
) -> None:
    """Replace the subdirectory of each of `parts`, and regenerate the index page and `readme`."""
    with create_lock(f"publish {directory.absolute()}"):  # the parts' jobs may run concurrently
        for part in parts:
            with tempfile.TemporaryDirectory() as temporary:
                # The runs and the claims in `results` combine all parts, so they are recomputed.
                tables = Path(temporary)
                for name in part.outline.listings:
                    if name == "runs":
                        write_runs(results, part.run_tables, metrics, tables / "runs.csv")
                    else:
                        shutil.copy(results / f"tables/{name}.csv", tables)
                for name in part.outline.tables:
                    paths = [tables / f"{name}.{suffix}" for suffix in ("csv", "md", "tex")]
                    if name == claims_table and (blocks := part.default_blocks):
                        rechecks = [None] * len(blocks)
                        write_claims(results, blocks, rechecks, claims, paper_values, "", paths)
                    else:
                        for path in paths:
                            shutil.copy(results / "tables" / path.name, path)
                provenance = _format_provenance(results, part)
                write_part(part, tables, results / "figures", provenance, directory / part.name)
        write_text(directory / PAGE, render_index(directory, claims_table))
        write_text(readme, render_readme(readme.read_text("utf-8"), directory, claims_table))


def write_part(
    part: PartSpec, tables: Path, figures: Path, provenance: str, output_directory: Path
) -> None:
    """Write each table as CSV, each figure as PNG, and a page that displays them all."""
    outline = part.outline
    links = ", ".join(f"[{name}.csv]({name}.csv.gz)" for name in outline.listings)
    paragraphs = [
        f"# {PART_TITLES[part.name]}",
        f"`snakemake publish_{part.name}` generates this part of the [results](../{PAGE})."
        f" To [check any mean or interval](../../method.md#check-a-verdict), take {links}.",
    ]
    if part.omissions:
        paragraphs.append(escape_markdown(f"Left out: {', '.join(part.omissions)}."))
    for section in outline.sections:
        paragraphs += _render_section(section, tables)
    paragraphs += [PROVENANCE_HEADING, provenance]

    with stage_directory(output_directory) as temporary:
        for name in outline.tables:
            shutil.copyfile(tables / f"{name}.csv", temporary / f"{name}.csv")
        for name in outline.figures:
            shutil.copyfile(figures / f"{name}.png", temporary / f"{name}.png")
        for name in outline.listings:
            compressed = gzip.compress((tables / f"{name}.csv").read_bytes(), mtime=0)
            (temporary / f"{name}.csv.gz").write_bytes(compressed)
        write_text(temporary / PAGE, _join_paragraphs(paragraphs))


def render_index(directory: Path, claims_table: str) -> str:
    """Return the index page of the parts that are published in `directory`."""
    links = [
        f"- [{title}]({name}/{PAGE}): `{name}`"
        for name, title in PART_TITLES.items()
        if (directory / name).exists()
    ]
    paragraphs = [INDEX_HEADER, "\n".join(links), _summarise_provenance(directory, claims_table)]
    is_consistent = not _has_mismatch(directory, claims_table)
    # The studies' table adds to that of `all`, provided that both judge the same runs.
    for name in ("studies", "all") if is_consistent else ("all",):
        if (path := directory / name / f"{claims_table}.csv").exists():
            source = f"From [`{name}`]({name}/{PAGE}#verdicts), which has each effect's size."
            paragraphs += ["## Verdicts", source, summarise_verdicts(path)]
            break
    return _join_paragraphs(paragraphs)


def render_readme(readme: str, directory: Path, claims_table: str) -> str:
    """Return the text `readme` with its excerpts of the results in `directory` regenerated."""
    provenance = _summarise_provenance(directory, claims_table)
    return update_excerpts(readme, directory / "all", provenance)


def _summarise_provenance(directory: Path, claims_table: str) -> str:
    """Return a Markdown list of each part's provenance, which its page ends with."""
    names_by_provenance = defaultdict(list)
    for name in PART_TITLES:
        provenance = "not published."
        if (page := directory / name / PAGE).exists():
            provenance = page.read_text("utf-8").rpartition(PROVENANCE_HEADING)[2].strip()
        names_by_provenance[provenance].append(f"`{name}`")
    summary = "".join(
        f"- {', '.join(names)}: {text}\n" for text, names in names_by_provenance.items()
    )
    return f"{summary}\n{MISMATCH_NOTICE}\n" if _has_mismatch(directory, claims_table) else summary


def _has_mismatch(directory: Path, claims_table: str) -> bool:
    """Whether `all` and `studies` both have claims, and differ under the default protocol."""
    paths = [directory / name / f"{claims_table}.csv" for name in ("all", "studies")]
    if not all(path.exists() for path in paths):
        return False
    columns = ["claim", "ours", "verdict", "without_ae", "recipe"]
    first, second = (
        set(frame.loc[~frame["tuned"], columns].itertuples(index=False))
        for frame in map(read_csv, paths)
    )
    return first != second


def _format_provenance(results: Path, part: PartSpec) -> str:
    runs = read_provenance(results, part.outline)
    hashes = {re.sub(r"(?<=^\w{7})\w{33}", "", run["commit"] or "unknown") for run in runs}
    commits = ", ".join(f"`{commit}`" for commit in sorted(hashes))
    devices = escape_markdown(", ".join(sorted({run["device"] for run in runs})))
    return f"{len(runs):,} runs, trained on {devices} at commit {commits}."


def _render_section(section: SectionSpec, tables: Path) -> Iterator[str]:
    """Yield the Markdown paragraphs of `section`."""

    def render_table(name: str) -> str:
        return f"{(tables / f'{name}.md').read_text('utf-8').strip()} [CSV]({name}.csv)"

    yield f"{'#' * section.level} {escape_markdown(section.heading)}"
    if section.text:
        yield escape_markdown(section.text)
    if section.verdicts:
        yield summarise_verdicts(tables / f"{section.verdicts}.csv")
    for name, caption in section.figures:
        yield f"![{name}]({name}.png)"
        yield f"*{escape_markdown(caption)}*"
    yield from map(render_table, section.tables)
    for title, name in section.collapsed:
        yield f"<details><summary>{html.escape(' '.join(title.split()), quote=False)}</summary>"
        yield render_table(name)
        yield "</details>"


def _join_paragraphs(paragraphs: list[str]) -> str:
    return "\n\n".join(map(str.strip, paragraphs)) + "\n"
