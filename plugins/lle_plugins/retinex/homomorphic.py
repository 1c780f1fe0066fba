"""The `lle retinex homomorphic` method."""

import math
from typing import Annotated

import numpy as np

from lle_cli.api import Floats, Image, Method, Option, accepts_arrays, hookimpl
from lle_cli.tiles import map_tiles
from lle_plugins.blocks.channels import Channel, apply_to_channel
from lle_plugins.blocks.filters import apply_gaussian_filter
from lle_plugins.blocks.surround import Clip, compute_offset_log, stretch_contrast

Gain = Annotated[float, Option(at_least=0, at_most=4)]


@accepts_arrays
def homomorphic(
    image: Image,
    *,
    low: Gain = 0.2,
    high: Gain = 0.5,
    cutoff: Annotated[float, Option(at_least=0.1, at_most=1000)] = 5.0,
    clip: Clip = 1.0,
    channel: Channel = "value",
) -> Image:
    """Attenuate the low frequencies of the log image, which are mostly illumination.

    Parameters
    ----------
    image
        Image to enhance.
    low
        Low-frequency gain. Lower values make the illumination more uniform.
    high
        High-frequency gain.
    cutoff
        Cutoff frequency, in cycles along the longer side.
    clip
        Percentage of samples to saturate at each end of the range.
    channel
        Channel to filter. value and luma preserve hue; rgb processes each channel separately.

    Notes
    -----
    The gain at frequency f is high - (high - low) exp(-f²/cutoff²), with mirrored borders. The
    method has no standard defaults, so these are specific to this implementation. The common gains
    of 0.5 and 1.5 do not brighten a dark image.

    References
    ----------
    Oppenheim, Schafer and Stockham, "Nonlinear Filtering of Multiplied and Convolved Signals",
    Proc. IEEE 1968.
    """
    sigma = max(image.shape[:2]) / (math.sqrt(2) * math.pi * cutoff)

    def filter_plane(plane: Floats) -> Floats:
        log_plane = map_tiles(compute_offset_log, plane)
        filtered = map_tiles(
            lambda original, low_pass: np.exp(high * original - (high - low) * low_pass),
            log_plane,
            apply_gaussian_filter(log_plane, sigma),
        )
        return stretch_contrast(filtered, clip, plane)

    return apply_to_channel(filter_plane, image, channel)


@hookimpl
def lle_method() -> Method:
    return Method(homomorphic, api=1)
