"""Concatenated images are refused, and an image with trailing data is accepted."""

from io import BytesIO

import numpy as np
import pytest
from helpers import assert_command_fails
from numpy.testing import assert_array_equal
from PIL import Image

from lle_cli.codecs import Picture, decode, encode
from lle_cli.errors import DataError

IMAGE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 56, 3), np.uint8))
SMALL = IMAGE.resize((14, 10))
EXIF = Image.Exif()
EXIF[271] = "Maker"


def encode_with_pillow(format, image=IMAGE, **options):
    buffer = BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


FILES = {
    **{
        name: encode_with_pillow(name)
        for name in ("png", "jpeg", "bmp", "ppm", "webp", "gif", "avif", "tiff")
    },
    "progressive jpeg": encode_with_pillow("jpeg", progressive=True, restart_marker_blocks=1),
    "camera jpeg": encode_with_pillow("jpeg", exif=EXIF),
    "mpo": encode_with_pillow("mpo", save_all=True, append_images=[IMAGE]),
    "lzw tiff": encode_with_pillow("tiff", compression="tiff_lzw"),
    "map": b"".join(encode(Picture(np.zeros((4, 4), np.float32)), "tiff")),
    "plain pgm": b"P2 2 1 15\n5 15\n",
}


@pytest.mark.parametrize("gap", [b"", b"\r\n", bytes(5)])
@pytest.mark.parametrize("kind", FILES)
def test_a_second_image_is_refused(kind, gap):
    for second in (FILES[kind], FILES["png"]):
        with pytest.raises(DataError, match=r"several images|2 frames"):
            decode(FILES[kind] + gap + second)


def test_concatenated_bmp_stream_fails_with_one_line(working_directory):
    IMAGE.save("in.bmp")
    assert_command_fails(
        "cat in.bmp in.bmp in.bmp | lle curve log", 1, "standard input", "several images"
    )


@pytest.mark.parametrize("kind", FILES)
def test_trailing_data_is_ignored(kind):
    for trailer in (b"\n", bytes(100), b"sent from my phone"):
        assert_array_equal(decode(FILES[kind] + trailer).samples, decode(FILES[kind]).samples)


@pytest.mark.parametrize(
    "data",
    [
        FILES["mpo"],
        FILES["camera jpeg"] + bytes(7) + encode_with_pillow("jpeg", SMALL),
        FILES["jpeg"] + b"\0\0\0\x18ftypmp42" + bytes(12) + FILES["jpeg"],
        encode_with_pillow("jpeg", xmp=b'<a Item:Mime="image/jpeg"/>' * 2) + FILES["jpeg"],
        encode_with_pillow("jpeg", comment=encode_with_pillow("jpeg", SMALL) * 2),
    ],
    ids=["second view", "preview", "motion clip", "gain map", "thumbnails"],
)
def test_jpeg_with_embedded_images_decodes_as_one_image(data):
    assert_array_equal(decode(data).samples, decode(FILES["jpeg"]).samples)
