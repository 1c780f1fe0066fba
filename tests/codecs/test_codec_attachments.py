"""Gain maps, motion clips and other attachments are kept in JPEG, and reported elsewhere."""

import json
from io import BytesIO
from pathlib import Path
from xml.etree import ElementTree

import av
import imagecodecs
import numpy as np
import pytest
from helpers import assert_command_fails, run_shell
from image_files import (
    APPLE_TYPE,
    ISO_PREFIX,
    NAMESPACES,
    append_indexed_image,
    encode_image,
    insert_chunks,
    insert_segment,
    make_clip,
    make_corner_image,
    make_gain_map_photo,
    make_heic,
    make_photo,
    make_samsung_trailer,
    make_xmp,
    pack_box,
)
from numpy.testing import assert_allclose
from PIL import Image, ImageOps
from PIL.JpegImagePlugin import JpegImageFile

pytestmark = pytest.mark.usefixtures("working_directory")
GAMMA = "lle curve gamma -g 0.5"
MOTION = 'GCamera:MotionPhoto="1" GCamera:MotionPhotoPresentationTimestampUs="1500"'


def run_gamma(data, options="", source="in.jpg", output="out.jpg"):
    """Return the output's bytes and the command's standard error."""
    Path(source).write_bytes(data)
    stderr = run_shell(f"{GAMMA} {source} -o {output} {options}").err
    return Path(output).read_bytes(), stderr


def open_gain_map(data):
    """Return the second image of the multi-picture index, as a file of its own."""
    # `Image.open` hides the index of an Ultra HDR file.
    photo = JpegImageFile(BytesIO(data))
    entry = photo._getmp()[0xB002][1]
    start = photo.info["mpoffset"] + entry["DataOffset"]
    return data[start : start + entry["Size"]]


def read_description(data):
    root = ElementTree.fromstring(Image.open(BytesIO(data)).info["xmp"])
    return root.find(".//rdf:Description", NAMESPACES)


def get_attribute(element, name):
    prefix, local_name = name.split(":")
    return element.get(f"{{{NAMESPACES[prefix]}}}{local_name}")


def read_items(data):
    """Return the bytes of each appended item, located from the end of the file as viewers do."""
    items, end = {}, len(data)
    for item in reversed(read_description(data).findall(".//Container:Item", NAMESPACES)[1:]):
        end -= int(get_attribute(item, "Item:Padding") or 0)
        start = end - int(get_attribute(item, "Item:Length"))
        items[get_attribute(item, "Item:Semantic")], end = data[start:end], start
    return items


def assert_gain_map_is_aligned(data):
    photo = np.asarray(ImageOps.exif_transpose(Image.open(BytesIO(data))).convert("L"))
    gain_map = Image.open(BytesIO(open_gain_map(data)))
    assert gain_map.width * len(photo) == gain_map.height * photo.shape[1]
    levels = np.asarray(gain_map.convert("L").resize(photo.shape[::-1]))
    assert np.corrcoef(levels.ravel(), photo.ravel())[0, 1] > 0.95


@pytest.mark.parametrize("orientation", [1, 6, 7])
@pytest.mark.parametrize("kind", ["ultra-hdr", "iso"])
def test_libultrahdr_applies_the_kept_gain_map(kind, orientation):
    data, stderr = run_gamma(make_gain_map_photo(kind, orientation))

    assert stderr == ""
    assert_gain_map_is_aligned(data)
    sdr = np.asarray(Image.open(BytesIO(data)))[..., 1] / 255
    gains = imagecodecs.ultrahdr_decode(data)[..., 1] / ((sdr + 0.055) / 1.055) ** 2.4
    # The map gives two stops or none. The default offsets of 1/64 add up to 4% to that.
    assert_allclose([np.median(gains[sdr > 0.5]), np.median(gains[sdr < 0.5])], [4, 1], rtol=0.06)
    assert data.count(ISO_PREFIX) == 2 * (kind == "iso")


def test_apple_gain_map_is_kept_with_its_type():
    data, _ = run_gamma(make_gain_map_photo("apple", 8))
    assert_gain_map_is_aligned(data)
    description = read_description(open_gain_map(data))
    assert description.find("apdi:AuxiliaryImageType", NAMESPACES).text == APPLE_TYPE.decode()
    assert get_attribute(description, "HDRGainMap:HDRGainMapVersion") == "65536"


def test_gain_map_is_found_through_the_index_after_a_gap():
    assert_gain_map_is_aligned(run_gamma(make_gain_map_photo(gap=b"vendor data"))[0])


@pytest.mark.parametrize("orientation", [1, 6, 5])
def test_heic_gain_map_and_motion_clip_go_into_the_jpeg(orientation):
    clip = make_clip(64, 64)
    packet = make_xmp(elements="<HDRGainMap:HDRGainMapHeadroom>3.5</HDRGainMap:HDRGainMapHeadroom>")
    heic = make_heic(orientation, APPLE_TYPE) + pack_box(b"free", packet)
    heic += pack_box(b"mpvd", clip + pack_box(b"sefd", b"offsets"))

    data, stderr = run_gamma(heic, source="in.heic")

    assert stderr == ""
    assert_gain_map_is_aligned(data)
    description = read_description(open_gain_map(data))
    assert get_attribute(description, "apdi:AuxiliaryImageType") == APPLE_TYPE.decode()
    assert get_attribute(description, "HDRGainMap:HDRGainMapHeadroom") == "3.5"
    assert read_items(data)["MotionPhoto"] == clip


