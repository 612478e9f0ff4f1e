import json

import pytest
import torch
from examples import ARCHITECTURES, ROOT, create_small_batches, create_small_model
from safetensors.torch import save_file

from paretovae import checkpoint
from paretovae._support.files import stage_directory, stage_file
from paretovae.checkpoint import FORMAT_VERSION, load_model, save_model, write_tensors
from paretovae.errors import InputError


@pytest.mark.parametrize("network", ARCHITECTURES)
def test_save_and_load_round_trip(network, tmp_path):
    model = create_small_model(network, "t3vae", seed=5)
    save_model(model, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert (loaded.objective, loaded.architecture) == (model.objective, model.architecture)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    "path",
    sorted(ROOT.glob("tests/saved/format*/*.safetensors")),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_released_formats_reproduce_saved_outputs(path):
    model, batch = load_model(path), next(create_small_batches(path.stem).in_order(1))
    encoder, expected = model.encode(batch), json.loads(path.with_suffix(".json").read_text())
    actual = {"loc": encoder.loc, "scale": encoder.scale, "output": model.decode(encoder.loc)}
    for name, values in actual.items():
        assert values.flatten()[:8].tolist() == pytest.approx(expected[name], abs=1e-5)


def test_newer_format_is_rejected(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT_VERSION", FORMAT_VERSION + 1)
        save_model(create_small_model(), tmp_path / "model")
    with pytest.raises(InputError, match="Upgrade paretovae"):
        load_model(tmp_path / "model")


@pytest.mark.parametrize(
    "corrupt_file",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-9]),
        lambda path: path.write_bytes(b""),
        lambda path: torch.save({"pickled": torch.ones(1)}, path),
        lambda path: save_file({"foreign": torch.ones(1)}, path),
        lambda path: write_tensors(path, {"no model": torch.ones(1)}, {}),
        lambda path: path.write_bytes(path.read_bytes()[:-2] + b"\x12\x34"),
    ],
)
def test_corrupt_or_foreign_file_is_rejected_with_its_path(corrupt_file, tmp_path):
    save_model(create_small_model(), tmp_path / "saved.model")
    corrupt_file(tmp_path / "saved.model")
    with pytest.raises(InputError, match=r"saved\.model"):
        load_model(tmp_path / "saved.model")


def test_failed_write_preserves_the_old_file_and_removes_temporary_files(tmp_path):
    def write_and_fail(writer, relative_path):
        with writer(tmp_path / "result") as temporary_path:
            (temporary_path / relative_path).write_text("half")
            raise OSError("disk full")

    (tmp_path / "result").write_text("old")
    for writer, relative_path in ((stage_file, ""), (stage_directory, "part")):
        with pytest.raises(OSError, match="disk full"):
            write_and_fail(writer, relative_path)
        assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_legacy_inpainting_network_reproduces_saved_output():
    directory = ROOT / "tests/saved/format1/retired"
    features = torch.linspace(-1, 1, 4 * 4 * 3).view(1, 4, 4, 3)
    output = load_model(directory / "inpainting.safetensors").reconstruct(features, sample=False)
    expected = json.loads((directory / "inpainting.json").read_text())
    assert output.flatten().tolist() == pytest.approx(expected, abs=1e-6)
