"""The JPEG XL reader."""

from dataclasses import replace
from typing import Any

import imagecodecs
import numpy as np

from lle_cli.codecs import boxes, icc, jxl_alpha
from lle_cli.codecs.picture import HdrCoding, Metadata
from lle_cli.codecs.reading import (
    CONTENT_CREDENTIALS,
    MAX_INFLATED_SIZE,
    UNREADABLE_GAIN_MAP,
    Damaged,
    Request,
    Stored,
)
from lle_cli.errors import DataError
from lle_cli.system.process import thread_count

_CODESTREAM = b"\xff\x0a"
_CODESTREAM_BOXES = b"jxlc", b"jxlp"
# By JPEG XL's enumerations. A transfer function's number is that of ITU-T H.273.
_WHITE_POINTS = {1: icc.SRGB[:2], 10: (1 / 3, 1 / 3), 11: icc.PRIMARIES[11][:2]}
_PRIMARIES = {code: icc.PRIMARIES[code][2:] for code in (1, 9, 11)}
_GAMMAS = {1: None, 8: 1.0, 13: None, 17: 2.6}
_PRIMARIES_CODES = {icc.PRIMARIES[code]: code for code in (1, 9, 11, 12)}

Boxes = list[tuple[bytes, memoryview]]


def read(data: memoryview, request: Request) -> Stored:
    file_boxes = [(b"jxlc", data)] if data[:2] == _CODESTREAM else list(boxes.iter_boxes(data))
    request.frame(1)
    try:
        header = imagecodecs.jpegxl_info(data, keeporientation=True, planar=False)
        if header["animation"]:
            raise DataError("animated JPEG XL is not supported")
        request.check_size(*header["shape"][1::-1])
        if header["extrachannels"] not in ((), (imagecodecs.JPEGXL.CHANNEL.ALPHA,)):
            raise DataError("JPEG XL with extra channels other than one alpha is not supported")
        metadata = _read_metadata(file_boxes)
        is_recompressed = any(kind == b"jbrd" for kind, _ in file_boxes)
        stored = _reconstruct_jpeg(data, request, metadata) if is_recompressed else None
        # The header's orientation overrides the EXIF's.
        return (stored or _read_pixels(data, header, metadata))._replace(
            orientation=header["orientation"],
            premultiplied=bool(header["extrachannels"]) and _is_premultiplied(file_boxes),
        )
    except DataError, MemoryError:
        raise
    except (RuntimeError, ValueError) as error:
        raise Damaged(error) from error


def _reconstruct_jpeg(data: memoryview, request: Request, metadata: Metadata) -> Stored | None:
    """Return the JPEG that was recompressed, or None if edited tags prevent its reconstruction."""
    from lle_cli.codecs import jpeg

    try:
        original = imagecodecs.jpegxl_decode_jpeg(bytes(data), numthreads=thread_count())
    except RuntimeError, ValueError:
        return None
    stored = jpeg.read(memoryview(original), request)
    # An editor may have added a box that the JPEG did not have.
    exif, xmp = metadata.exif or stored.metadata.exif, metadata.xmp or stored.metadata.xmp
    omissions = stored.metadata.omissions + metadata.omissions
    metadata = replace(stored.metadata, format="jxl", exif=exif, xmp=xmp, omissions=omissions)
    return stored._replace(metadata=metadata)


def _read_pixels(data: memoryview, header: dict[str, Any], metadata: Metadata) -> Stored:
    bits = header["bitspersample"]
    metadata = _add_colour_space(replace(metadata, bits=bits), header)
    pixels = imagecodecs.jpegxl_decode(bytes(data), keeporientation=True, numthreads=thread_count())
    pixels = pixels.reshape(*header["shape"][:2], -1)
    if pixels.dtype.kind == "u" and bits < 8 * pixels.itemsize:
        white = np.iinfo(pixels.dtype).max
        levels = np.rint(np.arange(2**bits) * white / (2**bits - 1))
        pixels = levels.astype(pixels.dtype).take(pixels, mode="clip")
    return Stored(pixels, metadata)


def _add_colour_space(metadata: Metadata, header: dict[str, Any]) -> Metadata:
    """Return `metadata` with the profile or HDR coding of the decoded pixels."""
    is_grey = header["colorspace"] == imagecodecs.JPEGXL.COLOR_SPACE.GRAY
    white = _WHITE_POINTS.get(header["whitepoint"])
    primaries = icc.SRGB[2:] if is_grey else _PRIMARIES.get(header["primaries"])
    xy, transfer = (*(white or ()), *(primaries or ())), header["transfer"]
    if transfer in icc.HDR_TRANSFERS:
        if xy in _PRIMARIES_CODES:
            return replace(metadata, hdr=HdrCoding(_PRIMARIES_CODES[xy], int(transfer)))
    elif white and primaries and (transfer in _GAMMAS or header["gamma"]):
        # libjxl's profile would tag plain sRGB, and take BT.709's curve literally.
        gamma = _GAMMAS[transfer] if transfer in _GAMMAS else 1 / header["gamma"]
        return replace(metadata, icc=icc.from_chromaticities(xy, gamma, is_grey))
    elif header["iccprofile"]:
        return replace(metadata, icc=bytes(header["iccprofile"]))
    raise DataError("its JPEG XL colour encoding is not supported")


def _is_premultiplied(file_boxes: Boxes) -> bool:
    # Each "jxlp" box holds a sequence number and then a part of the codestream.
    parts = [
        body[4 * (kind == b"jxlp") :] for kind, body in file_boxes if kind in _CODESTREAM_BOXES
    ]
    return jxl_alpha.is_premultiplied(b"".join(part[: jxl_alpha.HEADER_SIZE] for part in parts))


def _read_metadata(file_boxes: Boxes) -> Metadata:
    # A "brob" box holds the type of another box, and then its body compressed with Brotli.
    box_by_type = {
        bytes(body[:4]) if kind == b"brob" else kind: (kind, body) for kind, body in file_boxes
    }

    def read_box(name: bytes) -> bytes:
        kind, body = box_by_type.get(name, (name, memoryview(b"")))
        if kind != b"brob":
            return bytes(body)
        try:
            return bytes(imagecodecs.brotli_decode(bytes(body[4:]), out=MAX_INFLATED_SIZE))
        except RuntimeError as error:
            raise DataError(
                f"a Brotli box is damaged or exceeds the limit of {MAX_INFLATED_SIZE >> 20} MiB"
            ) from error

    exif = read_box(b"Exif")  # It starts with the offset of the TIFF header.
    omissions = [UNREADABLE_GAIN_MAP] * (b"jhgm" in box_by_type)
    omissions += [CONTENT_CREDENTIALS] * (b"c2pa" in read_box(b"jumb"))
    return Metadata(
        exif=exif[4 + int.from_bytes(exif[:4]) :] or None,
        xmp=read_box(b"xml ") or None,
        omissions=tuple(omissions),
    )
