"""The marker segments of a JPEG image."""

import re
import struct
from typing import NamedTuple, Self

from lle_cli.errors import DataError

JFIF, APP1, APP2, APP13, ADOBE, COMMENT = 0xE0, 0xE1, 0xE2, 0xED, 0xEE, 0xFE
END = 0xD9
FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
START = b"\xff\xd8"
XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
MAX_BODY_SIZE = 65533
# Entropy-coded data contains only restart markers, which this pattern excludes.
MARKER = re.compile(rb"\xff([\xc0-\xcf\xd9-\xfe])")


class Segment(NamedTuple):
    marker: int
    body: memoryview
    offset: int
    """The offset of `body` in the image."""


class JpegImage(NamedTuple):
    """One of the images in a JPEG file."""

    segments: list[Segment]
    data: memoryview
    """From its start marker to its end marker."""
    remaining: memoryview
    """The bytes after the image."""
    is_complete: bool

    @classmethod
    def parse(cls, data: memoryview) -> Self:
        segments, offset = [], 2
        while (match := MARKER.search(data, offset)) and match[1][0] != END:
            start = match.end() + 2
            offset = match.end() + int.from_bytes(data[match.end() : start])
            segments.append(Segment(match[1][0], data[start:offset], start))
        end = match.end() if match else len(data)
        return cls(segments, data[:end], data[end:], bool(match))

    def find_segments(self, marker: int, prefix: bytes) -> list[Segment]:
        """Return the segments with `marker` whose body starts with `prefix`, without the prefix."""
        return [
            Segment(marker, body[len(prefix) :], offset + len(prefix))
            for kind, body, offset in self.segments
            if kind == marker and body[: len(prefix)] == prefix
        ]

    def get_bodies(self, marker: int, prefix: bytes) -> list[bytes]:
        return [bytes(segment.body) for segment in self.find_segments(marker, prefix)]

    def get_body(self, marker: int, prefix: bytes) -> bytes | None:
        return next(iter(self.get_bodies(marker, prefix)), None)

    def get_size(self) -> tuple[int, int]:
        """Return the width and height, which are 0 if there is no frame header."""
        headers = (body for marker, body, _ in self.segments if marker in FRAME_MARKERS)
        header = next(headers, memoryview(b""))
        return int.from_bytes(header[3:5]), int.from_bytes(header[1:3])


def pack_segment(marker: int, body: bytes | memoryview) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def pack_metadata_segment(name: str, marker: int, body: bytes) -> bytes:
    """Return the segment, or raise `DataError` if the metadata `name` does not fit in one."""
    if len(body) > MAX_BODY_SIZE:
        raise DataError(
            f"JPEG cannot hold {len(body) // 1024} KB of {name}; "
            "drop it with --strip, or write PNG or TIFF instead"
        )
    return pack_segment(marker, body)


def pack_xmp_segment(packet: bytes) -> bytes:
    return pack_metadata_segment("XMP", APP1, XMP_PREFIX + packet)
