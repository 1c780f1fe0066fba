"""The `lle illum luma` method."""

from lle_cli import colour
from lle_cli.api import Illumination, Image, Method, accepts_arrays, hookimpl


@accepts_arrays
def luma(image: Image) -> Illumination:
    """Estimate illumination as the luma of each pixel: 0.299 R + 0.587 G + 0.114 B.

    Parameters
    ----------
    image
        Image whose illumination to estimate.
    """
    return colour.luma(image)


@hookimpl
def lle_method() -> Method:
    return Method(luma, api=1, pointwise=True)
