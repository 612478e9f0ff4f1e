import hashlib

import numpy as np
import pytest
from PIL import Image

from paretovae._support.files import read_json, write_json
from paretovae.errors import InputError
from paretovae.replication.datasets.checksums import compute_signature
from paretovae.replication.datasets.generated import generate_file
from paretovae.replication.prepare import prepare_splits

IMAGE_OPTIONS = {"format": "idx", "size": 8, "validation_every": 4}


def prepare_user_data(path, kind, options, prepared):
    prepare_splits([], [], [], str(path), kind, options, None, "digest", prepared)
    return read_json(prepared / "info.json")


@pytest.mark.parametrize(
    ("origin", "accepted_by", "official_rows", "note"),
    [
        ("generated data", None, None, "generated data"),
        ("url", "official", 1000, "official files"),
        ("url", "listed", 1000, "a local copy with 12 of the 1,000 official training examples"),
        ("url", "listed", 12, "a local copy, accepted by its directory's checksums"),
    ],
)
def test_info_records_the_origin_of_each_file(origin, accepted_by, official_rows, note, tmp_path):
    roles, prepared = ["test", "train"], tmp_path / "prepared"
    files, records = (
        [tmp_path / f"{role}.{suffix}" for role in roles] for suffix in ("idx", "json")
    )
    for file, record, size in zip(files, records, [3, 12], strict=True):
        generate_file(file, record, "drawn_shapes", size, seed=size)
        write_json(record, read_json(record) | {"origin": origin, "accepted_by": accepted_by})
    prepare_splits(
        files, records, roles, None, "images", IMAGE_OPTIONS, official_rows, "digest", prepared
    )
    info = read_json(prepared / "info.json")
    assert (info["note"], info["code"], info["options"]) == (note, "digest", IMAGE_OPTIONS)
    assert info["rows"] == {"train": 9, "validation": 3, "test": 3}
    digest = hashlib.sha256(files[1].read_bytes()).hexdigest()
    assert info["files"]["train"]["checksum"] == f"sha256:{digest}"


def test_user_text_file_is_split_80_10_10(tmp_path):
    (path := tmp_path / "corpus.txt").write_text("a b\n\nb c\n" * 100)
    options = {"seed": 0, "token": r"\w+", "min_count": 1}
    info = prepare_user_data(path, "text", options, tmp_path / "prepared")
    assert info["rows"] == {"train": 160, "validation": 20, "test": 20}
    assert (info["note"], info["files"]["text"]["bytes"]) == ("own data", 900)


def test_user_directory_is_read_and_its_signature_changes_with_its_files(tmp_path):
    directory, prepared = tmp_path / "images", tmp_path / "prepared"
    assert compute_signature(directory) is None
    directory.mkdir()
    for index in range(10):
        Image.new("L", (9, 12), index).save(directory / f"{index}.png")
    signature = compute_signature(directory)
    assert compute_signature(directory) == signature
    (directory / "notes.txt").write_text("no image")
    assert compute_signature(directory) != signature

    info = prepare_user_data(directory, "images", IMAGE_OPTIONS, prepared)
    assert np.load(prepared / "test.npy")[:, 0, 0, 0].tolist() == [4, 9]
    assert info["files"]["directory"]["bytes"] == sum(f.stat().st_size for f in directory.iterdir())
    assert "notes.txt" in info["left_out"][0]


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "does not exist"), ("a b\n" * 99, "100 non-blank lines, got 99")],
)
def test_invalid_user_data_raises_and_writes_no_output(content, message, tmp_path):
    path = tmp_path / "corpus.txt"
    if content:
        path.write_text(content)
    with pytest.raises(InputError, match=rf"corpus\.txt .*{message}"):
        prepare_user_data(path, "text", {}, tmp_path / "prepared")
    assert set(tmp_path.iterdir()) <= {path}
