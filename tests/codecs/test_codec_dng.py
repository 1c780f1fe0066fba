"""DNG corrections and sample formats, in the developed image and in the mosaic."""

import struct
from io import BytesIO

import numpy as np
import pytest
import tifffile
from dng import BAYER, X_TRANS, write_dng
from helpers import make_test_image
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from lle_cli.codecs import decode
from lle_cli.colour import from_srgb, to_srgb
from lle_cli.mosaic import tile_cell

PHOTO = make_test_image(96, 120, level=0.8)
LINEAR = np.round(from_srgb(PHOTO) * 65535).astype(np.uint16)
SRGB_TO_XYZ = [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
ROWS, COLUMNS = (np.indices(PHOTO.shape[:2]) + 0.5) / np.reshape(PHOTO.shape[:2], (2, 1, 1))


@pytest.fixture
def decode_dng(tmp_path):
    def decode_image_and_mosaic(photo=PHOTO, pattern=BAYER, **options):
        write_dng(tmp_path / "in.dng", photo, pattern, noise=False, **options)
        data = (tmp_path / "in.dng").read_bytes()
        return decode(data), decode(data, raw=True).mosaic

    return decode_image_and_mosaic


def assert_decodings_match(actual, expected):
    assert_allclose(actual[1].levels(), expected[1].levels(), atol=0.001)
    # Demosaicing selects a direction at each edge, which rounding can change.
    assert np.abs(actual[0].samples / 65535 - expected[0].samples / 65535).mean() < 0.002


def make_opcode_tags(tag, kind, *bodies):
    packed = b"".join(struct.pack(">4I", kind, 0x01030000, 0, len(b)) + b for b in bodies)
    return [(tag, 7, len(packed) + 4, struct.pack(">I", len(bodies)) + packed)]


def pack_gain_map(corners, top=0, left=0, pitch=1, plane=0):
    planes = corners.shape[2]
    head = top, left, *PHOTO.shape[:2], plane, planes, pitch, pitch, 2, 2, 1, 1, 0, 0, planes
    return struct.pack(">10I4dI", *head) + corners.astype(">f4").tobytes()


@pytest.mark.parametrize("margin", [(0, 0), (4, 10)])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_default_crop_is_applied_before_orientation(decode_dng, orientation, margin):
    def apply_orientation(image):
        image = image[:: -1 if orientation in (3, 4, 6, 7) else 1]
        image = image[:, :: -1 if orientation in (2, 3, 7, 8) else 1]
        return image.swapaxes(0, 1) if orientation > 4 else image

    uncropped, sensor = decode_dng()
    crop = [(50719, "I", 2, (11, 7)), (50720, "2I", 2, (122, 2, 50, 1))]
    image, mosaic = decode_dng(orientation=orientation, margin=margin, extra=crop)

    window = np.s_[7:57, 11:72]
    assert_array_equal(image.samples, apply_orientation(uncropped.samples[window]))
    assert_array_equal(mosaic.counts, apply_orientation(sensor.counts[window]))
    filters = tile_cell(sensor.colours, sensor.shape)[window]
    assert_array_equal(tile_cell(mosaic.colours, mosaic.shape), apply_orientation(filters))


def test_x_trans_development_is_independent_of_thread_count(decode_dng):
    photo = make_test_image(720, 516, level=0.8)  # Taller than one of LibRaw's 512-pixel tiles.
    decode_dng()  # Loads LibRaw's OpenMP runtime, which must precede the limits.
    results = []
    for thread_count in (1, 2):
        with threadpool_limits(thread_count, "openmp"):
            results.append(decode_dng(photo, X_TRANS)[0].samples)
    assert_array_equal(*results)


def test_the_baseline_exposure_is_applied(decode_dng):
    assert_decodings_match(decode_dng(ratio=4, extra=[(50730, "2i", 1, (2, 1))]), decode_dng())


@pytest.mark.parametrize("margin", [(0, 0), (4, 10)])
def test_bayer_gain_maps_correct_vignetting_and_colour_shading(decode_dng, margin):
    corners = np.float32([[1, 3], [2, 4]])[..., None]
    # One map for each position in the Bayer cell. The second and third are both green.
    maps = [pack_gain_map(corners * (1 + (y + x) / 4), y, x, 2) for y in (0, 1) for x in (0, 1)]
    gains = (1 + ROWS + 2 * COLUMNS) * (1 + tile_cell(BAYER, PHOTO.shape) / 4)
    assert_decodings_match(
        decode_dng(ratio=gains, margin=margin, extra=make_opcode_tags(51009, 9, *maps)),
        decode_dng(),
    )


def test_a_gain_map_for_the_demosaiced_colours_is_applied(decode_dng):
    corners = np.float32([[1, 3], [2, 4]])[..., None] * [1, 1.25, 1.5]
    gains = (1 + ROWS + 2 * COLUMNS) * (1 + tile_cell(BAYER, PHOTO.shape) / 4)
    assert_decodings_match(
        decode_dng(ratio=gains, extra=make_opcode_tags(51022, 9, pack_gain_map(corners))),
        decode_dng(),
    )


def test_gain_maps_for_single_planes_each_apply_to_one_colour(decode_dng):
    gains = np.float32([2, 1.5, 1.25])
    maps = [
        pack_gain_map(np.full((2, 2, 1), gain), plane=plane) for plane, gain in enumerate(gains)
    ]
    ratio = gains[tile_cell(BAYER, PHOTO.shape)]
    assert_decodings_match(
        decode_dng(ratio=ratio, extra=make_opcode_tags(51022, 9, *maps)), decode_dng()
    )


def make_dng(samples, extra_tags=(), *, has_preview=False, byteorder="<", **options):
    """Return a DNG 1.7 file of linear (H, W, 3) `samples` or of an (H, W) Bayer mosaic."""
    matrix = np.round(np.linalg.inv(SRGB_TO_XYZ) * 10000).astype(int)
    camera_tags = [
        (271, "s", 0, "Simulated"),
        (274, "H", 1, 6),
        (50706, "B", 4, (1, 7, 0, 0)),
        (50721, "2i", 9, [part for value in matrix.flat for part in (value, 10000)]),
        (50728, "2I", 3, (1,) * 6),
        (50778, "H", 1, 21),
    ]
    raw_tags = [*extra_tags, (50730, "2i", 1, (0, 1))]
    if samples.ndim == 2:
        raw_tags += [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    else:
        options["planarconfig"] = "contig"
    file = BytesIO()
    with tifffile.TiffWriter(file, byteorder=byteorder) as writer:
        if has_preview:
            preview = np.zeros((16, 16, 3), np.uint8)
            writer.write(preview, subfiletype=1, subifds=1, extratags=camera_tags, metadata=None)
        writer.write(
            samples,
            photometric="cfa" if samples.ndim == 2 else "linear_raw",
            extratags=raw_tags + camera_tags * (not has_preview),
            metadata=None,
            **options,
        )
    return file.getvalue()


def test_single_plane_gain_maps_keep_linear_raw_grey():
    maps = [pack_gain_map(np.full((2, 2, 1), 2), plane=plane) for plane in range(3)]
    for tag in (51009, 51022):
        data = make_dng(np.full(PHOTO.shape, 8000, np.uint16), make_opcode_tags(tag, 9, *maps))
        assert_allclose(
            decode(data).samples / 65535, to_srgb(np.float32(16000 / 65535)), atol=0.002
        )


@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (LINEAR, {}),
        (LINEAR, {"has_preview": True, "tile": (32, 48)}),
        (LINEAR, {"byteorder": ">", "rowsperstrip": 40}),
        ((LINEAR >> 8).astype(np.uint8), {}),
        (LINEAR[..., 0], {"has_preview": True}),
    ],
    ids=["strip", "tiles", "big-endian", "8-bit", "mosaic"],
)
def test_jpeg_xl_dng_matches_its_uncompressed_equivalent(samples, options):
    actual = decode(make_dng(samples, compression=52546, **options))
    expected = decode(make_dng(samples, **options))
    assert actual.samples.shape == (120, 96, 3) and actual.samples.std() > 5000
    assert_array_equal(actual.samples, expected.samples)
    assert b"Simulated" in actual.metadata.exif


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byteorder": ">", "has_preview": True},
        {"compression": 52546},
        {"compression": "zlib"},
        {"compression": "zlib", "predictor": 3, "tile": (32, 32)},
    ],
    ids=["uncompressed", "big-endian", "JPEG XL", "deflate", "predictor"],
)
def test_float_dng_matches_its_integer_equivalent(options, dtype):
    actual = decode(make_dng((LINEAR / 65535).astype(dtype), **options))
    assert_allclose(actual.samples / 65535, decode(make_dng(LINEAR)).samples / 65535, atol=0.002)


