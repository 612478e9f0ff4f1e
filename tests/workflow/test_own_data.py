"""The config of docs/usage.md, on each kind of a user's own data."""

import re

import numpy as np
import pandas as pd
import pytest
from examples import ROOT, generate_claims
from PIL import Image
from project import Project

from paretovae.replication.datasets.generated import generate_power_law_graph, generate_zipf_corpus

pytestmark = pytest.mark.slow


def test_a_few_lines_of_config_compare_models_on_own_data(tmp_path):
    project, rng = Project(tmp_path / "project", demo=False), np.random.default_rng(0)
    directory, quick = project.directory, {"settings": {"steps": 20, "seeds": [0]}}
    project.configure(
        compare=["pareto"], kinds=dict.fromkeys(["graph", "table", "text", "images"], quick)
    )
    (config,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/usage.md").read_text(), re.S)
    (directory / "mine.yaml").write_text(config)

    table = generate_claims(300).rename(columns={"loss": r"$\oops_$"}).assign(**{"=who_<b>": "x"})
    table.to_csv(directory / "claims.csv", sep=";", decimal=",", index=False)
    (directory / "follows.txt").write_bytes(generate_power_law_graph(300, rng))
    (directory / "reviews.txt").write_bytes(
        generate_zipf_corpus(200, rng).decode().replace("w", "ж").encode()
    )
    (directory / "photos").mkdir()
    for index in range(30):
        Image.effect_noise((70 + index, 50), 40).convert("RGB").save(
            directory / f"photos/{index}.jpg"
        )

    names = ("losses", "follows", "reviews", "photos")
    line = " ".join(f"results/tables/{name}.csv" for name in names) + " --configfile mine.yaml"
    project.run(line)
    for name, metric in zip(names, ("swd_tail", "swd_tail", "tail_jaccard", "psnr"), strict=True):
        scores = pd.read_csv(project.results / f"tables/{name}.csv")
        assert (scores["model"][0], np.isfinite(scores[metric]).all()) == ("pareto", True)
    assert {path.stem for path in project.results.glob("figures/*.png")} == {
        *("losses_survival", "losses_convergence"),
        *("follows_hexbin", "follows_convergence", "denoising_photos", "samples_photos"),
        *(f"{figure}_{name}" for figure in ("losses", "latents") for name in names),
    }
    assert r"or dates: =who\_$<$b$>$" in (project.results / "tables/losses.tex").read_text()
    assert (project.results / "prepared/reviews/vocabulary.txt").read_text().startswith("ж")

    (directory / "claims.csv").touch()
    assert project.list_jobs(line) == set()
    table[:-1].to_csv(directory / "claims.csv", index=False)
    (directory / "photos/3.jpg").unlink()
    prepared = {job for job in project.list_jobs(line) if job.startswith("prepare/")}
    assert prepared == {"prepare/losses", "prepare/photos"}
