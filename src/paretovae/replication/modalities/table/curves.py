"""The curves step: the tail SWD on the validation split, at each snapshot of each run."""

from pathlib import Path

from paretovae._support.files import write_json
from paretovae.checkpoint import read_tensors
from paretovae.replication.modalities.loading import get_run_directory, open_model
from paretovae.replication.modalities.splits import load_array
from paretovae.replication.modalities.table.evaluate import compare_samples
from paretovae.replication.modalities.table.reconstruct import compute_example_output
from paretovae.replication.runs import SNAPSHOTS_FILE, Kind, Options, Splits, VariantRuns, View


def compute_curves(
    prepared: Path,
    runs: list[Path],
    kind: Kind,
    variants: list[VariantRuns],
    options: Options,
    curves: Path,
) -> None:
    """Write one point for each variant, seed and snapshot. `runs` and `variants` are parallel."""
    splits, points = Splits(prepared, kind), []
    validation = load_array(splits, "validation")
    for bundle, variant in zip(runs, variants, strict=True):
        for seed in variant.seeds:
            with open_model(bundle, variant, seed) as model:
                path = get_run_directory(bundle, variant, seed) / SNAPSHOTS_FILE
                snapshots, header = read_tensors(path)
                for index, epoch in enumerate(header["epochs"]):
                    model.load_state_dict({key: stack[index] for key, stack in snapshots.items()})
                    output = compute_example_output(model, splits, View(split="validation"))
                    scores = compare_samples(validation, output, ["swd_tail"], options, seed)
                    points.append({"model": variant.name, "seed": seed, "epoch": epoch, **scores})
    write_json(curves, points)
