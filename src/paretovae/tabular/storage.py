"""Serialization of a fitted estimator as JSON and tensors.

The tags in RECORDS and STATE_TAGS are the file format: add to them, but never change one. No class
outside RECORDS is built from a file.

A file contains the parameters, all column names, the stored labels and their frequencies, the
unused levels of small ordered categoricals, the rules with their lookup tables, and the weights.
For a numeric column it has histogram bins of at least four rows, the tails' thresholds, and the
values that repeat five times (three at an extreme, or ten if many do).
"""

from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from paretovae.checkpoint import make_model_header, read_tensors, write_tensors
from paretovae.errors import InputError
from paretovae.model import Autoencoder
from paretovae.settings import Architecture, Objective
from paretovae.tabular import rules
from paretovae.tabular.autoencoder import ScoreAutoencoder, freeze_model
from paretovae.tabular.columns import Field
from paretovae.tabular.copula import Group, MixtureCopula
from paretovae.tabular.dense import DenseDistribution
from paretovae.tabular.intervals import Link
from paretovae.tabular.marginal import Grid, Marginal
from paretovae.tabular.mixture import NORMAL_DF, TMixture
from paretovae.tabular.neural_copula import NeuralCopula, VaeCopula
from paretovae.tabular.schema import Schema
from paretovae.tabular.sparse import NonzeroValues, SparseDistribution
from paretovae.tabular.tails import Tail

type Tensors = dict[str, torch.Tensor]


class EstimatorState(NamedTuple):
    parameters: dict[str, Any]
    seed: int
    schema: Schema
    distribution: DenseDistribution | SparseDistribution


class Record(NamedTuple):
    """A serializable dataclass, and the attribute that each field tag maps to."""

    dataclass: type
    attributes: dict[str, str]


def _define_record(dataclass: type, tags: str) -> Record:
    """Parse space-separated `tags`, each either `tag:attribute` or an attribute's own name."""
    pairs = (item.partition(":") for item in tags.split())
    return Record(dataclass, {tag: attribute or tag for tag, _, attribute in pairs})


STATE_TAGS = ("parameters", "seed", "schema", "law")
RECORDS = {
    "Schema": _define_record(Schema, "fields names reasons:exclusion_reasons is_frame"),
    "Field": _define_record(
        Field, "name dtype labels categories ordered pooled_label pooled_count"
    ),
    "Marginal": _define_record(
        Marginal, "knots levels tails grid coarse:is_discrete atoms atom_widths width:rule_width"
    ),
    "Grid": _define_record(Grid, "step origin decimals"),
    "Tail": _define_record(Tail, "sign threshold mass bound scale shape"),
    "Support": _define_record(rules.SupportRule, "column ends:bounds"),
    "Lookup": _define_record(rules.LookupRule, "source targets keys table"),
    "PartialLookup": _define_record(rules.PartialLookupRule, "target source keys values"),
    "Order": _define_record(rules.OrderRule, "smaller larger clips"),
    "Sum": _define_record(
        rules.SumRule, "target sources factors:coefficients constant slack:atol precision:rtol"
    ),
    "Tie": _define_record(rules.TieRule, "target source flag:indicator"),
    "Zeros": _define_record(
        rules.ZeroRule, "target source value equal:is_equal otherwise:nonzero_range"
    ),
    "DenseLaw": _define_record(
        DenseDistribution,
        "marginals width:column_count joined:copula_columns copula coder:autoencoder rules"
        " kept:acceptance_rate rows:row_count",
    ),
    "MixtureCopula": _define_record(
        MixtureCopula, "width:dimension groups merit:validation_score gain"
    ),
    "Group": _define_record(Group, "columns mixture link"),
    "CurvedCopula": _define_record(
        NeuralCopula, "model codes:prior spread:noise_std df link seed mixture"
    ),
    "VaeCopula": _define_record(VaeCopula, "model prior noise_std df link seed mixture"),
    "TMixture": _define_record(TMixture, "weights means whitening df"),
    "Link": _define_record(Link, "scores:knots heights:values"),
    "Coder": _define_record(ScoreAutoencoder, "model link is_trained"),
    "HurdleLaw": _define_record(
        SparseDistribution,
        "model codes:prior sizes:values unit:scale least:minimum rate:frequency slope offset gain",
    ),
    "Sizes": _define_record(
        NonzeroValues, "marginals law:marginal_index factor:factor_index loading"
    ),
}
CLASS_TAGS = {record.dataclass: tag for tag, record in RECORDS.items()}


def write_state(path: Path, state: EstimatorState) -> None:
    tensors: Tensors = {}
    pairs = zip(STATE_TAGS, state, strict=True)
    header = {"estimator": {tag: _serialize_value(value, tensors) for tag, value in pairs}}
    write_tensors(path, tensors, header)


