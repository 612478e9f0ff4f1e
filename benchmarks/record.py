"""Storage of benchmark results in docs/measured, and their insertion into the docs.

A page marks a table with `<!-- measured: NAME -->` and `<!-- end -->`.
"""

import json
import os
import platform
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
TABLE_PATTERN = re.compile(r"(<!-- measured: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def record_table(name: str, rows: Sequence[Mapping[str, str]], *details: str) -> None:
    """Print a table, whose rows map each heading to a cell's text, and write it to the docs."""
    measured = {"machine": ", ".join([*details, _describe_machine()]), "rows": list(rows)}
    text = json.dumps(measured, indent=1, ensure_ascii=False) + "\n"
    (DOCS / "measured" / f"{name}.json").write_text(text, "utf-8")
    print(format_table(name), flush=True)
    for page in DOCS.glob("*.md"):
        before = page.read_text("utf-8")
        if (after := fill_tables(before)) != before:
            page.write_text(after, "utf-8")


def fill_tables(page: str) -> str:
    return TABLE_PATTERN.sub(lambda match: match[1] + format_table(match[2]) + match[3], page)


def format_table(name: str) -> str:
    path = DOCS / "measured" / f"{name}.json"
    if not path.exists():
        return "This has not been measured.\n"
    measured = json.loads(path.read_bytes())
    headings = list(dict.fromkeys(heading for row in measured["rows"] for heading in row))
    cells = [[row.get(heading, "") for heading in headings] for row in measured["rows"]]
    lines = [f"| {' | '.join(line)} |" for line in (headings, ["---"] * len(headings), *cells)]
    return "\n".join([*lines, "", f"<sub>Measured on {measured['machine']}.</sub>", ""])


def _describe_machine() -> str:
    cpu_info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else []
    processor = names[0] if names else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, Python {platform.python_version()}"
