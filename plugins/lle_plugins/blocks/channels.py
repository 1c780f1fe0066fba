"""Apply a single-plane method to a colour image."""

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Annotated, Literal

import numpy as np

from lle_cli.api import Floats, Frame, Option
from lle_cli.arrays.samples import Depth, Samples
from lle_cli.colour import channel_max, luma, scale
from lle_cli.tiles import map_tiles

Channel = Annotated[Literal["value", "luma", "rgb"], Option("-c")]

_EPSILON = np.float32(1e-12)
"""Added to every channel, so that black scales to grey instead of dividing by zero."""


def clip_to_unit(samples: Floats) -> Floats:
    return np.clip(samples, 0, 1)


def extract_value(image: Floats) -> Floats:
    """Return the HSV value (channel maximum) of `image`, clipped to 0..1."""
    return map_tiles(lambda strip: clip_to_unit(channel_max(strip)), image)


_BRIGHTNESS_FUNCTIONS = {"value": extract_value, "luma": lambda image: luma(clip_to_unit(image))}


def map_channels(method: Callable[..., Floats], image: Floats, *per_plane: Floats) -> Floats:
    """Call `method` on each channel of `image`, with that channel's entry of each `per_plane`."""
    if image.ndim == 2:
        return method(image, *(entries[0] for entries in per_plane))
    result = np.empty(image.shape, np.float32)
    for channel in range(3):
        plane = np.ascontiguousarray(image[..., channel])
        result[..., channel] = method(plane, *(entries[channel] for entries in per_plane))
    return result


def apply_to_channel(
    method: Callable[..., Floats], image: Floats, channel: Channel, *per_plane: Floats
) -> Floats:
    """Apply `method` to the `channel` planes of `image`, clipped to 0..1, and return an image."""
    if channel == "rgb" or image.ndim == 2:
        return map_channels(
            lambda plane, *arguments: method(clip_to_unit(plane), *arguments), image, *per_plane
        )
    plane = map_tiles(_BRIGHTNESS_FUNCTIONS[channel], image)
    target = map_channels(method, plane, *per_plane)
    if channel == "luma":
        return scale_to_brightness(image, target, luma)
    return map_tiles(_scale_to_value, image, plane, target)


def _scale_to_value(image: Floats, value_plane: Floats, target: Floats) -> Floats:
    """Scale `image` from its precomputed channel maximum `value_plane` to `target`."""
    return scale(_clip_and_offset(image), target.clip(-np.inf, 1) / (value_plane + _EPSILON))


def _clip_and_offset(image: Floats) -> Floats:
    colours = clip_to_unit(image)
    colours += _EPSILON
    return colours


def iterate_planes(image: Frame, channel: Channel, depth: Depth) -> Iterator[Samples]:
    """Yield the planes that `apply_to_channel` processes, as integers of `depth` bits."""
    if image.ndim == 2:
        yield image.at_depth(depth)
    elif channel == "rgb":
        for index in range(3):
            yield image.map(itemgetter((..., index))).at_depth(depth)
    else:
        yield image.map(_BRIGHTNESS_FUNCTIONS[channel]).at_depth(depth)


def scale_to_brightness(
    image: Floats, target: Floats, brightness_function: Callable[[Floats], Floats]
) -> Floats:
    """Scale each pixel until `brightness_function` equals `target` or a channel reaches 1.

    All channels have the same gain, so hue is preserved.
    """

    def scale_strip(strip: Floats, target: Floats) -> Floats:
        colours = _clip_and_offset(strip)
        return scale(
            colours, np.minimum(target / brightness_function(colours), 1 / channel_max(colours))
        )

    return map_tiles(scale_strip, image, target)
