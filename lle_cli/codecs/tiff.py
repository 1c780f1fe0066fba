"""The TIFF reader and writer, which also handle maps.

tifffile decodes the pixels. It cannot write EXIF or GPS directories, so `ifd` writes the header.
"""

from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from lle_cli.arrays.samples import Samples
from lle_cli.codecs import dng, exif, ifd, photoshop, raw
from lle_cli.codecs.picture import Chunks, Metadata, Picture
from lle_cli.codecs.reading import (
    CONTENT_CREDENTIALS,
    TIFF_ALIGNMENT,
    Damaged,
    Request,
    Stored,
    refuse_trailing_image,
)
from lle_cli.errors import DataError
from lle_cli.tiles import in_threads, strips

WIDTH, HEIGHT, BITS, COMPRESSION, PHOTOMETRIC = 256, 257, 258, 259, 262
STRIP_OFFSETS, CHANNELS, STRIP_ROWS, STRIP_SIZES, PLANAR = 273, 277, 278, 279, 284
PREDICTOR, EXTRA_SAMPLES, SAMPLE_FORMAT, CFA_PATTERN, ICC = 317, 338, 339, 33422, 34675

# The tags that give the offsets and sizes of strips, of tiles and of a JPEG thumbnail.
_SPANS = (STRIP_OFFSETS, STRIP_SIZES), (324, 325), (513, 514)

_LAYERS = 37724
_UNCOMPRESSED, _DEFLATE = 1, 8
_GREY, _RGB = 1, 2
_UNSPECIFIED, _STRAIGHT = 0, 2
_PREVIEW_OR_MASK = 0b101
_SENSOR_PHOTOMETRICS = {32803, 34892}
_SENSOR_COMPRESSIONS = {262, 32767, 32769, 32770, 32772, 32867, 34713, 65000, 65535}


def read(data: memoryview, request: Request) -> Stored:
    reader = ifd.Reader(data)
    directories = list(reader.iter_directories())
    if not directories:
        raise Damaged("it has no page")
    first, nested = directories[0], reader.read_subifds(directories[0])
    if _is_camera_raw(directories, nested):
        return raw.read(data, request)
    refuse_trailing_image(data[max(map(_get_end_offset, directories + nested)) :])
    is_in_subifd = not _select_full_images(directories)
    pages = _select_full_images(nested if is_in_subifd else directories) or [first]
    page = pages[request.frame(len(pages))]

    from lle_cli.codecs import tiff_pixels

    stored = tiff_pixels.read(data, page.offset, request)
    if is_in_subifd:  # The tags of the image are then in the preview's directory.
        page.fields, page.children = first.fields | page.fields, first.children | page.children
    omissions = ("Photoshop layers",) * (_LAYERS in page.fields)
    omissions += photoshop.list_omissions(page.get_bytes(ifd.PHOTOSHOP))
    omissions += (CONTENT_CREDENTIALS,) * any(ifd.C2PA in each.fields for each in directories)
    metadata = replace(
        stored.metadata,
        icc=page.get_bytes(ICC),
        exif=exif.from_tiff(page),
        xmp=page.get_bytes(ifd.XMP),
        iptc=page.get_bytes(ifd.IPTC),
        resolution=exif.get_resolution(page),
        omissions=stored.metadata.omissions + omissions,
    )
    if metadata.icc and metadata.icc[16:20] in (b"CMYK", b"Lab "):  # The pixels are already sRGB.
        metadata = replace(metadata, icc=None)
    return stored._replace(metadata=metadata, orientation=exif.get_orientation(page))


def _get_end_offset(page: ifd.Directory) -> int:
    spans = (
        zip(page.get_integers(offset_tag), page.get_integers(size), strict=False)
        for offset_tag, size in _SPANS
    )
    return max([page.end, *(sum(span) for kind in spans for span in kind)])


def _select_full_images(directories: list[ifd.Directory]) -> list[ifd.Directory]:
    return [
        page for page in directories if not page.get_integer(ifd.SUBFILE_TYPE) & _PREVIEW_OR_MASK
    ]


