"""The `lle illum mean-rgb` method."""

from lle_cli import colour
from lle_cli.api import Illumination, Image, Method, accepts_arrays, hookimpl


@accepts_arrays
def mean_rgb(image: Image) -> Illumination:
    """Estimate illumination as the mean of the channels of each pixel.

    Parameters
    ----------
    image
        Image whose illumination to estimate.
    """
    return colour.channel_mean(image)


@hookimpl
def lle_method() -> Method:
    return Method(mean_rgb, api=1, pointwise=True)
