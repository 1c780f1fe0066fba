"""The `lle score exposure` metric."""

from lle_cli.api import Image, Method, accepts_arrays, hookimpl
from lle_plugins.blocks.averages import as_batch, require_min_size
from lle_plugins.blocks.exposure import Target
from lle_plugins.blocks.losses import EXPOSURE_REGION, compute_exposure_error


@accepts_arrays
def exposure(image: Image, *, target: Target = 0.6) -> float:
    """Zero-DCE's exposure loss; lower is better.

    The paper's L1 variant: the mean absolute difference between each 16×16 region's grey level and
    the target. Training squares that difference, as the authors' code does.

    Parameters
    ----------
    target
        Target mean brightness of each region.

    References
    ----------
    Guo et al., "Zero-Reference Deep Curve Estimation for Low-Light Image Enhancement", CVPR 2020.
    """
    require_min_size(image, EXPOSURE_REGION)
    return float(abs(compute_exposure_error(as_batch(image), target)).mean())


@hookimpl
def lle_method() -> Method:
    return Method(exposure, api=1, better="lower")
