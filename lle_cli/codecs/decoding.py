"""Decode the bytes of any image format to an oriented `Picture`."""

import struct
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lle_cli.arrays.samples import Samples, depth_of, to_depth, to_float
from lle_cli.codecs import containers, exif, registry, spaces, xmp
from lle_cli.codecs.format import Format
from lle_cli.codecs.metadata_updates import update_decoded_metadata
from lle_cli.codecs.orientation import orient_array
from lle_cli.codecs.picture import Picture
from lle_cli.codecs.reading import Damaged, Request, Stored
from lle_cli.errors import DataError


def decode(
    data: bytes | memoryview,
    *,
    page: int | None = None,
    max_pixels: int = 250_000_000,
    stacks: bool = False,
    raw: bool = False,
    is_named_file: bool = False,
) -> Picture:
    """Return the image in `data`, or raise `DataError`.

    The samples have the sRGB transfer curve, and are a view of `data` if it is uncompressed. `page`
    counts from 1. `stacks` allows maps with more than 4 channels. `raw` requires a camera raw file
    and returns its mosaic. With `is_named_file`, images after a JPEG's end marker are omitted
    instead of refused.
    """
    view = memoryview(data)
    if containers.detect_container(view):
        raise DataError("is a video, but a single image is required")
    format = registry.require_format(view)
    stored = _run_reader(format, view, Request(page, max_pixels, stacks, raw, is_named_file))
    if raw and not stored.mosaic:
        raise DataError(f"is {format}, and this method needs a camera raw file")

    metadata = stored.metadata
    tags = exif.parse_block(metadata.exif)
    orientation = (
        stored.orientation or exif.get_orientation(tags) or xmp.get_orientation(metadata.xmp)
    )
    pixels = orient_array(_convert_to_samples(stored.pixels), orientation)
    samples, alpha = _split_alpha(pixels, stored.premultiplied)
    metadata = update_decoded_metadata(metadata, tags, samples.shape, orientation)
    return spaces.to_working_space(Picture(samples, alpha, metadata, stored.mosaic))


def _run_reader(format: Format, data: memoryview, request: Request) -> Stored:
    with registry.load_codec(format, format.reader) as read:
        try:
            stored: Stored = read(data, request)
            if stored.pixels.ndim != 3 or stored.pixels.dtype.kind not in "uif":
                raise TypeError("a reader must return integers or floats of shape (H, W, C)")
            height, width, channels = stored.pixels.shape
            request.check_size(width, height)
        except struct.error as error:
            raise DataError(f"truncated or damaged {format} file") from error
        except Damaged as error:
            cause = " ".join(str(error).split())
            raise DataError(f"truncated or damaged {format} file: {cause}") from error
        if not (1 <= channels <= 4 or request.stacks):
            raise DataError(f"has {channels} channels; expected grey or RGB, and any alpha")
        metadata = replace(stored.metadata, format=stored.metadata.format or format.name)
        return stored._replace(metadata=metadata)


def _convert_to_samples(pixels: NDArray[Any]) -> Samples:
    """Return `pixels` as native-endian uint8, uint16 or finite float32.

    Other integer types are normalised to floats.
    """
    if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
        return np.require(pixels, f"u{pixels.itemsize}", ["C", "ALIGNED"])
    if pixels.dtype.kind != "f":
        return pixels.astype(np.float32, order="C") / np.float32(np.iinfo(pixels.dtype).max)
    with np.errstate(over="ignore", invalid="ignore"):
        floats = np.require(pixels, np.float32, ["C", "ALIGNED"])
    # `min` and `max` propagate NaN, and avoid allocating an image-sized mask.
    if not np.isfinite([floats.min(), floats.max()]).all():
        raise DataError("has samples that are NaN or infinite")
    return floats


def _split_alpha(pixels: Samples, premultiplied: bool) -> tuple[Samples, Samples | None]:
    alpha = None
    if pixels.shape[2] in (2, 4):
        *planes, alpha_plane = np.moveaxis(pixels, 2, 0)
        pixels, alpha = np.stack(planes, axis=2), alpha_plane.copy()
        if premultiplied:
            colour, opacity = to_float(pixels), to_float(alpha)[..., None]
            pixels = to_depth(
                np.divide(colour, opacity, colour, where=opacity > 0), depth_of(pixels)
            )
    return (pixels[..., 0] if pixels.shape[2] == 1 else pixels), alpha
