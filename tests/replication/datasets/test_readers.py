import numpy as np
import pytest
from examples import write_celeba, write_idx, write_tar, write_zip
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.io import savemat

from paretovae.errors import InputError
from paretovae.replication.datasets.images import (
    CREDIT_COLUMNS,
    READERS,
    convert_to_array,
    read_credits,
)


def read_split(format, files, split="train", size=32, crop=None):
    return np.stack(
        [convert_to_array(image, size, crop) for image in READERS[format](files, split)]
    )


def test_idx_reader_preserves_pixels(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(3, 32, 32), dtype=np.uint8)
    assert np.array_equal(
        read_split("idx", {"train": write_idx(tmp_path / "a.gz", images)})[..., 0], images
    )


def test_resized_one_bit_line_is_antialiased_and_connected(tmp_path):
    image = Image.new("1", (105, 105), 1)
    ImageDraw.Draw(image).line([(5, 8), (99, 70)], fill=0)
    archive = write_zip(tmp_path / "a.zip", {"alphabet/character/1.png": image})
    (pixels,) = read_split("omniglot", {"train": archive}, size=64)[..., 0]
    assert len(np.unique(pixels)) > 10
    assert ndimage.label(pixels < 230, np.ones((3, 3)))[1] == 1


def test_svhn_reader_reorders_axes(tmp_path):
    pixels = np.zeros((32, 32, 3, 2), np.uint8)
    pixels[0, 5, 0, 1] = 255
    savemat(tmp_path / "a.mat", {"X": pixels})
    assert np.argwhere(read_split("svhn", {"train": tmp_path / "a.mat"})).tolist() == [[1, 0, 5, 0]]


def test_cifar_reader_decodes_planes_and_selects_the_split(tmp_path):
    record = bytearray(3073)
    record[0], record[1 + 1024 + 2 * 32 + 7] = 9, 255  # the label, and one green pixel
    members = {
        "c/data_batch_2.bin": record,
        "c/test_batch.bin": bytes(3073),
        "c/data_batch_1.bin": bytes(3073),
    }
    files = {"archive": write_tar(tmp_path / "a.tar.gz", members)}
    assert np.argwhere(read_split("cifar", files)).tolist() == [[1, 2, 7, 1]]
    assert read_split("cifar", files, "test").shape == (1, 32, 32, 3)


def test_celeba_is_cropped_and_split_by_its_partition(tmp_path):
    write_celeba(directory := tmp_path / "celeba", count=6)
    files = {
        "archive": directory / "img_align_celeba.zip",
        "partition": directory / "list_eval_partition.txt",
    }
    for split, levels in (("train", [5, 10, 15, 20]), ("test", [25, 30])):
        images = read_split("celeba", files, split, size=64, crop=148)
        assert images.mean((1, 2, 3)) == pytest.approx(levels, abs=1)


def test_archive_members_are_not_extracted(tmp_path, monkeypatch):
    (working_directory := tmp_path / "working_directory").mkdir()
    monkeypatch.chdir(working_directory)
    zip_file = write_zip(working_directory / "a.zip", {"../out.png": Image.new("1", (32, 32))})
    tar_file = write_tar(working_directory / "a.tar.gz", {"../data_batch_1.bin": bytes(3073)})
    assert (
        len(read_split("omniglot", {"train": zip_file}))
        == len(read_split("cifar", {"archive": tar_file}))
        == 1
    )
    assert set(tmp_path.rglob("*")) == {working_directory, zip_file, tar_file}


@pytest.mark.parametrize("format", READERS)
@pytest.mark.parametrize("content", [b"", b"<html>Quota exceeded</html>" * 9])
def test_wrong_format_raises_with_the_file_name(format, content, tmp_path):
    (path := tmp_path / "wrong.bin").write_bytes(content)
    with pytest.raises(InputError, match=r"wrong\.bin"):
        read_split(
            format, dict.fromkeys(["train", "archive", "partition", "credits", "directory"], path)
        )


def test_credits_match_the_test_photographs(tmp_path):
    names = [f"{i:02}.jpg" for i in range(1, 11)]
    images = {
        f"set/{name}": Image.new("RGB", (20, 20), (20 * i,) * 3) for i, name in enumerate(names)
    }
    lines = [f'{name},"Author, {name}",url,CC BY 2.0' for name in reversed(names)]
    (credits := tmp_path / "credits.csv").write_text("\n".join([",".join(CREDIT_COLUMNS), *lines]))
    files = {"archive": write_zip(tmp_path / "a.zip", images), "credits": credits}
    assert read_split("photos", files, "test")[:, 0, 0, 0].tolist() == pytest.approx(
        [80, 180], abs=2
    )
    authors = [row["author"] for row in read_credits(credits, "test")]
    assert authors == ["Author, 05.jpg", "Author, 10.jpg"]
    assert len(read_split("photos", files)) == 8
