"""A decoded image and its metadata."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import Literal, NamedTuple

import numpy as np

from lle_cli.arrays.samples import Samples
from lle_cli.codecs import icc
from lle_cli.mosaic import Mosaic

Chroma = Literal["4:4:4", "4:2:2", "4:2:0"]
Resolution = tuple[float, float]
Chunks = list[bytes | memoryview]
COMMENT_KEYWORD = b"Comment"
"""The PNG keyword that corresponds to a JPEG comment."""


@dataclass(frozen=True)
class Attachments:
    """Content that only JPEG output can store."""

    gain_map: bytes | None = None
    """The HDR gain map as a JPEG image, in the orientation of the photo's samples."""
    trailer: bytes | None = None
    """The bytes after the last image, such as a motion clip or Samsung's records."""
    extended_xmp: tuple[bytes, ...] = ()
    """The bodies of the segments for XMP that exceeds 64 KB."""
    vendor_segments: tuple[tuple[int, bytes], ...] = ()
    """The marker and body of each application segment that lle does not interpret."""
    gain_map_properties: Mapping[bytes, bytes] = field(default_factory=dict)
    motion_properties: Mapping[bytes, bytes] = field(default_factory=dict)
    """This and `gain_map_properties` come from the XMP, and return to it with their attachment."""


class PngChunk(NamedTuple):
    kind: bytes
    body: bytes
    follows_pixels: bool
    """Whether the chunk is after the IDAT chunks, an order that an editor must preserve."""


class HdrCoding(NamedTuple):
    """The ITU-T H.273 code points of a PQ or HLG image."""

    primaries: int
    transfer: int


@dataclass(frozen=True)
class Metadata:
    """The metadata that is copied from an input file to an output file."""

    format: str | None = None
    """The name of the source's format."""
    icc: bytes | None = None
    exif: bytes | None = None
    """A TIFF structure, without the "Exif" prefix that JPEG puts before it."""
    xmp: bytes | None = None
    iptc: bytes | None = None
    """Captions and credits as IIM records, which only JPEG and TIFF can store."""
    resolution: Resolution | None = None
    """The horizontal and vertical resolution in pixels per inch."""
    chroma: Chroma | None = None
    """The chroma subsampling of a JPEG source."""
    lossless: bool = False
    """Whether the source was a lossless WebP."""
    bits: int | None = None
    """The bits per sample of an AVIF, HEIC or JPEG XL source."""
    texts: tuple[tuple[bytes, bytes], ...] = ()
    """The keyword and content of each PNG text chunk or JPEG comment."""
    png_chunks: tuple[PngChunk, ...] = ()
    """The safe-to-copy chunks of a PNG source that lle does not interpret."""
    hdr: HdrCoding | None = None
    """Set if the source is PQ or HLG. A writer gets it only if the samples are coded that way."""
    orientation: int = 1
    """The EXIF orientation that has been applied to the stored pixels."""
    attachments: Attachments = Attachments()
    omissions: tuple[str, ...] = ()
    """Descriptions of the source's content that the reader could not pass on."""


class Original(NamedTuple):
    """The source profile and the samples before and after conversion to sRGB, to invert it."""

    profile: bytes
    stored: Samples
    converted: Samples


class SourceFile(NamedTuple):
    """The bytes of the source file, which are copied if no pixel changes."""

    data: bytes | memoryview
    samples: Samples
    """The samples as decoded from `data`."""


@dataclass(frozen=True)
class Picture:
    """An oriented image. Its arrays are C-contiguous and finite, and may be read-only."""

    samples: Samples
    """(H, W) grey or (H, W, 3) RGB. TIFF also takes any other number of channels."""
    alpha: Samples | None = None
    """(H, W) straight (not premultiplied) alpha."""
    metadata: Metadata = Metadata()
    mosaic: Mosaic | None = None
    """Set for an undeveloped raw file. `samples` are then its counts."""
    original: Original | None = None
    """Set if the source's profile has a curve other than sRGB's. `samples` are then sRGB."""
    file: SourceFile | None = None
    """Set if the image is the entire file, and not one page of it."""
    hdr_signal: Samples | None = None
    """The 16-bit PQ or HLG samples of an HDR file. `samples` then end at reference white."""

    @property
    def channels(self) -> int:
        """The channel count of `samples`, which excludes alpha."""
        return prod(self.samples.shape[2:])

    def interleave_alpha(self) -> Samples:
        """Return (H, W, C) samples with any alpha last. Without alpha, nothing is copied."""
        samples = np.atleast_3d(self.samples)
        if self.alpha is None:
            return np.ascontiguousarray(samples)
        # Stacking planes is several times faster than copying groups of three samples.
        return np.stack([*np.moveaxis(samples, 2, 0), self.alpha], axis=2)

    def as_rgb(self) -> Picture:
        """Return the image with three channels, for a format without greyscale."""
        if self.channels == 3:
            return self
        profile = self.metadata.icc and icc.rgb_from_grey(self.metadata.icc)
        samples = np.dstack([self.samples] * 3)
        return Picture(samples, self.alpha, replace(self.metadata, icc=profile))
