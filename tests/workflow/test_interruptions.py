"""Kills, stop signals and full disks: the same command finishes the work, to the same bytes."""

import random
import signal
import time

import psutil
import pytest
import torch
from project import Project, wait_for_line
from safetensors.torch import load_file

pytestmark = pytest.mark.slow

TARGETS = "results/tables/graph.csv results/figures/graph_hexbin.png --cores 1 --notemp"
KILLS = {"generate": 1, "prepare": 2, "train": 5, "reconstruct": 2, "evaluate": 2}
KILLS |= {"table": 2, "examples": 1, "figure": 2}
# Appended to the training modules of a copy of the project.
SAVE_EVERY_ROUND = "SAVE_INTERVAL_SECONDS, MAX_SAVE_TIME_FRACTION = 0, 1"
PRINT_EVERY_ROUND = """
original_rounds = StackTraining.run_rounds
def print_rounds(training):
    for loss in original_rounds(training):
        print("reached", training.step, flush=True)
        yield loss
StackTraining.run_rounds = print_rounds
"""
TRAINING = "results/runs/graph/pareto"


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """An uninterrupted run, which also tells how long each rule takes on this machine."""
    project = Project(tmp_path_factory.mktemp("interruptions") / "project")
    project.configure(compare=["pareto"], datasets={"graph": {"settings": {"steps": 700}}})
    project.seconds = {}
    with project.start_snakemake(TARGETS) as process:
        for line in process.stdout:
            if ", on the CPU" in line:
                rule, start = line.split()[0], time.monotonic()
            elif "Finished jobid" in line:
                project.seconds[rule] = time.monotonic() - start
        assert process.wait() == 0
    return project


@pytest.fixture
def project(clean, tmp_path):
    return clean.copy(tmp_path / "project")


def interrupt_training(project, signal_number, save_every_round=True):
    """Edit the training code, which makes the job run again, and signal it in its fourth round."""
    project.append_line("src/paretovae/replication/resume.py", PRINT_EVERY_ROUND)
    if save_every_round:
        project.append_line("src/paretovae/replication/resume.py", SAVE_EVERY_ROUND)
    with project.start_snakemake(TRAINING) as process:
        wait_for_line(process, "reached 150")
        psutil.Process(process.pid).children(recursive=True)[-1].send_signal(signal_number)
        process.communicate(timeout=60)
    assert process.returncode != 0
    assert not (project.directory / TRAINING).exists()


def test_kills_at_random_moments_of_every_rule(clean, project):
    moments, expected = random.Random(0), clean.hash_results()
    for rule, count in KILLS.items():
        for _ in range(count):
            with project.start_snakemake(f"{TARGETS} --forcerun {rule}") as process:
                wait_for_line(process, f"{rule} runs paretovae")
                time.sleep(moments.uniform(0, clean.seconds[rule]))
            assert project.hash_results().items() <= expected.items()
            project.run("--unlock")
    project.run(TARGETS)
    assert project.hash_results() == expected
    assert not [*project.results.rglob(".partial.*"), *project.results.rglob("*.resume")]
    assert project.list_jobs(TARGETS) == set()


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_a_resumed_training_ends_with_the_same_weights(clean, project, signal_number):
    # SIGTERM must save the state by itself, so that job keeps the default interval.
    interrupt_training(project, signal_number, save_every_round=signal_number == signal.SIGKILL)
    output = project.run(TRAINING)
    assert "seed 0 and 1 more: resuming from step" in output
    assert "resuming from step 700" not in output
    for name in ("seed1/model.safetensors", "seed1/snapshots.safetensors"):
        actual, expected = (
            load_file(each.directory / TRAINING / name) for each in (project, clean)
        )
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("change", ["settings", "code", "data", "damage"])
def test_state_is_not_resumed_after_a_change(project, change):
    interrupt_training(project, signal.SIGKILL)
    if change == "settings":
        project.configure(nu=4)
    elif change == "code":
        project.append_line("src/paretovae/training/steps.py")
    elif change == "data":
        project.append_line("src/paretovae/replication/prepare.py")
    else:
        (state_file,) = project.directory.glob(f"{TRAINING}.resume/[!.]*.safetensors")
        state_file.write_bytes(b"junk")
    with project.start_snakemake(TRAINING) as process:
        assert "restarting" in wait_for_line(process, "1 more:")
        assert "step 50 " in wait_for_line(process, "1 more:")


def test_a_full_disk_gives_a_plain_error_and_the_next_run_finishes(project):
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))"
    code = f"import os, resource\nif os.environ.get('FULL_DISK'): {limit}"
    project.append_line("src/paretovae/replication/train.py", code)
    output = project.run(TRAINING, succeeds=False, FULL_DISK="1")
    assert "File too large" in output
    assert "Traceback" not in output
    assert not [path for path in project.results.glob("runs/graph/**/*") if path.is_file()]
    project.run(TRAINING)


def test_a_loss_that_becomes_nan_names_the_model_and_the_step_and_saves_nothing(project):
    project.configure(datasets={"graph": {"settings": {"learning_rate": 1e20}}})
    output = project.run(TARGETS, succeeds=False)
    assert "error: pareto on graph, seed 0: the loss became nan at step 2" in output
    assert not list(project.results.glob("runs/graph/*"))
