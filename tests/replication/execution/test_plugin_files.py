"""Which edits change a plug-in's digest, and what a job does with its plug-in files."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from examples import create_small_model
from plugin_files import isolate_plugins, use_plugin_directory, write_files  # noqa: F401

from paretovae._support.files import read_json
from paretovae.checkpoint import save_model
from paretovae.errors import PluginError
from paretovae.replication.execution.plugins import PluginSpec, write_listing

FILES = {
    "lab/mine.py": '''"""My models."""
import math
from functools import cache, partial

import helpers
from blocks.residual import Block as Residual
from paretovae import register_metric, register_network, register_regulariser

FACTOR = 1.5
LEVEL = math.sqrt(0.81)
OPTIONS = {}
OPTIONS["depth"] = 3


@cache
def rescale(z):
    return FACTOR * z


@register_regulariser("penalty")
def compute_penalty(z, q, prior):
    return rescale(z) + helpers.shift(q.scale)


@register_network("net")
def build_net(input_shape, latent_size):
    import lazy

    return Residual(OPTIONS), lazy.build_decoder()


def compute_quantile(power, data, reconstruction):
    return LEVEL**power


for power in (1, 2):
    register_metric(f"q_{power}", higher_is_better=False)(partial(compute_quantile, power))

if __name__ == "__main__":
    print("main")
''',
    "lab/helpers.py": "def shift(x):\n    return x + 10\n\ndef unused():\n    return 11\n",
    "lab/lazy.py": "def build_decoder():\n    return 20\n",
    "lab/blocks/__init__.py": "",
    "lab/blocks/residual.py": "from .base import *\n\nclass Block(Base):\n    width = 30\n",
    "lab/blocks/base.py": "class Base:\n    height = 40\n",
}
METRICS = {"q_1", "q_2"}
HEADER = "from paretovae import register_metric\n"
METRIC = '@register_metric("mine", higher_is_better=True)\ndef score(x, y):\n    return {}\n'


def list_specs(*files):
    with isolate_plugins():
        write_listing("listing.json", *files)
    specs = (PluginSpec(*entry["spec"]) for entry in read_json(Path("listing.json"))["plugins"])
    return {spec.name: spec for spec in specs}


def find_changed_plugins(files, old, new):
    assert sum(text.count(old) for text in files.values()) == 1
    write_files(files)
    before = list_specs("lab/mine.py")
    write_files({name: text.replace(old, new) for name, text in files.items()})
    after = list_specs("lab/mine.py")
    return {name for name in before if before[name] != after[name]}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("rescale(z) +", "rescale(z) -", {"penalty"}),
        ("1.5", "2.5", {"penalty"}),
        ("x + 10", "x + 12", {"penalty"}),
        ('"penalty")', '"penalty", heavy_tailed=True)', {"penalty"}),
        ("return 20", "return 21", {"net"}),
        ("width = 30", "width = 31", {"net"}),
        ("height = 40", "height = 41", {"net"}),
        ("0.81", "0.64", METRICS),
        ("**power", "*power", METRICS),
        ('"] = 3', '"] = 4', {"penalty", "net", *METRICS}),
        ("OPTIONS = {}", "OPTIONS = {}; helpers.shift = abs", {"penalty", "net", *METRICS}),
        ("return 11", "return 12", set()),
        ('print("main")', "print(FACTOR)", set()),
        ('"""My models."""', "# a comment\n\n", set()),
        ("import cache, partial", "import cache, partial, reduce\nimport json", set()),
        ("@cache", f"def scale(): pass\n{METRIC.format('scale()')}\n@cache", set()),
    ],
)
def test_an_edit_changes_the_digests_of_the_plugins_that_it_can_affect(old, new, expected):
    assert find_changed_plugins(FILES, old, new) == expected


@pytest.mark.parametrize(
    ("definitions", "expression"),
    [
        ("def f_a(): return 77", "globals()['f_' + 'a']()"),
        ("import sys\ndef f_a(): return 77", "getattr(sys.modules[__name__], 'f_a')()"),
        ("TABLE = []\n@TABLE.append\ndef f(): return 77", "TABLE[0]()"),
        ("X = 1\nX += 77", "X"),
        ("def set_x():\n    global X\n    X = 77\nresult = set_x()", "X"),
        ("class A: pass\nclass B(A): x = 77", "A.__subclasses__()[0].x"),
        ("try:\n    from math import absent\nexcept ImportError:\n    absent = 77", "absent"),
        ("def f(x=77): return x\ng = lambda: [f() for _ in 'a']", "g()"),
    ],
)
def test_indirect_references_are_followed(definitions, expression):
    files = {"lab/mine.py": f"{HEADER}{definitions}\n{METRIC.format(expression)}"}
    assert find_changed_plugins(files, "77", "78") == {"mine"}


def test_a_file_in_a_package_can_register_through_a_relative_import():
    files = {"lab/__init__.py": "", "lab/mine.py": "from . import scores"}
    files["lab/scores.py"] = HEADER + METRIC.format(77)
    assert find_changed_plugins(files, "77", "78") == {"mine"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.py": "x = 1\n1 / 0"}, r"a\.py cannot be imported: .*a\.py:2: ZeroDivisionError"),
        ({"a.py": "def"}, r"a\.py cannot be imported: .*SyntaxError"),
        ({"a.py": "raise SystemExit"}, r"a\.py cannot be imported"),
        ({"json.py": ""}, r"json\.py.*Rename it"),
        ({"a/mine.py": "", "b/mine.py": ""}, r"b/mine\.py.*Rename it"),
        (dict.fromkeys(["a.py", "b.py"], HEADER + METRIC.format(1)), "'mine' is registered twice"),
    ],
)
def test_a_file_that_cannot_be_imported_is_named(files, message):
    write_files(files)
    with pytest.raises(PluginError, match=message):
        list_specs(*files)


def test_two_helper_modules_of_one_name_are_rejected():
    files = {"a/first.py": "import layers", "b/second.py": "import layers"}
    write_files(files | {"a/layers.py": "", "b/layers.py": ""})
    with pytest.raises(PluginError, match=r"requires .*b/layers\.py.*is .*a/layers\.py"):
        list_specs(*files)


def run_job(spec):
    """In a new process, since an audit hook cannot be removed."""
    script = f"""
