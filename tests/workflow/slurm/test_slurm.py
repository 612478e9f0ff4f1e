"""A slice of the demo through the SLURM profile, on the cluster of one-node-cluster.sh."""

import re
import subprocess

import pandas as pd
import pytest
from project import Project
from server import create_graph_config, run_server

pytestmark = pytest.mark.slurm

SWEEP = {
    "question": "Does the weight matter?",
    "datasets": ["graph"],
    "rows": [{"models": ["pareto"], "vary": {"weight": [0.1, 0.3, 3]}}],
}
PROFILE = (
    "--profile workflow/profiles/slurm --slurm-no-account --latency-wait 2"
    " --slurm-init-seconds-before-status-checks 2 --seconds-between-status-checks 1"
)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "cluster")
    del project.env["CUDA_VISIBLE_DEVICES"]  # a login node
    return project


@pytest.fixture
def new_jobs():
    """What SLURM knows of the jobs submitted since the test began."""

    def list_jobs():
        lines = subprocess.check_output(["scontrol", "-o", "show", "jobs"], text=True).splitlines()
        return [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines if "JobId" in line]

    earlier = {job["JobId"] for job in list_jobs()}
    return lambda: [job for job in list_jobs() if job["JobId"] not in earlier]


def get_request(job):
    return job["MinMemoryNode"], job["TimeLimit"], job["NumCPUs"], job.get("TresPerJob")


def test_a_table_and_a_study_match_a_local_run(project, new_jobs, tmp_path):
    local = Project(tmp_path / "local")
    for each in (project, local):
        each.configure(compare=["pareto"], studies={"sweep": SWEEP})
    tables = "results/tables/graph.csv results/tables/sweep.csv"
    project.run(f"{tables} {PROFILE} --resources gpu=0")
    local.run(tables)
    assert project.hash_results() == local.hash_results()
    assert len(pd.read_csv(project.results / "tables/sweep.csv").dropna(subset="weight")) == 3

    # Prepare and the controls, then a training and a scoring for the model and for the whole sweep.
    jobs = new_jobs()
    assert len(jobs) == 6, [job["Comment"] for job in jobs]
    assert [job.get("TresPerJob") for job in jobs] == [None] * 6
    (log,) = project.results.glob("logs/train/graph/*bundle*.log")
    assert "and 5 more" in log.read_text()  # one stack, of three weights and two seeds
    (prepare,) = (job for job in jobs if "prepare" in job["Comment"])
    assert get_request(prepare) == ("1000M", "00:10:00", "1", None)


def test_a_data_set_that_cannot_be_fetched_blocks_no_other(project):
    with run_server("ok") as good, run_server(403) as refusing:
        project.configure(
            datasets={"here": create_graph_config(good), "gone": create_graph_config(refusing)}
        )
        project.configure(compare=["pareto"], tables={"both": {"datasets": ["gone", "here"]}})
        tables = " ".join(f"results/tables/{name}.csv" for name in ("gone", "here", "both"))
        project.run(f"{tables} {PROFILE} --resources gpu=0 --retries 0", succeeds=False)
    assert {path.stem for path in project.results.glob("tables/*")} == {"here", "both"}
    assert "gone is missing" in (project.results / "tables/both.md").read_text()


def test_gpu_0_overrides_a_requested_gpu(project, new_jobs):
    project.run("results/prepared/graph")
    options = "--set-resources train:gpu=1 train:gpu_model=v100"
    project.run(f"results/runs/graph/pareto {PROFILE} {options} --resources gpu=0")
    assert [job.get("TresPerJob") for job in new_jobs()] == [None]


@pytest.mark.parametrize("model", ["v100", "a100-80gb"])
def test_training_requests_the_gpu_model(model, project, new_jobs):
    project.run("results/prepared/graph")
    options = f"--retries 0 --set-resources train:gpu_model={model}"
    project.run(f"results/runs/graph/pareto {PROFILE} {options}", succeeds=False)
    assert [job["TresPerJob"] for job in new_jobs()] == [f"gres:gpu:{model}:1"]
    assert "cannot use it" in (project.results / "logs/train/graph/pareto.log").read_text()


def test_training_requests_a_gpu_on_any_partition_and_more_resources_on_a_retry(project, new_jobs):
    """The placeholder GPUs are scheduled but cannot compute, so every attempt has to fail."""
    project.run("results/prepared/graph")
    partition = "--set-resources train:slurm_partition=gpu"
    project.run(f"results/runs/graph/pareto {PROFILE} --retries 1 {partition}", succeeds=False)
    assert [job["Partition"] for job in new_jobs()] == ["gpu", "gpu"]
    assert [get_request(job) for job in new_jobs()] == [
        ("4000M", "00:20:00", "1", "gres:gpu:1"),
        ("8000M", "00:40:00", "1", "gres:gpu:1"),
    ]
    log = (project.results / "logs/train/graph/pareto.log").read_text()
    assert "was given GPU 0 and cannot use it" in log


def test_reconstruction_requests_a_gpu_only_if_configured(project, new_jobs):
    project.run("results/runs/graph/pareto --resources gpu=0")
    line = f"results/scores/graph/pareto.json {PROFILE} --retries 0"
    options = "--set-resources reconstruct:gpu=1 reconstruct:slurm_partition=gpu"
    project.run(f"{line} {options}", succeeds=False)
    assert "cannot use it" in (project.results / "logs/reconstruct/graph/pareto.log").read_text()
    project.run(line)
    jobs = new_jobs()
    assert [job.get("TresPerJob") for job in jobs] == ["gres:gpu:1", None]
    assert jobs[0]["Partition"] == "gpu"
