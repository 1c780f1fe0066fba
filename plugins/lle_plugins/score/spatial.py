"""The `lle score spatial` metric."""

from lle_cli.api import Image, Method, accepts_arrays, hookimpl
from lle_plugins.blocks.averages import as_batch, require_min_size
from lle_plugins.blocks.losses import SPATIAL_REGION, compute_spatial_loss


@accepts_arrays
def spatial(image: Image, original: Image) -> float:
    """Zero-DCE's spatial consistency loss against the original, given as --ref; lower is better.

    The variant of the authors' code: the squared change in the signed contrast between each 4×4
    region and its four neighbours, with zero padding outside the image.

    References
    ----------
    Guo et al., "Zero-Reference Deep Curve Estimation for Low-Light Image Enhancement", CVPR 2020.
    """
    require_min_size(image, SPATIAL_REGION)
    return float(compute_spatial_loss(as_batch(image), as_batch(original)))


@hookimpl
def lle_method() -> Method:
    return Method(spatial, api=1, better="lower")
