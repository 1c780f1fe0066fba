"""Luma thumbnails, on which the frames of a clip are compared."""

import numpy as np

from lle_cli.api import Floats, Frame
from lle_cli.arrays.resize import shrink
from lle_cli.colour import luma

_SIZE = 32
_SAMPLES_PER_CELL = 8
"""Along each axis. Larger frames are subsampled before they are averaged."""


def make_thumbnail(frame: Frame) -> Floats:
    """Return the non-negative mean luma of each of 32×32 cells of `frame`."""
    row_step, column_step = (max(n // (_SAMPLES_PER_CELL * _SIZE), 1) for n in frame.shape[:2])
    return luma(shrink(frame[::row_step, ::column_step], _SIZE, _SIZE)).clip(0)


def compute_median_deviation(values: Floats) -> float:
    """Return the median absolute deviation of `values` from their median."""
    return float(np.median(abs(values - np.median(values))))
