"""The local statistics of SSIM, used by its single-scale and multi-scale forms."""

import cv2
import numpy as np
from numpy.typing import NDArray

from lle_cli.api import Floats
from lle_cli.tiles import Tile, in_threads, tiles
from lle_plugins.blocks.averages import match_channels

_RADIUS, _SIGMA = 5, 1.5
_C1, _C2 = 0.01**2, 0.03**2
WINDOW_SIZE = 2 * _RADIUS + 1


def compute_mean_ssim(
    image: Floats, reference: Floats, *, luminance: bool = True
) -> NDArray[np.float64]:
    """Return the SSIM of each channel; without `luminance`, only contrast and structure terms."""
    rows, columns = (length - 2 * _RADIUS for length in image.shape[:2])

    def sum_tile(tile: Tile) -> NDArray[np.float64]:
        window = tuple(slice(span.start, span.stop + 2 * _RADIUS) for span in tile.core)
        pair = match_channels(np.clip(image[window], 0, 1), np.clip(reference[window], 0, 1))
        interior = _compute_ssim_map(*pair, luminance)[_RADIUS:-_RADIUS, _RADIUS:-_RADIUS]
        # Rows first, since a sum that keeps only the short last axis is slow.
        return np.asarray(interior.sum(0, np.float64).sum(0))

    return np.asarray(
        sum(in_threads(sum_tile, tiles((rows, columns), (128, 256)))) / (rows * columns)
    )


def _compute_ssim_map(a: Floats, b: Floats, luminance: bool) -> Floats:
    # The moments of the sum and the difference take four blurs, where the usual form takes five.
    (sum_square, sum_variance), (difference_square, difference_variance) = (
        _compute_moments(a + b),
        _compute_moments(a - b),
    )
    sum_variance += 2 * _C2
    similarity: Floats = (sum_variance - difference_variance) / (sum_variance + difference_variance)
    if luminance:
        sum_square += 2 * _C1
        similarity *= (sum_square - difference_square) / (sum_square + difference_square)
    return similarity


def _compute_moments(values: Floats) -> tuple[Floats, Floats]:
    """Return the squared local mean and the local variance of `values`, which is overwritten."""
    offset = values[::8, ::8].mean()  # Centring avoids catastrophic cancellation in float32.
    values -= offset
    mean, power = (
        np.asarray(cv2.GaussianBlur(v, (WINDOW_SIZE, WINDOW_SIZE), _SIGMA), np.float32)
        for v in (values, values * values)
    )
    power -= mean * mean
    mean += offset
    return mean * mean, power
