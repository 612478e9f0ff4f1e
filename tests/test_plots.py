"""Figures are independent of the user's matplotlib configuration, and do not modify it."""

import io

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.backends.backend_template import FigureCanvasTemplate
from matplotlib.figure import Figure
from PIL import Image

from paretovae.plots import style
from paretovae.plots.tails import compute_survival, plot_quantiles, plot_survival

DATA, SAMPLES = np.random.default_rng(0).pareto(2, (2, 200, 1))
USER_PARAMS = {
    "text.usetex": True,
    "font.family": "serif",
    "axes.grid": True,
    "xtick.major.size": 20,
    "savefig.bbox": "tight",
    "savefig.facecolor": "red",
    "savefig.dpi": 30,
    "pdf.compression": 0,
}


def render_figures(directory):
    directory.mkdir()
    paths = [directory / "survival.png", directory / "survival.pdf"]
    figure = plot_survival(["$a$"], DATA, [(SAMPLES, {"label": "Samples"})])
    style.save_figure(figure, list(map(str, paths)), "provenance", "credits")
    figure = plot_quantiles([("a", DATA[:, 0], SAMPLES[:, 0])])
    figure.savefig(buffer := io.BytesIO(), format="png")
    return [buffer.getvalue(), *(path.read_bytes() for path in paths)]


def test_figures_ignore_and_preserve_user_rcparams(tmp_path):
    expected = render_figures(tmp_path / "default")
    with mpl.rc_context(USER_PARAMS):
        params_before = mpl.rcParams.copy()
        assert render_figures(tmp_path / "custom") == expected
        assert repr(mpl.rcParams.copy()) == repr(params_before)


def test_saving_ignores_user_backend(tmp_path):
    class FailingCanvas(FigureCanvasTemplate):
        def print_png(self, *args, **kwargs):
            pytest.fail("the user's backend rendered the figure")

    FailingCanvas(figure := Figure(figsize=(1, 1)))
    style.save_figure(figure, [str(tmp_path / "figure.png")], "")
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


def test_survival_labels_fit_with_many_panels_and_models():
    comparisons = [(SAMPLES.repeat(4, 1), {"label": f"A long model label {i}"}) for i in range(8)]
    figure = plot_survival(list("abcd"), DATA.repeat(4, 1), comparisons)
    (legend,), (y_label,) = figure.legends, figure.texts
    figure.draw_without_rendering()
    assert len(legend.texts) == 9
    assert legend.get_window_extent().width <= figure.bbox.width
    assert not legend.get_window_extent().overlaps(y_label.get_window_extent())


def test_survival_matches_direct_count():
    values = np.array([-3, 0, 1, 1, 2, np.nan, 5])
    thresholds, probabilities = compute_survival(values)
    assert thresholds.tolist() == [1, 2, 3, 5]
    assert probabilities == pytest.approx([5 / 6, 3 / 6, 2 / 6, 1 / 6])


@pytest.mark.parametrize(
    ("provenance", "expected_texts"),
    [("A: official files; laptop recipe", []), ("A: generated data; demo", ["generated data"])],
)
def test_provenance_is_metadata_and_only_generated_data_is_marked(
    tmp_path, provenance, expected_texts
):
    style.save_figure(figure := Figure(figsize=(1, 1)), [str(tmp_path / "a.png")], provenance)
    assert [text.get_text() for text in figure.texts] == expected_texts
    with Image.open(tmp_path / "a.png") as image:
        assert image.info["Description"] == provenance
