"""Any combination of degenerate columns can be fitted, sampled, scored, imputed and saved."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paretovae import ParetoVAE
from paretovae.tabular.diagnostics import Diagnostics

# Each is derived from one heavy-tailed column `x`, so that they depend on each other.
COLUMNS = {
    "identity": lambda x, rng: x,
    "negated": lambda x, rng: -x,
    "cubed": lambda x, rng: x**3,
    "near copy": lambda x, rng: x * (1 + 1e-9 * rng.normal(size=len(x))),
    "tiny": lambda x, rng: 1e-150 * (x + rng.normal(size=len(x))),
    "huge": lambda x, rng: 1e150 * (x + rng.normal(size=len(x))),
    "offset": lambda x, rng: 1e12 + (x + rng.normal(size=len(x))).round(1),
    "float32": lambda x, rng: (x + rng.normal(size=len(x))).round(2).astype(np.float32),
    "capped": lambda x, rng: x.clip(0, 1),
    "constant": lambda x, rng: 0 * x,
    "one value": lambda x, rng: np.where(x == x.max(), 7.5, 0),
    "one outlier": lambda x, rng: np.where(x == x.max(), 1e6, rng.poisson(1, len(x))),
    "byte": lambda x, rng: (20 * np.abs(x)).clip(0, 127).astype(np.int8),
    "boolean": lambda x, rng: x > 0,
    "label": lambda x, rng: np.where(x + rng.normal(size=len(x)) > 0, "up", "down"),
    "band": lambda x, rng: pd.cut(x, [-np.inf, -1, 0, 1, np.inf]),
    "one label": lambda x, rng: ["all"] * len(x),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.usefixtures("small_calibration")
@settings(max_examples=20)
@given(
    method=st.sampled_from(["auto", "vae"]),
    names=st.lists(st.sampled_from(sorted(COLUMNS)), min_size=1, max_size=5, unique=True),
    row_count=st.sampled_from([2, 3, 8, 25, 120]),
    missing_fraction=st.sampled_from([0, 0.1, 0.7]),
    seed=st.integers(0, 999),
)
def test_all_methods_accept_degenerate_columns(
    method, names, row_count, missing_fraction, seed, tmp_path_factory
):
    rng = np.random.default_rng(seed)
    x = rng.standard_t(2, row_count)
    table = pd.DataFrame({name: COLUMNS[name](x, rng) for name in names})
    table = table.mask(
        (rng.random(table.shape) < missing_fraction) & (np.arange(row_count) > 1)[:, None]
    )
    categorical = [name for name in names if name in ("label", "band", "one label")]
    # Small tables would lose their label columns, and larger ones test pooling.
    is_small = row_count * (1 - missing_fraction) < 100
    model = ParetoVAE(
        method=method,
        categorical=categorical if is_small else None,
        n_steps=20 if method == "vae" else None,
        random_state=0,
    ).fit(table)
    path = tmp_path_factory.mktemp("degenerate") / "model"
    model.save(path)

    scores = model.score_samples(table)
    assert np.isfinite(scores).all()
    assert ParetoVAE.load(path).score_samples(table) == pytest.approx(scores)
    modelled_table = table[model.schema_.field_names]
    for result in (
        model.sample(50),
        model.impute(modelled_table),
        model.inverse_transform(model.transform(modelled_table)),
    ):
        assert [dtype.name for dtype in result.dtypes] == [
            dtype.name for dtype in modelled_table.dtypes
        ]
        assert result.dtypes.equals(modelled_table.dtypes) or model.schema_.pooled_indices
        assert np.isfinite(model.schema_.encode(result)).all()
    if row_count == 25:
        assert np.isfinite(Diagnostics.from_estimator(model, table).likelihood).all()
