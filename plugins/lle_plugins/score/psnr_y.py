"""The `lle score psnr-y` metric."""

from lle_cli.api import Image, Method, accepts_arrays, hookimpl
from lle_plugins.blocks.averages import extract_y_channel
from lle_plugins.score.psnr import psnr


@accepts_arrays
def psnr_y(image: Image, reference: Image) -> float:
    """PSNR of the Y channel in dB; higher is better.

    Y is BT.601 luma in the range 16..235 of 255, as from MATLAB's rgb2ycbcr, but not rounded. The
    peak is 255, and no border is cropped. A greyscale image counts as three equal channels.
    """
    return psnr(extract_y_channel(image), extract_y_channel(reference))


@hookimpl
def lle_method() -> Method:
    return Method(psnr_y, api=1, pointwise=True, better="higher", decimals=2)
