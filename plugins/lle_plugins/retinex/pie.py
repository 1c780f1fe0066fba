"""The `lle retinex pie` method."""

from typing import Annotated

import numpy as np

from lle_cli.api import Floats, Image, Method, Option, accepts_arrays, hookimpl
from lle_plugins.blocks.channels import apply_to_channel
from lle_plugins.blocks.gradients import map_bands
from lle_plugins.illum.pie import BETA, PRIOR, ROUNDS, Alpha, Rounds, Weight, decompose_plane


@accepts_arrays
def pie(
    image: Image,
    *,
    gamma: Annotated[float, Option("-g", at_least=0.1, at_most=100)] = 2.2,
    alpha: Alpha = None,
    beta: Weight = BETA,
    prior: Weight = PRIOR,
    rounds: Rounds = ROUNDS,
) -> Image:
    """Brighten the illumination from illum pie, and multiply it by the reflectance.

    Parameters
    ----------
    image
        Image to enhance.
    gamma
        The illumination becomes light^(1/gamma), so higher is brighter.
    alpha
        Weight of illumination smoothness. Defaults to 1000, scaled by the square of (longer side /
        1000 pixels) for larger images.
    beta
        Weight of the reflectance's total variation.
    prior
        Weight that pulls the illumination towards the image's mean; the paper's γ.
    rounds
        Maximum number of iterations. They stop once both estimates change by at most 10%.

    Notes
    -----
    Hue and saturation are preserved, and black stays black. See also the notes of illum pie.

    References
    ----------
    Fu et al., "A Probabilistic Method for Image Enhancement With Simultaneous Illumination and
    Reflectance Estimation", TIP 2015.
    """

    def recompose_band(plane: Floats, reflectance: Floats, light: Floats) -> Floats:
        # Fade out below 1/255, where the smoothed and floored reflectance would turn black grey.
        return reflectance * light ** (1 / gamma) * np.minimum(255 * plane, 1)

    def enhance_plane(plane: Floats) -> Floats:
        return map_bands(recompose_band, plane, *decompose_plane(plane, alpha, beta, prior, rounds))

    return apply_to_channel(enhance_plane, image, "value")


@hookimpl
def lle_method() -> Method:
    return Method(pie, api=1)
