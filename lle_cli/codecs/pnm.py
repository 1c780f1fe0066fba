"""The reader and writer of PBM, PGM, PPM and PFM.

NumPy parses them, because Pillow truncates 16-bit colour and OpenCV ignores the maximum value.
"""

import re
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lle_cli.arrays.samples import check_scale
from lle_cli.codecs.picture import Chunks, Metadata, Picture
from lle_cli.codecs.reading import Damaged, Request, Stored, refuse_trailing_image
from lle_cli.errors import LleError

_SEPARATOR = rb"(?:\s|#[^\r\n]*+)++"
# A bitmap has no third number. For floats it is a scale, whose sign gives the byte order.
_HEADER = re.compile(
    rb"\s*P(?P<kind>(?P<bitmap>[14])|[2356Ff])%s(?P<width>\d{1,10})%s(?P<height>\d{1,10})"
    rb"(?(bitmap)|%s(?P<white>[-+]?\d+\.?\d*(?:e[-+]?\d+)?))\s"
    % (_SEPARATOR, _SEPARATOR, _SEPARATOR)
)
_PLAIN_RASTER = re.compile(rb"(?:[\d\s]++|#[^\r\n]*+)*+")


def read(data: memoryview, request: Request) -> Stored:
    frames: list[tuple[re.Match[bytes], NDArray[Any]]] = []
    offset = 0
    try:
        while header := _HEADER.match(data, offset):
            request.check_size(int(header["width"]), int(header["height"]))
            values, size = _read_raster(header, data[header.end() :])
            frames.append((header, values))
            offset = header.end() + size
    except LleError:
        raise
    except ValueError as error:
        raise Damaged("its pixels do not match its header") from error
    if not frames:
        raise Damaged("its header is incomplete")
    refuse_trailing_image(data[offset:])
    pixels = _scale_to_full_range(*frames[request.frame(len(frames))])
    if pixels.dtype.kind == "f":
        check_scale(pixels, allow_negative=True)
    return Stored(pixels, Metadata("pnm"))


def compute_file_size(head: memoryview) -> int | None:
    """Return the byte size of the binary PGM, PPM or PFM that starts with `head`, or else None."""
    if not (header := _HEADER.match(head)) or header["kind"] not in b"56Ff":
        return None
    size = 4 if header["kind"] in b"Ff" else 2 if float(header["white"]) > 255 else 1
    channels = 3 if header["kind"] in b"6F" else 1
    return header.end() + int(header["width"]) * int(header["height"]) * channels * size


def _read_raster(header: re.Match[bytes], body: memoryview) -> tuple[NDArray[Any], int]:
    """Return the (H, W, C) values in `body`, and their size in bytes."""
    kind, width, height = header["kind"], int(header["width"]), int(header["height"])
    shape = height, width, 3 if kind in b"36F" else 1
    if kind in b"123":
        plain = _PLAIN_RASTER.match(body)
        assert plain
        text = re.sub(rb"#[^\r\n]*", b"", plain[0])
        numbers = re.sub(rb"(\d)", rb"\1 ", text) if kind == b"1" else text
        return np.fromstring(numbers, np.uint32, sep=" ").reshape(shape), plain.end()
    if kind == b"4":
        packed = np.frombuffer(body, np.uint8, height * -(-width // 8)).reshape(height, -1, 1)
        return np.unpackbits(packed, axis=1, count=width), packed.size
    white = float(header["white"])
    dtype = ("<f4" if white < 0 else ">f4") if kind in b"Ff" else (">u2" if white > 255 else "u1")
    values = np.frombuffer(body, dtype, prod(shape)).reshape(shape)
    return values, values.nbytes


def _scale_to_full_range(header: re.Match[bytes], values: NDArray[Any]) -> NDArray[Any]:
    """Return `values` scaled from the maximum in `header` to that of their type."""
    if header["kind"] in b"Ff":
        return values[::-1]
    white = 1 if header["bitmap"] else float(header["white"])
    if not (1 <= white <= 65535 and values.max() <= white):
        raise Damaged("its samples do not fit its maximum value")
    dtype, full_scale = (np.uint16, 65535) if white > 255 else (np.uint8, 255)
    if white == full_scale:
        return values.astype(dtype, copy=False)
    levels: NDArray[Any] = np.rint(np.arange(white + 1) * full_scale / white).astype(dtype)
    if header["bitmap"]:
        levels = levels[::-1]
    return np.asarray(levels[values])


def write(image: Picture, quality: int) -> Chunks:
    pixels = image.interleave_alpha()
    height, width, channels = pixels.shape
    kind, white = 5 if channels == 1 else 6, np.iinfo(pixels.dtype).max
    raster = pixels.astype(pixels.dtype.newbyteorder(">"), copy=False)
    return [f"P{kind}\n{width} {height}\n{white}\n".encode(), raster.view(np.uint8).data.cast("B")]
