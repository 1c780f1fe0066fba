"""The `lle refine gaussian` method."""

from typing import Annotated

from lle_cli.api import Illumination, Method, Option, accepts_arrays, hookimpl
from lle_plugins.blocks.filters import apply_gaussian_filter


@accepts_arrays
def gaussian(
    light: Illumination,
    *,
    sigma: Annotated[float, Option("-s", at_least=0.01, at_most=1000)] = 8.0,
) -> Illumination:
    """Blur an illumination map. Dividing by the result leaves halos at the edges of shadows.

    Parameters
    ----------
    light
        Illumination map to smooth.
    sigma
        Standard deviation of the kernel, in pixels.

    Notes
    -----
    The kernel is truncated at 4 sigma, and borders are mirrored. Above a sigma of 12 a downsampled
    copy is blurred, at constant cost and with an error within 0.3% of an edge's height.
    """
    return apply_gaussian_filter(light, sigma)


@hookimpl
def lle_method() -> Method:
    return Method(gaussian, api=1)
