"""Encoded and decoded pixels match those of independent libraries."""

import struct
import subprocess
import sys
import zlib
from dataclasses import replace
from io import BytesIO

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from helpers import FORMATS
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from lle_cli.arrays.samples import to_depth, to_float
from lle_cli.codecs import Metadata, Picture, decode, encode
from lle_cli.codecs.png_pixels import _predict_paeth, compress_bands
from lle_cli.errors import DataError


def make_noise(shape, depth="8", seed=0):
    return to_depth(np.random.default_rng(seed).random(shape, np.float32), depth)


def make_gradients(depth="8"):
    y, x = np.mgrid[:32, :48].astype(np.float32)
    return to_depth(np.dstack([x / 47, y / 31, (x + y) / 78]), depth)


def encode_bytes(source, format, **options):
    return b"".join(encode(source, format, **options))


def encode_with_tifffile(array, **options):
    buffer = BytesIO()
    tifffile.imwrite(buffer, array, **options)
    return buffer.getvalue()


def encode_with_pillow(image, format, **options):
    buffer = BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("size", [(1, 1), (1, 7), (7, 1), (300, 401)])
@pytest.mark.parametrize("colour", [(), (3,)])
@pytest.mark.parametrize(
    ("format", "depth"),
    [(name, depth) for name in ("png", "tiff", "bmp", "pnm") for depth in FORMATS[name].depths],
)
def test_lossless_output_decodes_to_the_same_samples_in_opencv(format, depth, colour, size):
    samples = make_noise(size + colour, depth)
    data = encode_bytes(Picture(samples), format)

    reference = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    assert np.array_equal(reference[..., ::-1] if colour else reference, samples)
    assert_array_equal(decode(data).samples, samples, strict=True)


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize(
    ("format", "depth"), [("jpeg", "8"), ("webp", "8"), ("avif", "8"), ("avif", "16")]
)
def test_lossy_round_trip_error_is_small(format, depth, grey):
    samples = make_gradients(depth)[..., 2].copy() if grey else make_gradients(depth)
    decoded = decode(encode_bytes(Picture(samples), format))

    assert decoded.samples.dtype == samples.dtype
    assert (decoded.samples.ndim == 2) == (grey and format != "webp" and depth == "8")
    error = to_float(decoded.as_rgb().samples) - to_float(Picture(samples).as_rgb().samples)
    assert np.abs(error).mean() < 0.01


@pytest.mark.parametrize("bits", [10, 12])
def test_high_depth_avif_preserves_bit_depth_and_white_level(bits):
    white = np.full((16, 16, 3), 65535, np.uint16)
    decoded = decode(
        encode_bytes(Picture(white, metadata=Metadata(bits=bits)), "avif", quality=100)
    )
    assert_array_equal(decoded.samples, white)
    assert decoded.metadata.bits == bits


@pytest.mark.parametrize("colour", [(), (3,)])
@pytest.mark.parametrize(
    ("format", "depth"),
    [(f.name, depth) for f in FORMATS.values() if f.alpha for depth in f.depths],
)
def test_alpha_is_converted_to_the_sample_depth(format, depth, colour):
    alpha = make_gradients("16")[..., 0].copy()
    decoded = decode(encode_bytes(Picture(make_noise(alpha.shape + colour, depth), alpha), format))

    assert decoded.alpha.dtype == decoded.samples.dtype
    tolerance = 0.02 if format == "avif" else 0  # Its alpha is lossy too.
    assert_allclose(to_float(decoded.alpha), to_float(to_depth(alpha, depth)), atol=tolerance)


def test_opaque_alpha_is_dropped_for_a_format_without_alpha():
    opaque = np.ones((32, 48), np.float32)
    assert encode_bytes(Picture(make_gradients(), opaque), "jpeg") == encode_bytes(
        Picture(make_gradients()), "jpeg"
    )


@pytest.mark.parametrize("kind", ["tiff", "deflated tiff", "avif", "heic"])
def test_premultiplied_alpha_becomes_straight(kind):
    straight = np.full((16, 16, 4), (200, 100, 50, 128), np.uint8)
    stored = np.full((16, 16, 4), (100, 50, 25, 128), np.uint8)
    if kind == "avif":
        data = encode_with_pillow(
            Image.fromarray(straight), "avif", quality=100, alpha_premultiplied=True
        )
    elif kind == "heic":
        buffer = BytesIO()
        pillow_heif.encode("RGBa", (16, 16), stored.tobytes(), buffer, quality=-1, chroma=444)
        data = buffer.getvalue()
    else:
        compression = "zlib" if "deflated" in kind else None
        data = encode_with_tifffile(stored, extrasamples=["assocalpha"], compression=compression)
    assert_allclose(decode(data).interleave_alpha(), straight, atol=4)


