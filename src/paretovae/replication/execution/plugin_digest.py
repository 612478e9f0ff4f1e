"""A digest of the code that one plug-in can run, so that its file's other plug-ins can change.

It covers the top-level statement that registers the plug-in, every statement with a possible side
effect, and the definitions that these refer to, in the user's own modules. Names are matched
without resolving their module, which can only include too much.
"""

import ast
import hashlib
import re
import symtable
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import NamedTuple

from paretovae.replication.execution.digest import (
    PACKAGE,
    find_imports,
    hash_modules,
    normalize_source,
)

DECORATORS = {"register_regulariser", "register_network", "register_metric"}
# Code that can reach any definition without naming it, and code that can reach any other module's.
DYNAMIC_NAME = re.compile(
    r"(?<![.\w])(globals|eval|exec)\(|sys\.modules|_subclass(es)?__|metaclass="
)
DYNAMIC_ATTRIBUTE = re.compile(r"\b(getattr|vars)\(|__dict__")
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)


class Statement(NamedTuple):
    """A top-level statement, and the names that it binds, reads, and reads from other modules."""

    file: Path
    node: ast.stmt
    source: str
    bound_names: set[str]
    global_names: set[str]
    attributes: set[str]


def hash_plugin(modules: Iterable[Path], file: Path, line: int) -> str:
    """Hash the plug-in that `file` registers at `line`. `modules` are the user's source files."""
    statements = [statement for module in modules for statement in _read_statements(module)]
    user_names = {
        name
        for statement in statements
        if not isinstance(statement.node, IMPORTS)
        for name in statement.bound_names
    }
    reached = [
        index
        for index, statement in enumerate(statements)
        if (statement.file == file and line in _get_lines(statement.node))
        or _has_side_effect(statement, user_names)
    ]
    unreached = set(range(len(statements))) - set(reached)
    for index in reached:  # the list grows
        used = _find_references(statements[index], statements) & unreached
        unreached -= used
        reached += used
    sources = [statements[index].source for index in sorted(reached)]
    package_code = hash_modules(*(name for source in sources for name in find_imports(source)))
    text = "\0".join([package_code, *filter(None, map(normalize_source, sources))])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def find_user_modules(*names: str) -> dict[str, Path]:
    """These modules, and the user's modules that they import, also inside functions."""
    files, pending = {}, list(names)
    for name in pending:  # the list grows
        if name not in files and (spec := _find_source(name, is_required=name in names)):
            files[name] = Path(spec.origin or "")
            pending += [spec.parent or name, *_list_imports(files[name], spec.parent)]
    return dict(sorted(files.items()))


def is_user_file(path: Path) -> bool:
    """Whether `path` is outside Python's library, the installed packages and this package."""
    is_installed = {"site-packages", "dist-packages"} & {*path.parts}
    roots = (PACKAGE, Path(sysconfig.get_path("stdlib")))
    return path.is_file() and not is_installed and not any(map(path.is_relative_to, roots))


def _find_source(name: str, is_required: bool) -> ModuleSpec | None:
    # Finding a submodule imports its parent, which takes seconds for an installed package. An
    # import can also fail, or name no module; if the plug-in runs it, the job reports that.
    with suppress(Exception):
        root = find_spec(name.partition(".")[0])
        is_namespace = root is not None and root.origin is None
        if is_required or is_namespace or (root and is_user_file(Path(root.origin or ""))):
            spec = find_spec(name)
            path = Path(spec.origin or "") if spec else Path()
            if path.suffix == ".py" and (is_required or is_user_file(path)):
                return spec
    return None


def _list_imports(file: Path, package: str | None) -> Iterator[str]:
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                yield (module := resolve_name("." * node.level + (node.module or ""), package))
                yield from (f"{module}.{alias.name}" for alias in node.names)


def _read_statements(file: Path) -> Iterator[Statement]:
    for node in ast.parse(file.read_bytes()).body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
            parts = node.orelse
        elif isinstance(node, ast.Import):  # one for each name, so that a new one changes no other
            parts = [ast.Import([alias]) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parts = [ast.ImportFrom(node.module, [alias], node.level) for alias in node.names]
        else:
            parts = [node]
        yield from (_analyze_statement(file, part) for part in parts)


def _analyze_statement(file: Path, node: ast.stmt) -> Statement:
    source = ast.unparse(node)
    scopes = [symtable.symtable(source, str(file), "exec")]
    for scope in scopes:  # the list grows
        scopes += scope.get_children()
    symbols = [symbol for scope in scopes for symbol in scope.get_symbols() if symbol.is_global()]
    attributes = {
        child.name if isinstance(child, ast.alias) else child.attr
        for child in ast.walk(node)
        if isinstance(child, ast.Attribute | ast.alias)
    }
    bound_names = {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}
    global_names = {s.get_name() for s in symbols if s.is_referenced()}
    return Statement(file, node, source, bound_names, global_names, attributes)


def _find_references(reader: Statement, statements: list[Statement]) -> set[int]:
    """The indices of the `statements` whose names `reader` may use."""
    if DYNAMIC_NAME.search(reader.source):
        return set(range(len(statements)))
    is_dynamic = DYNAMIC_ATTRIBUTE.search(reader.source)
    return {
        index
        for index, other in enumerate(statements)
        if other.bound_names & reader.global_names
        or (other.file != reader.file and (is_dynamic or other.bound_names & reader.attributes))
    }


def _has_side_effect(statement: Statement, user_names: set[str]) -> bool:
    """Whether importing `statement` can change a plug-in that does not refer to it."""
    node = statement.node
    if isinstance(node, IMPORTS):
        return not statement.bound_names  # `import *`
    if isinstance(node, DEFINITIONS):
        calls = [call for call in node.decorator_list if not _list_names(call) & DECORATORS]
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        parts = (part for target in targets for part in ast.walk(target))
        if any(isinstance(part, ast.Attribute | ast.Subscript) for part in parts):
            return True
        calls = [child.func for child in ast.walk(node) if isinstance(child, ast.Call)]
    else:  # such as a loop, unless it registers other plug-ins
        return not _list_names(node) & DECORATORS
    # A library's function or decorator is taken to be pure, unless it is like `register_kl`.
    names = {name for call in calls for name in _list_names(call)} - DECORATORS
    return any(name in user_names or name.startswith("register") for name in names)


def _list_names(node: ast.AST) -> set[str]:
    return {
        child.id if isinstance(child, ast.Name) else child.attr
        for child in ast.walk(node)
        if isinstance(child, ast.Name | ast.Attribute)
    }


def _get_lines(node: ast.stmt) -> range:
    if isinstance(node, IMPORTS):
        return range(0)
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", [])))
    return range(first, (node.end_lineno or first) + 1)
