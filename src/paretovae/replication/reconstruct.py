"""The steps that run trained models on held-out data, for evaluation and for figures."""

from importlib import import_module
from pathlib import Path

import numpy as np

from paretovae._support.files import read_json, stage_directory, stage_file, write_json
from paretovae.replication.execution.job_device import use_job_device
from paretovae.replication.latents import measure_latents
from paretovae.replication.modalities.loading import get_run_directory, open_model
from paretovae.replication.runs import (
    DIVERGED_FILE,
    PROVENANCE_FILE,
    Kind,
    Noise,
    Splits,
    VariantRuns,
    View,
    get_modality_module,
    get_seed_directory,
)


def reconstruct_runs(
    prepared: Path,
    runs: Path,
    kind: Kind,
    noise: Noise | None,
    variants: list[VariantRuns],
    view: View,
    metrics: list[str],
    reconstructions: Path,
) -> None:
    """Save the outputs of each run in the bundle `runs` to `reconstructions/<variant>/seed<n>`.

    Evaluation does not import torch, so the values that require the model go in measures.json.
    """
    modality = import_module(get_modality_module(kind, "reconstruct"))
    splits = Splits(prepared, kind, noise)
    with use_job_device("hidden") as device, stage_directory(reconstructions) as root:
        for variant in variants:
            for seed in variant.seeds:
                run_directory = get_run_directory(runs, variant, seed)
                directory = get_seed_directory(root / variant.name, seed)
                directory.mkdir(parents=True)
                measures: dict[str, object]
                if (run_directory / DIVERGED_FILE).exists():
                    measures = {"diverged": (run_directory / DIVERGED_FILE).read_text("utf-8")}
                else:
                    with open_model(runs, variant, seed) as model:
                        model.to(device if kind == "images" else "cpu")  # the others are small
                        measures = modality.save_outputs(model, splits, view, metrics, directory)
                        measures |= measure_latents(model, splits, view.split, metrics)
                settings = read_json(run_directory / PROVENANCE_FILE)["settings"]["run"]
                if settings["regulariser"] != "none":
                    measures["weight"] = settings["weight"]
                if settings.get("is_default_recipe"):
                    measures["is_default_recipe"] = True
                write_json(directory / "measures.json", measures)


def save_examples(
    prepared: Path,
    runs: list[Path],
    kind: Kind,
    noise: Noise | None,
    variants: list[VariantRuns],
    views: list[View],
    examples: Path,
) -> None:
    """Save the data and the outputs that a figure shows. The three lists are parallel."""
    modality = import_module(get_modality_module(kind, "reconstruct"))
    splits, outputs = Splits(prepared, kind, noise), []
    for bundle, variant, view in zip(runs, variants, views, strict=True):
        with open_model(bundle, variant, _select_seed(bundle, variant)) as model:
            outputs.append(modality.compute_example_output(model, splits, view))
    with stage_file(examples) as temporary:
        np.savez(temporary, outputs=outputs, **modality.load_example_data(splits, views[0]))


def _select_seed(bundle: Path, variant: VariantRuns) -> int:
    """Return the lowest seed that did not diverge, or the lowest seed if all did."""

    def has_diverged(seed: int) -> bool:
        return (get_run_directory(bundle, variant, seed) / DIVERGED_FILE).exists()

    return min(sorted(variant.seeds), key=has_diverged)
