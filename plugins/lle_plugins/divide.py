"""The `lle divide` method."""

from typing import Annotated

import cv2
import numpy as np

from lle_cli.api import Illumination, Image, Method, Option, accepts_arrays, hookimpl
from lle_cli.colour import channel_mean, scale


@accepts_arrays
def divide(
    image: Image,
    light: Illumination,
    *,
    gamma: Annotated[float, Option("-g", at_least=0, at_most=4)] = 0.8,
    floor: Annotated[float, Option(at_least=1e-9, at_most=1)] = 1e-3,
) -> Image:
    """Divide an image by its illumination map: image / max(light, floor) ** gamma.

    It brightens every input. For a directory of mixed exposures, use enhance.

    Parameters
    ----------
    image
        Image to enhance.
    light
        Illumination map, of the same size as the image.
    gamma
        Exponent: the image is divided by light^gamma, so higher is brighter. 0 is the identity, and
        1 gives the reflectance, which has low contrast.
    floor
        Minimum illumination, which bounds the gain.
    """
    if image.ndim == 2:
        light = channel_mean(light)
    # OpenCV's exp and log take a tenth of the time of NumPy's power.
    gain = cv2.exp(np.float32(-gamma) * cv2.log(light.clip(np.float32(floor), np.inf)))
    return scale(image, np.asarray(gain, np.float32))


@hookimpl
def lle_method() -> Method:
    return Method(divide, api=1, pointwise=True)
