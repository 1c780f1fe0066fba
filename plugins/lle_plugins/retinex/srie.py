"""The `lle retinex srie` method."""

from typing import Annotated

from lle_cli.api import Floats, Image, Method, Option, accepts_arrays, hookimpl
from lle_plugins.blocks.channels import apply_to_channel, clip_to_unit
from lle_plugins.blocks.gradients import map_bands
from lle_plugins.illum.srie import C1, ROUNDS, Rounds, Smoothness, Weight, decompose_plane


@accepts_arrays
def srie(
    image: Image,
    *,
    gamma: Annotated[float, Option("-g", at_least=0.1, at_most=100)] = 2.2,
    c1: Weight = C1,
    c2: Smoothness = None,
    rounds: Rounds = ROUNDS,
) -> Image:
    """Brighten the illumination from illum srie, and multiply it by the reflectance.

    Parameters
    ----------
    image
        Image to enhance.
    gamma
        The illumination becomes light^(1/gamma), so higher is brighter and 1 is the identity. This
        is the reciprocal of the exponent in curve gamma.
    c1
        Weight of the reflectance's total variation.
    c2
        Weight of illumination smoothness. Defaults to 0.1, scaled by the square of (longer side /
        1000 pixels) for larger images.
    rounds
        Maximum number of iterations. Each smooths the illumination further.

    Notes
    -----
    Hue and saturation are preserved. See also the notes of illum srie.

    References
    ----------
    Fu et al., "A Weighted Variational Model for Simultaneous Reflectance and Illumination
    Estimation", CVPR 2016.
    """

    def enhance_plane(plane: Floats) -> Floats:
        reflectance, light = decompose_plane(plane, c1, c2, rounds)
        return map_bands(
            lambda r, illumination: clip_to_unit(r * illumination ** (1 / gamma)),
            reflectance,
            light,
        )

    return apply_to_channel(enhance_plane, image, "value")


@hookimpl
def lle_method() -> Method:
    return Method(srie, api=1)
