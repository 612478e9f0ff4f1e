"""Importing the user's plug-in files: for a job, and in a subprocess that lists their content."""

import logging
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from paretovae._support.files import remove_path, write_json
from paretovae.errors import ParetoVAEError, PluginError
from paretovae.registry import REGISTRIES, Plugin
from paretovae.replication.execution.plugin_digest import (
    find_user_modules,
    hash_plugin,
    is_user_file,
)

CACHE_DIRECTORY = Path(".snakemake/plugins")
log = logging.getLogger(__name__)


class PluginSpec(NamedTuple):
    """A plug-in, the entry of `plugins` that registers it, and the digest of its `code`."""

    kind: str
    name: str
    file: str
    code: str


def write_listing(output: str, *files: str) -> None:
    """Import `files`, and write their plug-ins and source files to `output`, as JSON."""
    plugins: dict[tuple[str, str], dict[str, Any]] = {}
    sources: set[Path] = set()
    for file in files:
        module = import_file(file)
        sources.update(find_user_modules(module).values())
        for registry in REGISTRIES.values():
            for name, plugin in registry.plugins.items():
                if name not in registry.builtin_names and (plugin.kind, name) not in plugins:
                    code, modules = _hash_code(plugin, module)
                    sources.update(modules)
                    spec = PluginSpec(plugin.kind, name, file, code)
                    plugins[plugin.kind, name] = {"spec": spec, "options": plugin.options}
    write_json(Path(output), {"plugins": [*plugins.values()], "sources": [*map(str, sources)]})


def import_file(file: str) -> str:
    """Import `file` with its directory first on the path, as for a script. Return its module."""
    path = Path(file).resolve()
    root = next(parent for parent in path.parents if not (parent / "__init__.py").exists())
    module = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    sys.path.insert(0, str(root))
    _require_unshadowed(module, root, file)
    # Python validates bytecode by size and whole seconds, so it can miss a quick edit.
    previous, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        import_module(module)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        locations = [f"{f.filename}:{f.lineno}: " for f in frames if is_user_file(Path(f.filename))]
        message = f"{''.join(locations[-1:])}{type(error).__name__}: {error}"
        raise PluginError(f"the plug-in file {file} cannot be imported: {message}") from error
    finally:
        sys.dont_write_bytecode = previous
    for name in find_user_modules(module):
        _require_unshadowed(name, root, file)
    return module


@contextmanager
def load_plugins(specs: Sequence[PluginSpec]) -> Iterator[Callable[[], set[Path]]]:
    """Import a job's plug-ins, and yield a function that lists the files they have read so far.

    Those are the files that their digests do not cover: data, and modules that `importlib` loads.
    """
    if not specs:
        yield set
        return
    previous_modules = set(sys.modules)
    sources: set[Path] = set()
    roots = {Path.cwd(), *(Path(spec.file).resolve().parent for spec in specs)}
    opened_files = _record_opened_files()
    for spec in specs:
        module = import_file(spec.file)
        plugin = REGISTRIES[spec.kind].plugins.get(spec.name)
        code, modules = _hash_code(plugin, module) if plugin else (None, [])
        if code != spec.code:  # its results would be recorded as those of the planned code
            remove_path(CACHE_DIRECTORY)
            raise PluginError(
                f"the {spec.kind} {spec.name!r} was edited after the workflow started. Run it again"
            )
        sources.update(modules)

    def list_inputs() -> set[Path]:
        inputs = set()
        for name in sys.modules.keys() - previous_modules:
            if module_file := getattr(sys.modules[name], "__dict__", {}).get("__file__"):
                opened_files.setdefault(Path(module_file), {Path(module_file)})
        for path, callers in list(opened_files.items()):
            if path.suffix == ".pyc" or not (callers & sources or path in callers):
                continue
            # Hidden directories hold caches and virtual environments.
            is_nearby = any(
                alias.is_relative_to(root) and "/." not in f"/{alias.relative_to(root)}"
                for root in roots
                for alias in (path, path.resolve())
            )
            if is_nearby and is_user_file(path) and path.resolve() not in sources:
                inputs.add(path)
        return inputs

    try:
        yield list_inputs
    except Exception as error:
        if isinstance(error, PluginError) and error.__cause__:
            log.error("the plug-in's traceback:", exc_info=error.__cause__)
        elif not isinstance(error, ParetoVAEError):  # such as an error of the backward pass
            error.add_note(f"The job uses {', '.join(f'the {s.kind} {s.name!r}' for s in specs)}")
        raise


def _record_opened_files() -> dict[Path, set[Path]]:
    """From now on, record each file that is opened read-only, with the files on the call stack."""
    opened_files: dict[Path, set[Path]] = {}

    def record_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            path, _, flags = arguments
            if not flags & (os.O_WRONLY | os.O_RDWR) and not os.fsdecode(path).endswith(".pyc"):
                frames = traceback.walk_stack(sys._getframe())
                absolute_path = os.path.abspath(os.fsdecode(path))  # noqa: PTH100 (keeps links)
                callers = opened_files.setdefault(Path(absolute_path), set())
                callers.update(Path(frame.f_code.co_filename) for frame, _ in frames)

    sys.addaudithook(record_event)
    return opened_files


def _hash_code(plugin: Plugin, module: str) -> tuple[str, list[Path]]:
    """The digest of a plug-in that importing `module` registers, and the source files it covers."""
    assert plugin.site is not None
    files = list(find_user_modules(module, plugin.site.module).values())
    return hash_plugin(files, Path(plugin.site.code.co_filename), plugin.site.line), files


def _require_unshadowed(module: str, root: Path, file: str) -> None:
    name = module.partition(".")[0]
    expected, actual = PathFinder.find_spec(name, [str(root)]), find_spec(name)
    if expected and expected.origin and actual and actual.origin != expected.origin:
        raise PluginError(
            f"the plug-in file {file} requires {expected.origin}, but the module {name} is"
            f" {actual.origin}. Rename it"
        )