def read_state(path: Path) -> EstimatorState:
    """Read an estimator of any released format."""
    tensors, header = read_tensors(path)
    if "estimator" not in header:
        raise InputError(
            f"{path} contains no estimator. Load a run's model with paretovae.checkpoint.load_model"
        )
    if "law" not in (saved := header["estimator"]):
        return _migrate_format_1(tensors, header)
    return EstimatorState(*(_deserialize_value(saved[tag], tensors) for tag in STATE_TAGS))


def _serialize_value(value: Any, tensors: Tensors) -> Any:
    """Return `value` as JSON, adding its arrays to `tensors`."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, np.ndarray):
        tensors[name := str(len(tensors))] = torch.tensor(np.ascontiguousarray(value))
        return {"array": name}
    if isinstance(value, list):
        return [_serialize_value(item, tensors) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _serialize_value(list(value), tensors)}
    if isinstance(value, dict):
        return {"pairs": [_serialize_value(list(pair), tensors) for pair in value.items()]}
    if isinstance(value, Autoencoder):
        weights = {name: tensor.numpy() for name, tensor in value.state_dict().items()}
        return {"model": make_model_header(value), "weights": _serialize_value(weights, tensors)}
    if class_tag := CLASS_TAGS.get(type(value)):
        attributes = RECORDS[class_tag].attributes.items()
        fields = {tag: _serialize_value(getattr(value, name), tensors) for tag, name in attributes}
        return {"part": class_tag, "fields": fields}
    # A label or a column name of any other type, such as an interval or a date, is saved as text.
    return float(value) if isinstance(value, Real) else str(value)


def _deserialize_value(saved: Any, tensors: Tensors) -> Any:
    match saved:
        case list():
            return [_deserialize_value(item, tensors) for item in saved]
        case {"array": name}:
            return tensors[name].numpy()
        case {"tuple": items}:
            return tuple(_deserialize_value(items, tensors))
        case {"pairs": pairs}:
            return dict(_deserialize_value(pairs, tensors))
        case {"model": header, "weights": weights}:
            arrays = _deserialize_value(weights, tensors)
            return _restore_model(header, {name: torch.tensor(x) for name, x in arrays.items()})
        case {"part": class_tag, "fields": fields}:
            dataclass, attributes = RECORDS[class_tag]
            values = {attributes[tag]: _deserialize_value(x, tensors) for tag, x in fields.items()}
            return dataclass(**values)
    return saved


def _restore_model(header: dict[str, Any], weights: Tensors) -> Autoencoder:
    architecture = Architecture(**header["architecture"])
    model = freeze_model(Autoencoder(Objective(**header["objective"]), architecture))
    model.load_state_dict(weights)
    return model


def _migrate_format_1(tensors: Tensors, header: dict[str, Any]) -> EstimatorState:
    """Express format 1 as a special case: normal latents and noise, no rules and no factors."""
    saved, (column_count,) = header["estimator"], header["architecture"]["shape"]
    keys = [key for key in tensors if key.startswith("law.")]
    arrays = {key.removeprefix("law."): tensors.pop(key).numpy() for key in keys}
    model = _restore_model(header, tensors)
    marginals = list(map(_migrate_marginal, header["marginals"]))
    df = np.full(len(arrays["weights"]), NORMAL_DF)
    prior = TMixture(arrays["weights"], arrays["means"], arrays["whitening"], df)

    distribution: DenseDistribution | SparseDistribution
    if header["architecture"]["network"] == "sparse":
        zeros = np.zeros(len(marginals))
        values = NonzeroValues(marginals, arrays["group"], zeros.astype(np.intp), zeros)
        vectors = (arrays[key] for key in ("unit", "least", "rate", "slope", "offset", "gain"))
        distribution = SparseDistribution(model, prior, values, *vectors)
        schema = Schema.from_sparse(saved["columns"] or [])
    else:
        link = Link(arrays["scores"], arrays["quantiles"])
        copula = NeuralCopula(model, prior, arrays["spread"], NORMAL_DF, link, saved["seed"])
        autoencoder = ScoreAutoencoder(model, Link.make_identity(column_count))
        columns = np.arange(column_count)
        distribution = DenseDistribution(marginals, column_count, columns, copula, autoencoder, [])
        names = saved["columns"] or list(range(column_count))
        dtypes = ("int64" if marginal.grid else "float64" for marginal in marginals)
        fields = list(map(Field, names, dtypes))
        schema = Schema(fields, names, [None] * column_count, saved["columns"] is not None)

    hidden = saved["parameters"]["hidden"]
    parameters = {**saved["parameters"], "hidden": hidden and tuple(hidden)}
    return EstimatorState(parameters, saved["seed"], schema, distribution)


def _migrate_marginal(saved: dict[str, Any]) -> Marginal:
    knots, levels = np.array(saved["knots"]), np.array(saved["levels"])
    tails = [_deserialize_value({"part": "Tail", "fields": tail}, {}) for tail in saved["tails"]]
    return Marginal(knots, levels, tails, Grid() if saved["counts"] else None, saved["counts"])
