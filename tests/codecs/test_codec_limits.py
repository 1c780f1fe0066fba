"""Small files that describe huge metadata are refused, and mutated files fail cleanly."""

import struct
import zlib
from io import BytesIO
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers import assert_command_fails
from image_files import (
    APPLE_TYPE,
    encode_image,
    insert_chunks,
    make_clip,
    make_corner_image,
    make_gain_map_photo,
    make_heic,
    make_photo,
    make_samsung_trailer,
    make_xmp,
    pack_box,
)
from test_codec_dng import LINEAR, make_dng, make_opcode_tags, pack_gain_map
from test_codec_hdr import PQ, make_hdr_file
from test_codec_orientation import AS_ATTRIBUTES, AS_ELEMENTS, OTHER_SCHEMAS

from lle_cli.codecs import decode, encode, icc
from lle_cli.errors import DataError

PNG = encode_image(make_corner_image(), "png")
MUTATION_COUNT = 150


def make_directory(entries, padding=0):
    table = b"".join(struct.pack("<HHII", *entry) for entry in entries)
    return b"II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + table + bytes(4 + padding)


def make_xmp_png(packet):
    return insert_chunks(PNG, b"iTXtXML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(packet))


def make_repeated_subifds():
    tags = make_directory([(tag, 3, 1, 0) for tag in range(1000, 1200)])[8:]
    head = make_directory([(330, 4, 2000, 26 + len(tags))])
    return head + tags + struct.pack("<I", 26) * 2000


OVERLAPPING_TAGS = make_directory([(tag, 7, 20_000, 8) for tag in range(1000, 2000)], 20_000)
ZEROS = zlib.compress(bytes(1 << 22))
ROTATED = b'<a tiff:Orientation="6"/>'
OVERSIZED_FILES = {
    "overlapping tags": (insert_chunks(PNG, b"eXIf" + OVERLAPPING_TAGS), "overlapping"),
    "overlapping tags in WebP": (
        encode_image(make_corner_image(), "webp", exif=OVERLAPPING_TAGS),
        "overlapping",
    ),
    "tag count": (make_directory([(tag, 3, 1, 0) for tag in range(4097)]), "4096 tags"),
    "repeated SubIFDs": (make_repeated_subifds(), "overlapping"),
    "unclosed elements": (make_xmp_png(b"<hdrgm:a>" * 17), "16 unclosed"),
    "element count": (make_xmp_png(b"<hdrgm:a/>" * 10_001), "10000 elements"),
    "regions": (make_xmp_png(ROTATED + AS_ELEMENTS.encode() * 3000), "regions .* 1 MiB"),
    "text chunks": (insert_chunks(PNG, *(b"zTXt%d\0\0" % n + ZEROS for n in range(5))), "16 MiB"),
    "profile": (insert_chunks(PNG, b"iCCPa\0\0" + zlib.compress(bytes(17 << 20))), "16 MiB"),
    "Brotli box": (
        imagecodecs.jpegxl_encode(make_corner_image(), usecontainer=True)
        + pack_box(b"brob", b"xml " + imagecodecs.brotli_encode(bytes(17 << 20), level=1)),
        "16 MiB",
    ),
}


@pytest.mark.parametrize("name", OVERSIZED_FILES)
def test_metadata_over_a_limit_is_refused_with_that_limit(name):
    data, pattern = OVERSIZED_FILES[name]
    assert len(data) < 200_000
    with pytest.raises(DataError, match=pattern):
        decode(data)


@pytest.mark.parametrize("text", [b"<hdrgm:a ", b' hdrgm:a="', b" ", b"<a:Regions ", b"<a", b"a:"])
def test_unterminated_xmp_text_is_passed_through(text):
    # With quadratic scanning, this length would run into the suite's timeout.
    assert decode(make_xmp_png(ROTATED + text * 200_000)).samples.shape == (64, 48)


def test_pages_may_share_one_large_profile():
    file = BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(make_corner_image(), iccprofile=bytes(500_000), metadata=None)
        for _ in range(20):
            writer.write(make_corner_image(), iccprofile=bytes(8), metadata=None)
    data = bytearray(file.getvalue())
    first, *others = (page.tags[34675] for page in tifffile.TiffFile(BytesIO(data)).pages)
    for tag in others:
        struct.pack_into("<II", data, tag.offset + 4, first.count, first.valueoffset)
    assert decode(bytes(data), page=21).samples.shape == (48, 64)


@pytest.mark.parametrize("old", [b"Exif", b"rdf+"])
def test_heic_item_type_that_is_not_utf8_is_refused(working_directory, old):
    Path("in.heic").write_bytes(make_heic(xmp=make_xmp()).replace(old, b"\xff" * 4, 1))
    assert_command_fails("lle curve log in.heic -o out.png", 1, "damaged")


def make_seed_file(name):
    regions = make_xmp('tiff:Orientation="6"', AS_ATTRIBUTES + OTHER_SCHEMAS)
    tags = {"xmp": regions, "icc_profile": icc.build_adobe_rgb_profile(), "dpi": (300, 200)}
    trailer = make_samsung_trailer(make_clip(64, 48))
    shading = make_opcode_tags(51022, 9, pack_gain_map(np.ones((2, 2, 3))))
    colours = np.dstack([make_corner_image()] * 3)
    return {
        "ultra-hdr": lambda: make_gain_map_photo(orientation=6) + trailer,
        "iso": lambda: make_gain_map_photo("iso", 8),
        "png": lambda: insert_chunks(make_photo(6, format="png", **tags), b"tEXtComment\0a"),
        "hdr png": lambda: make_hdr_file("png", PQ),
        "heic": lambda: make_heic(6, APPLE_TYPE, xmp=regions) + pack_box(b"mpvd", make_clip()),
        "jxl": lambda: make_hdr_file("jxl", PQ),
        "recompressed jxl": lambda: imagecodecs.jpegxl_encode_jpeg(make_photo(6)),
        "dng": lambda: make_dng(LINEAR[:24, :24], shading, compression=52546, has_preview=True),
        **{kind: lambda: encode_image(colours[:8, :8], name) for kind in ("bmp", "ppm", "gif")},
        **{kind: lambda: make_photo(6, format=name, **tags) for kind in ("jpeg", "webp", "avif")},
        "tiff": lambda: make_photo(6, format="tiff", compression="tiff_lzw", **tags),
    }[name]()


def mutate_file(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        # Headers are at the start, so offsets there are the likeliest.
        offset, length = int(len(data) * rng.random() ** 2), int(rng.choice([1, 1, 2, 4]))
        match rng.integers(8):
            case 0:
                del data[offset : offset + length]
            case 1:
                data[offset:offset] = data[offset : offset + 16 * length]
            case 2:
                del data[offset + 1 :]
            case 3 | 4:
                data[offset : offset + length] = bytes([rng.choice([0, 255])]) * length
            case _:
                data[offset : offset + length] = rng.bytes(length)
    return bytes(data)


@pytest.mark.parametrize(
    "name",
    [
        *("jpeg", "ultra-hdr", "iso", "png", "hdr png", "tiff", "dng", "webp", "avif", "heic"),
        *("jxl", "recompressed jxl", "bmp", "ppm", "gif"),
    ],
)
def test_mutated_file_gives_a_valid_image_or_a_data_error(name):
    original, rng = make_seed_file(name), np.random.default_rng(0)
    decoded_count = 0
    for _ in range(MUTATION_COUNT):
        try:
            image = decode(mutate_file(original, rng), max_pixels=100_000, is_named_file=True)
            format = "jpeg" if image.samples.dtype == np.uint8 and image.alpha is None else "tiff"
            written = b"".join(encode(image, format, attach=True))
        except DataError:
            continue
        decoded_count += 1
        assert decode(written, is_named_file=True).samples.shape == image.samples.shape
    assert 0 < decoded_count < MUTATION_COUNT
