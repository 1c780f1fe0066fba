"""The argument and result types of format readers, and their shared helpers."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lle_cli.arrays.samples import Samples
from lle_cli.codecs import icc
from lle_cli.codecs.picture import HdrCoding, Metadata, Resolution
from lle_cli.codecs.registry import BUILT_IN
from lle_cli.errors import DataError
from lle_cli.mosaic import Mosaic

CM_PER_INCH = 2.54
METRES_PER_INCH = 0.0254
MAX_INFLATED_SIZE = 1 << 24
"""The limit on the decompressed size of a file's text, EXIF or profile, in bytes."""
DAMAGED_EXIF = "damaged EXIF"
CONTENT_CREDENTIALS = "the content credentials, whose signature an edit invalidates"
UNREADABLE_GAIN_MAP = "the HDR gain map, which the decoder does not expose"
TIFF_ALIGNMENT = 64
"""The byte alignment of the pixel data in a TIFF that lle writes."""


class Damaged(Exception):
    """Raised for a file that violates its format. The optional message gives the cause."""


class Request(NamedTuple):
    """The decoding options. A reader checks them before it decodes any pixel."""

    page: int | None
    max_pixels: int
    stacks: bool
    raw: bool
    is_named_file: bool = False
    """False for a pipe, in which a second image is a frame that must not be dropped."""

    def frame(self, count: int) -> int:
        """Return the index of the requested page in a file that has `count` frames."""
        if self.page is None:
            if count > 1:
                raise DataError(f"has {count} frames or pages; pick one with --page")
            return 0
        if not 1 <= self.page <= count:
            raise DataError(f"has no page {self.page}, only {count}")
        return self.page - 1

    def check_size(self, width: int, height: int) -> None:
        """Raise an error if `width` or `height` is 0, or their product exceeds `max_pixels`."""
        if width < 1 or height < 1:
            raise Damaged(f"its size is {width}x{height}")
        if width * height > self.max_pixels:
            raise DataError(
                f"{width}x{height} is {width * height / 1e6:g} megapixels, over the limit of "
                f"{self.max_pixels / 1e6:g}; raise it with --max-pixels"
            )


class Stored(NamedTuple):
    """The pixels and metadata of a file, before orientation and colour conversion."""

    pixels: NDArray[Any]
    """(H, W, C) of any real type: grey or RGB, then any alpha."""
    metadata: Metadata
    orientation: int | None = None
    """The EXIF orientation that is still to be applied. None leaves it to the EXIF or XMP.

    A decoder that has oriented the pixels already says so in `metadata.orientation`.
    """
    premultiplied: bool = False
    mosaic: Mosaic | None = None


def apply_cicp(metadata: Metadata, primaries: int, transfer: int, *, grey: bool) -> Metadata:
    """Return `metadata` with the colour space of H.273 code points, unless a profile gives it.

    PQ and HLG overrule a profile, which is only a fallback for viewers without HDR.
    """
    if transfer in icc.HDR_TRANSFERS:
        return replace(metadata, icc=None, hdr=HdrCoding(primaries, transfer))
    return replace(metadata, icc=metadata.icc or icc.from_cicp(primaries, transfer, grey))


def skip_padding(remaining: memoryview) -> memoryview:
    """Return `remaining` without the padding that cameras and scripts put between frames."""
    padding = re.match(rb"(?s)(?:(?!.{4}ftyp)[\0\s])*+(?:\xff+(?=\xff))?", remaining)
    assert padding
    return remaining[padding.end() :]


def refuse_trailing_image(remaining: memoryview) -> None:
    """Raise `DataError` if `remaining` starts with an image. Other trailing data is allowed."""
    starts = (remaining, skip_padding(remaining)) if remaining else ()
    if any(format.matches(start) for start in starts for format in BUILT_IN):
        raise DataError("holds several images, concatenated; pass each as a separate file")


def convert_resolution(x: float, y: float, units_per_inch: float | None) -> Resolution | None:
    """Return the densities `x` and `y` in pixels per inch.

    If `units_per_inch` is None, they only give the pixel aspect ratio.
    """
    if not (x > 0 and y > 0):
        return None
    if units_per_inch is None:
        return None if x == y else (72 * x / min(x, y), 72 * y / min(x, y))
    return x * units_per_inch, y * units_per_inch


def convert_pixels_per_metre(x: int, y: int) -> Resolution | None:
    """Return `x` and `y` pixels per metre in pixels per inch, snapped to near integers."""

    def convert_density(density: int) -> float:
        exact = density * METRES_PER_INCH
        return round(exact) if abs(exact - round(exact)) < METRES_PER_INCH else exact

    return convert_resolution(convert_density(x), convert_density(y), 1)


def expand_range(pixels: Samples, bits: int) -> Samples:
    """Return grey (H, W, C) `pixels` in full range, which libheif does only for colour."""
    white = np.iinfo(pixels.dtype).max
    levels = np.arange(white + 1) * (2**bits - 1) / white / 2 ** (bits - 8)
    table = np.rint(((levels - 16) / 219).clip(0, 1) * white).astype(pixels.dtype)
    return np.dstack([table[pixels[..., 0]], pixels[..., 1:]])


def fill_low_bits(pixels: Samples, bits: int) -> Samples:
    """Return `pixels`, left-shifted from `bits` bits, with the low bits replicated."""
    return pixels | pixels >> bits if 8 < bits < 16 else pixels
