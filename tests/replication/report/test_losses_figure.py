"""The figure of the training and validation loss."""

import numpy as np
import pandas as pd
import pytest
from catalogues import build_catalogue, select_targets

from paretovae.replication.config.bundles import Bundles
from paretovae.replication.config.outline import build_notebook_parameters, build_outline

TERMS = ["error", "regulariser", "validation_error", "validation_regulariser"]


@pytest.fixture
def draw_losses(tmp_path, run_notebook):
    """Each value is the step × the term's 1-based index × (1 or 3, by seed)."""

    def draw_figure(steps, ramps):
        for seed, factor in enumerate([1, 3]):
            (directory := tmp_path / f"seed{seed}").mkdir()
            terms = {name: np.multiply(steps, factor * i) for i, name in enumerate(TERMS, 1)}
            pd.DataFrame({"step": steps, **terms}).to_csv(directory / "losses.csv", index=False)
        models = [[f"model{index}", "Label"] for index in range(len(ramps))]
        return run_notebook("losses", runs=[tmp_path] * len(ramps), models=models, ramps=ramps)

    return draw_figure


def get_curves(ax):
    return [dict(line.get_xydata().tolist()) for line in ax.lines]


def test_curves_are_means_and_validation_regulariser_follows_warmup(draw_losses):
    error, regulariser, _, no_regulariser = draw_losses([50, 100, 200], [[0.25, 0.5], None]).axes
    assert get_curves(error) == [{50: 100, 100: 200, 200: 400}, {50: 300, 100: 600, 200: 1200}]
    assert get_curves(regulariser) == [{50: 200, 100: 400, 200: 800}, {100: 800, 200: 1600}]
    assert not no_regulariser.lines


def test_single_round_is_drawn_as_markers(draw_losses):
    error, _ = draw_losses([20], [[0, 0]]).axes
    assert get_curves(error) == [{20: 40}, {20: 120}]
    assert all(line.get_marker() not in ("", "None") for line in error.lines)


def test_figure_includes_the_models_of_the_data_sets_tables():
    settings = {"latent_power": 2, "regulariser": "kl", "ramp": [0, 0.1]}
    catalogue = build_catalogue(
        compare=["pareto", "ae"],
        models={"mine": {"label": "Mine", "settings": settings}},
        tables={"own": {"datasets": ["epinions"], "models": ["pareto", "mine"]}},
    )
    parameters = build_notebook_parameters(catalogue, "losses_epinions")
    assert [name for name, _ in parameters["models"]] == ["pareto", "ae", "mine"]
    assert parameters["ramps"] == [[0.25, 0.5], None, [0, 0.1]]
    assert len(build_notebook_parameters(catalogue, "losses_mnist")["models"]) == 2


def test_report_has_the_losses_of_a_data_set_whose_images_are_restricted():
    selection = select_targets("all")
    captions = {figure.notebook: "" for figure in selection.catalogue.figures.values()}
    figures = build_outline(selection, Bundles(selection.catalogue), captions).figures
    assert "losses_celeba" in figures
    assert "denoising_celeba" not in figures