from paretovae.registry import METRICS
from paretovae.replication.execution.plugins import Path, PluginSpec, load_plugins
with load_plugins([{spec!r}]) as list_inputs:
    METRICS["mine"](0, 0)
    Path("other.txt").read_text()
print(*sorted(path.name for path in list_inputs()))
"""
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-c", script]
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


def test_a_job_records_the_files_that_its_plugin_reads():
    expression = "open('b.txt').read(), open('log.txt', 'a'), importlib.import_module('c')"
    source = f"import importlib\nopen('a.txt').read()\n{HEADER}{METRIC.format(expression)}"
    write_files({"lab/mine.py": source, "lab/c.py": "", "a.txt": "", "b.txt": "", "other.txt": ""})
    result = run_job(list_specs("lab/mine.py")["mine"])
    assert result.stdout.split() == ["a.txt", "b.txt", "c.py"], result.stderr


def test_a_job_rejects_a_plugin_that_was_edited_after_planning():
    write_files({"mine.py": HEADER + METRIC.format(1)})
    spec = list_specs("mine.py")["mine"]
    write_files({"mine.py": HEADER + METRIC.format(2)})
    assert "the metric 'mine' was edited after the workflow started" in run_job(spec).stderr


def test_a_job_records_saved_models_and_files_behind_a_link(tmp_path_factory):
    Path("data").symlink_to(tmp_path_factory.mktemp("elsewhere"))
    save_model(create_small_model(), "reference.safetensors")
    expression = "open('data/a.txt').read(), load_model('reference.safetensors')"
    source = f"from paretovae.checkpoint import load_model\n{HEADER}{METRIC.format(expression)}"
    write_files({"mine.py": source, "data/a.txt": "", "other.txt": ""})
    result = run_job(list_specs("mine.py")["mine"])
    assert result.stdout.split() == ["a.txt", "reference.safetensors"], result.stderr
