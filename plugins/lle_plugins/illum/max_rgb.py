"""The `lle illum max-rgb` method."""

from lle_cli import colour
from lle_cli.api import Illumination, Image, Method, accepts_arrays, hookimpl


@accepts_arrays
def max_rgb(image: Image) -> Illumination:
    """Estimate illumination as the maximum channel of each pixel.

    Parameters
    ----------
    image
        Image whose illumination to estimate.

    Notes
    -----
    No channel exceeds this map, so dividing by it preserves hue and does not clip.

    References
    ----------
    Guo, Li and Ling, "LIME: Low-Light Image Enhancement via Illumination Map Estimation", TIP 2017.
    """
    return colour.channel_max(image)


@hookimpl
def lle_method() -> Method:
    return Method(max_rgb, api=1, pointwise=True)
