"""Generate the config's JSON schema and the tables of docs/configuration.md: `make docs`."""

import json
import re
from collections.abc import Iterator

import yaml
from api import ROOT, join_lines, load_package

from paretovae.replication.config import fields, schema

PAGE = ROOT / "docs/configuration.md"
SCHEMA_FILE = ROOT / "workflow/schemas/config.schema.yaml"
MARKER = re.compile(r"(<!-- config: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def render_schema() -> str:
    header = "# `make docs` generates this from paretovae.replication.config.schema, for editors.\n"
    document = schema.Config.model_json_schema()
    return header + yaml.safe_dump(document, allow_unicode=True, default_flow_style=None, width=100)


def render_page() -> str:
    def render_table(match: re.Match[str]) -> str:
        rows = list_settings() if match[2] == "RunSettings" else list_keys(match[2])
        return match[1] + "".join(f"| {' | '.join(row)} |\n" for row in rows) + match[3]

    return MARKER.sub(render_table, PAGE.read_text("utf-8"))


def list_keys(class_name: str) -> Iterator[tuple[str, ...]]:
    yield from [("key", "meaning"), ("---", "---")]
    module = "schema" if hasattr(schema, class_name) else "study_schema"
    entry = load_package()[f"replication.config.{module}.{class_name}"]
    for name, member in entry.all_members.items():
        if member.is_attribute and member.docstring and "property" not in member.labels:
            yield f"`{name}`", join_lines(member.docstring.value)


def list_settings() -> Iterator[tuple[str, ...]]:
    yield from [("setting", "default", "meaning"), ("---", "---", "---")]
    descriptions = {
        attribute.name: attribute.description
        for settings_class in fields.SETTINGS_CLASSES
        for section in load_package()[f"settings.{settings_class.__name__}"].docstring.parsed
        if section.kind.value == "attributes"
        for attribute in section.value
    } | {
        "epochs": "the number of passes over the training split. If set, it replaces `steps`.",
        "seeds": "one run for each.",
    }
    for name in fields.SETTING_TYPES:
        has_default = name in fields.SETTING_DEFAULTS
        default = json.dumps(fields.SETTING_DEFAULTS[name]).strip('"') if has_default else ""
        yield f"`{name}`", default, join_lines(descriptions[name])


if __name__ == "__main__":
    SCHEMA_FILE.write_text(render_schema(), "utf-8")
    PAGE.write_text(render_page(), "utf-8")
