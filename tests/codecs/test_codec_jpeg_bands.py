"""A JPEG encoded in bands decodes to the same pixels as libjpeg's single-pass encoding."""

from io import BytesIO

import numpy as np
import pytest
from helpers import make_test_image
from numpy.testing import assert_array_equal
from PIL import Image

from lle_cli.codecs import Metadata, Picture, decode, encode, jpeg_pixels


def encode_with_pillow(samples, **options):
    buffer = BytesIO()
    Image.fromarray(samples).save(buffer, "jpeg", **options)
    return buffer.getvalue()


def encode_with_lle(samples, quality=95, **metadata):
    return b"".join(encode(Picture(samples, None, Metadata(**metadata)), "jpeg", quality=quality))


@pytest.mark.parametrize("chroma", ["4:4:4", "4:2:2", "4:2:0", "grey"])
@pytest.mark.parametrize("shape", [(331, 53), (64, 64), (33, 1), (17, 900)])
def test_bands_decode_to_the_pixels_of_one_scan(monkeypatch, shape, chroma):
    monkeypatch.setattr(jpeg_pixels, "_BAND_PIXELS", 16)
    samples = (make_test_image(*shape, level=1) * 255).astype(np.uint8)
    if chroma == "grey":
        samples, chroma = samples[..., 0].copy(), "4:2:0"
    data = encode_with_lle(samples, chroma=chroma)
    single_pass = encode_with_pillow(samples, quality=95, subsampling=chroma)
    assert b"\xff\xd0" in data
    assert_array_equal(decode(data).samples, Image.open(BytesIO(single_pass)))


def test_the_bytes_are_the_same_for_any_number_of_threads(monkeypatch):
    samples, files = (make_test_image(1100, 2000) * 255).astype(np.uint8), set()
    for threads in "13":
        monkeypatch.setenv("LLE_THREADS", threads)
        files.add(encode_with_lle(samples))
    (data,) = files
    single_pass = encode_with_pillow(samples, quality=95, subsampling="4:4:4")
    assert_array_equal(Image.open(BytesIO(data)), Image.open(BytesIO(single_pass)))


@pytest.mark.parametrize("quality", [1, 20, 95, 100])
def test_a_small_file_has_the_bytes_that_pillow_writes(quality):
    samples = (make_test_image() * 255).astype(np.uint8)
    profile = bytes(16) + b"RGB " + bytes(range(256)) * 600  # It needs three segments.
    expected = encode_with_pillow(
        samples, quality=quality, subsampling=0, icc_profile=profile, xmp=b"<x/>", dpi=(300, 150)
    )
    assert (
        encode_with_lle(samples, quality, icc=profile, xmp=b"<x/>", resolution=(300, 150))
        == expected
    )
