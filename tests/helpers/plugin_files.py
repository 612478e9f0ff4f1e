"""Plug-ins that a test registers or writes to files, and that no other test sees."""

import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from paretovae.registry import REGISTRIES
from paretovae.replication.execution.plugin_digest import is_user_file


@contextmanager
def isolate_plugins():
    """Restore the import path, and forget the plug-ins and the user's modules, on exit."""
    modules, path = set(sys.modules), list(sys.path)
    names = {kind: {*each.options, *each.builtin_names} for kind, each in REGISTRIES.items()}
    try:
        yield
    finally:
        sys.path[:] = path
        sys.path_importer_cache.clear()
        for name in sys.modules.keys() - modules:
            if is_user_file(Path(vars(sys.modules[name]).get("__file__") or "")):
                del sys.modules[name]
        for kind, registry in REGISTRIES.items():
            for name in registry.options.keys() - names[kind]:
                del registry.options[name]
                registry.plugins.pop(name, None)


@pytest.fixture(autouse=True)
def use_plugin_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with isolate_plugins():
        yield


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, "utf-8")
