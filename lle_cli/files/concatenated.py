"""Split a stream of concatenated images, without waiting for the image after the current one."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress

from lle_cli.codecs import registry
from lle_cli.errors import DataError
from lle_cli.files.reader import PeekableReader

_SIGNATURE_SIZE = 16
"""Enough bytes to identify each format that has an `end_finder`."""
_MAX_PADDING_BYTES = 64 << 20


def is_image_stream(reader: PeekableReader) -> bool:
    """Return whether the first image is followed by a separate image of the same format."""
    format = registry.detect_format(reader.peek_bytes(_SIGNATURE_SIZE))
    if not format or (first_end := _find_image_end(reader, 0)) is None:
        return False
    second_start = _skip_padding(reader, first_end)
    if not format.matches(reader.peek_bytes(second_start + _SIGNATURE_SIZE)[second_start:]):
        return False
    if not format.frame_matcher:
        return True
    second_end = _find_image_end(reader, second_start) or 0
    data = reader.peek_bytes(second_end)
    with registry.load_codec(format, format.frame_matcher) as are_frames:
        return bool(are_frames(data[:first_end], data[second_start:second_end]))


def split_images(reader: PeekableReader) -> Iterator[memoryview]:
    """Yield the bytes of each image. An invalid remainder is yielded too, to fail in decoding."""
    while reader.peek_bytes(1):
        yield reader.consume_bytes(_find_image_end(reader, 0) or len(reader.read_all()))
        reader.consume_bytes(_skip_padding(reader, 0))


def _skip_padding(reader: PeekableReader, start: int) -> int:
    """Return the offset of the first byte from `start` that is neither NUL nor whitespace."""
    offset = start
    while len(data := reader.peek_bytes(offset + 1)) > offset:
        if match := re.search(rb"[^\0\s]", data[offset:]):
            return offset + match.start()
        offset = len(data)
        if offset - start > _MAX_PADDING_BYTES and not reader.is_regular_file:
            raise DataError(f"has over {_MAX_PADDING_BYTES >> 20} MiB of padding after an image")
    return offset


def _find_image_end(reader: PeekableReader, start: int) -> int | None:
    """Return the end offset of the image at offset `start`, or None if it cannot be determined."""
    format = registry.detect_format(reader.peek_bytes(start + _SIGNATURE_SIZE)[start:])
    end: int | None = None
    if format and format.end_finder:
        # `struct.error` means that the image is truncated.
        with registry.load_codec(format, format.end_finder) as find_end, suppress(struct.error):
            end = find_end(reader, start)
    return end
