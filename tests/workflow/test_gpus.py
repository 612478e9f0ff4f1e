"""GPUs, simulated: placeholder device ids that no driver accepts, and a mock `nvidia-smi`."""

import re

import pytest
import torch
from driver import CUDA_12_COMMAND, install_mock_driver
from project import Project

pytestmark = pytest.mark.slow

TRAININGS = "results/runs/graph/pareto results/runs/graph/vae --cores 4"
PLACEHOLDERS = "GPU-first,GPU-second"
ONLY_THE_SECOND_PASSES = """
def get_device_error(device):
    return None if get_visible_gpus() == ["GPU-second"] else "too old"
"""
# Replaces the training step, which then holds its device without loading torch.
MOCK_TRAINING = """
import os, time
def train_bundle(runs, temporary_runs, options):
    print("options:", options.graph_replay, options.tensorboard_directory)
    runs.mkdir()
    temporary_runs.mkdir(parents=True)
    start_time = time.time()
    time.sleep(3)
    (runs / "usage").write_text(f"{os.environ['CUDA_VISIBLE_DEVICES']},{start_time},{time.time()}")
"""
no_real_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="a real GPU 0 would work")


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("gpus") / "project")
    project.run("results/prepared/graph")
    return project


@pytest.fixture
def project(prepared, tmp_path):
    return prepared.copy(tmp_path / "project")


@pytest.fixture
def with_old_driver(project, tmp_path):
    """The project on a machine whose one GPU is known only to nvidia-smi."""
    del project.env["CUDA_VISIBLE_DEVICES"]
    project.env["PATH"] = install_mock_driver(tmp_path)
    return project


def read_logs(project):
    return [path.read_text() for path in project.results.glob("logs/train/graph/*.log")]


def get_acquired_gpus(project):
    return sorted(log.splitlines()[0].split()[-1] for log in read_logs(project))


def list_gpu_jobs(project, line):
    """The jobs of a dry run that request a GPU."""
    output = project.run(f"{line} -n", CUDA_VISIBLE_DEVICES=PLACEHOLDERS)
    requests = re.findall(r"log: results/logs/(\S+)\.log\n(?:    .*\n)*? +resources: (.*)", output)
    return {job for job, resources in requests if "gpu=1" in resources}


def count_concurrent_jobs(output):
    """Training jobs that had started when the first one ended."""
    return output.partition("Finished jobid")[0].count("rule train:")


@pytest.mark.parametrize("limit", ["--resources gpu=2", ""])
def test_jobs_get_different_devices_and_fail_when_they_cannot_use_them(project, limit):
    unchecked = f"{TRAININGS} {limit} --no-hooks"
    project.run(unchecked, succeeds=False, CUDA_VISIBLE_DEVICES=PLACEHOLDERS)
    assert get_acquired_gpus(project) == PLACEHOLDERS.split(",")
    assert all("cannot use it" in log for log in read_logs(project))
    assert not list(project.results.glob("runs/graph/*"))


def test_gpu_2_means_two_devices_that_take_as_many_jobs_as_fit_in_memory(project, tmp_path):
    (project.directory / "src/paretovae/replication/train.py").write_text(MOCK_TRAINING)
    del project.env["CUDA_VISIBLE_DEVICES"]
    memories = ["8192 MiB, Default"] * 3
    project.env["PATH"] = install_mock_driver(tmp_path, capabilities=["8.0"] * 3, memories=memories)
    models = ("pareto", "pareto_exact", "lvae", "t3vae", "vae", "ae")
    targets = " ".join(f"results/runs/graph/{model}" for model in models)
    options = "--cores 8 --resources gpu=2 --set-resources train:gpu=1 --no-hooks"
    options += " --config graph_replay=false tensorboard=true"
    output = project.run(f"{targets} {options}", TMPDIR=str(tmp_path))
    assert count_concurrent_jobs(output) == 4  # the others wait without holding a core

    usages = [path.read_text().split(",") for path in project.results.glob("runs/graph/*/usage")]
    peak_job_counts = {}
    for gpu, time, _ in usages:
        job_count = sum(g == gpu and float(a) <= float(time) < float(b) for g, a, b in usages)
        peak_job_counts[gpu] = max(peak_job_counts.get(gpu, 0), job_count)
    assert peak_job_counts == {"GPU-mock0": 2, "GPU-mock1": 2}

    # The execution options reach the step, and changing them retrains nothing.
    assert "options: False results/logs/tensorboard/graph" in output
    assert project.list_jobs(f"{targets} --config jobs_per_gpu=1") == set()


@pytest.mark.parametrize(("core_count", "table_jobs"), [(8, {"train/graph/vae"}), (9, set())])
def test_tables_take_spare_cores_and_only_images_are_reconstructed_on_a_gpu(
    project, core_count, table_jobs
):
    targets = " ".join(f"results/scores/{name}/vae.json" for name in ("graph", "corpus", "shapes"))
    jobs = list_gpu_jobs(project, f"{targets} --cores {core_count} --config jobs_per_gpu=4")
    assert jobs == {"train/corpus/vae", "train/shapes/vae", "reconstruct/shapes/vae", *table_jobs}


@pytest.mark.parametrize(("limit", "visible"), [("gpu=0", PLACEHOLDERS), ("gpu=1", "")])
def test_with_no_gpu_or_none_allowed_jobs_share_the_cpu_cores(project, limit, visible):
    output = project.run(f"{TRAININGS} --resources {limit}", CUDA_VISIBLE_DEVICES=visible)
    assert count_concurrent_jobs(output) == 2
    assert ["on the CPU" in log for log in read_logs(project)] == [True, True]
    assert "cannot use" not in output


@no_real_gpu
def test_beside_a_gpu_that_torch_cannot_use_all_cores_train_and_the_run_says_why(with_old_driver):
    output = with_old_driver.run(TRAININGS)
    before_any_job = output.partition("rule train:")[0]
    assert "Torch cannot use GPU GPU-mock0" in before_any_job
    assert output.count(CUDA_12_COMMAND) == 1
    assert count_concurrent_jobs(output) == 2
    assert ["on the CPU" in log for log in read_logs(with_old_driver)] == [True, True]

    imports = with_old_driver.run(TRAININGS, PYTHONPROFILEIMPORTTIME="1")
    assert "Nothing to be done" in imports
    assert "paretovae.replication.config" in imports
    assert not re.search(r"\| +torch$|cannot use", imports, re.MULTILINE)


@no_real_gpu
@pytest.mark.parametrize("asking", ["--resources gpu=1", "--set-resources train:gpu=1"])
def test_a_run_that_asked_for_gpus_stops_before_any_job_with_a_hint(with_old_driver, asking):
    output = with_old_driver.run(f"all {asking}", succeeds=False)
    assert CUDA_12_COMMAND in output
    assert "--resources gpu=0" in output
    assert "Traceback" not in output
    assert "Execute" not in output
    assert not read_logs(with_old_driver)


def test_a_gpu_that_cannot_be_used_is_excluded_and_the_other_takes_its_jobs(project):
    project.append_line("src/paretovae/devices.py", ONLY_THE_SECOND_PASSES)
    line = f"{TRAININGS} --resources gpu=2"
    output = project.run(line, succeeds=False, CUDA_VISIBLE_DEVICES=PLACEHOLDERS)
    assert "Torch cannot use GPU GPU-first: too old\nTraining on GPU GPU-second alone" in output
    assert get_acquired_gpus(project) == ["GPU-second"] * 2
