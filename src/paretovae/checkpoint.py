"""Saved models: safetensors files with their settings as JSON. Loading executes no code."""

import json
import os
import sys
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, bfloat16, int16

from paretovae._support.files import stage_file
from paretovae.errors import InputError, PluginError
from paretovae.model import Autoencoder
from paretovae.settings import Architecture, Objective

FORMAT_VERSION = 4  # 4 adds `latent_units` and plug-ins; 1 to 3 differ only in the estimator


def save_model(model: Autoencoder, path: Path | str, **notes: Any) -> None:
    """Write a model to one file, atomically.

    Args:
        model: the model, on any device.
        path: the file, which is replaced if it exists.
        **notes: extra JSON values to store with the settings.

    Examples:
        >>> import tempfile
        >>> model = Autoencoder(Objective(), Architecture("dense", [3], hidden=[8], latent=2))
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     save_model(model, f"{directory}/model.safetensors")
    """
    # The seed restores those random tensors of a plug-in that are not in its `state_dict`.
    header = {**notes, **make_model_header(model), "initial_seed": model.seed}
    write_tensors(Path(path), model.state_dict(), header)


def load_model(path: Path | str) -> Autoencoder:
    """Load a model saved by this or any earlier release. No code in the file is executed.

    Args:
        path: a file that `save_model` or the workflow wrote.

    Returns:
        The model, on the CPU.

    Raises:
        InputError: if the file is corrupt, contains no model, or has a newer format.
        PluginError: if it names a plug-in that is not registered. Import that first.

    Examples:
        >>> import tempfile
        >>> model = Autoencoder(Objective(nu=5), Architecture("dense", [3], hidden=[8], latent=2))
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     save_model(model, f"{directory}/model.safetensors")
        ...     load_model(f"{directory}/model.safetensors").objective.nu
        5
    """
    return _build_model(*read_tensors(Path(path)), Path(path))


def make_model_header(model: Autoencoder) -> dict[str, Any]:
    return {"objective": asdict(model.objective), "architecture": asdict(model.architecture)}


def _build_model(
    tensors: Mapping[str, Tensor], header: Mapping[str, Any], path: Path
) -> Autoencoder:
    try:
        objective = Objective(**header["objective"])
        architecture = Architecture(**header["architecture"])
        model = Autoencoder(objective, architecture, header.get("initial_seed", 0))
    except PluginError as error:
        raise PluginError(f"{path} requires a plug-in: {error}") from error
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} does not contain a complete model: {error}") from error
    try:
        model.load_state_dict(tensors)
    except RuntimeError as error:  # such as after an edit of a plug-in's layers
        raise InputError(
            f"{path} does not contain a complete model"
            f" for the network {architecture.network!r}: {error}"
        ) from error
    return model.eval()


def write_tensors(path: Path, tensors: Mapping[str, Tensor], header: Mapping[str, Any]) -> None:
    # Copies, since safetensors rejects tensors that share memory, as tied weights do.
    cpu_tensors = {
        name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()
    }
    header_json = json.dumps(header, sort_keys=True, default=lambda array: array.tolist())
    metadata = {
        "format_version": FORMAT_VERSION,
        "crc32": _compute_crc32(cpu_tensors, header_json),
        "header": header_json,
    }
    with stage_file(path) as temporary_path:
        # One key, since safetensors writes several in a nondeterministic order.
        temporary_path.write_bytes(save(cpu_tensors, metadata={"paretovae": json.dumps(metadata)}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    # safetensors opens the file natively. The workflow finds a plug-in's inputs by this event.
    sys.audit("open", path, "r", os.O_RDONLY)
    try:
        with safe_open(path, framework="pt") as file:
            metadata = json.loads(file.metadata()["paretovae"])
            version = int(metadata["format_version"])
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if version <= FORMAT_VERSION and metadata["crc32"] != _compute_crc32(
            tensors, metadata["header"]
        ):
            raise ValueError("checksum mismatch")
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is corrupt or not a paretovae model: {error}") from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this release reads up to format {FORMAT_VERSION}."
            " Upgrade paretovae"
        )
    return tensors, json.loads(metadata["header"])


def _compute_crc32(tensors: Mapping[str, Tensor], header: str) -> int:
    crc = zlib.crc32(header.encode())
    for name, tensor in sorted(tensors.items()):
        array = (tensor.view(int16) if tensor.dtype == bfloat16 else tensor).numpy()  # no bfloat16
        crc = zlib.crc32(array.data, zlib.crc32(name.encode(), crc))
    return crc
