"""Regions in XMP rotate with the pixels, and a sidecar's orientation is applied."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import assert_command_fails, run_shell
from image_files import NAMESPACES, make_heic, make_photo, make_xmp
from numpy.testing import assert_allclose
from PIL import Image, ImageOps

from lle_cli import chains
from lle_cli.codecs import decode

# Every region is the bright block of `make_corner_image`.
MWG_REGIONS = (
    '<mwg-rs:Regions rdf:parseType="Resource">'
    '<mwg-rs:AppliedToDimensions stDim:w="64" stDim:h="48"/>'
    '<mwg-rs:RegionList><rdf:Bag><rdf:li rdf:parseType="Resource">%s</rdf:li></rdf:Bag>'
    "</mwg-rs:RegionList></mwg-rs:Regions>"
)
AREA = {"x": 1 / 4, "y": 1 / 6, "w": 1 / 2, "h": 1 / 3}
AS_ATTRIBUTES = MWG_REGIONS % "<mwg-rs:Area {}/>".format(
    " ".join(f"stArea:{name}='{value}'" for name, value in AREA.items())
)
AS_ELEMENTS = MWG_REGIONS % "<mwg-rs:Area rdf:parseType='Resource'>{}</mwg-rs:Area>".format(
    "".join(f"<stArea:{name}>{value}</stArea:{name}>" for name, value in AREA.items())
)
OTHER_SCHEMAS = (
    f'<MP:RegionInfo><rdf:Bag><rdf:li MPReg:Rectangle="0, 0, 0.5, {1 / 3}"/></rdf:Bag>'
    '</MP:RegionInfo><Iptc4xmpExt:RegionBoundary Iptc4xmpExt:rbUnit="pixel" Iptc4xmpExt:rbX="0" '
    'Iptc4xmpExt:rbY="0" Iptc4xmpExt:rbW="32" Iptc4xmpExt:rbH="16"/>'
)


def read_values(packet, prefix):
    """Return the text of the attributes and elements in one namespace."""
    namespace = f"{{{NAMESPACES[prefix]}}}"
    return {
        name.removeprefix(namespace): text
        for element in ElementTree.fromstring(packet).iter()
        for name, text in [(element.tag, element.text), *element.items()]
        if name.startswith(namespace)
    }


def measure_block(samples):
    """Return the left, top, width and height of the bright block, relative to the image size."""
    levels = np.asarray(samples, float)[..., 1]
    rows, columns = np.nonzero(levels > (levels.min() + levels.max()) / 2)
    block = columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1
    return np.divide(block, levels.shape[::-1] * 2)


def assert_mwg_region_covers_block(packet, samples):
    x, y, width, height = (float(read_values(packet, "stArea")[name]) for name in "xywh")
    assert_allclose(
        [x - width / 2, y - height / 2, width, height], measure_block(samples), atol=1e-6
    )


@pytest.mark.parametrize("regions", [AS_ATTRIBUTES, AS_ELEMENTS], ids=["attributes", "elements"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_regions_cover_the_same_pixels_after_rotation(orientation, regions):
    image = decode(make_photo(orientation, xmp=make_xmp(elements=regions + OTHER_SCHEMAS)))
    packet, block = image.metadata.xmp, measure_block(image.samples)
    height, width = image.samples.shape[:2]

    assert_mwg_region_covers_block(packet, image.samples)
    assert read_values(packet, "stDim") == {"w": str(width), "h": str(height)}
    rectangle = read_values(packet, "MPReg")["Rectangle"].split(",")
    assert_allclose(np.array(rectangle, float), block, atol=1e-6)
    boundary = [float(read_values(packet, "Iptc4xmpExt")[f"rb{name}"]) for name in "XYWH"]
    assert_allclose(boundary, block * (2 * [width, height]))


@pytest.mark.parametrize("orientation", range(2, 9))
def test_heic_regions_follow_the_rotation_that_the_decoder_applies(orientation):
    image = decode(make_heic(orientation, xmp=make_xmp(elements=AS_ATTRIBUTES)))
    assert_mwg_region_covers_block(image.metadata.xmp, image.samples)


def test_regions_that_describe_the_upright_image_are_unchanged():
    packet = make_xmp(elements=AS_ATTRIBUTES.replace('w="64" stDim:h="48"', 'w="48" stDim:h="64"'))
    assert decode(make_photo(6, xmp=packet)).metadata.xmp == packet


def write_photo_with_sidecar(embedded, in_sidecar):
    """Return the photo as an editor that reads the sidecar displays it."""
    Path("a.jpg").write_bytes(make_photo(embedded))
    Path("a.xmp").write_bytes(make_xmp(f'tiff:Orientation="{in_sidecar}"', AS_ATTRIBUTES))
    image = Image.open("a.jpg")
    image.getexif()[274] = in_sidecar
    return np.asarray(ImageOps.exif_transpose(image))


@pytest.mark.parametrize("in_sidecar", range(1, 9))
@pytest.mark.parametrize("embedded", [1, 2, 6, 7])
def test_batch_applies_the_sidecar_orientation(working_directory, embedded, in_sidecar):
    expected = write_photo_with_sidecar(embedded, in_sidecar)
    chains.run("curve gamma -g 0.5", "a.jpg", "out")
    result, packet = Image.open("out/a.jpg"), Path("out/a.xmp").read_bytes()
    assert_allclose(measure_block(result), measure_block(expected))
    assert result.getexif()[274] == 1 and read_values(packet, "tiff") == {"Orientation": "1"}
    assert_mwg_region_covers_block(packet, result)


@pytest.mark.parametrize("options", ["-g 1 -o out/a.jpg", "-g 0.5 --out-dir out --strip"])
def test_output_without_a_sidecar_is_rotated(working_directory, options):
    expected = write_photo_with_sidecar(1, 6)
    run_shell(f"mkdir out; lle curve gamma a.jpg {options}")
    assert_allclose(measure_block(Image.open("out/a.jpg")), measure_block(expected))


def test_sidecar_of_a_raw_file_does_not_rotate_its_exported_jpeg(working_directory):
    Path("a.jpg").write_bytes(make_photo())
    Path("a.xmp").write_text('<a tiff:Orientation="6" photoshop:SidecarForExtension="NEF"/>')
    chains.run("curve gamma -g 0.5", "a.jpg", "out")
    assert Image.open("out/a.jpg").size == (64, 48)


def test_replacing_in_place_never_invalidates_the_sidecar(working_directory):
    command = "lle curve gamma -g 0.5 a.jpg -o a.jpg --overwrite"
    write_photo_with_sidecar(1, 6)
    run_shell(command)
    assert Image.open("a.jpg").size == (64, 48)
    write_photo_with_sidecar(6, 6)
    assert_command_fails(command, 1, "a.xmp")