def test_paeth_agrees_with_the_specification():
    levels = np.r_[0:40, 100:140:3, 230:256].astype(np.uint8)
    left, above, corner = (axis.ravel() for axis in np.meshgrid(levels, levels, levels))
    neighbours = np.stack([left, above, corner])
    distances = np.abs(left.astype(int) + above - corner - neighbours)
    assert_array_equal(
        _predict_paeth(left, above, corner), np.choose(distances.argmin(0), neighbours)
    )


def test_png_bands_join_into_one_stream_with_the_right_checksum():
    bands = compress_bands(make_noise((500, 400, 3), "16"))
    assert len(bands) > 4
    assert len(zlib.decompress(b"".join(bands))) == 500 * (1 + 400 * 6)


@pytest.mark.parametrize(
    ("format", "depth"), [(f.name, d) for f in FORMATS.values() for d in f.depths]
)
def test_the_bytes_do_not_depend_on_the_thread_count(format, depth, monkeypatch):
    source = Picture(np.tile(make_gradients(depth), (20, 9, 1)))
    outputs = set()
    for threads in "123":
        monkeypatch.setenv("LLE_THREADS", threads)
        outputs.add(encode_bytes(source, format))
    assert len(outputs) == 1


@pytest.mark.parametrize("channels", [(), (2,), (3,), (4,), (24,)])
def test_a_map_is_a_plain_float_tiff_written_without_a_copy(channels):
    samples = make_noise((300, 401, *channels), "float") * 3 - 1
    chunks = list(encode(Picture(samples), "tiff"))

    assert np.shares_memory(np.frombuffer(chunks[-1], np.uint8), samples)
    with tifffile.TiffFile(BytesIO(b"".join(chunks))) as file:
        assert file.pages[0].is_contiguous
        assert np.array_equal(file.asarray(), samples)


def test_a_map_is_read_without_a_copy():
    data = encode_bytes(Picture(make_noise((300, 401), "float")), "tiff")
    assert np.shares_memory(decode(memoryview(data)).samples, np.frombuffer(data, np.uint8))


@pytest.mark.parametrize("shape", [(1, 1_000_000), (1, 1_000_001), (1_000_001, 1)])
def test_png_dimensions_may_exceed_the_libpng_limit(shape):
    samples = np.resize(np.arange(251, dtype=np.uint8), shape)
    assert np.array_equal(decode(encode_bytes(Picture(samples), "png")).samples, samples)


def test_maps_import_no_codec():
    script = """
import sys, numpy
from lle_cli.codecs import Picture, decode, encode
decode(b"".join(encode(Picture(numpy.zeros((2, 2), "f4")), "tiff")))
print(*sys.modules)
"""
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pyvips", "PIL", "cv2", "imagecodecs._shared", "isal", "rawpy", "scipy"} & set(
        modules
    )


@pytest.mark.parametrize("options", [{}, {"byteorder": ">"}, {"compression": "zlib"}])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u1", "u2", "u4", "i1", "i2", "i4"])
def test_a_grey_tiff_of_any_type_is_a_map(dtype, options):
    white = 1 if dtype[0] == "f" else np.iinfo(dtype).max
    stored = (np.array([[0, 0.25], [0.5, 1]]) * white).astype(dtype)
    data = encode_with_tifffile(stored, **options)
    assert_allclose(to_float(decode(data).samples), stored / white, atol=1e-6)


def test_a_preview_in_a_tiff_is_not_a_page():
    buffer = BytesIO()
    with tifffile.TiffWriter(buffer) as file:
        file.write(make_gradients()[::4, ::4], subfiletype=1)
        file.write(make_gradients(), compression="zlib")
    assert_array_equal(decode(buffer.getvalue()).samples, make_gradients())


@pytest.mark.parametrize(
    ("photometric", "red", "tolerance"),
    [
        ("separated", np.uint8([0, 255, 255, 0]), 0.2),  # The CMYK gamut is smaller than sRGB's.
        ("cielab", np.uint8([136, 80, 67]), 0.02),
        ("cielab", np.uint16([34891, 20503, 17204]), 0.01),
    ],
)
def test_other_colour_models_become_srgb(photometric, red, tolerance):
    source = decode(encode_with_tifffile(np.tile(red, (5, 5, 1)), photometric=photometric))
    assert source.alpha is None
    assert_allclose(to_float(source.samples)[0, 0], (1, 0, 0), atol=tolerance)


