"""The `lle score colour` metric."""

import numpy as np

from lle_cli.api import Image, Method, accepts_arrays, hookimpl
from lle_cli.colour import as_rgb
from lle_plugins.blocks.averages import as_batch
from lle_plugins.blocks.losses import compute_colour_loss


@accepts_arrays
def colour(image: Image) -> float:
    """Zero-DCE's colour constancy loss; lower is nearer to grey.

    The variant of the authors' code: the square root of the summed fourth powers of the differences
    between the channel means.

    References
    ----------
    Guo et al., "Zero-Reference Deep Curve Estimation for Low-Light Image Enhancement", CVPR 2020.
    """
    # The loss needs only the channel means, and a float32 sum of a large image is inaccurate.
    return float(compute_colour_loss(as_batch(as_rgb(image.mean(0, np.float64, keepdims=True)))))


@hookimpl
def lle_method() -> Method:
    return Method(colour, api=1, pointwise=True, better="lower")
