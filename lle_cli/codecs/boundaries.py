"""The `Format.end_finder` functions: each returns the end offset of the image at offset `start`.

They read no further than that image, and raise `struct.error` if it is truncated.
"""

import re
import struct
from typing import Protocol

_STRIP_OFFSETS_TAG, _STRIP_BYTE_COUNTS_TAG = 273, 279
_TIFF_SHORT_TYPE = 3


class Lookahead(Protocol):
    """The methods of `files.reader.PeekableReader` that consume nothing."""

    def peek_bytes(self, count: int) -> memoryview: ...

    def search_pattern(self, pattern: re.Pattern[bytes], start: int) -> re.Match[bytes] | None: ...


def find_png_end(reader: Lookahead, start: int) -> int:
    offset, chunk_type = start + 8, 0
    while chunk_type != int.from_bytes(b"IEND"):
        size, chunk_type = _unpack_at(reader, ">II", offset)
        offset += size + 12
    return offset


def find_jpeg_end(reader: Lookahead, start: int) -> int | None:
    from lle_cli.codecs.jpeg_segments import END, MARKER

    offset = start + 2
    while (match := reader.search_pattern(MARKER, offset)) and match[1][0] != END:
        offset = match.end() + _unpack_at(reader, ">H", match.end())[0]
    return match.end() if match else None


def find_pnm_end(reader: Lookahead, start: int) -> int | None:
    from lle_cli.codecs import pnm

    size = pnm.compute_file_size(reader.peek_bytes(start + 256)[start:])
    return start + size if size else None


def find_tiff_end(reader: Lookahead, start: int) -> int | None:
    """Return None unless the file is a single-page TIFF that ends with its strips, as maps do."""
    byte_order = ">" if reader.peek_bytes(start + 1)[start] == ord("M") else "<"
    version, ifd_offset = _unpack_at(reader, f"{byte_order}HI", start + 2)
    if version != 42:
        return None
    (entry_count,) = _unpack_at(reader, f"{byte_order}H", start + ifd_offset)
    first_entry = start + ifd_offset + 2
    entry_offsets = range(first_entry, first_entry + 12 * entry_count, 12)
    if _unpack_at(reader, f"{byte_order}I", entry_offsets.stop)[0]:
        return None
    last_strip: list[int] = []  # Its offset and its byte count.
    for offset in entry_offsets:
        tag, value_type, count, pointer = _unpack_at(reader, f"{byte_order}HHII", offset)
        if tag in (_STRIP_OFFSETS_TAG, _STRIP_BYTE_COUNTS_TAG):
            code, size = ("H", 2) if value_type == _TIFF_SHORT_TYPE else ("I", 4)
            values_offset = start + pointer if count * size > 4 else offset + 8
            last_strip += _unpack_at(reader, byte_order + code, values_offset + (count - 1) * size)
    end = sum(last_strip)
    return start + end if len(last_strip) == 2 and end > ifd_offset else None


def _unpack_at(reader: Lookahead, layout: str, offset: int) -> tuple[int, ...]:
    return struct.unpack_from(layout, reader.peek_bytes(offset + struct.calcsize(layout)), offset)
