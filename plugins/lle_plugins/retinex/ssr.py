"""The `lle retinex ssr` method."""

from typing import Annotated

from lle_cli.api import Image, Method, Option, accepts_arrays, hookimpl
from lle_plugins.blocks.surround import Clip, get_default_sigmas
from lle_plugins.retinex.msr import msr


@accepts_arrays
def ssr(
    image: Image,
    *,
    sigma: Annotated[float | None, Option("-s", at_least=0.1, at_most=10000)] = None,
    clip: Clip = 1.0,
) -> Image:
    """Compute each channel's log ratio to a Gaussian surround (single-scale Retinex).

    Parameters
    ----------
    image
        Image to enhance.
    sigma
        Standard deviation of the surround, in pixels. Defaults to 80, scaled by (longer side / 1000
        pixels) for larger images.
    clip
        Percentage of each channel's samples to saturate at each end of the range.

    Notes
    -----
    This is msr with one scale, whose notes apply.

    References
    ----------
    Jobson, Rahman and Woodell, "Properties and Performance of a Center/Surround Retinex", TIP 1997.
    """
    return msr(image, sigma=[sigma or get_default_sigmas(image)[1]], clip=clip)


@hookimpl
def lle_method() -> Method:
    return Method(ssr, api=1)
