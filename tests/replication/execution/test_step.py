"""The rules and their functions agree, and a job's arguments follow the function's signature."""

import inspect
import pkgutil
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from examples import ROOT
from snakemake.iocontainers import Namedlist

from paretovae.replication.execution.step import Step, build_arguments

RULES = re.findall(
    r"^rule (\w+):\n((?:    .*\n)+)",
    "".join(path.read_text() for path in sorted(ROOT.glob("workflow/rules/*.smk"))),
    re.MULTILINE,
)


def create_job():
    return SimpleNamespace(
        input=Namedlist(fromdict={"data": "a.npy", "scores": ["b.json"], "other": "c"}),
        output=Namedlist(fromdict={"table": "out.csv"}),
        log=Namedlist(["job.log"]),
        params=Namedlist(fromdict={"step": Step("module:function", "digest")}),
    )


@pytest.mark.parametrize(("name", "body"), RULES, ids=[name for name, _ in RULES])
def test_a_rule_declares_every_argument_of_its_function(name, body):
    function = re.search(r'step=.*?"(?:paretovae\.replication\.)?([\w.]+:\w+)"', body)[1]
    signature = inspect.signature(pkgutil.resolve_name(f"paretovae.replication.{function}"))
    declared = {
        *re.findall(r"^        (\w+)=", body, re.MULTILINE),
        "code",
        "list_plugin_inputs",
        "inputs",
    }
    assert signature.parameters.keys() <= declared or "**catalogue" in body
    assert name == "publish" or f'check_outputs("{name}"' in body


def test_a_function_gets_only_the_arguments_that_it_declares():
    arguments = build_arguments(create_job(), ["data", "scores", "table", "code"])
    paths = {"data": Path("a.npy"), "scores": [Path("b.json")], "table": Path("out.csv")}
    assert arguments == paths | {"code": "digest"}
    assert build_arguments(create_job(), ["inputs"]).keys() == {"data", "scores", "other"}


def test_param_of_a_type_without_change_detection_raises():
    job = create_job()
    job.params = Namedlist(fromdict={"options": SimpleNamespace(size=1)})
    with pytest.raises(TypeError, match=r"params\.options"):
        build_arguments(job, ["options"])
