"""The default chains and metrics of `lle compare`, and the exposure control of its web page."""

import numpy as np

from lle_cli.api import Floats
from lle_cli.colour import from_srgb, to_srgb

CHAINS = (
    "enhance",
    "curve gamma --target 0.45",
    "illum max-rgb | refine guided | divide",
    "retinex lime",
    "net sclm",
)
METRICS = ("psnr", "ssim")


def preview_exposure(levels: Floats, ev: float) -> Floats:
    """Return the sRGB `levels` after `enhance --exposure ev`, without loading its network."""
    linear = from_srgb(levels)
    toe = 4 ** -max(ev, 0)
    return to_srgb(linear / np.sqrt(linear * linear * (1 - toe) + toe) * 2 ** min(ev, 0))


EXPOSURE = ("enhance --strength 0 --denoise 0", "exposure", preview_exposure)
"""A stage that changes nothing, the name of its option that adds EV, and that option's curve."""
