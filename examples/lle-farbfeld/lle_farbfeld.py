"""Farbfeld, a header and then 16-bit RGBA: an example of a format plugin."""

import struct

import numpy as np

from lle_cli.formats import Damaged, Format, Metadata, Picture, Request, Stored, hookimpl

HEADER = struct.Struct(">8sII")


def read(data: memoryview, request: Request) -> Stored:
    _, width, height = HEADER.unpack_from(data)
    request.frame(1)
    request.check_size(width, height)
    if len(data) != HEADER.size + 8 * width * height:
        raise Damaged("its length does not match its header")
    pixels = np.frombuffer(data, ">u2", offset=HEADER.size).reshape(height, width, 4)
    return Stored(pixels, Metadata())


def write(picture: Picture, quality: int) -> list[bytes]:
    height, width = picture.samples.shape[:2]
    pixels = np.empty((height, width, 4), ">u2")
    pixels[..., :3] = np.atleast_3d(picture.samples)
    pixels[..., 3] = 65535 if picture.alpha is None else picture.alpha
    return [HEADER.pack(b"farbfeld", width, height), pixels.tobytes()]


@hookimpl
def lle_formats() -> list[Format]:
    farbfeld = Format(
        "farbfeld",
        (".ff",),
        reader="lle_farbfeld:read",
        signature=rb"farbfeld",
        writer="lle_farbfeld:write",
        depths=("16",),
        alpha=True,
    )
    return [farbfeld]
