"""Calling the function of a rule, with the job's log, its GPU, and a lock on its outputs."""

import inspect
import logging
import os
import pkgutil
import resource
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from paretovae._support.exits import run_command
from paretovae.replication.execution.integrity import invalidate_outputs, write_manifest
from paretovae.replication.execution.locks import acquire_gpu, create_lock
from paretovae.replication.execution.plugins import load_plugins
from paretovae.replication.runs import TrainOptions

log = logging.getLogger("paretovae")


class Step(NamedTuple):
    """A rule's `function`, as `module:name`, and the digest of the `code` that it can run."""

    function: str
    code: str


def run_job(snakemake: Any) -> int:
    """Run the job of a Snakemake script, and return its exit status."""
    return run_command(lambda: _run_locked_job(snakemake))


def build_arguments(snakemake: Any, parameters: Any) -> dict[str, Any]:
    """The named inputs, outputs, logs and params that a function's `parameters` declare.

    A function with `**inputs` also gets the other named inputs. One with `code` gets the digests
    of the step and of `params.plugins`.
    """
    paths = {
        name: list(map(Path, value)) if isinstance(value, list) else Path(value)
        for files in (snakemake.input, snakemake.output, snakemake.log)
        for name, value in files.items()
    }
    for name, value in snakemake.params.items():
        if not isinstance(
            value, str | int | float | list | tuple | dict | Path | TrainOptions | None
        ):
            raise TypeError(
                f"params.{name} has the type {type(value).__name__}, whose changes Snakemake does"
                " not detect. Use a builtin type or a named tuple"
            )
    plugins = [f"{spec.name}-{spec.code}" for spec in snakemake.params.get("plugins", [])]
    code = "+".join([snakemake.params.step.code, *plugins])
    available = paths | dict(snakemake.params.items()) | {"code": code}
    names = {*parameters, *(snakemake.input.keys() if "inputs" in parameters else ())}
    return {name: value for name, value in available.items() if name in names}


def _run_locked_job(snakemake: Any) -> None:
    log_file, outputs = Path(snakemake.log[0]), list(map(Path, snakemake.output))
    if temporary := snakemake.output.get(
        "temporary_runs"
    ):  # its deletion must not invalidate the job
        outputs.remove(Path(temporary))
    log.addHandler(logging.FileHandler(log_file, "w", encoding="utf-8"))
    has_gpu = bool(snakemake.resources.get("gpu"))
    if not has_gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    # A job can outlive a killed Snakemake. The restarted job blocks on the same log's lock.
    with create_lock(str(log_file.absolute())), acquire_gpu() if has_gpu else nullcontext() as gpu:
        name = snakemake.params.step.function
        log.info("%s runs %s, on %s", snakemake.rule, name, f"GPU {gpu}" if gpu else "the CPU")
        if outputs:
            invalidate_outputs(outputs[0])
        function = pkgutil.resolve_name(name)
        with load_plugins(snakemake.params.get("plugins", [])) as list_plugin_inputs:
            parameters = inspect.signature(function).parameters
            arguments = build_arguments(snakemake, parameters)
            if "list_plugin_inputs" in parameters:
                arguments["list_plugin_inputs"] = list_plugin_inputs
            function(**arguments)
        if outputs:  # a change to any file in the manifest reruns the job
            write_manifest([*outputs, *list_plugin_inputs()])
    usage = resource.getrusage(resource.RUSAGE_SELF)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    log.info("done in %.1f s of CPU time and %.0f MB", usage.ru_utime + usage.ru_stime, megabytes)
