import pytest

from paretovae.tabular import neural_copula


@pytest.fixture(scope="module")
def small_calibration():
    """Shrink the fixed cost of `method="vae"`, for tests that fit often and check no accuracy."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(neural_copula, "CALIBRATION_ROWS", 1_000)
        monkeypatch.setattr(neural_copula, "SURROGATE_ROWS", 40)
        yield
