"""Convert between a file's colour space and the working space.

Methods expect the sRGB curve. An image with another curve is converted to sRGB when it is decoded,
and back when it is encoded.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from lle_cli.arrays.samples import Floats, Samples, depth_of, to_depth, to_float
from lle_cli.codecs import icc
from lle_cli.codecs.picture import HdrCoding, Original, Picture
from lle_cli.colour import channel_max, scale
from lle_cli.tiles import map_tiles


class _UnusableProfile(Exception):
    """A profile that is damaged, or does not convert in this direction."""


def to_working_space(image: Picture) -> Picture:
    if coding := image.metadata.hdr:
        return _convert_hdr(image, coding)
    profile = image.metadata.icc
    if not profile or icc.has_srgb_curve(profile):
        return image
    converted = to_srgb(image)
    if converted is image:
        return image
    return replace(converted, original=Original(profile, image.samples, converted.samples))


def _convert_hdr(image: Picture, coding: HdrCoding) -> Picture:
    """Return the light of `image` up to reference white, in its own primaries and sRGB's curve."""
    from lle_cli.codecs import hdr

    signal = to_depth(image.samples, "16")
    return Picture(
        hdr.to_working(signal, coding.transfer),
        None if image.alpha is None else to_depth(image.alpha, "16"),
        replace(
            image.metadata,
            icc=icc.from_cicp(coding.primaries, icc.SRGB_TRANSFER, image.channels == 1),
        ),
        hdr_signal=signal,
    )


def restore_hdr(image: Picture) -> Picture:
    """Return the 16-bit `image` as the PQ or HLG signal of its source, with its highlights."""
    from lle_cli.codecs import hdr

    coding, signal = image.metadata.hdr, image.hdr_signal
    if coding is None or signal is None or signal.shape != image.samples.shape:
        return replace(image, metadata=replace(image.metadata, hdr=None))
    samples = hdr.to_signal(image.samples, signal, coding.transfer)
    return Picture(samples, image.alpha, replace(image.metadata, icc=None))


def to_srgb(image: Picture) -> Picture:
    """Return `image` converted to sRGB, or unchanged if its profile is unusable."""
    profile = image.metadata.icc
    if not profile or not icc.matches_channels(profile, image.channels) or icc.is_srgb(profile):
        return image
    srgb = icc.build_srgb_profile(grey=image.channels == 1)
    try:
        samples = map_tiles(lambda strip: _transform_samples(strip, profile, srgb), image.samples)
    except _UnusableProfile:
        return image
    return replace(image, samples=samples, metadata=replace(image.metadata, icc=None))


def to_source_space(image: Picture) -> Picture:
    """Return `image` in the colour space of its source file, if that conversion is possible."""
    if not image.original or image.original.stored.shape != image.samples.shape:
        return image
    profile, stored, converted = image.original
    srgb, depth = icc.build_srgb_profile(grey=image.channels == 1), depth_of(image.samples)
    if depth == "8" and depth_of(stored) != "8" and icc.is_linear(profile):
        return image  # Eight bits of linear light would band in the shadows.

    def restore_tile(result: Samples, stored: Samples, converted: Samples) -> Samples:
        converted = to_depth(converted, depth)
        if np.array_equal(result, converted):
            return to_depth(stored, depth)
        # Add back the conversion's clipping and rounding error, weighted by the brightness ratio.
        residual = to_float(stored) - to_float(_transform_samples(converted, srgb, profile))
        weight = _compute_brightness_ratio(
            channel_max(to_float(result)), channel_max(to_float(converted))
        )
        return to_depth(
            to_float(_transform_samples(result, srgb, profile)) + scale(residual, weight), depth
        )

    with suppress(_UnusableProfile):  # A scanner profile may have no inverse transform.
        samples = map_tiles(restore_tile, image.samples, stored, converted)
        return Picture(samples, image.alpha, replace(image.metadata, icc=profile))
    return image


def _compute_brightness_ratio(first: Floats, second: Floats) -> Floats:
    """Return the ratio of the smaller to the larger of `first` and `second`, or 1 at black."""
    min_level = np.float32(1 / 255)
    ratio: Floats = np.minimum(first, second).clip(min_level) / np.maximum(first, second).clip(
        min_level
    )
    return ratio


def _transform_samples(samples: Samples, source: bytes, target: bytes) -> Samples:
    from imagecodecs import CMS, CmsError, cms_transform

    space = "gray" if samples.ndim == 2 else "rgb"
    try:
        result: Samples = cms_transform(
            samples,
            source,
            target,
            colorspace=space,
            outcolorspace=space,
            intent=CMS.INTENT.RELATIVE_COLORIMETRIC,
            # Little CMS optimises 16-bit transforms to a coarse LUT, which is inaccurate in
            # shadows.
            flags=0 if samples.itemsize == 1 and space == "rgb" else CMS.FLAGS.NOOPTIMIZE,
        )
    except CmsError as error:
        raise _UnusableProfile from error
    if result.dtype.kind == "f":  # Floats are not clipped to the gamut.
        return np.nan_to_num(result).clip(0)
    return result
