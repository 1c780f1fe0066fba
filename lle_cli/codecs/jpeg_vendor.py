"""Select the vendor-specific application segments of a JPEG image that survive an edit."""

import re
from collections.abc import Iterable

from lle_cli.codecs.jpeg_segments import ADOBE, APP1, APP13, JpegImage
from lle_cli.codecs.reading import CONTENT_CREDENTIALS

VendorSegment = tuple[int, bytes]

_APP11, _APP15 = 0xEB, 0xEF
_MARKERS = set(range(APP1, _APP15 + 1)) - {APP13, ADOBE}
_STANDARD_PREFIXES = (
    b"Exif",
    b"http://ns.adobe.com/",
    b"XMP\0",
    b"ICC_PROFILE",
    b"MPF\0",
    b"urn:iso",
)
_STALE_PREFIXES = b"SCALADO", b"SPIFF\0"
"""Segments that describe the source's entropy-coded data."""
_EXTENSION_PREFIXES = b"JP", b"HDR_RI"
"""APP11 segments of ISO boxes (JUMBF, JPEG XT) and of JPEG-HDR."""
_SENSOR_DATA = re.compile(rb"(?is)FLIR\0|.{0,24}?(?:depth|thermal)")
_JPEG_START = re.compile(rb"(?s)\xff\xd8\xff(?:[\xc0-\xfe][\0\1]|\xe1..Exif)")


def read_vendor_segments(image: JpegImage) -> tuple[tuple[VendorSegment, ...], list[str]]:
    """Return the segments of `image` to copy, and the omissions among the others.

    Previews and indexes of the source's pixels are in neither.
    """
    segments, extensions = [], []
    is_in_preview = False
    for marker, view, _ in image.segments:
        if marker not in _MARKERS:
            continue
        body = bytes(view)
        if body.startswith(_STANDARD_PREFIXES + _STALE_PREFIXES):
            continue
        if marker == _APP11 and body.startswith(_EXTENSION_PREFIXES):
            extensions.append(body)
        elif _SENSOR_DATA.match(body):
            segments.append((marker, body))
        elif (start := _JPEG_START.search(body)) or is_in_preview:
            # A preview continues in the following segments until its end marker.
            is_in_preview = b"\xff\xd9" not in body[start.end() if start else 0 :]
        else:
            segments.append((marker, body))
    omissions = []
    if extensions:
        is_signed = any(b"c2pa" in body for body in extensions)
        omissions.append(CONTENT_CREDENTIALS if is_signed else "the JUMBF or HDR extension data")
    return tuple(segments), omissions


def has_sensor_data(segments: Iterable[VendorSegment]) -> bool:
    """Return whether one of `segments` is labelled as a depth map or as thermal data."""
    return any(_SENSOR_DATA.match(body) for _, body in segments)
