"""A digest of the code that a module can run, so that only edits to it invalidate results."""

import ast
import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import paretovae

PACKAGE = Path(paretovae.__file__).parent


@cache
def hash_modules(*names: str) -> str:
    """Hash these modules and all that they import from the package.

    The digest changes with the syntax, and not with comments, docstrings, spacing or file names.
    """
    files = find_dependencies(map(get_module_file, names))
    sources = sorted(normalize_source(file.read_text("utf-8")) for file in files)
    return hashlib.sha256("\0".join(sources).encode()).hexdigest()[:16]


def get_module_file(name: str) -> Path:
    path = _resolve_module(name)
    if not path.is_file():
        raise ModuleNotFoundError(f"there is no module {name}: {path} does not exist")
    return path


def find_dependencies(files: Iterable[Path]) -> set[Path]:
    """These files, and those of the package that they import, directly or not."""
    visited, pending = set(), list(files)
    while pending:
        if (path := pending.pop()) not in visited:
            visited.add(path)
            pending += map(get_module_file, find_imports(path.read_text("utf-8")))
    return visited


@cache
def find_imports(source: str) -> list[str]:
    """The modules of the package that `source` imports, also inside functions."""
    names = []
    for node in _parse_statements(source):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            # In `from a import b`, b may be a module or only a name in a.
            names += [f"{node.module}", *(f"{node.module}.{alias.name}" for alias in node.names)]
    prefix = f"{PACKAGE.name}."
    return [name for name in names if name.startswith(prefix) and _resolve_module(name).is_file()]


@cache
def _parse_statements(source: str) -> list[ast.AST]:
    """The module and all its statements. Expressions contain neither imports nor docstrings."""
    nodes: list[ast.AST] = [ast.parse(source)]
    for node in nodes:
        nodes += [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)]
    return nodes


@cache
def normalize_source(source: str) -> str:
    nodes = _parse_statements(source)
    for node in nodes:
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
    return ast.unparse(nodes[0])


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _resolve_module(name: str) -> Path:
    path = PACKAGE.parent.joinpath(*name.split("."))
    package = path / "__init__.py"
    return package if package.is_file() else path.with_suffix(".py")
