"""Write docs/api.md from the docstrings: `make docs`."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from inspect import Parameter, Signature, signature
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/api.md"
HEAD = "# API reference\n\n`make docs` writes this page from the docstrings; do not edit it.\n"
# Each import path, with its public names. None stands for its `__all__`.
PUBLIC = {
    "paretovae": None,
    "paretovae.metrics": None,
    "paretovae.settings": ["Objective", "Architecture", "Schedule"],
    "paretovae.model": ["Autoencoder"],
    "paretovae.batches": ["TableBatches"],
    "paretovae.training": ["Training", "StackTraining", "RoundMetrics"],
    "paretovae.stacks": ["Run"],
    "paretovae.checkpoint": ["save_model", "load_model"],
}


@cache
def load_package() -> griffe.Module:
    return griffe.load("paretovae", search_paths=[ROOT / "src"], docstring_parser="google")


def list_public_names() -> Iterator[tuple[str, object, griffe.Object]]:
    """Each qualified name, its value, and its source."""
    for path, names in PUBLIC.items():
        module = import_module(path)
        for name in names or module.__all__:
            value = getattr(module, name)
            source = load_package()[f"{value.__module__.removeprefix('paretovae.')}.{name}"]
            yield f"{path}.{name}", value, source


def render_page() -> str:
    parts = [HEAD]
    for path, value, source in list_public_names():
        parts += render_entry(f"## {path}", source.name, value, source)
        for name, method in source.members.items():
            # A method without its arguments or result described is for the package's own use.
            if method.is_function and method.docstring and len(method.docstring.parsed) > 1:
                parts += render_entry(
                    f"### {source.name}.{name}", name, getattr(value, name), method
                )
    return "\n".join(parts)


def render_entry(heading: str, name: str, value: object, source: griffe.Object) -> list[str]:
    parameters = [
        each.replace(annotation=Parameter.empty)
        for each in signature(value).parameters.values()
        if each.name != "self"
    ]
    call = f"`{name}{Signature(parameters)}`\n"
    return [f"{heading}\n", call, *map(render_section, source.docstring.parsed)]


def render_section(section: griffe.DocstringSection) -> str:
    kind = section.kind.value
    if kind == "text":
        return f"{section.value}\n"
    if kind == "examples":
        return "".join(f"```pycon\n{text}\n```\n" for _, text in section.value)
    if kind == "returns":
        return f"**Returns.** {join_lines(' '.join(item.description for item in section.value))}\n"
    items = [
        f"- `{getattr(item, 'name', item.annotation)}`: {join_lines(item.description)}\n"
        for item in section.value
    ]
    return f"**{kind.capitalize()}**\n\n{''.join(items)}"


def join_lines(text: str) -> str:
    return re.sub(r"\s+", " ", text)


if __name__ == "__main__":
    PAGE.write_text(render_page(), "utf-8")
