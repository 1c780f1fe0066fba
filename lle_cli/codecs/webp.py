"""WebP."""

import struct
from collections.abc import Iterator
from dataclasses import replace

from lle_cli.codecs.picture import Chunks, Picture
from lle_cli.codecs.reading import CONTENT_CREDENTIALS, Request, Stored, refuse_trailing_image


def read(data: memoryview, request: Request) -> Stored:
    from lle_cli.codecs import vips

    end = 8 + int.from_bytes(data[4:8], "little")
    refuse_trailing_image(data[end:])
    stored = vips.decode_image(vips.open_frame("webp", data, request), "webp")
    kinds = list(_iter_chunk_types(data[:end]))
    first_frame = next((kind for kind in kinds if kind in (b"VP8 ", b"VP8L")), None)
    omissions = (CONTENT_CREDENTIALS,) * (b"C2PA" in kinds)
    metadata = replace(stored.metadata, lossless=first_frame == b"VP8L", omissions=omissions)
    return stored._replace(metadata=metadata)


def _iter_chunk_types(data: memoryview) -> Iterator[bytes]:
    offset = 12
    while offset + 8 <= len(data):
        kind, size = struct.unpack_from("<4sI", data, offset)
        yield kind
        # An animation frame nests its chunks after a header of 16 bytes.
        offset += 8 + (16 if kind == b"ANMF" else size + size % 2)


def write(image: Picture, quality: int) -> Chunks:
    from lle_cli.codecs import pillow

    if image.metadata.lossless:
        # `exact` keeps the colours under transparent pixels.
        return pillow.encode_image(image.as_rgb(), "webp", lossless=True, exact=True)
    return pillow.encode_image(image.as_rgb(), "webp", quality=quality)
