"""The `lle score smoothness` metric."""

from lle_cli.api import Illumination, Method, accepts_arrays, hookimpl
from lle_plugins.blocks.averages import as_batch, require_min_size
from lle_plugins.blocks.losses import compute_smoothness_loss


@accepts_arrays
def smoothness(maps: Illumination) -> float:
    """Zero-DCE's smoothness loss, of a map or of the curves from --map-out; lower is smoother.

    The variant of the authors' code: twice the mean squared difference between adjacent pixels,
    summed over both directions and all channels.

    References
    ----------
    Guo et al., "Zero-Reference Deep Curve Estimation for Low-Light Image Enhancement", CVPR 2020.
    """
    require_min_size(maps, 2)
    return float(compute_smoothness_loss(as_batch(maps)))


@hookimpl
def lle_method() -> Method:
    return Method(smoothness, api=1, better="lower")
