"""The GIF reader."""

from contextlib import suppress

from lle_cli.codecs import vips
from lle_cli.codecs.reading import Request, Stored, refuse_trailing_image

_EXTENSION, _IMAGE = 0x21, 0x2C


def read(data: memoryview, request: Request) -> Stored:
    with suppress(IndexError):  # The decoder reports a truncated file.
        refuse_trailing_image(data[_compute_file_size(data) :])
    return vips.decode_image(vips.open_frame("gif", data, request), "gif")


def _compute_file_size(data: memoryview) -> int:
    def get_palette_size(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    offset = 13 + get_palette_size(data[10])
    while data[offset] in (_EXTENSION, _IMAGE):
        offset += 2 if data[offset] == _EXTENSION else 11 + get_palette_size(data[offset + 9])
        while data[offset]:
            offset += data[offset] + 1
        offset += 1
    return offset + 1
