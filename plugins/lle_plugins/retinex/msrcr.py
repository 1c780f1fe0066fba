"""The `lle retinex msrcr` method."""

import math
from operator import itemgetter

import numpy as np

from lle_cli.api import Floats, Frame, Method, framewise, hookimpl
from lle_cli.colour import channel_mean
from lle_plugins.blocks.surround import (
    Clip,
    Scales,
    compute_log_ratio,
    compute_offset_log,
    stretch_contrast,
    update_in_place,
)

_GAIN = 125


@framewise
def msrcr(image: Frame, *, sigma: Scales = (), clip: Clip = 1.0) -> Frame:
    """Apply multiscale Retinex with colour restoration, weighted by chromaticity.

    Parameters
    ----------
    image
        Image to enhance.
    sigma
        Standard deviation of a surround, in pixels; repeat for each scale. Defaults to 15, 80 and
        250, scaled by (longer side / 1000 pixels) for larger images.
    clip
        Percentage of each channel's samples to saturate at each end of the range.

    Notes
    -----
    The weight is log(125 × channel / sum of channels). The notes of msr apply.

    References
    ----------
    Petro, Sbert and Morel, "Multiscale Retinex", IPOL 2014.
    """

    def apply_colour_weight(ratio: Floats, plane: Floats, pixels: Floats) -> Floats:
        log_mean = compute_offset_log(channel_mean(pixels))
        return ratio * (compute_offset_log(plane) - log_mean + math.log(_GAIN / 3))

    def enhance_channel(channel: Frame) -> Frame:
        plane = channel.floats()
        weighted = update_in_place(
            apply_colour_weight, compute_log_ratio(plane, sigma), plane, image
        )
        return Frame.of(stretch_contrast(weighted, clip, plane))

    if image.ndim == 2:
        return enhance_channel(image)
    channels = [enhance_channel(image.map(itemgetter((..., index)))) for index in range(3)]
    return Frame.combine_frames(lambda *planes: np.stack(planes, -1), *channels)


@hookimpl
def lle_method() -> Method:
    return Method(msrcr, api=1)
