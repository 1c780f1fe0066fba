"""Metadata is preserved, as read back by Pillow."""

import struct
import zlib
from io import BytesIO
from xml.etree import ElementTree

import numpy as np
import pillow_heif
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageOps, IptcImagePlugin
from PIL.ExifTags import GPS, IFD, Base
from PIL.PngImagePlugin import PngInfo

from lle_cli.arrays.samples import to_depth
from lle_cli.codecs import Metadata, Picture, decode, encode

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
PIXELS = np.random.default_rng(0).integers(0, 256, (16, 24, 3), np.uint8)
NOTE = b"a maker's note"
METADATA_FORMATS = [
    *[("png", "8"), ("jpeg", "8"), ("webp", "8"), ("avif", "8"), ("avif", "16")],
    *[("tiff", "8"), ("tiff", "16")],
]


def make_packet(attributes="", elements=""):
    prefixes = ["rdf", "tiff", "dc", "xmp"]
    prefixes += [name for name in ("hdrgm", "Container", "Item") if name in attributes + elements]
    namespaces = " ".join(f'xmlns:{prefix}="urn:{prefix}"' for prefix in prefixes)
    return f"<rdf:Description {namespaces} {attributes}>{elements}</rdf:Description>".encode()


def encode_with_pillow(format, pixels=PIXELS, **options):
    buffer = BytesIO()
    Image.fromarray(pixels).save(buffer, format, **options)
    return buffer.getvalue()


def make_png(pixels=PIXELS, **chunks):
    info = PngInfo()
    for kind, body in chunks.items():
        info.add(kind.encode(), body)
    return encode_with_pillow("png", pixels, pnginfo=info)


def encode_bytes(decoded, format, **options):
    return b"".join(encode(decoded, format, **options))


def make_camera_exif(orientation=6, order=">"):
    tags = Image.Exif()
    tags.endian = order
    tags.update({Base.Make: "Maker", Base.Orientation: orientation})
    tags[IFD.Exif] = {
        Base.ISOSpeedRatings: 6400,
        Base.MakerNote: NOTE,
        Base.ExifImageWidth: 24,
        Base.ExifImageHeight: 16,
    }
    tags[IFD.GPSInfo] = {GPS.GPSAltitude: 12.5}
    return tags.tobytes()


def decode_camera_photo(order=">"):
    xmp = make_packet('tiff:Orientation="6" dc:title="Dusk"')
    exif = make_camera_exif(order=order)
    return decode(
        encode_with_pillow("jpeg", exif=exif, xmp=xmp, icc_profile=SRGB.tobytes(), dpi=(300, 150))
    )


def render_first_pixel(decoded):
    """Return the first pixel of `decoded` as written to PNG and converted to sRGB by Little CMS."""
    image = Image.open(BytesIO(encode_bytes(decoded, "png")))
    profile = ImageCms.ImageCmsProfile(BytesIO(image.info["icc_profile"]))
    return ImageCms.profileToProfile(image, profile, SRGB, outputMode="RGB").getpixel((0, 0))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("format", "depth"), METADATA_FORMATS)
def test_metadata_is_written_to_every_format_that_stores_it(format, depth, order):
    photo = decode_camera_photo(order)
    samples = to_depth(photo.samples, depth)
    data = encode_bytes(Picture(samples, metadata=photo.metadata), format)
    round_tripped = decode(data)

    assert round_tripped.metadata.resolution == (150, 300)
    if format == "tiff":
        assert_array_equal(tifffile.imread(BytesIO(data)), samples)
    # The second file checks that lle reads its own output.
    for image in map(Image.open, map(BytesIO, (data, encode_bytes(round_tripped, "png")))):
        tags = image.getexif()
        assert image.size == (16, 24)
        assert tags.get(Base.Orientation, 1) == 1
        assert tags[Base.Make] == "Maker"
        assert tags.get_ifd(IFD.Exif)[Base.ISOSpeedRatings] == 6400
        assert tags.get_ifd(IFD.Exif)[Base.ExifImageWidth] == 16
        assert tags.get_ifd(IFD.GPSInfo)[GPS.GPSAltitude] == 12.5
        assert image.info["icc_profile"] == SRGB.tobytes()
        assert image.info["xmp"] == make_packet('tiff:Orientation="1" dc:title="Dusk"')


