"""What the workflow determines before its first job: usable GPUs, SLURM's polling, conda."""

import hashlib
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from paretovae._support.files import write_text
from paretovae.errors import ParetoVAEError

GPU_PROBE = (
    "import torch; from paretovae.devices import get_device_error;"
    "print(get_device_error(torch.device('cuda')) or '')"
)
# The plugin's polling interval grows to 180 s, and it waits forever for a job that is not listed.
MIN_JOB_AGE_SECONDS = 200


def probe_gpus(gpus: Sequence[str]) -> dict[str, str]:
    """The error message of each GPU that torch cannot use.

    Each GPU is probed in a subprocess with a job's environment, which releases its memory on exit.
    """

    def probe_gpu(gpu: str) -> str:
        command = [sys.executable, "-P", "-c", GPU_PROBE]
        env = {**os.environ, "CUDA_VISIBLE_DEVICES": gpu}
        result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        if result.returncode:
            last_line = result.stderr.strip().rpartition("\n")[2]
            return f"the probe exited with status {result.returncode}. {last_line}".strip()
        return result.stdout.strip()

    with ThreadPoolExecutor() as pool:
        errors = zip(gpus, pool.map(probe_gpu, gpus), strict=True)
        return {gpu: error for gpu, error in errors if error}


def choose_status_command(requested: str) -> str:
    """Return `requested` if it lists every finished job on this cluster, and else the other one.

    The plugin defaults to `sacct` wherever that is installed, although it works only with
    accounting. `squeue` lists a finished job only for MinJobAge seconds.
    """
    config = subprocess.check_output(["scontrol", "show", "config"], text=True)
    values = dict(re.findall(r"^(\w+) *= (\S+)", config, re.MULTILINE))
    is_reliable = {
        "sacct": "slurmdbd" in values["AccountingStorageType"],
        "squeue": int(values["MinJobAge"]) >= MIN_JOB_AGE_SECONDS,
    }
    for command in (requested, *is_reliable):
        if is_reliable[command]:
            return command
    raise ParetoVAEError(
        f"this cluster has no accounting and MinJobAge={values['MinJobAge']}, so Snakemake would"
        f" not detect finished jobs. It requires accounting or MinJobAge>={MIN_JOB_AGE_SECONDS}."
        " Otherwise run snakemake without the SLURM profile, inside one allocation"
    )


def write_conda_environment(root: Path, directory: Path) -> Path:
    """Write the project's `environment.yml` in a form that works wherever Snakemake copies it.

    Its paths are absolute. Its content changes with constraints.txt: only that makes Snakemake
    build the environment again.
    """
    environment = yaml.safe_load((root / "environment.yml").read_bytes())
    constraints_file = root / "constraints.txt"
    (pip,) = (entry for entry in environment["dependencies"] if isinstance(entry, dict))
    pip["pip"] = [
        shlex.join(["-c", str(constraints_file)]),
        shlex.join(["-e", f"{root}[tensorboard,workflow]"]),
    ]
    digest = hashlib.sha256(constraints_file.read_bytes()).hexdigest()
    content = f"# Pins: {digest}\n{yaml.safe_dump(environment)}"
    path = directory / f"jobs-{hashlib.sha256(content.encode()).hexdigest()[:20]}.yaml"
    if not path.exists():  # the nodes of a cluster find the submitting host's file
        write_text(path, content)
    return path