def test_interleaved_jpeg_xl_mosaic_is_reassembled():
    mosaic = LINEAR[..., 0]
    fields = np.block([[mosaic[row::2, column::2] for column in (0, 1)] for row in (0, 1)])
    data = make_dng(fields, [(50975, "H", 1, 2), (52547, "H", 1, 2)], compression=52546)
    assert_array_equal(decode(data, raw=True).mosaic.counts, np.rot90(mosaic, -1))


def test_radial_vignette_is_corrected(decode_dng):
    squared_radii = ((96 * (ROWS - 0.5)) ** 2 + (120 * (COLUMNS - 0.5)) ** 2) / (48**2 + 60**2)
    gains = 1 + 2 * squared_radii + squared_radii**2
    vignetted = to_srgb(from_srgb(PHOTO) / gains[..., None])
    body = struct.pack(">7d", 2, 1, 0, 0, 0, 0.5, 0.5)
    assert_decodings_match(
        decode_dng(vignetted, extra=make_opcode_tags(51022, 3, body)), decode_dng()
    )


@pytest.mark.parametrize("margin", [(12, 0), (7, 0), (13, 21), (2, 8)])
def test_x_trans_filter_pattern_is_correct_for_any_margin(tmp_path, margin):
    write_dng(tmp_path / "in.dng", PHOTO, X_TRANS, margin=margin)
    mosaic = decode((tmp_path / "in.dng").read_bytes(), raw=True).mosaic
    assert mosaic.shape == PHOTO.shape
    assert_array_equal(mosaic.colours, X_TRANS)


def test_xmp_is_kept_without_camera_raw_settings(decode_dng):
    packet = b'<rdf:Description xmp:Rating="4" crs:Exposure2012="+2" tiff:Orientation="6"/>'
    image, _ = decode_dng(orientation=6, extra=[(700, "B", len(packet), packet)])
    assert image.metadata.xmp == b'<rdf:Description xmp:Rating="4" tiff:Orientation="1"/>'
