"""The `lle retinex dip` method."""

from typing import Annotated

import numpy as np

from lle_cli.api import Floats, Frame, Method, Option, framewise, hookimpl
from lle_cli.arrays.resize import enlarge_window
from lle_cli.colour import as_rgb, channel_max, scale
from lle_cli.tiles import Tile, assemble, strips
from lle_plugins.blocks.channels import clip_to_unit

_MIN_LIGHT = 1 / 255
_MIN_SIZE = 33
"""Batch normalisation needs more than one pixel after five halvings."""


@framewise
def dip(
    image: Frame,
    *,
    size: Annotated[int, Option(at_least=_MIN_SIZE, at_most=1024)] = 128,
    rounds: Annotated[int, Option("-n", at_least=1, at_most=100_000)] = 300,
    stretch: bool = True,
    seed: Annotated[int, Option(at_least=0, at_most=2**32 - 1)] = 0,
) -> Frame:
    """Divide an image by the illumination from two networks that are fitted to it (RetinexDIP).

    It needs no weights, and takes tens of seconds for each image, whatever its size.

    Parameters
    ----------
    image
        Image to enhance.
    size
        Width and height, in pixels, to which the image is resized for the fit. Time and memory grow
        with its square. The authors use 512.
    rounds
        Number of Adam iterations.
    stretch
        Stretch the illumination to 0..1, as the authors' code does. The brightest region is then
        unchanged, even in a uniformly dark image.
    seed
        Seed of the networks' initial weights and input noise.

    Notes
    -----
    The result is image / sqrt(illumination), clipped to 0..1. The illumination is not rounded to 8
    bits, and has a floor of 1/255. That of a constant image is not stretched. The fit runs on the
    CPU, on at most two threads, and its result does not depend on the thread count.

    References
    ----------
    Zhao et al., "RetinexDIP: A Unified Deep Framework for Low-Light Image Enhancement", TCSVT 2021.
    """
    from lle_plugins.retinex.dip.model import fit_illumination  # It imports torch.

    image = image.map(clip_to_unit)
    thumbnail = as_rgb(image.shrink(size, size))
    light = fit_illumination(thumbnail, rounds, seed)
    # The variation in the illumination of a constant image is only the residual of the fit.
    if stretch and np.ptp(channel_max(thumbnail)) > _MIN_LIGHT / 2:
        light = (light - light.min()) / max(float(np.ptp(light)), _MIN_LIGHT)

    def compute_gain(strip: Tile) -> Floats:
        enlarged = channel_max(enlarge_window(light, strip.core, image.shape))
        gain: Floats = 1 / np.sqrt(np.maximum(enlarged, _MIN_LIGHT))
        return gain

    gain = Frame.of(assemble(compute_gain, strips(image.shape)))
    return Frame.combine_frames(lambda pixels, gain: clip_to_unit(scale(pixels, gain)), image, gain)


@hookimpl
def lle_method() -> Method:
    return Method(dip, api=1, check_options={"size": _MIN_SIZE, "rounds": 1})
