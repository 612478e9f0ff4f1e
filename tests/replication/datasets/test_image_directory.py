import numpy as np
from PIL import ExifTags, Image, ImageOps

from paretovae.replication.datasets.images import read_directory


def test_directory_reader_applies_exif_orientation_and_holds_out_every_fifth_image(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # rotate 90° clockwise
    image = Image.new("L", (40, 40))
    image.paste(255, (0, 0, 20, 40))
    for index in range(10):
        image.save(tmp_path / f"{index}.png", exif=exif)
    train, test = (
        list(read_directory({"directory": tmp_path}, split)) for split in ("train", "test")
    )
    assert (len(train), len(test)) == (8, 2)
    assert np.array_equal(test[0], ImageOps.exif_transpose(Image.open(tmp_path / "0.png")))
    assert np.asarray(test[0])[:20].min() == 255
