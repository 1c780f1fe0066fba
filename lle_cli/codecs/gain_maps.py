"""HDR gain maps, each held as a JPEG image with its own parameters.

Ultra HDR and Apple put the parameters in the map's XMP, and ISO 21496-1 in an APP2 segment.
"""

from collections.abc import Callable, Iterable

from simplejpeg import decode_jpeg, decode_jpeg_header

from lle_cli.arrays.samples import Samples
from lle_cli.codecs import xmp
from lle_cli.codecs.jpeg_segments import (
    APP1,
    APP2,
    JFIF,
    START,
    XMP_PREFIX,
    JpegImage,
    pack_segment,
    pack_xmp_segment,
)
from lle_cli.codecs.orientation import orient_array

ISO_PREFIX = b"urn:iso:std:iso:ts:21496:-1\0"
APPLE_AUXILIARY_TYPE = "urn:com:apple:photo:2020:aux:hdrgainmap"

_QUALITY = 98
"""Higher than for photos, because the gain amplifies the map's coding errors."""
_APPLE_CURVE_MARKER = 0xEA
_METADATA_MARKERS = {*range(0xE1, 0xEE), 0xEF, 0xFE}
"""All metadata markers except JFIF and Adobe, which define the colour coding."""


def is_gain_map(image: JpegImage) -> bool:
    packet = image.get_body(APP1, XMP_PREFIX) or b""
    markers = b"hdrgm:", b"HDRGainMap:", APPLE_AUXILIARY_TYPE.encode()
    return any(marker in packet for marker in markers) or bool(image.get_bodies(APP2, ISO_PREFIX))


def decode_gain_map(image: JpegImage) -> Samples:
    """Return the (H, W, C) samples of `image`. Raise `ValueError` if it is damaged."""
    is_grey = decode_jpeg_header(image.data)[2] == "Gray"
    samples: Samples = decode_jpeg(image.data, "GRAY" if is_grey else "RGB", strict=True)
    return samples


def encode_gain_map(samples: Samples, segments: Iterable[bytes]) -> bytes:
    """Return a JPEG image of the 8-bit (H, W, C) `samples`, with the packed `segments`."""
    from lle_cli.codecs.jpeg_pixels import encode_pixels

    samples = samples[..., 0] if samples.shape[2] == 1 else samples
    jfif = pack_segment(JFIF, b"JFIF\0\1\1\0\0\1\0\1\0\0")
    return b"".join([START, jfif, *segments, *encode_pixels(samples, _QUALITY, "4:4:4")])


def encode_apple_gain_map(samples: Samples, source_packet: bytes | None) -> bytes:
    """Return the gain map of a HEIC as Apple stores it in JPEG. `source_packet` is its XMP."""
    properties = {
        b"apdi:AuxiliaryImageType": APPLE_AUXILIARY_TYPE.encode(),
        b"HDRGainMap:HDRGainMapVersion": b"65536",
        **xmp.get_properties(source_packet, rb"HDRGainMap:HDRGainMap(?:Version|Headroom)"),
    }
    packet = xmp.add_properties(None, properties)
    return encode_gain_map(samples, [pack_xmp_segment(packet)])


def orient_gain_map(gain_map: bytes, orientation: int) -> bytes:
    """Return `gain_map` with `orientation` applied. It is re-encoded only if that changes it."""
    if orientation not in range(2, 9):
        return gain_map
    return transform_gain_map(gain_map, lambda samples: orient_array(samples, orientation))


def transform_gain_map(gain_map: bytes, transform: Callable[[Samples], Samples]) -> bytes:
    """Return `gain_map` re-encoded, with `transform` applied to its samples."""
    image = JpegImage.parse(memoryview(gain_map))
    samples = transform(decode_gain_map(image))
    segments = [
        pack_segment(marker, body)
        for marker, body, _ in image.segments
        if marker in _METADATA_MARKERS
    ]
    return encode_gain_map(samples, segments)


def extract_gain_map(image: JpegImage) -> bytes:
    """Return `image` with no metadata but its parameters and profile.

    Editors copy the photo's tags into the map, where they would survive `--strip`.
    """
    parts, offset = [], 0
    for marker, body, start in image.segments:
        if marker not in _METADATA_MARKERS or marker == _APPLE_CURVE_MARKER:
            continue
        parts.append(bytes(image.data[offset : start - 4]))
        offset = start + len(body)
        if marker == APP2 and bytes(body).startswith((ISO_PREFIX, b"ICC_PROFILE\0")):
            parts.append(pack_segment(marker, body))
        elif marker == APP1 and body[: len(XMP_PREFIX)] == XMP_PREFIX:
            packet = xmp.extract_properties(bytes(body), xmp.GAIN_MAP_PROPERTIES)
            parts.append(pack_xmp_segment(packet))
    return b"".join([*parts, image.data[offset:]])


def needs_maker_note(gain_map: bytes) -> bool:
    """Return whether `gain_map` is an early Apple one, whose headroom is in the photo's EXIF."""
    return not any(key in gain_map for key in (b"hdrgm:", b"HDRGainMapHeadroom", ISO_PREFIX))
