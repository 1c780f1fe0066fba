"""Vendor segments and private chunks are copied; content that an edit invalidates is reported."""

import struct
import zlib
from io import BytesIO
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from helpers import assert_command_fails, run_shell
from image_files import (
    encode_image,
    insert_chunks,
    insert_segment,
    make_corner_image,
    make_heic,
    make_photo,
    pack_box,
)
from PIL import Image

from lle_cli.codecs import decode
from lle_cli.codecs.builtin import PNG
from lle_cli.codecs.selection import list_omissions
from lle_cli.errors import DataError

pytestmark = pytest.mark.usefixtures("working_directory")
GAMMA = "lle curve gamma -g 0.5"
PIXELS = make_corner_image()
PNG_FILE = encode_image(PIXELS, "png")
MANIFEST = pack_box(b"jumd", b"c2pa" + bytes(12) + b"\3c2pa\0")
C2PA_UUID = bytes.fromhex("d8fec3d61b0e483c92975828877ec481")


def pack_chunk(kind, body, checksum_error=0):
    checksum = zlib.crc32(kind + body) ^ checksum_error
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", checksum)


def make_signed_file(format):
    if format == "jpeg":
        return insert_segment(make_photo(), 0xEB, b"JP\0\1\0\0\0\1" + pack_box(b"jumb", MANIFEST))
    if format == "png":
        return insert_chunks(PNG_FILE, b"caBX" + MANIFEST)
    if format == "tiff":
        return encode_image(PIXELS, "tiff", tiffinfo={52545: MANIFEST})
    if format == "jxl":
        return imagecodecs.jpegxl_encode(PIXELS, usecontainer=True) + pack_box(b"jumb", MANIFEST)
    if format == "webp":
        body = encode_image(PIXELS, "webp")[8:] + b"C2PA\4\0\0\0c2pa"
        return b"RIFF" + struct.pack("<I", len(body)) + body
    data = make_heic() if format == "heic" else encode_image(PIXELS, "avif")
    return data + pack_box(b"uuid", C2PA_UUID + MANIFEST)


def test_camera_jpeg_keeps_vendor_segments_in_place_without_its_preview():
    preview = encode_image(PIXELS)
    kept = [("APP5", b"ssuniqueid\0\1"), ("APP6", b"GoPro\0GPS5")]
    data = make_photo()
    for marker, body in reversed(
        [
            (0xE2, preview[:200]),
            (0xE3, preview[200:]),
            (0xE4, b"SCALADO\0offsets"),
            (0xE5, kept[0][1]),
            (0xE6, kept[1][1]),
        ]
    ):
        data = insert_segment(data, marker, body)
    Path("in.jpg").write_bytes(data)

    commands = ["-o out.png", "-o stripped.jpg --strip", "-o in.jpg --overwrite"]
    assert run_shell(" && ".join(f"{GAMMA} in.jpg {options}" for options in commands)).err == ""

    assert Image.open("in.jpg").applist[2:] == kept
    assert [name for name, _ in Image.open("stripped.jpg").applist] == ["APP0"]


def test_thermal_data_is_kept_in_jpeg_and_reported_in_png():
    body = b"FLIR\0\1\0\0" + encode_image(PIXELS)
    Path("in.jpg").write_bytes(insert_segment(make_photo(), 0xE1, body))
    assert run_shell(f"{GAMMA} in.jpg -o out.jpg").err == ""
    assert ("APP1", body) in Image.open("out.jpg").applist
    assert "thermal data" in run_shell(f"{GAMMA} in.jpg -o out.png").err


def test_png_keeps_safe_to_copy_chunks_on_their_side_of_the_pixels():
    data = insert_chunks(PNG_FILE, b"prVtbefore", b"iDOToffsets")
    trailing = pack_chunk(b"prVt", b"after") + pack_chunk(b"prVt", b"damaged", 1)
    Path("in.png").write_bytes(data[:-12] + trailing + data[-12:])

    assert "private PNG chunks" in run_shell(f"{GAMMA} in.png -o out.jpg").err
    run_shell(f"{GAMMA} in.png -o stripped.png --strip")
    assert run_shell(f"{GAMMA} in.png -o in.png --overwrite").err == ""

    with Image.open("in.png") as result:
        result.load()
        assert result.private_chunks == [(b"prVt", b"before"), (b"prVt", b"after", True)]
    assert b"iDOT" not in Path("in.png").read_bytes()
    assert b"prVt" not in Path("stripped.png").read_bytes()


@pytest.mark.parametrize("format", ["jpeg", "png", "tiff", "webp", "avif", "heic", "jxl"])
def test_content_credentials_are_an_omission_unless_stripped(format):
    image = decode(make_signed_file(format))
    (omission,) = list_omissions(image, PNG, "8", strip=False)
    assert "content credentials" in omission
    assert list_omissions(image, PNG, "8", strip=True) == []


def test_signed_jpeg_is_not_replaced_in_place():
    Path("in.jpg").write_bytes(make_signed_file("jpeg"))
    assert_command_fails(f"{GAMMA} in.jpg -o in.jpg --overwrite", 1, "content credentials")
    assert Path("in.jpg").read_bytes() == make_signed_file("jpeg")


def test_photoshop_paths_are_an_omission():
    resources = b"8BIM\x07\xd0\0\0\0\0\0\x1a" + bytes(26)
    jpeg = insert_segment(make_photo(), 0xED, b"Photoshop 3.0\0" + resources)
    for data in (jpeg, encode_image(PIXELS, "tiff", tiffinfo={34377: resources})):
        assert decode(data).metadata.omissions == ("Photoshop paths",)


def test_png_with_a_wrong_zlib_checksum_fails_with_one_line():
    stream = zlib.compress(np.pad(PIXELS, ((0, 0), (1, 0))).tobytes())
    # libpng only warns if it reaches the checksum after the last row.
    chunks = pack_chunk(b"IDAT", stream[:-4]) + pack_chunk(b"IDAT", bytes(4))
    Path("in.png").write_bytes(PNG_FILE[:33] + chunks + PNG_FILE[-12:])
    assert_command_fails(f"{GAMMA} in.png -o out.png", 1, "damaged PNG", "incorrect data check")


def test_png_with_damaged_transparency_is_refused():
    with pytest.raises(DataError, match="tRNS: CRC error"):
        decode(PNG_FILE[:33] + pack_chunk(b"tRNS", b"\0\1", 1) + PNG_FILE[33:])


def test_png_with_a_harmless_checksum_error_is_read_without_a_warning():
    Path("in.png").write_bytes(PNG_FILE[:-12] + pack_chunk(b"IEND", b"", 1))
    result = run_shell("lle curve gamma -g 1 in.png --format pnm")
    assert result.err == "" and np.array_equal(Image.open(BytesIO(result.stdout)), PIXELS)
