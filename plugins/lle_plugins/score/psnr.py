"""The `lle score psnr` metric."""

import math

from lle_cli.api import Image, Method, accepts_arrays, hookimpl
from lle_plugins.blocks.averages import compute_clipped_difference, compute_mean_error


@accepts_arrays
def psnr(image: Image, reference: Image) -> float:
    """Peak signal-to-noise ratio in dB; higher is better.

    The variant with one mean squared error over all RGB samples, clipped to 0..1, and no border
    cropped. Identical images score inf.
    """
    error = compute_mean_error(lambda a, b: compute_clipped_difference(a, b) ** 2, image, reference)
    return -10 * math.log10(error) if error else math.inf


@hookimpl
def lle_method() -> Method:
    return Method(psnr, api=1, pointwise=True, better="higher", decimals=2)