@pytest.mark.parametrize(("format", "depth"), METADATA_FORMATS)
def test_strip_drops_exif_and_xmp_and_keeps_the_profile(format, depth):
    photo = decode_camera_photo()
    decoded = Picture(to_depth(photo.samples, depth), metadata=photo.metadata)
    metadata = decode(encode_bytes(decoded, format, strip=True)).metadata
    assert (metadata.exif, metadata.xmp, metadata.icc) == (None, None, SRGB.tobytes())


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_matches_pillow(orientation):
    data = encode_with_pillow(
        "png", np.dstack([PIXELS, PIXELS[::-1, :, 0]]), exif=make_camera_exif(orientation)
    )
    expected = ImageOps.exif_transpose(Image.open(BytesIO(data)))
    assert_array_equal(decode(data).interleave_alpha(), expected)


def test_an_orientation_in_the_xmp_alone_is_applied_too():
    xmp = make_packet(elements="<tiff:Orientation>3</tiff:Orientation>")
    decoded = decode(encode_with_pillow("webp", lossless=True, xmp=xmp))
    assert_array_equal(decoded.samples, PIXELS[::-1, ::-1])
    assert decoded.metadata.xmp == xmp.replace(b">3<", b">1<")


def test_maker_note_keeps_its_offset():
    offset = make_camera_exif().removeprefix(b"Exif\0\0").index(NOTE)
    assert decode_camera_photo().metadata.exif.index(NOTE) == offset
    assert encode_bytes(decode_camera_photo(), "tiff").index(NOTE) == offset


def test_xmp_drops_only_references_to_removed_images():
    xmp = make_packet(
        "hdrgm:Version='1.0' dc:title=\"Dusk\"",
        '<hdrgm:Gamma rdf:value="1"/><dc:rights>Mine</dc:rights><hdrgm:Gamma>1</hdrgm:Gamma>'
        '<Container:Directory><Container:Item Item:Semantic="GainMap"/></Container:Directory>'
        "<xmp:Thumbnails>\n<rdf:Alt/></xmp:Thumbnails>",
    )
    root = ElementTree.fromstring(decode(encode_with_pillow("jpeg", xmp=xmp)).metadata.xmp)
    assert root.attrib == {"{urn:dc}title": "Dusk"}
    assert [child.text for child in root] == ["Mine"]


def test_truncated_exif_does_not_prevent_decoding():
    exif = make_camera_exif(orientation=1)
    for length in range(7, len(exif), 5):
        assert_array_equal(decode(encode_with_pillow("png", exif=exif[:length])).samples, PIXELS)


def test_png_metadata_after_the_pixels_or_in_hexadecimal_is_found():
    exif = make_camera_exif(orientation=3)
    text = b"Raw profile type exif\0\0" + zlib.compress(f"\nexif\n 9\n{exif.hex()}\n".encode())
    for chunk in (b"eXIf" + exif[6:], b"zTXt" + text):
        framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        data = encode_with_pillow("png")
        assert_array_equal(decode(data[:-12] + framed + data[-12:]).samples, PIXELS[::-1, ::-1])


def test_a_description_of_the_array_layout_is_not_carried_over():
    buffer = BytesIO()
    tifffile.imwrite(buffer, PIXELS)
    assert b'"shape"' in buffer.getvalue()
    assert b'"shape"' not in encode_bytes(decode(buffer.getvalue()), "tiff")


@pytest.mark.parametrize("format", ["png", "jpeg", "tiff", "webp", "avif"])
def test_a_file_without_metadata_gains_none(format):
    metadata = decode(encode_bytes(Picture(PIXELS), format)).metadata
    assert (metadata.icc, metadata.exif, metadata.xmp, metadata.resolution) == (None,) * 4


