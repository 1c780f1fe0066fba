"""Decode HEIC and JPEG XL without optional dependencies."""

import struct
import tomllib
from base64 import b64decode
from io import BytesIO
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from helpers import ROOT, imports_of, load, run_shell
from image_files import pack_box, split_boxes
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from lle_cli.arrays.samples import to_float
from lle_cli.codecs import decode, icc
from lle_cli.codecs.spaces import to_srgb
from lle_cli.errors import DataError

PIXELS = np.random.default_rng(0).integers(0, 256, (24, 40, 4), np.uint8)
RGB = PIXELS[..., :3].copy()

# Made by libjxl's cjxl from a grey step, since imagecodecs cannot set these.
ROTATED_P3 = b64decode(
    "AAAADEpYTCANCocKAAAAFGZ0eXBqeGwgAAAAAGp4bCAAAABianhsY/8KwS2QkMklAQASiAAsAbeVSAEAUKEyyrjBy7me"
    "Lz90WEzbuM7QVtsWliSKjGOTdAKHJLEUMm+AAAkAANyZN7hPOExNVJJIhMwbgoDOYwM/AE4AoMT+ARcABQ=="
)


def test_default_install_decodes_10_bit_heic(working_directory):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert any(line.startswith("pi-heif") for line in project["dependencies"])
    levels = np.arange(1024, dtype=np.uint16).reshape(32, 32)
    stored = np.dstack([levels << 6] * 3).tobytes()
    pillow_heif.encode("RGB;16", (32, 32), stored, "in.heic", quality=-1, chroma=444)

    modules = imports_of("lle curve gamma -g 1 in.heic -o out.png")

    assert "pi_heif" in modules and "pillow_heif" not in modules
    assert_array_equal(np.rint(load("out.png")[..., 1] * 1023), levels)


@pytest.mark.parametrize("container", [False, True])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("bits", [4, 8, 10, 16, "float"])
def test_jpeg_xl_decodes_at_any_depth_and_channel_count(bits, channels, container):
    if bits == "float":
        expected = stored = PIXELS[..., :channels] / np.float32(255)
        options = {}
    else:
        stored = np.random.default_rng(0).integers(0, 2**bits, (24, 40, channels))
        expected, options = stored / (2**bits - 1), {"bitspersample": bits}
        stored = stored.astype(np.uint8 if bits <= 8 else np.uint16)
    data = imagecodecs.jpegxl_encode(stored, lossless=True, usecontainer=container, **options)
    decoded = decode(data)
    samples = decoded.original.stored if decoded.original else decoded.samples
    actual = np.dstack([samples, *[decoded.alpha] * (decoded.alpha is not None)])
    assert_allclose(to_float(actual), expected, atol=1e-5)


def test_a_recompressed_jpeg_is_read_as_the_jpeg_itself():
    tags, buffer = Image.Exif(), BytesIO()
    tags[274], tags[271] = 6, "Maker"
    Image.fromarray(RGB).save(buffer, "jpeg", exif=tags, icc_profile=icc.build_adobe_rgb_profile())
    original = decode(buffer.getvalue())
    decoded = decode(imagecodecs.jpegxl_encode_jpeg(buffer.getvalue()))
    assert decoded.samples.shape == (40, 24, 3)
    assert_array_equal(decoded.samples, original.samples)
    assert decoded.original.profile == icc.build_adobe_rgb_profile()
    assert b"Maker" in decoded.metadata.exif


@pytest.mark.parametrize("packed", [False, True])
def test_jpeg_xl_exif_is_kept_and_its_orientation_is_ignored(packed):
    tags = Image.Exif()
    tags[274], tags[271] = 6, "Maker"
    body = bytes(4) + tags.tobytes().removeprefix(b"Exif\0\0")
    box = b"brobExif" + imagecodecs.brotli_encode(body) if packed else b"Exif" + body
    data = imagecodecs.jpegxl_encode(RGB, lossless=True, usecontainer=True)
    decoded = decode(data + struct.pack(">I", len(box) + 4) + box)
    assert b"Maker" in decoded.metadata.exif
    assert decoded.samples.shape == RGB.shape


