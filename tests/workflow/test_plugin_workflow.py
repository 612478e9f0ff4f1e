"""A user's plug-ins from end to end, and the jobs that each edit reruns."""

import numpy as np
import pandas as pd
import pytest
from project import Project

SOURCE = """
from pathlib import Path

from torch import nn

from paretovae import register_metric, register_network, register_regulariser


@register_regulariser("norm")
def compute_penalty(z, q, prior):
    return 0.1 * z.square().mean()


@register_network("affine")
def build_affine(input_shape, latent_size):
    bias = Path("bias.txt").read_text() == "yes"
    return nn.Linear(*input_shape, 2 * latent_size), nn.Linear(latent_size, *input_shape, bias)


@register_metric("row_count", higher_is_better=True)
def count_rows(data, reconstruction):
    return len(data) + 0.5
"""


@pytest.mark.slow
def test_plugins_join_a_table_and_an_edit_reruns_only_their_jobs(tmp_path):
    project, target = Project(tmp_path / "project"), "results/tables/mine.csv"
    source, option = project.directory / "mine.py", project.directory / "bias.txt"
    source.write_text(SOURCE)
    option.write_text("yes")
    settings = {"latent_power": 2, "regulariser": "norm", "network": "affine"}
    table = {"datasets": ["graph"], "models": ["pareto", "mine"], "metrics": ["swd", "row_count"]}
    project.configure(plugins=["mine.py"], tables={"mine": table})
    project.configure(models={"mine": {"label": "Mine", "settings": settings}})

    project.run(target)
    scores = pd.read_csv(project.results / "tables/mine.csv").set_index("model")
    row_count = len(np.load(project.results / "prepared/graph/test.npy"))
    assert list(scores.loc[["pareto", "mine"], "row_count"]) == [row_count + 0.5] * 2

    def list_jobs(*rules):
        return {job for job in project.list_jobs(target) if job.startswith(rules)}

    source.write_text(SOURCE.replace("0.5", "1.5"))
    assert list_jobs("train", "evaluate") == {"evaluate/graph/pareto", "evaluate/graph/mine"}
    source.write_text(SOURCE.replace("0.1", "0.2"))
    assert list_jobs("train", "evaluate") == {"train/graph/mine", "evaluate/graph/mine"}
    source.write_text(SOURCE)
    option.write_text("no")
    assert list_jobs("train", "evaluate") == {"train/graph/mine", "evaluate/graph/mine"}
