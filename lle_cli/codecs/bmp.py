"""BMP."""

import struct

from PIL.BmpImagePlugin import BmpImageFile

from lle_cli.codecs import pillow
from lle_cli.codecs.picture import Chunks, Metadata, Picture
from lle_cli.codecs.reading import Request, Stored, convert_pixels_per_metre, refuse_trailing_image

_FILE_HEADER_SIZE = 14


def read(data: memoryview, request: Request) -> Stored:
    pixels = pillow.decode_image(BmpImageFile, data, request, "bmp").pixels
    length, offset = struct.unpack_from("<I4xI", data, 2)
    if length > offset:  # Some encoders write a file length of 0.
        refuse_trailing_image(data[length:])
    info = data[_FILE_HEADER_SIZE:]
    (size,) = struct.unpack_from("<I", info)
    resolution = (
        convert_pixels_per_metre(*struct.unpack_from("<ii", info, 24)) if size >= 40 else None
    )
    profile = None
    if size >= 124 and bytes(info[56:60]) == b"DEBM":  # Pillow ignores an embedded profile.
        start, length = struct.unpack_from("<II", info, 112)
        profile = bytes(info[start : start + length])
    return Stored(pixels, Metadata("bmp", icc=profile, resolution=resolution))


def write(image: Picture, quality: int) -> Chunks:
    return pillow.encode_image(image, "bmp")
