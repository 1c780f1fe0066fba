"""The `lle score ssim` metric."""

from lle_cli.api import Image, Method, accepts_arrays, hookimpl
from lle_plugins.blocks.averages import require_min_size
from lle_plugins.blocks.similarity import WINDOW_SIZE, compute_mean_ssim


@accepts_arrays
def ssim(image: Image, reference: Image) -> float:
    """Structural similarity, up to 1; higher is better.

    The variant of the original paper, averaged over the RGB channels: an 11×11 Gaussian window with
    sigma 1.5, population moments, and only the windows that lie inside the image.
    Samples are clipped to 0..1 and are not quantised.

    References
    ----------
    Wang, Bovik, Sheikh and Simoncelli, "Image Quality Assessment: From Error Visibility to
    Structural Similarity", TIP 2004.
    """
    require_min_size(image, WINDOW_SIZE)
    return float(compute_mean_ssim(image, reference).mean())


@hookimpl
def lle_method() -> Method:
    return Method(ssim, api=1, better="higher", decimals=3)