@pytest.mark.parametrize("format", ["png", "jpeg", "tiff", "avif"])
def test_a_colour_profile_is_not_attached_to_grey(format):
    decoded = Picture(PIXELS[..., 0].copy(), metadata=Metadata(icc=SRGB.tobytes()))
    assert not Image.open(BytesIO(encode_bytes(decoded, format))).info.get("icc_profile")


def test_png_gamma_is_preserved_when_grey_is_written_as_rgb():
    linear = decode(make_png(np.full((8, 8), 55, np.uint8), gAMA=struct.pack(">I", 100_000)))
    assert_allclose(
        render_first_pixel(linear), 128, atol=1
    )  # sRGB's 128 is 55 / 255 of white's light.
    assert_allclose(render_first_pixel(decode(encode_bytes(linear, "webp"))), 128, atol=2)


def test_srgb_signalled_by_any_chunk_gets_no_profile():
    chromaticities = struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)
    for chunks in (
        {"gAMA": struct.pack(">I", 45455), "cHRM": chromaticities},
        {"gAMA": struct.pack(">I", 100_000), "sRGB": b"\0"},
        {"cICP": bytes([1, 13, 0, 1])},
        {"cHRM": bytes(32)},
    ):
        assert decode(make_png(**chunks)).metadata.icc is None


@pytest.mark.parametrize("signal", ["cICP", "cHRM", "avif", "heic"])
def test_display_p3_without_a_profile_gets_one(signal):
    pixels = np.full((16, 16, 3), (234, 51, 35), np.uint8)  # sRGB's red, in Display P3.
    if signal == "cICP":
        data = make_png(pixels, cICP=bytes([12, 13, 0, 1]))
    elif signal == "cHRM":
        p3 = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
        data = make_png(pixels, cHRM=p3)
    elif signal == "avif":
        data = encode_with_pillow("avif", pixels, quality=100).replace(b"nclx\0\1", b"nclx\0\x0c")
    else:
        buffer = BytesIO()
        pillow_heif.encode(
            "RGB", (16, 16), pixels.tobytes(), buffer, quality=-1, color_primaries=12
        )
        data = buffer.getvalue()
    assert_allclose(
        render_first_pixel(decode(data)), (255, 0, 0), atol=6
    )  # The curve is steep near black.


def test_dcf_adobe_rgb_tag_becomes_a_profile():
    tags = Image.Exif()
    tags[IFD.Exif] = {Base.ColorSpace: 0xFFFF, IFD.Interop: {1: "R03"}}
    pixels = np.full((8, 8, 3), (219, 0, 0), np.uint8)  # sRGB's red, in Adobe RGB.
    assert_allclose(
        render_first_pixel(decode(encode_with_pillow("png", pixels, exif=tags.tobytes()))),
        (255, 0, 0),
        atol=2,
    )


@pytest.mark.parametrize("route", [["jpeg"], ["tiff"], ["tiff", "jpeg"]])
def test_an_iptc_caption_is_kept_without_the_old_thumbnail(route):
    def pack_resource(number, name, body):
        padded = bytes([len(name)]) + name + bytes(1 - len(name) % 2)
        size = struct.pack(">I", len(body))
        return b"8BIM" + struct.pack(">H", number) + padded + size + body + bytes(len(body) % 2)

    caption = pack_resource(0x404, b"IIM", b"\x1c\x02\x78\x00\x04Dusk")
    body = b"Photoshop 3.0\0" + pack_resource(0x40C, b"no", b"thumbnail") + caption
    file = encode_with_pillow("jpeg", extra=struct.pack(">HH", 0xFFED, len(body) + 2) + body)
    assert b"Dusk" not in encode_bytes(decode(file), route[0], strip=True)

    for format in route:
        file = encode_bytes(decode(file), format)

    assert IptcImagePlugin.getiptcinfo(Image.open(BytesIO(file))) == {(2, 120): b"Dusk"}
    assert b"thumbnail" not in file


