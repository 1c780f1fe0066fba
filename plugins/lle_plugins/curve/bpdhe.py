"""The `lle curve bpdhe` method."""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lle_cli.api import (
    Floats,
    Frame,
    Method,
    Rendering,
    analysed,
    hookimpl,
)
from lle_cli.arrays.samples import Samples
from lle_plugins.blocks.channels import Channel, clip_to_unit
from lle_plugins.blocks.curves import Curves, fit_curves
from lle_plugins.blocks.histograms import Counts, compute_histogram

_SMOOTHING_KERNEL = np.exp(-0.5 * (np.arange(-4, 5) / 1.0762) ** 2)
_PEAK_PATTERN = np.repeat([True, False], 4)
"""A peak is four positive differences followed by four negative ones."""


@analysed
def bpdhe(image: Frame, *, keep_mean: bool = True, channel: Channel = "value") -> Rendering[Curves]:
    """Equalise the histogram between its peaks, and restore the mean brightness (BPDHE).

    It increases contrast and, by design, does not brighten.

    Parameters
    ----------
    image
        Image to enhance.
    keep_mean
        Scale the result to the input's mean. If disabled, a dark image becomes brighter.
    channel
        Channel to equalise. value and luma preserve hue; rgb processes each channel separately.

    Notes
    -----
    The final scaling is specific to this implementation: it was not checked against the paper, and
    the OpenCE port omits it. Samples of more than 8 bits are counted in 256 bins, and the curve is
    interpolated.

    References
    ----------
    Ibrahim and Kong, "Brightness Preserving Dynamic Histogram Equalization for Image Contrast
    Enhancement", IEEE Trans. Consumer Electronics 2007.
    """

    def fit_table(levels: Samples) -> Floats | None:
        counts = compute_histogram(levels)
        if np.count_nonzero(counts) < 2:
            return None
        curve = _compute_curve(counts)
        if keep_mean:
            curve = clip_to_unit(curve * float(counts @ np.linspace(0, 1, 256) / (counts @ curve)))
        return curve

    return fit_curves(fit_table, image, channel, "8")


def _compute_curve(counts: Counts) -> Floats:
    darkest, brightest = np.flatnonzero(counts)[[0, -1]]
    boundaries = [
        darkest,
        *(peak + 1 for peak in _find_peaks(counts) if darkest <= peak < brightest),
    ]
    density = np.zeros(256)
    for start, stop in pairwise([*boundaries, brightest + 1]):
        if pixel_count := counts[start:stop].sum():
            # log1p gives a partition with a single pixel a non-zero output range.
            density[start:stop] = (
                counts[start:stop] / pixel_count * (stop - start) * np.log1p(pixel_count)
            )
    return np.cumsum(density / density.sum(), dtype=np.float32)


def _find_peaks(counts: Counts) -> Counts:
    rising = np.diff(np.convolve(counts, _SMOOTHING_KERNEL, "same")) > 0
    rising[1:-1] = sliding_window_view(rising, 3).sum(1) >= 2
    matches = (sliding_window_view(rising, len(_PEAK_PATTERN)) == _PEAK_PATTERN).all(1)
    return np.flatnonzero(matches) + len(_PEAK_PATTERN) // 2


@hookimpl
def lle_method() -> Method:
    return Method(bpdhe, api=1)
