"""The `lle curve he` method."""

import numpy as np

from lle_cli.api import (
    Floats,
    Frame,
    Method,
    Rendering,
    analysed,
    hookimpl,
)
from lle_cli.arrays.samples import Samples
from lle_plugins.blocks.channels import Channel
from lle_plugins.blocks.curves import Curves, fit_curves
from lle_plugins.blocks.histograms import compute_histogram

_SAMPLE_PIXEL_COUNT = 1 << 22


@analysed
def he(image: Frame, *, channel: Channel = "value") -> Rendering[Curves]:
    """Distribute the levels of an image uniformly over 0..1 (histogram equalisation).

    Parameters
    ----------
    image
        Image to enhance.
    channel
        Channel to equalise. value and luma preserve hue; rgb processes each channel separately.

    Notes
    -----
    The histogram has 65536 bins, and the result equals OpenCV's on an 8-bit plane. For a colour
    image above 8 megapixels, it is computed from evenly spaced rows.
    """
    if image.ndim == 3:
        # An odd stride avoids aliasing with JPEG blocks and the sensor's colour filter array.
        row_stride = image.shape[0] * image.shape[1] // _SAMPLE_PIXEL_COUNT | 1
        image = image.crop((slice(None, None, row_stride), slice(None)))
    return fit_curves(_compute_equalising_table, image, channel, "16")


def _compute_equalising_table(levels: Samples) -> Floats | None:
    cumulative_counts = np.cumsum(compute_histogram(levels))
    cumulative_counts -= cumulative_counts[levels.min()]
    if not cumulative_counts[-1]:
        return None
    return np.asarray(cumulative_counts.clip(0) / cumulative_counts[-1], np.float32)


@hookimpl
def lle_method() -> Method:
    return Method(he, api=1)