def test_dcf_adobe_rgb_tag_requires_an_uncalibrated_colour_space():
    tags = Image.Exif()
    tags[IFD.Exif] = {Base.ColorSpace: 1, IFD.Interop: {1: "R03"}}
    image = Image.open(
        BytesIO(encode_bytes(decode(encode_with_pillow("png", exif=tags.tobytes())), "png"))
    )
    assert "icc_profile" not in image.info
    assert_array_equal(image, PIXELS)


def test_cicp_overrides_a_profile_unless_its_code_points_are_unknown():
    def decode_png(primaries):
        info = PngInfo()
        info.add(b"cICP", bytes([primaries, 13, 0, 1]))
        return decode(encode_with_pillow("png", red, pnginfo=info, icc_profile=SRGB.tobytes()))

    red = np.full((8, 8, 3), (234, 51, 35), np.uint8)  # sRGB's red, in Display P3.
    assert_allclose(render_first_pixel(decode_png(12)), (255, 0, 0), atol=6)
    assert decode_png(22).metadata.icc == SRGB.tobytes()


@pytest.mark.parametrize("alpha", [False, True])
@pytest.mark.parametrize("depth", ["8", "16"])
def test_avif_holds_the_exif_byte_for_byte(depth, alpha):
    photo = decode_camera_photo()
    opacity = photo.samples[..., 0].copy() if alpha else None
    data = encode_bytes(Picture(to_depth(photo.samples, depth), opacity, photo.metadata), "avif")
    exif = Image.open(BytesIO(data)).info["exif"].removeprefix(b"Exif\0\0")
    assert exif.index(NOTE) == make_camera_exif().removeprefix(b"Exif\0\0").index(NOTE)


@pytest.mark.parametrize("format", ["jpeg", "png"])
@pytest.mark.parametrize(
    ("in_header", "in_exif", "expected"),
    [(72, 300, 300), (96, 300, 300), (300, 72, 300), (150, 300, 150)],
)
def test_exif_resolution_overrides_only_a_default_header_resolution(
    format, in_header, in_exif, expected
):
    tags = Image.Exif()
    tags.update({Base.XResolution: in_exif, Base.YResolution: in_exif, Base.ResolutionUnit: 2})
    photo = decode(encode_with_pillow(format, dpi=(in_header, in_header), exif=tags.tobytes()))
    image = Image.open(BytesIO(encode_bytes(photo, "jpeg")))
    assert image.info["dpi"] == (expected, expected)
    assert image.getexif()[Base.XResolution] == expected


def test_exif_near_64_kb_still_fits_a_jpeg_segment():
    tags = Image.Exif()
    tags[Base.ImageDescription] = "words " * 500
    tags[IFD.Exif] = {Base.MakerNote: NOTE * 4400}
    data = encode_bytes(decode(encode_with_pillow("jpeg", exif=tags.tobytes())), "jpeg")
    round_tripped = Image.open(BytesIO(data))
    assert round_tripped.info["exif"].index(NOTE) == tags.tobytes().index(NOTE)
    assert round_tripped.getexif()[Base.ImageDescription] == "words " * 500
    assert round_tripped.getexif().get_ifd(IFD.Exif)[Base.MakerNote] == NOTE * 4400


@pytest.mark.parametrize("order", [(2, 1), (1, 2, 1, 2)])
def test_jpeg_profile_is_reassembled_from_swapped_or_repeated_segments(order):
    profile, plain = SRGB.tobytes(), encode_with_pillow("jpeg")
    parts = {1: profile[:200], 2: profile[200:]}
    bodies = [b"ICC_PROFILE\0" + bytes([number, 2]) + parts[number] for number in order]
    segments = b"".join(b"\xff\xe2" + (len(body) + 2).to_bytes(2) + body for body in bodies)
    assert decode(plain[:2] + segments + plain[2:]).metadata.icc == profile
