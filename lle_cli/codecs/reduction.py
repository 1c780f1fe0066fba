"""Reduce the size of an image, with its alpha, its gain map and the size in its EXIF tags."""

from dataclasses import replace

import numpy as np

from lle_cli.arrays.frame import Frame
from lle_cli.arrays.resize import shrink
from lle_cli.arrays.samples import Floats, Samples, depth_of, to_depth, to_float
from lle_cli.codecs import exif
from lle_cli.codecs.gain_maps import transform_gain_map
from lle_cli.codecs.picture import Picture


def reduce_image(image: Picture, max_size: int) -> Picture:
    """Return `image` with `max_size` pixels on its longer side, which must be longer than that."""
    height, width = image.samples.shape[:2]
    size = [max(round(n * max_size / max(height, width)), 1) for n in (height, width)]
    alpha, metadata = image.alpha, image.metadata
    if alpha is None:
        floats = Frame.of(image.samples).shrink(*size)
    else:
        # Premultiplied, so that the colour of transparent pixels does not bleed into the edges.
        coverage = Frame.of(alpha).shrink(*size)
        floats = Frame.combine_frames(
            _premultiply, Frame.of(image.samples), Frame.of(alpha)
        ).shrink(*size)
        floats = _premultiply(floats, 1 / coverage.clip(1e-12))
        alpha = to_depth(coverage, depth_of(alpha))

    def reduce_gain_map(samples: Samples) -> Samples:
        if samples.shape[0] <= size[0]:
            return samples
        reduced = shrink(to_float(samples), *size)  # OpenCV drops an axis of one channel.
        return to_depth(reduced.reshape(*size, *samples.shape[2:]), depth_of(samples))

    if gain_map := metadata.attachments.gain_map:
        gain_map = transform_gain_map(gain_map, reduce_gain_map)
        metadata = replace(metadata, attachments=replace(metadata.attachments, gain_map=gain_map))
    if tags := exif.parse_block(metadata.exif):
        metadata = replace(metadata, exif=exif.update_exif(tags, floats.shape, metadata.resolution))
    return Picture(to_depth(floats, depth_of(image.samples)), alpha, metadata)


def _premultiply(pixels: Floats, alpha: Floats) -> Floats:
    return pixels * (alpha[..., np.newaxis] if pixels.ndim == 3 else alpha)
