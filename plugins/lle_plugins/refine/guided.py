"""The `lle refine guided` method."""

from typing import Annotated

from lle_cli.api import Illumination, Image, Method, Option, accepts_arrays, hookimpl
from lle_plugins.blocks.guided import apply_guided_filter


@accepts_arrays
def guided(
    light: Illumination,
    *,
    radius: Annotated[int, Option("-r", at_least=1, at_most=2000)] = 8,
    eps: Annotated[float, Option("-e", at_least=1e-12, at_most=1e12)] = 1e-4,
    guide: Image | None = None,
    subsample: Annotated[int, Option("-s", at_least=1, at_most=256)] = 1,
) -> Illumination:
    """Smooth an illumination map with an edge-preserving guided filter.

    Parameters
    ----------
    light
        Illumination map to smooth.
    radius
        Window radius in pixels.
    eps
        Regularisation term. Windows with a variance below eps are smoothed.
    guide
        Grey or colour image whose edges to preserve. Defaults to the map itself.
    subsample
        Downsampling factor for fitting the coefficients, which speeds up a large radius.

    Notes
    -----
    Borders are mirrored; the paper's code shrinks the window there. Because eps is an absolute
    variance, shadows are smoothed more than bright areas.

    References
    ----------
    He, Sun and Tang, "Guided Image Filtering", ECCV 2010.
    """
    return apply_guided_filter(light, guide, radius, eps, subsample)


@hookimpl
def lle_method() -> Method:
    return Method(guided, api=1)