def test_the_stereo_views_of_a_heic_are_not_pages():
    buffer = BytesIO()
    primary, *views = (Image.new("RGB", (64, 64), (level,) * 3) for level in (50, 100, 150))
    file = pillow_heif.from_pillow(primary)
    for view in views:
        file.add_from_pillow(view)
    file.save(buffer)
    data = buffer.getvalue()
    with pytest.raises(DataError, match="3 frames"):
        decode(data)

    # Append the enlarged `meta` box, so that the item offsets stay valid.
    start = data.index(b"meta") - 4
    meta = data[start + 4 : start + int.from_bytes(data[start : start + 4])]
    meta += struct.pack(">I4sI4s4x4I", 36, b"grpl", 28, b"ster", 99, 2, 2, 3)
    data = data.replace(b"meta", b"free", 1) + struct.pack(">I", len(meta) + 4) + meta
    assert_allclose(decode(data).samples, 50, atol=2)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"P1\n# a comment\n3 1\n101", [[0, 255, 0]]),
        (b"P2 2 1 15\n5 15\n", [[85, 255]]),
        (b"P3 1 1 1023 0 341 1023", [[[0, 21845, 65535]]]),
        (b"P4 3 2\n\xa0\x40", [[0, 255, 0], [255, 0, 255]]),
        (b"P5 2 1 255\n\n ", [[10, 32]]),
        (b"Pf\n1 2\n-1.0\n" + np.array([0.5, 2], "<f4").tobytes(), [[2], [0.5]]),
    ],
)
def test_every_pnm_variant_is_decoded(data, expected):
    assert decode(data).samples.tolist() == expected


@pytest.mark.parametrize("format", ["png", "gif", "webp", "tiff", "pnm"])
def test_page_option_selects_the_frame(format):
    first, *others = (Image.new("RGB", (8, 8), (level, 0, 0)) for level in (10, 20, 30))
    if format == "pnm":
        data = b"".join(encode_with_pillow(frame, "ppm") for frame in (first, *others))
    else:
        data = encode_with_pillow(first, format, save_all=True, append_images=others, lossless=True)

    with pytest.raises(DataError, match="3 frames"):
        decode(data)
    assert [decode(data, page=page).samples[0, 0, 0] for page in (1, 2, 3)] == [10, 20, 30]


def test_lossless_webp_stays_lossless_unless_a_quality_is_given():
    source = decode(encode_with_pillow(Image.fromarray(make_gradients()), "webp", lossless=True))
    source = replace(source, samples=make_noise((32, 48, 3)), alpha=make_noise((32, 48)) // 128)

    assert_array_equal(decode(encode_bytes(source, "webp")).samples, source.samples)
    assert not decode(encode_bytes(source, "webp", quality=80)).metadata.lossless


@pytest.mark.parametrize("chroma", ["4:4:4", "4:2:2", "4:2:0", None])
def test_jpeg_keeps_its_chroma_sampling_at_quality_95(chroma):
    image = Image.fromarray(make_gradients())
    source = decode(encode_with_pillow(image, "jpeg" if chroma else "png", subsampling=chroma))

    actual = Image.open(BytesIO(encode_bytes(source, "jpeg")))
    reference = Image.open(
        BytesIO(encode_with_pillow(image, "jpeg", quality=95, subsampling=chroma or 0))
    )
    assert (actual.layer, actual.quantization) == (reference.layer, reference.quantization)


@pytest.mark.parametrize("alpha", [False, True])
@pytest.mark.parametrize("span", ["limited", "full"])
def test_grey_avif_spans_black_to_white(span, alpha):
    gradient = np.tile(np.arange(256, dtype=np.uint8), (16, 1))
    image = Image.fromarray(np.dstack([gradient, gradient[:, ::-1]]) if alpha else gradient)
    source = decode(encode_with_pillow(image, "avif", quality=100, subsampling="4:0:0", range=span))
    assert_allclose(source.samples, gradient, atol=1)
    assert not alpha or np.array_equal(source.alpha, gradient[:, ::-1])


@pytest.mark.parametrize("bits", [8, 10])
def test_limited_range_grey_heic_spans_black_to_white(bits):
    levels = np.repeat([[16, 235]], 32, 1).repeat(64, 0)
    mode, stored = ("L", np.uint8(levels)) if bits == 8 else ("I;16", np.uint16(levels << 8))
    buffer = BytesIO()
    pillow_heif.encode(mode, (64, 64), stored.tobytes(), buffer, quality=-1, full_range_flag=0)
    assert_allclose(to_float(decode(buffer.getvalue()).samples), levels > 16, atol=1e-4)