@pytest.mark.parametrize("has_gain_map", [False, True])
@pytest.mark.parametrize("maker", ["google", "samsung"])
def test_motion_clip_is_kept_and_declared(maker, has_gain_map):
    clip = make_clip()
    attributes, trailer = (MOTION, clip) if maker == "google" else ("", make_samsung_trailer(clip))
    if has_gain_map:
        photo = make_gain_map_photo(orientation=6, attributes=attributes)
    else:
        photo = make_photo(6, xmp=make_xmp(attributes))

    data, stderr = run_gamma(photo + trailer)

    items, description = read_items(data), read_description(data)
    assert stderr == "" and data.endswith(trailer) and items["MotionPhoto"].startswith(clip)
    assert items.get("GainMap") == (open_gain_map(data) if has_gain_map else None)
    assert get_attribute(description, "GCamera:MotionPhoto") == "1"
    timestamp = get_attribute(description, "GCamera:MotionPhotoPresentationTimestampUs")
    assert timestamp == ("1500" if maker == "google" else None)


@pytest.mark.parametrize(("orientation", "degrees"), [(6, -90), (8, 90)])
def test_clip_that_relied_on_the_orientation_tag_gets_a_display_matrix(orientation, degrees):
    data, _ = run_gamma(make_photo(orientation, xmp=make_xmp(MOTION)) + make_clip(64, 48))
    with av.open(BytesIO(read_items(data)["MotionPhoto"])) as container:
        assert next(container.decode()).rotation == degrees


def test_strip_keeps_the_gain_map_and_reports_the_motion_clip():
    data, stderr = run_gamma(make_gain_map_photo(attributes=MOTION) + make_clip(), "--strip")
    assert_gain_map_is_aligned(data)
    assert "motion clip" in stderr and "gain map" not in stderr
    assert not any(text in data for text in (b"ftyp", b"MotionPhoto", b"Maker", b"Home"))
    assert "headroom" in run_gamma(make_gain_map_photo("apple"), "--strip")[1]


def test_attachments_that_png_cannot_hold_are_reported():
    Path("in.jpg").write_bytes(make_gain_map_photo(attributes=MOTION) + make_clip())
    record = json.loads(run_shell(f"{GAMMA} in.jpg -o out.png --json").out)
    assert record["omitted"] == ["the HDR gain map, the motion clip, which PNG cannot hold"]
    assert b"hdrgm" not in Path("out.png").read_bytes()
    assert json.loads(run_shell("lle run 'illum max-rgb' in.jpg --dry-run").out)["omitted"] == []


@pytest.mark.parametrize(
    ("data", "omission"),
    [
        (append_indexed_image(make_photo(), make_photo(3)), "further images"),
        (make_photo() + make_photo(3), "further images"),
        (make_gain_map_photo()[:-20], "damaged HDR gain map"),
        (make_heic(1, b"urn:com:samsung:photo:2024:aux:hdrgainmap"), "HDR gain map"),
        (insert_segment(encode_image(make_corner_image()), 0xE1, b"Exif\0\0II*\0\x77"), "EXIF"),
    ],
    ids=["stereo view", "second photo", "truncated map", "unknown map", "damaged EXIF"],
)
def test_content_that_no_output_holds_is_reported_and_not_lost_in_place(data, omission):
    assert omission in run_gamma(data)[1]
    assert_command_fails(f"{GAMMA} in.jpg -o in.jpg --overwrite", 1, omission)
    assert Path("in.jpg").read_bytes() == data


def test_named_jpeg_with_a_second_copy_is_one_photo():
    assert run_gamma(make_photo() * 2) == run_gamma(make_photo())
    assert run_shell(f"{GAMMA} in.jpg --out-dir out").err.startswith("1 written")


def test_comments_and_extended_xmp_are_kept():
    digest = "0123456789ABCDEF" * 2
    part = b"http://ns.adobe.com/xmp/extension/\0" + digest.encode() + b"\0\0\0\4\0\0\0\0<a/>"
    photo = make_photo(comment="Dusk", xmp=make_xmp(f'xmpNote:HasExtendedXMP="{digest}"'))
    data, stderr = run_gamma(insert_segment(photo, 0xE1, part))
    assert stderr == "" and part in data and Image.open("out.jpg").info["comment"] == b"Dusk"
    assert get_attribute(read_description(data), "xmpNote:HasExtendedXMP") == digest

    png = insert_chunks(make_photo(format="png"), b"iTXtTitle" + bytes(5) + "Ночь".encode())
    run_gamma(png, source="in.png", output="out.png")
    assert Image.open("out.png").text == {"Title": "Ночь"}
    assert "PNG text" in run_gamma(png, source="in.png")[1]
    assert b"Title" not in run_gamma(png, "--strip", source="in.png", output="out.png")[0]
