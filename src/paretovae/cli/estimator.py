"""The commands `fit`, `sample`, `reconstruct`, `score` and `impute`.

The estimator is imported only after the paths and the table are validated, because it loads torch.
"""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from paretovae._support import limits
from paretovae._support.files import stage_file
from paretovae.cli.files import InputTable, check_outputs, check_table_output, read_input
from paretovae.cli.options import parse_conditions
from paretovae.data.writing import write_filled_table, write_table
from paretovae.errors import InputError

if TYPE_CHECKING:
    from paretovae.estimator import ParetoVAE

MIN_ROWS = 20
SUMMARY_SAMPLE_ROWS, SUMMARY_SAMPLE_CELLS = 200_000, 2 * 10**6


def fit_model(options: Namespace) -> None:
    check_outputs([options.output, *filter(None, [options.plot, options.report])], [options.table])
    _check_suffix(options.plot, "--plot", (".png", ".pdf", ".svg"))
    _check_suffix(options.report, "--report", (".html", ".htm"))
    table = read_input(options, options.columns, categorical=options.categorical or ())
    data = table.frame.dropna(how="all", ignore_index=True)
    if len(data) < MIN_ROWS:
        raise InputError(f"{options.table} must have at least {MIN_ROWS} rows, got {len(data)}")
    bounds = parse_conditions(options.bounds, list(data))

    from paretovae.estimator import ParetoVAE
    from paretovae.tabular.diagnostics import Diagnostics
    from paretovae.tabular.report import format_fit_summary, render_report

    model = ParetoVAE(
        method=options.method,
        bounds=bounds or None,
        categorical=options.categorical or None,
        device=options.device,
        random_state=options.seed,
    ).fit(data)
    diagnostics = Diagnostics.from_estimator(model, data)
    column_count = len(model.schema_.fields)
    sample_size = min(SUMMARY_SAMPLE_ROWS, SUMMARY_SAMPLE_CELLS // column_count)
    samples = model.sample(sample_size)[diagnostics.names]
    numeric_data = data[diagnostics.names]
    with ExitStack() as outputs:
        if options.plot:
            _plot_survival(
                numeric_data, samples, str(outputs.enter_context(stage_file(options.plot)))
            )
        if options.report:
            notes = [
                f"{name} is left out, since {reason}" for name, reason in model.left_out_.items()
            ]
            page = render_report(
                options.table.name, model.method_, diagnostics, notes + model.rules_
            )
            outputs.enter_context(stage_file(options.report)).write_text(page, "utf-8")
        model.save(options.output)
    print(f"Fitted to {len(data):,} rows and {column_count:,} columns.\n")
    print(format_fit_summary(numeric_data, samples, model.method_, model.rules_, diagnostics))


def sample_rows(options: Namespace) -> None:
    check_table_output(options.output, [options.model], options.n)
    model = _load_model(options.model)
    names = _get_column_names(model)
    label_names = [list(names)[index] for index in model.schema_.label_counts]
    given = parse_conditions(options.given, list(names), label_names)
    conditions = {names[name]: condition for name, condition in given.items()}
    _write_rows(model.sample(options.n, options.seed, given=conditions), model, options.output)


def reconstruct_rows(options: Namespace) -> None:
    model, _, data = _read_model_and_table(options)
    _write_rows(model.inverse_transform(model.transform(data)), model, options.output)


def score_rows(options: Namespace) -> None:
    model, _, data = _read_model_and_table(options)
    write_table(pd.DataFrame({"log_density": model.score_samples(data)}), options.output)


def impute_missing(options: Namespace) -> None:
    """Copy the table, replacing only the missing cells of the model's columns.

    Other cells keep their text or typed value, and an output with the input's suffix keeps its
    separator.
    """
    model, table, data = _read_model_and_table(options)
    imputed = pd.DataFrame(model.impute(data, options.seed)).set_axis(table.frame.columns, axis=1)
    fills = {
        table.column_indices[name]: imputed[name][column.isna()].dropna()
        for name, column in table.frame.items()
    }
    write_filled_table(table.source, fills, options.output)


COMMANDS = {
    "fit": fit_model,
    "sample": sample_rows,
    "reconstruct": reconstruct_rows,
    "score": score_rows,
    "impute": impute_missing,
}


def _load_model(path: Path) -> "ParetoVAE":
    from paretovae.estimator import ParetoVAE

    return ParetoVAE.load(path)


def _check_suffix(path: Path | None, option: str, suffixes: tuple[str, ...]) -> None:
    if path and path.suffix.lower() not in suffixes:
        raise InputError(f"{option} must end in {' or '.join(suffixes)}, got {path}")


def _has_column_names(model: "ParetoVAE") -> bool:
    return model.schema_.is_frame or hasattr(model, "feature_names_in_")


def _get_column_names(model: "ParetoVAE") -> dict[str, Any]:
    """Map each modelled column's name in a file to its name in the model, of any type."""
    if _has_column_names(model):
        return {str(name): name for name in model.schema_.field_names or model.schema_.names}
    return {f"column{index + 1}": index for index in range(model.n_features_in_)}


def _read_model_and_table(options: Namespace) -> tuple["ParetoVAE", InputTable, Any]:
    """Return the model, its columns of the table, and these columns in the form of its fit."""
    check_table_output(options.output, [options.model, options.table])
    model = _load_model(options.model)
    if _has_column_names(model):
        names = _get_column_names(model)
        # String labels are read as text even from a file in which they all look like numbers.
        text_names = [
            name
            for name, field in zip(names, model.schema_.fields, strict=False)
            if any(isinstance(label, str) for label in field.labels or [])
        ]
        table = read_input(options, list(names), text_names)
        return model, table, table.frame.rename(columns=names)

    table = read_input(options, None)
    if not model.schema_.label_counts:
        table = table._replace(frame=table.frame.drop(columns=_list_text_columns(table.frame)))
    if table.frame.shape[1] != model.n_features_in_:
        raise InputError(
            f"{options.table} must have the model's {model.n_features_in_} columns of numbers,"
            f" got {table.frame.shape[1]}"
        )
    dtype = object if model.schema_.label_counts else np.float64
    return model, table, table.frame.to_numpy(dtype, na_value=np.nan)


def _list_text_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame if pd.api.types.infer_dtype(frame[name]) == "string"]


def _write_rows(rows: Any, model: "ParetoVAE", path: Path) -> None:
    if sparse.issparse(rows):
        limits.require_at_most(
            rows.shape[0] * rows.shape[1], limits.MAX_CELLS, "cells", "the sample"
        )
        rows = rows.toarray()
    write_table(pd.DataFrame(rows).set_axis(list(_get_column_names(model)), axis=1), path)


def _plot_survival(data: pd.DataFrame, samples: pd.DataFrame, path: str) -> None:
    from paretovae.plots import style
    from paretovae.plots.tails import plot_survival

    if not data.shape[1]:
        raise InputError("--plot requires a column of numbers, and the table has none")
    line_style = {"color": style.get_model_style("pareto")["color"], "label": "ParetoVAE samples"}
    data_values, sample_values = (each.to_numpy(float, na_value=np.nan) for each in (data, samples))
    style.save_figure(
        plot_survival(list(data), data_values, [(sample_values, line_style)]), [path], ""
    )
