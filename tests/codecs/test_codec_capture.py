"""Exposure time, f-number and ISO, from EXIF blocks that Pillow writes and from raw files."""

import random
import struct
from fractions import Fraction

import numpy as np
import pytest
from dng import BAYER, write_dng
from helpers import make_test_image
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import IFDRational

from lle_cli.codecs import decode
from lle_cli.codecs.exif import read_capture

PLAIN_TAGS = {"ExposureTime": 0.02, "FNumber": 1.8, "ISOSpeedRatings": 800}


def convert_value(value):
    return IFDRational(Fraction(str(value))) if isinstance(value, float) else value


def make_exif(tags, in_main_directory=False):
    exif = Image.Exif()
    directory = exif if in_main_directory else exif.get_ifd(ExifTags.IFD.Exif)
    directory.update({ExifTags.Base[name]: convert_value(value) for name, value in tags.items()})
    return exif.tobytes()


@pytest.mark.parametrize("in_main_directory", [False, True])
@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (PLAIN_TAGS, (0.02, 1.8, 800)),
        (PLAIN_TAGS | {"ShutterSpeedValue": 1.0, "ISOSpeedRatings": (800, 0)}, (0.02, 1.8, 800)),
        ({"ShutterSpeedValue": 6.0, "ApertureValue": 4.0, "ISOSpeedRatings": 50}, (1 / 64, 4, 50)),
        ({"ShutterSpeedValue": -3.0, "ApertureValue": 0.0, "ISOSpeedRatings": 50}, (8, 1, 50)),
        (
            PLAIN_TAGS | {"ISOSpeedRatings": 65535, "RecommendedExposureIndex": 102400},
            (0.02, 1.8, 102400),
        ),
    ],
)
def test_capture_settings_are_read(tags, expected, in_main_directory):
    assert read_capture(make_exif(tags, in_main_directory)) == pytest.approx(expected)


@pytest.mark.parametrize(
    "tags",
    [
        {"FNumber": 2.0, "ISOSpeedRatings": 100},
        {"FNumber": 2.0, "ISOSpeedRatings": 100, "ShutterSpeedValue": -2e9},
        PLAIN_TAGS | {"FNumber": 0.0},
        PLAIN_TAGS | {"FNumber": 4000.0},
        PLAIN_TAGS | {"ExposureTime": 4e9},
        PLAIN_TAGS | {"ISOSpeedRatings": 0},
        PLAIN_TAGS | {"ISOSpeedRatings": 65535},
    ],
)
def test_missing_or_implausible_setting_returns_none(tags):
    assert read_capture(make_exif(tags)) is None


def test_damaged_block_never_raises():
    assert read_capture(None) is None
    assert read_capture(b"II*\0\x08\0\0\0\xff\x1f" + bytes(100_000)) is None
    generator = random.Random(0)
    for _ in range(2000):
        block = bytearray(make_exif(PLAIN_TAGS | {"ShutterSpeedValue": 6.0}))
        for _ in range(3):
            block[generator.randrange(len(block))] = generator.randrange(256)
        capture = read_capture(bytes(block))
        assert capture is None or (min(capture) > 0 and np.isfinite(capture).all())


def test_dng_keeps_capture_settings_of_its_main_directory(tmp_path):
    tags = [(33434, "2I", 1, (1, 30)), (33437, "2I", 1, (28, 10)), (34855, "H", 1, 3200)]
    write_dng(tmp_path / "in.dng", make_test_image(48, 60), BAYER, extra=tags)
    image = decode((tmp_path / "in.dng").read_bytes())
    assert read_capture(image.metadata.exif) == pytest.approx((1 / 30, 2.8, 3200))


def test_raf_file_gets_capture_settings_from_libraw():
    height, width = 48, 64
    exif = Image.Exif()
    exif.load(make_exif(PLAIN_TAGS))
    exif.update({ExifTags.Base.Make: "FUJIFILM", ExifTags.Base.Model: "FinePix Simulated"})
    preview = (b"\xff\xd8\xff\xe1\0\0" + exif.tobytes()).ljust(512, b"\0")
    records = struct.pack(">I4H", 1, 0x100, 4, height, width).ljust(64, b"\0")
    counts = np.full((height, width), 1000, ">u2").tobytes()
    sections = (160, len(preview), 672, len(records), 736, len(counts))
    header = b"FUJIFILMCCD-RAW 0201".ljust(84, b"\0") + struct.pack(">6I", *sections)

    image = decode(header.ljust(160, b"\0") + preview + records + counts)

    assert read_capture(image.metadata.exif) == pytest.approx((0.02, 1.8, 800))
