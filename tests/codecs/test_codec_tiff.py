"""Decode the TIFF layouts, depths and colour models that other encoders write."""

import struct
from io import BytesIO

import numpy as np
import pytest
import tifffile
from helpers import make_test_image
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from lle_cli.arrays.samples import to_depth, to_float
from lle_cli.codecs import Picture, decode, encode
from lle_cli.errors import DataError

PHOTO = to_depth(make_test_image(level=1), "8")
YCBCR = np.asarray(Image.fromarray(PHOTO).convert("YCbCr"))


def encode_with_tifffile(array, **options):
    buffer = BytesIO()
    tifffile.imwrite(buffer, array, **options)
    return buffer.getvalue()


def encode_with_pillow(image, **options):
    buffer = BytesIO()
    image.save(buffer, "tiff", **options)
    return buffer.getvalue()


@pytest.mark.parametrize("compression", [None, "lzw", "zstd", "lzma", "packbits"])
@pytest.mark.parametrize("tile", [None, (16, 32)])
@pytest.mark.parametrize("planar", [False, True])
def test_every_layout_decodes_to_the_same_pixels(planar, tile, compression):
    stored = np.moveaxis(PHOTO, 2, 0) if planar else PHOTO
    data = encode_with_tifffile(stored, photometric="rgb", tile=tile, compression=compression)
    assert_array_equal(decode(data).samples, PHOTO, strict=True)


@pytest.mark.parametrize("bits", [2, 4, 10, 12, 14])
def test_every_bit_depth_is_scaled_to_full_range(bits):
    levels = np.array([[0, 1, 2**bits - 2, 2**bits - 1]], np.uint8 if bits < 8 else np.uint16)
    samples = decode(encode_with_tifffile(levels, bitspersample=bits)).samples
    assert_allclose(to_float(samples), levels / (2**bits - 1), atol=1e-5)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("1", "group4"), ("1", None), ("P", None), ("PA", None), ("LA", "tiff_lzw"), ("RGB", "jpeg")],
)
def test_pillow_output_decodes_as_in_pillow(mode, compression):
    data = encode_with_pillow(Image.fromarray(PHOTO).convert(mode), compression=compression)
    assert_array_equal(decode(data).as_rgb().samples, Image.open(BytesIO(data)).convert("RGB"))


@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
def test_ycbcr_is_converted_to_rgb(compression):
    data = encode_with_pillow(Image.fromarray(PHOTO).convert("YCbCr"), compression=compression)
    assert_allclose(decode(data).samples, PHOTO, atol=3)  # Pillow rounds each channel down.


def test_limited_range_ycbcr_is_converted_to_rgb():
    stored = np.uint8(np.rint((YCBCR - [0, 128, 128]) * [219, 224, 224] / 255 + [16, 128, 128]))
    full, video = ((0, 255, 128, 255, 128, 255), (16, 235, 128, 240, 128, 240))
    old, new = (struct.pack("<12I", *(n for v in vs for n in (v, 1))) for vs in (full, video))
    data = encode_with_tifffile(stored, photometric="ycbcr", subsampling=(1, 1)).replace(old, new)
    assert_allclose(decode(data).samples, PHOTO, atol=5)


def test_subsampled_ycbcr_is_converted_to_rgb():
    data = encode_with_tifffile(
        np.tile(YCBCR[:1, :1], (8, 8, 1)), photometric="ycbcr", subsampling=(1, 1)
    )
    tag = struct.pack("<HHI", 530, 3, 2)
    data = data.replace(tag + b"\1\0\1\0", tag + b"\2\0\2\0")
    data = data[:-192] + YCBCR[0, 0, [0, 0, 0, 0, 1, 2]].tobytes() * 32
    assert_allclose(decode(data).samples, np.tile(PHOTO[:1, :1], (8, 8, 1)), atol=3)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_only_a_channel_tagged_as_alpha_is_transparency(compression):
    unspecified, alpha = PHOTO[::-1, :, 0], PHOTO[:, ::-1, 1]
    options = {"photometric": "rgb", "compression": compression}
    image = decode(
        encode_with_tifffile(np.dstack([PHOTO, unspecified]), extrasamples=[0], **options)
    )
    assert_array_equal(image.interleave_alpha(), PHOTO)
    image = decode(
        encode_with_tifffile(np.dstack([PHOTO, unspecified, alpha]), extrasamples=[0, 2], **options)
    )
    assert_array_equal(image.interleave_alpha(), np.dstack([PHOTO, alpha]))


def test_subifd_image_is_decoded_with_the_tags_of_its_preview():
    for tags in ([], [(271, "s", 0, "Scanner")]):
        buffer = BytesIO()
        with tifffile.TiffWriter(buffer) as file:
            file.write(
                PHOTO[::4, ::4], subfiletype=1, subifds=1, extratags=[(274, "H", 1, 3), *tags]
            )
            file.write(PHOTO, compression="zlib")
        assert_array_equal(decode(buffer.getvalue()).samples, PHOTO[::-1, ::-1])


@pytest.mark.parametrize("gain", [1 / 20, 1, 257])
def test_floats_with_integer_levels_are_refused(gain):
    levels = np.float32(np.rint(PHOTO * np.float32(gain)))
    pfm = b"PF 64 48 -1\n" + levels.tobytes()
    for data in (
        encode_with_tifffile(levels, photometric="rgb"),
        encode_with_pillow(Image.fromarray(levels[..., 0])),
        pfm,
    ):
        with pytest.raises(DataError, match="white at 1"):
            decode(data)


def test_8_bit_levels_in_32_bit_samples_are_refused():
    with pytest.raises(DataError, match="32-bit samples that reach only"):
        decode(encode_with_pillow(Image.fromarray(PHOTO[..., 0]).convert("I")))


def test_floats_above_1_are_accepted_as_highlights_and_in_lle_maps():
    night = make_test_image()
    night[:8] = 200
    assert_array_equal(decode(encode_with_tifffile(night, photometric="rgb")).samples, night)
    gains = np.float32(PHOTO)
    assert_array_equal(decode(b"".join(encode(Picture(gains), "tiff"))).samples, gains)


def test_a_huge_tile_is_refused_from_the_header():
    width = struct.pack("<HHI", 322, 4, 1)
    data = encode_with_tifffile(PHOTO, tile=(16, 16), compression="lzw")
    with pytest.raises(DataError, match="tiles are far larger"):
        decode(data.replace(width + struct.pack("<I", 16), width + struct.pack("<I", 1 << 30)))
