"""The `lle score ssim-y` metric."""

from lle_cli.api import Image, Method, accepts_arrays, hookimpl
from lle_plugins.blocks.averages import extract_y_channel
from lle_plugins.score.ssim import ssim


@accepts_arrays
def ssim_y(image: Image, reference: Image) -> float:
    """SSIM of the Y channel, up to 1; higher is better.

    The window is that of score ssim, and Y is that of score psnr-y.
    """
    return ssim(extract_y_channel(image), extract_y_channel(reference))


@hookimpl
def lle_method() -> Method:
    return Method(ssim_y, api=1, better="higher", decimals=3)
