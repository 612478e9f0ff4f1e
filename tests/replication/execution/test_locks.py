import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

import pytest

from paretovae.errors import ParetoVAEError
from paretovae.replication.execution.locks import GPU_SLOTS_VARIABLE, acquire_gpu

LOCK_SCRIPT = """
import os, sys
from paretovae.replication.execution.locks import acquire_gpu
with acquire_gpu():
    print(os.environ["CUDA_VISIBLE_DEVICES"], flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def start_job(tmp_path):
    """Start a job that holds a placeholder GPU until it is killed."""
    with ExitStack() as stack:

        def start_job(**variables):
            env = {**os.environ, "TMPDIR": str(tmp_path), **variables}
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            job = stack.enter_context(
                subprocess.Popen([sys.executable, "-c", LOCK_SCRIPT], env=env, **pipes)
            )
            stack.callback(job.kill)
            return job

        yield start_job


def test_jobs_get_different_devices_and_a_killed_job_releases_its_lock(start_job):
    jobs = [start_job(CUDA_VISIBLE_DEVICES="5,7") for _ in range(2)]
    devices = [job.stdout.readline() for job in jobs]
    assert sorted(devices) == ["5\n", "7\n"]
    with ThreadPoolExecutor() as pool:
        third = pool.submit(start_job(CUDA_VISIBLE_DEVICES="5,7").stdout.readline)
        assert not wait([third], timeout=1).done
        jobs[1].kill()
        assert third.result(timeout=20) == devices[1]


def test_jobs_spread_over_the_devices_before_they_share_one(start_job):
    devices = [start_job(**{GPU_SLOTS_VARIABLE: "5,7,5,7"}).stdout.readline() for _ in range(4)]
    assert devices == ["5\n", "7\n", "5\n", "7\n"]


def test_separate_slurm_allocations_lock_device_0_independently(start_job):
    jobs = [start_job(CUDA_VISIBLE_DEVICES="0", SLURM_JOB_ID=number) for number in "12"]
    assert [job.stdout.readline() for job in jobs] == ["0\n", "0\n"]


def test_acquiring_without_any_gpu_fails(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(ParetoVAEError, match="gpu=0"), acquire_gpu():
        pass
