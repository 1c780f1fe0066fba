"""Encode a `Picture` in any image format."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from lle_cli.arrays.samples import Samples, depth_of, to_depth
from lle_cli.codecs import exif, icc, registry, spaces
from lle_cli.codecs.format import Format
from lle_cli.codecs.picture import Attachments, Picture
from lle_cli.codecs.selection import strip_metadata, supports_hdr
from lle_cli.errors import DataError, UsageError

DEFAULT_QUALITY = 95


def encode(
    image: Picture,
    format: str,
    *,
    quality: int | None = None,
    strip: bool = False,
    attach: bool = False,
    max_size: int | None = None,
) -> Iterable[bytes | memoryview]:
    """Return `image` encoded as `format`, in chunks. All errors are raised before it returns.

    The samples must have one of the format's depths. `strip` drops EXIF, XMP and IPTC. `attach`
    also writes the attachments, which would corrupt a stream of frames. An image whose longer side
    exceeds `max_size` is reduced, after it is converted to the colour space of the file.
    """
    if not (target := registry.find_writable_format(format)):
        raise UsageError(registry.append_plugin_errors(f"cannot write the format {format!r}"))
    if image.metadata.hdr and supports_hdr(target, depth_of(image.samples)):
        image = spaces.restore_hdr(image)
    else:
        image = replace(image, metadata=replace(image.metadata, hdr=None))
        image = spaces.to_source_space(image) if target.profile else spaces.to_srgb(image)
    if max_size and max(image.samples.shape[:2]) > max_size:
        from lle_cli.codecs.reduction import reduce_image

        image = reduce_image(image, max_size)
    _check_format_limits(image, target)
    metadata = image.metadata
    if not attach:
        metadata = replace(metadata, attachments=Attachments())
    if strip:
        metadata = strip_metadata(metadata)
    elif metadata.resolution and target.resolution_in_exif:
        metadata = replace(metadata, exif=exif.add_resolution(metadata.exif, metadata.resolution))
    if metadata.icc and not icc.matches_channels(metadata.icc, image.channels):
        metadata = replace(metadata, icc=None)
    if quality is not None:
        metadata = replace(metadata, lossless=False)
    image = Picture(image.samples, _convert_alpha(image, target), metadata)
    with registry.load_codec(target, target.writer) as write:
        chunks = write(image, DEFAULT_QUALITY if quality is None else quality)
        return [memoryview(chunk) for chunk in chunks]


def _check_format_limits(image: Picture, target: Format) -> None:
    height, width = image.samples.shape[:2]
    if (depth := depth_of(image.samples)) not in target.depths:
        raise DataError(f"{target} cannot hold depth {depth}; write TIFF instead")
    if image.channels not in (1, 3) and not target.any_channels:
        raise DataError(f"{target} cannot hold {image.channels} channels; write TIFF instead")
    if max(height, width) > target.max_side:
        raise DataError(
            f"{target} holds at most {target.max_side} pixels a side, not {width}x{height}; "
            "write PNG or TIFF instead"
        )


def _convert_alpha(image: Picture, target: Format) -> Samples | None:
    if image.alpha is None:
        return None
    alpha = to_depth(image.alpha, depth_of(image.samples))
    if target.alpha:
        return alpha
    if alpha.min() < np.iinfo(alpha.dtype).max:
        raise DataError(
            f"{target} cannot hold the image's transparency; write PNG, WebP, AVIF or TIFF instead"
        )
    return None