@pytest.mark.parametrize("size", [(16, 16), (24, 40), (5, 600)])
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("is_premultiplied", [False, True])
def test_jpeg_xl_alpha_is_straight_after_decoding(is_premultiplied, dtype, size):
    straight = np.full((*size, 4), (0.8, 0.4, 0.2, 0.5), np.float32)
    stored = straight * ([0.5, 0.5, 0.5, 1] if is_premultiplied else 1)
    stored = (stored * (1 if dtype == "f4" else np.iinfo(dtype).max)).astype(dtype)
    alpha_type = "assocalpha" if is_premultiplied else "unassalpha"
    data = imagecodecs.jpegxl_encode(stored, extrasample=alpha_type, transfer=13)
    assert_allclose(to_float(decode(data).interleave_alpha()), straight, atol=2 / 255)


def test_a_jpeg_xl_animation_is_refused():
    with pytest.raises(DataError, match="animated"):
        decode(imagecodecs.jpegxl_encode(np.stack([RGB, RGB])))


def test_the_orientation_and_colour_encoding_of_jpeg_xl_are_applied():
    decoded = decode(ROTATED_P3)
    assert_allclose(decoded.samples[..., 0], [[200] * 8] * 8 + [[50] * 8] * 8, atol=12)
    assert decoded.metadata.icc == icc.from_cicp(12, 13, grey=False)


@pytest.mark.parametrize("is_lossless", [True, False])
def test_jpeg_xl_with_icc_profile_matches_its_png_equivalent(is_lossless):
    pixels, png = np.full((16, 16, 3), (60, 140, 90), np.uint8), BytesIO()
    Image.fromarray(pixels).save(png, "png", icc_profile=icc.build_adobe_rgb_profile())
    data = imagecodecs.jpegxl_encode(
        pixels, lossless=is_lossless, iccprofile=icc.build_adobe_rgb_profile()
    )
    actual, expected = (to_srgb(decode(file)).samples for file in (data, png.getvalue()))
    # Ignoring the profile is wrong by 60 levels in red. Lossy coding moves that channel most.
    assert_allclose(actual, expected, atol=0 if is_lossless else 6)


@pytest.mark.parametrize("edit", ["replace", "remove"])
def test_recompressed_jpeg_with_edited_tags_has_the_new_tags(edit):
    old_tags, new_tags, jpeg = Image.Exif(), Image.Exif(), BytesIO()
    old_tags[274], old_tags[315], new_tags[271] = 6, "A private name", "Maker"
    image = Image.fromarray(RGB[:3, :5]).resize((40, 24), Image.Resampling.BICUBIC)
    image.save(
        jpeg,
        "jpeg",
        exif=old_tags,
        icc_profile=icc.build_adobe_rgb_profile(),
        subsampling=0,
        quality=100,
    )
    new_box = b"Exif" + bytes(4) + new_tags.tobytes()[6:]
    data = b""
    for kind, body in split_boxes(imagecodecs.jpegxl_encode_jpeg(jpeg.getvalue())):
        if b"Exif" not in (kind, body[:4]):
            data += pack_box(kind, body)
        elif edit == "replace":
            data += pack_box(new_box[:4], new_box[4:])

    decoded = decode(data)

    # libjxl and libjpeg dequantise and round differently.
    assert_allclose(decoded.original.stored, np.rot90(Image.open(jpeg), -1), atol=4)
    assert decoded.original.profile == icc.build_adobe_rgb_profile()
    exif = decoded.metadata.exif or b""
    assert b"private" not in exif and (b"Maker" in exif) == (edit == "replace")


def test_a_batch_writes_jpeg_xl_as_png(working_directory):
    Path("shots").mkdir()
    Path("shots/a.jxl").write_bytes(imagecodecs.jpegxl_encode(RGB, lossless=True))
    run_shell("lle curve gamma -g 1 shots --out-dir out")
    assert_allclose(load("out/a.jxl.png"), RGB / 255, atol=1 / 255)
