"""An example method plugin: `lle illum grey-world`."""

from typing import Annotated

import numpy as np

from lle_cli.api import Illumination, Image, Method, Option, hookimpl


def grey_world(
    image: Image,
    *,
    level: Annotated[float, Option("-l", at_least=0.01, at_most=1)] = 0.45,
) -> Illumination:
    """Estimate a uniform illuminant, assuming that the mean reflectance is grey.

    Parameters
    ----------
    image
        Image whose illumination to estimate.
    level
        Assumed mean reflectance of the scene.
    """
    colour = image.mean(axis=(0, 1), dtype=np.float64) / level
    return np.full(image.shape, colour, np.float32)


@hookimpl
def lle_method() -> Method:
    return Method(grey_world, api=1)
