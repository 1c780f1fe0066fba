"""Build phone photos and other image files without the code under test."""

import struct
import zlib
from io import BytesIO

import av
import numpy as np
import pillow_heif
from PIL import Image

APPLE_TYPE = b"urn:com:apple:photo:2020:aux:hdrgainmap"
ISO_PREFIX = b"urn:iso:std:iso:ts:21496:-1\0"
NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "dc": "http://purl.org/dc/elements/1.1/",
    "hdrgm": "http://ns.adobe.com/hdr-gain-map/1.0/",
    "HDRGainMap": "http://ns.apple.com/HDRGainMap/1.0/",
    "apdi": "http://ns.apple.com/pixeldatainfo/1.0/",
    "GCamera": "http://ns.google.com/photos/1.0/camera/",
    "Container": "http://ns.google.com/photos/1.0/container/",
    "Item": "http://ns.google.com/photos/1.0/container/item/",
    "xmpNote": "http://ns.adobe.com/xmp/note/",
    **{name: f"urn:{name}" for name in ("mwg-rs", "stArea", "stDim", "MP", "MPReg", "Iptc4xmpExt")},
}


def make_corner_image(width=64, height=48, low=30, high=90):
    """Return grey levels with a bright top left block, which shows every orientation."""
    levels = np.full((height, width), low, np.uint8)
    levels[: height // 3, : width // 2] = high
    return levels


def make_exif(orientation):
    exif = Image.Exif()
    exif[271], exif[274] = "Maker", orientation
    return exif


def make_xmp(attributes="", elements=""):
    declarations = " ".join(
        f'xmlns:{prefix}="{uri}"'
        for prefix, uri in NAMESPACES.items()
        if f"{prefix}:" in attributes + elements and prefix != "rdf"
    )
    return (
        f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{NAMESPACES["rdf"]}">'
        f"<rdf:Description {declarations} {attributes}>{elements}</rdf:Description>"
        "</rdf:RDF></x:xmpmeta>"
    ).encode()


def encode_image(pixels, format="jpeg", **options):
    file = BytesIO()
    Image.fromarray(pixels).save(file, format, **options)
    return file.getvalue()


def make_photo(orientation=1, **options):
    pixels = np.dstack([make_corner_image()] * 3)
    return encode_image(pixels, exif=make_exif(orientation), **options)


def insert_segment(jpeg, marker, body):
    return jpeg[:2] + struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body + jpeg[2:]


def append_indexed_image(primary, image, gap=b""):
    """Return `primary` with a little-endian multi-picture index, then `gap` and `image`."""
    size = len(primary) + 90
    index = struct.pack("<2sHIH", b"II", 42, 8, 3) + struct.pack("<HHI4s", 0xB000, 7, 4, b"0100")
    index += struct.pack("<HHIIHHII4x", 0xB001, 4, 1, 2, 0xB002, 7, 32, 50)
    index += struct.pack("<3I4x3I4x", 0x30000, size, 0, 0, len(image), size + len(gap) - 10)
    return insert_segment(primary, 0xE2, b"MPF\0" + index) + gap + image


def make_gain_map_photo(kind="ultra-hdr", orientation=1, attributes="", gap=b""):
    levels = make_corner_image(32, 24, 0, 255)
    if kind == "iso":
        # Versions, flags, both headrooms, then minimum, maximum, gamma and both offsets.
        parameters = struct.pack(">IB14I", 0, 0x40, 0, 1, 2, 1, 0, 1, 2, 1, 1, 1, 0, 1, 0, 1)
        gain_map = insert_segment(encode_image(levels), 0xE2, ISO_PREFIX + parameters)
        primary = make_photo(orientation, xmp=make_xmp(attributes))
        return append_indexed_image(insert_segment(primary, 0xE2, ISO_PREFIX + bytes(4)), gain_map)
    if kind == "apple":
        elements = f"<apdi:AuxiliaryImageType>{APPLE_TYPE.decode()}</apdi:AuxiliaryImageType>"
        packet = make_xmp('HDRGainMap:HDRGainMapVersion="65536"', elements)
    else:
        attributes += ' hdrgm:Version="1.0"'
        packet = make_xmp(
            'hdrgm:Version="1.0" hdrgm:GainMapMax="2" hdrgm:HDRCapacityMax="2" dc:coverage="Home"'
        )
    primary = make_photo(orientation, xmp=make_xmp(attributes))
    return append_indexed_image(primary, encode_image(levels, xmp=packet), gap)


def make_clip(width=48, height=64):
    file = BytesIO()
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream("mpeg4", 10, width=width, height=height)
        frame = av.VideoFrame.from_ndarray(make_corner_image(width, height), "gray")
        container.mux([*stream.encode(frame), *stream.encode()])
    return file.getvalue()


def make_samsung_trailer(clip):
    records = [(0x0A01, b"Image_UTC_Data", b"1700000000000"), (0x0A30, b"MotionPhoto_Data", clip)]
    packed = [struct.pack("<2xHI", kind, len(name)) + name + body for kind, name, body in records]
    directory = struct.pack("<4sII", b"SEFH", 107, len(records))
    for index, (kind, _, _) in enumerate(records):
        directory += struct.pack("<2xHII", kind, sum(map(len, packed[index:])), len(packed[index]))
    return b"".join([*packed, directory, struct.pack("<I4s", len(directory), b"SEFT")])


def split_boxes(data):
    while data:
        size, kind = struct.unpack_from(">I4s", data)
        yield kind, data[8 : size or None]
        data = data[size:] if size else b""


def pack_box(kind, body):
    return struct.pack(">I4s", len(body) + 8, kind) + body


def make_heic(orientation=1, auxiliary_type=None, **options):
    """Return a HEIC. An auxiliary image is encoded as alpha, whose type is then replaced."""
    planes = [make_corner_image(128, 96)] * 3
    planes += [make_corner_image(128, 96, 0, 255)] * bool(auxiliary_type)
    mode, file = "RGBA"[: len(planes)], BytesIO()
    exif = make_exif(orientation).tobytes()
    pillow_heif.encode(mode, (128, 96), np.dstack(planes).tobytes(), file, exif=exif, **options)
    if not auxiliary_type:
        return file.getvalue()

    def rebuild(kind, body):
        if kind == b"auxC":
            body = bytes(4) + auxiliary_type + b"\0"
        elif kind in (b"meta", b"iprp", b"ipco"):
            start = 4 * (kind == b"meta")
            body = body[:start] + b"".join(rebuild(*box) for box in split_boxes(body[start:]))
        return pack_box(kind, body)

    # The new box goes last, so that the offsets of the items stay valid.
    meta = dict(split_boxes(file.getvalue()))[b"meta"]
    return file.getvalue().replace(b"meta", b"free", 1) + rebuild(b"meta", meta)


def insert_chunks(png, *chunks):
    """Return `png` with `chunks`, each a type followed by a body, after its header."""
    packed = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
    return png[:33] + b"".join(packed) + png[33:]
