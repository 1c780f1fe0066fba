"""The `lle retinex robust` method."""

from typing import Annotated

from lle_cli.api import Floats, Image, Method, Option, accepts_arrays, hookimpl
from lle_plugins.blocks.channels import Channel, apply_to_channel, clip_to_unit
from lle_plugins.blocks.gradients import map_bands
from lle_plugins.illum.robust import (
    DELTA,
    EPS,
    LAMBDA,
    OMEGA,
    Smoothness,
    Threshold,
    Weight,
    decompose_plane,
)


@accepts_arrays
def robust(
    image: Image,
    *,
    gamma: Annotated[float, Option("-g", at_least=0.1, at_most=100)] = 2.2,
    channel: Channel = "value",
    beta: Smoothness = None,
    omega: Weight = OMEGA,
    delta: Weight = DELTA,
    lambda_: Weight = LAMBDA,
    eps: Threshold = EPS,
) -> Image:
    """Brighten the illumination from illum robust, and recombine it without the noise.

    Parameters
    ----------
    image
        Image to enhance.
    gamma
        The illumination becomes light^(1/gamma), so higher is brighter and 1 is the identity. This
        is the reciprocal of the exponent in curve gamma.
    channel
        Channel to decompose. value and luma preserve hue; rgb processes each channel separately,
        which also removes colour noise and takes three times as long.
    beta
        Weight of the illumination's total variation. Defaults to 0.01, scaled by the square root of
        (longer side / 1000 pixels) for larger images.
    omega
        Weight that ties the reflectance gradient to the boosted image gradient.
    delta
        Weight of the penalty on the noise term.
    lambda_
        Amplification of weak gradients.
    eps
        Gradient threshold. Smaller gradients are treated as noise and set to zero.

    Notes
    -----
    See the notes of illum robust.

    References
    ----------
    Li et al., "Structure-Revealing Low-Light Image Enhancement Via Robust Retinex Model", TIP 2018.
    """

    def enhance_plane(plane: Floats) -> Floats:
        reflectance, light = decompose_plane(plane, beta, omega, delta, lambda_, eps)
        return map_bands(
            lambda r, illumination: clip_to_unit(r * illumination ** (1 / gamma)),
            reflectance,
            light,
        )

    return apply_to_channel(enhance_plane, image, channel)


@hookimpl
def lle_method() -> Method:
    return Method(robust, api=1)
