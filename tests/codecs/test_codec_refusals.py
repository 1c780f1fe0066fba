"""Invalid input and unsupported output each raise a one-line error."""

import struct
from io import BytesIO

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from helpers import FORMATS
from PIL import Image

from lle_cli.codecs import Metadata, Picture, decode, encode
from lle_cli.errors import DataError

PIXELS = np.random.default_rng(0).integers(0, 256, (40, 56, 3), np.uint8)
KINDS = [*FORMATS, "gif", "heic", "jxl", "map"]


def make_file(kind):
    buffer = BytesIO()
    if kind == "gif":
        Image.fromarray(PIXELS).save(buffer, "gif")
    elif kind == "heic":
        pillow_heif.encode("RGB", (56, 40), PIXELS.tobytes(), buffer, quality=30)
    elif kind == "jxl":
        buffer.write(imagecodecs.jpegxl_encode(PIXELS))
    elif kind == "map":
        buffer.writelines(encode(Picture(PIXELS.astype(np.float32)), "tiff"))
    else:
        buffer.writelines(encode(Picture(PIXELS), kind))
    return buffer.getvalue()


@pytest.mark.parametrize("kind", KINDS)
def test_truncated_file_raises_one_line_and_prints_nothing(kind, capfd):
    data = make_file(kind)
    for length in (20, 40, 100, len(data) // 2, len(data) - 20):
        with pytest.raises(DataError, match=r"\Atruncated or damaged [\w ]+ file.*\Z"):
            decode(data[:length])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", KINDS)
def test_damaged_header_decodes_or_raises_one_line(kind, capfd):
    data, rng = make_file(kind), np.random.default_rng(0)
    for _ in range(40):
        damaged = bytearray(data)
        damaged[rng.integers(300)] = rng.integers(256)
        try:
            decode(bytes(damaged), max_pixels=100_000)
        except DataError as error:
            assert "\n" not in str(error)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", ["png", "jpeg", "tiff"])
def test_missing_pixel_data_is_detected(kind):
    data = make_file(kind)
    with pytest.raises(DataError, match="damaged"):
        decode(data[:1500] + data[2000:])


def test_extraneous_bytes_between_jpeg_segments_are_ignored():
    data = make_file("jpeg")
    padded = data.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1)
    assert np.array_equal(decode(padded).samples, decode(data).samples)


@pytest.mark.parametrize(
    "data",
    [b"hello\n", b"BMW cars are not bitmaps", b"1,2\n3,4\n", b"%PDF-1.4\n", b'<svg width="9"/>'],
)
def test_other_data_is_not_an_image(data):
    with pytest.raises(DataError, match="not a PNG, JPEG"):
        decode(data)


def test_empty_input_is_reported_as_empty():
    with pytest.raises(DataError, match="empty"):
        decode(b"")


@pytest.mark.parametrize("kind", KINDS)
def test_the_pixel_limit_is_exact(kind):
    data = make_file(kind)
    assert decode(data, max_pixels=40 * 56).samples.shape == (40, 56, 3)
    with pytest.raises(DataError, match=r"56x40.*--max-pixels"):
        decode(data, max_pixels=40 * 56 - 1)


@pytest.mark.parametrize(
    ("kind", "size", "huge"),
    [
        ("png", struct.pack(">II", 56, 40), struct.pack(">II", 100_000, 100_000)),
        ("jpeg", struct.pack(">HH", 40, 56), struct.pack(">HH", 65_000, 65_000)),
        ("gif", struct.pack("<HH", 56, 40), struct.pack("<HH", 65_000, 65_000)),
        ("bmp", struct.pack("<II", 56, 40), struct.pack("<II", 100_000, 100_000)),
        ("avif", struct.pack(">II", 56, 40), struct.pack(">II", 100_000, 100_000)),
        ("map", struct.pack("<II", 1, 56), struct.pack("<II", 1, 250_000_000)),
        ("pnm", b"56 40", b"100000 100000"),
    ],
)
def test_a_huge_size_is_refused_from_the_header(kind, size, huge):
    with pytest.raises(DataError, match="megapixels, over the limit of 250"):
        decode(make_file(kind).replace(size, huge))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300])
def test_samples_must_be_finite(value):
    buffer = BytesIO()
    tifffile.imwrite(buffer, np.array([[0.5, value]]))
    with pytest.raises(DataError, match="NaN or infinite"):
        decode(buffer.getvalue())


@pytest.mark.parametrize("channels", [2, 4, 24])
def test_multichannel_map_is_not_read_as_an_image_with_alpha(channels):
    data = b"".join(encode(Picture(np.zeros((4, 4, channels), np.float32)), "tiff"))
    with pytest.raises(DataError, match=f"{channels} channels"):
        decode(data)


@pytest.mark.parametrize(
    ("pixels", "photometric", "name"),
    [(np.zeros((2, 2), np.float32), "miniswhite", "white-is-zero"), (PIXELS, "itulab", "ITULAB")],
)
def test_unsupported_tiff_photometric_is_named_in_the_error(pixels, photometric, name):
    buffer = BytesIO()
    tifffile.imwrite(buffer, pixels, photometric=photometric)
    with pytest.raises(DataError, match=name):
        decode(buffer.getvalue())


@pytest.mark.parametrize("format", ["jpeg", "bmp", "pnm"])
def test_unsupported_transparency_error_suggests_png(format):
    with pytest.raises(DataError, match="transparency; write PNG"):
        encode(Picture(PIXELS, PIXELS[..., 0].copy()), format)


@pytest.mark.parametrize("format", ["jpeg", "webp", "avif"])
def test_maximum_dimension_of_each_format_is_exact(format):
    limit = FORMATS[format].max_side
    data = b"".join(encode(Picture(np.zeros((1, limit), np.uint8)), format))
    assert decode(data).samples.shape[:2] == (1, limit)
    with pytest.raises(DataError, match=f"at most {limit} pixels a side"):
        encode(Picture(np.zeros((1, limit + 1), np.uint8)), format)


def test_oversized_jpeg_metadata_error_suggests_strip():
    with pytest.raises(DataError, match=r"XMP.*--strip"):
        encode(Picture(PIXELS, metadata=Metadata(xmp=b" " * 70_000)), "jpeg")
