import pytest

from paretovae.errors import ParetoVAEError
from paretovae.replication.execution import deployment
from paretovae.replication.execution.deployment import choose_status_command, probe_gpus


def mock_scontrol(monkeypatch, storage, min_job_age):
    config = (
        f"AccountingStorageType   = accounting_storage/{storage}\n"
        f"MinJobAge               = {min_job_age} sec\n"
    )
    monkeypatch.setattr("subprocess.check_output", lambda *_, **__: config)


@pytest.mark.parametrize(
    ("storage", "min_job_age", "requested", "expected"),
    [
        ("slurmdbd", 300, "sacct", "sacct"),
        ("slurmdbd", 300, "squeue", "squeue"),
        ("slurmdbd", 150, "squeue", "sacct"),
        ("none", 300, "sacct", "squeue"),
    ],
)
def test_the_status_command_lists_finished_jobs(
    storage, min_job_age, requested, expected, monkeypatch
):
    mock_scontrol(monkeypatch, storage, min_job_age)
    assert choose_status_command(requested) == expected


def test_cluster_that_purges_jobs_between_polls_is_rejected(monkeypatch):
    mock_scontrol(monkeypatch, "none", 150)
    with pytest.raises(ParetoVAEError, match="MinJobAge=150"):
        choose_status_command("sacct")


def test_a_probe_that_crashes_excludes_only_its_gpu(monkeypatch):
    crash = "import os; os.environ['CUDA_VISIBLE_DEVICES'] == '7' and os.kill(os.getpid(), 9)"
    monkeypatch.setattr(deployment, "GPU_PROBE", crash)
    assert probe_gpus(["5", "7"]) == {"7": "the probe exited with status -9."}
