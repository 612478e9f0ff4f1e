"""Merging and validating the config, with errors that name the key."""

from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from typing import Any

import yaml
from pydantic import ValidationError

from paretovae.errors import InputError
from paretovae.replication.config.schema import Config

DEFAULT_FILES = ("config/studies.yaml", "config/robustness.yaml", "config/config.yaml")


def load_config(default_texts: Iterable[str], overlay: Mapping[str, Any]) -> Config:
    """Merge the YAML texts of `DEFAULT_FILES` and then `overlay`, and validate the result."""
    defaults: dict[str, Any] = {}
    for text in default_texts:
        defaults = merge_layers(defaults, yaml.load(text, yaml.CSafeLoader))
    try:
        return Config.model_validate(merge_layers(defaults, overlay))
    except ValidationError as errors:
        error = max(errors.errors(), key=lambda error: len(error["loc"]))
        raise InputError(_format_error(error)) from errors


def merge_layers(base: Mapping[str, Any], overlay: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings are merged recursively, as Snakemake does. Any other value replaces the base's."""
    merged = dict(base)
    for key, value in overlay.items():
        if isinstance(value, Mapping):
            nested = base.get(key)
            merged[key] = merge_layers(nested if isinstance(nested, Mapping) else {}, value)
        else:
            # `--config` leaves values as text. The schema parses all others by their field's type.
            merged[key] = None if value == "null" else value
    return merged


def require_known_names(key: str, names: Iterable[str], valid_names: Collection[str]) -> None:
    for name in names:
        if name not in valid_names:
            hint = (
                _suggest_name(name, valid_names) or f"Valid names: {', '.join(sorted(valid_names))}"
            )
            raise InputError(f"{key} names {name!r}, which does not exist. {hint}")


def _format_error(error: Mapping[str, Any]) -> str:
    path = [str(part) for part in error["loc"]]
    if error["type"] == "extra_forbidden":
        *path, key = path
        schema = Config.model_json_schema()
        entries = [schema, *schema["$defs"].values()]
        valid_names = {name for entry in entries for name in entry.get("properties", {})} - {key}
        message = f"{key!r} was unexpected. {_suggest_name(key, valid_names)}".rstrip()
    else:
        message = error["msg"].removeprefix("Value error, ")
        if not isinstance(error["input"], Mapping):
            message += f", got {error['input']!r}"
    return f"at {'.'.join(path) or 'the top level'}: {message}"


def _suggest_name(name: str, valid_names: Collection[str]) -> str:
    matches = get_close_matches(name, valid_names, n=1)
    return f"Did you mean {matches[0]}?" if matches else ""
