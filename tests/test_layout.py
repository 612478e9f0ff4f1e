"""The imports point one way, and the contributors' page names every package."""

import re
from graphlib import TopologicalSorter

from examples import ROOT

from paretovae.replication.execution.digest import (
    PACKAGE,
    find_dependencies,
    find_imports,
    get_module_file,
)

MODULES = sorted(PACKAGE.rglob("*.py"))


def test_there_is_no_import_cycle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = {
        path: set(map(get_module_file, find_imports(path.read_text("utf-8")))) - {path}
        for path in MODULES
    }
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_the_library_never_imports_the_replication():
    replication = PACKAGE / "replication"
    library = [path for path in MODULES if replication not in path.parents]
    assert not [path for path in find_dependencies(library) if replication in path.parents]


def test_the_mathematics_imports_nothing_above_it():
    names = {
        "bottleneck",
        "distributions",
        "divergence",
        "losses",
        "registry",
        "regularisers",
        "settings",
    }
    dependencies = find_dependencies(PACKAGE / f"{name}.py" for name in names)
    assert {path.stem for path in dependencies} == {*names, "arrays", "errors"}


def test_the_contributors_page_names_every_package():
    page = (ROOT / "docs/contributing.md").read_text("utf-8")
    packages = {path.parent.name for path in PACKAGE.glob("*/**/__init__.py")}
    assert packages <= set(re.findall(r"(\w+)/", page))