def _is_camera_raw(pages: list[ifd.Directory], nested: list[ifd.Directory]) -> bool:
    """Return whether the file holds sensor data, for which tifffile would return the preview."""
    has_developed_image = _select_full_images(pages) or any(
        page.get_integer(PHOTOMETRIC) == _RGB for page in _select_full_images(nested)
    )
    return (exif.MAKE in pages[0].fields and not has_developed_image) or any(
        dng.VERSION in directory.fields
        or CFA_PATTERN in directory.fields
        or directory.get_integer(PHOTOMETRIC) in _SENSOR_PHOTOMETRICS
        or directory.get_integer(COMPRESSION) in _SENSOR_COMPRESSIONS
        for directory in pages + nested
    )


def write(image: Picture, quality: int) -> Chunks:
    """Return the chunks of `image`: floats as an uncompressed view, and integers deflated."""
    pixels, metadata = image.interleave_alpha(), image.metadata
    height, width, channels = pixels.shape
    is_float = pixels.dtype.kind == "f"
    # EXIF values are copied unchanged, so the file takes their byte order.
    page = exif.select_descriptive_tags(exif.parse_block(metadata.exif) or ifd.Directory())
    dtype = pixels.dtype.newbyteorder("<" if page.order == "<" else ">")
    bands = [pixels[strip.core] for strip in strips(pixels.shape)]
    body: Chunks
    if is_float:
        body = [pixels.astype(dtype, copy=False).view(np.uint8).data.cast("B")]
        sizes = [band.nbytes for band in bands]
    else:
        body = in_threads(lambda band: _deflate_band(band, dtype), bands)
        sizes = [len(strip) for strip in body]
        page.set_integers(PREDICTOR, ifd.SHORT, 2)

    is_rgb = image.channels == 3
    extras = [_UNSPECIFIED] * (0 if is_rgb else image.channels - 1)
    extras += [_STRAIGHT] * (image.alpha is not None)
    page.set_integers(WIDTH, ifd.LONG, width)
    page.set_integers(HEIGHT, ifd.LONG, height)
    page.set_integers(CHANNELS, ifd.SHORT, channels)
    page.set_integers(BITS, ifd.SHORT, *[8 * pixels.itemsize] * channels)
    page.set_integers(SAMPLE_FORMAT, ifd.SHORT, *[3 if is_float else 1] * channels)
    page.set_integers(PHOTOMETRIC, ifd.SHORT, _RGB if is_rgb else _GREY)
    page.set_integers(COMPRESSION, ifd.SHORT, _UNCOMPRESSED if is_float else _DEFLATE)
    page.set_integers(PLANAR, ifd.SHORT, 1)
    page.set_integers(STRIP_ROWS, ifd.LONG, len(bands[0]))
    if extras:
        page.set_integers(EXTRA_SAMPLES, ifd.SHORT, *extras)
    _add_metadata_tags(page, metadata)
    return [build_header(page, sizes), *body]


def _deflate_band(band: Samples, dtype: np.dtype[Any]) -> bytes:
    from isal import isal_zlib

    differences = band.copy()
    differences[:, 1:] -= band[:, :-1]
    return isal_zlib.compress(differences.astype(dtype, copy=False).tobytes())


def _add_metadata_tags(page: ifd.Directory, metadata: Metadata) -> None:
    if metadata.icc:
        page.fields[ICC] = ifd.Field(ifd.UNDEFINED, metadata.icc)
    if metadata.xmp:
        page.fields[ifd.XMP] = ifd.Field(ifd.BYTE, metadata.xmp)
    if metadata.iptc:
        page.fields[ifd.IPTC] = ifd.Field(ifd.UNDEFINED, metadata.iptc)
    exif.set_resolution(page, metadata.resolution)  # Baseline TIFF requires the tags.


def build_header(page: ifd.Directory, sizes: list[int]) -> bytes:
    """Return the bytes before strips of `sizes`, padded to align the pixels for use in place."""
    page.set_integers(STRIP_SIZES, ifd.LONG, *sizes)
    page.set_integers(STRIP_OFFSETS, ifd.LONG, *sizes)  # Placeholders of the final length.
    start = -(-len(ifd.serialise_directory(page)) // TIFF_ALIGNMENT) * TIFF_ALIGNMENT
    if start + sum(sizes) >= 2**32:
        raise DataError(f"TIFF holds at most 4 GiB, not {sum(sizes) / 2**30:.1f}")
    page.set_integers(STRIP_OFFSETS, ifd.LONG, *accumulate(sizes[:-1], initial=start))
    return ifd.serialise_directory(page).ljust(start, b"\0")
