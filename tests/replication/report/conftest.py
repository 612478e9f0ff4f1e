import jupytext
import matplotlib.pyplot as plt
import pytest
from examples import ROOT

from paretovae._support.files import write_json
from paretovae.replication.report.specs import BlockSpec, RowSpec


@pytest.fixture
def write_block(tmp_path):
    """A function that writes scores into the results directory `tmp_path`, and returns their spec.

    `records` maps a model to its scores, one dict for each seed. Other keyword arguments are fields
    of every row.
    """

    def write_scores(records, dataset="d", scoring="bundle", controls=(), **fields):
        directory = tmp_path / "scores" / dataset
        flattened = [
            {"model": model, "seed": seed, **record}
            for model, seeds in records.items()
            for seed, record in enumerate(seeds)
        ]
        write_json(directory / f"{scoring}.json", flattened)
        if controls:
            write_json(directory / "controls.json", [{"seed": 0, **record} for record in controls])
        write_json(tmp_path / f"prepared/{dataset}_splits/info.json", {"note": "synthetic data"})
        rows = [
            RowSpec(
                run=model,
                model=model,
                model_label=model.upper(),
                note="",
                label=model.upper(),
                varied={},
                control=False,
                isolates="",
                tuned=False,
                directory=f"runs/{dataset}/{scoring}/{model}",
                variant=model,
                scoring=scoring,
            )._replace(**fields)
            for model in records
        ]
        return BlockSpec(
            dataset, dataset.upper(), "tiny", f"{dataset}_splits", rows, bool(controls)
        )

    return write_scores


@pytest.fixture
def get_table_paths(tmp_path):
    return lambda name: [tmp_path / f"tables/{name}.{suffix}" for suffix in ("csv", "md", "tex")]


@pytest.fixture
def run_notebook():
    """A function that runs a notebook without a kernel, and returns its rendered figure."""

    def run_source(name, **parameters):
        document = jupytext.read(ROOT / f"notebooks/{name}.py")
        namespace = {}
        for cell in document.cells:
            if cell.cell_type == "code":
                exec(cell.source, namespace)
            if "parameters" in cell.metadata.get("tags", []):
                assert parameters.keys() <= namespace.keys()
                namespace |= parameters
        namespace["figure"].draw_without_rendering()
        return namespace["figure"]

    with plt.rc_context():
        yield run_source
    plt.close("all")
