"""The multi-picture index (CIPA DC-007), which locates the further images of a JPEG file."""

import struct
from itertools import islice

from lle_cli.codecs import exif, ifd
from lle_cli.codecs.jpeg_segments import APP2, JpegImage, pack_segment

_PREFIX = b"MPF\0"
_VERSION, _IMAGE_COUNT, _ENTRIES = 0xB000, 0xB001, 0xB002
_PRIMARY_TYPE, _THUMBNAIL_CLASS = 0x030000, 0x01
_MAX_IMAGE_COUNT = 64
_HEADER_OFFSET = 4 + len(_PREFIX)


def read_index(primary: JpegImage) -> dict[int, bool]:
    """Return the file offset of each further image, and whether that image is a thumbnail."""
    for segment in primary.find_segments(APP2, _PREFIX)[:1]:
        if index := exif.parse_block(bytes(segment.body)):
            table = index.get_bytes(_ENTRIES) or b""
            entries = struct.iter_unpack(f"{index.order}3I4x", table[: len(table) // 16 * 16])
            return {
                segment.offset + offset: (attributes >> 16) & 0xFF == _THUMBNAIL_CLASS
                for attributes, _, offset in islice(entries, 1, _MAX_IMAGE_COUNT)
            }
    return {}


def build_index(size_before: int, size_after: int, gain_map_size: int) -> bytes:
    """Return the index segment of a primary image that a gain map directly follows.

    The primary image has `size_before` bytes before that segment and `size_after` bytes after it.
    """

    def build_segment(segment_size: int) -> bytes:
        primary_size = size_before + segment_size + size_after
        gain_map_offset = max(segment_size - _HEADER_OFFSET, 0) + size_after
        # Strict readers expect the directory directly after the header, unlike `ifd.serialise`.
        header = struct.pack(">2sHIH", b"MM", 42, 8, 3)
        fields = struct.pack(">HHI4s", _VERSION, ifd.UNDEFINED, 4, b"0100")
        fields += struct.pack(">HHII", _IMAGE_COUNT, ifd.LONG, 1, 2)
        fields += struct.pack(">HHII4x", _ENTRIES, ifd.UNDEFINED, 32, len(header) + 3 * 12 + 4)
        entries = struct.pack(">3I4x", _PRIMARY_TYPE, primary_size, 0)
        entries += struct.pack(">3I4x", 0, gain_map_size, gain_map_offset)
        return pack_segment(APP2, _PREFIX + header + fields + entries)

    return build_segment(len(build_segment(0)))
