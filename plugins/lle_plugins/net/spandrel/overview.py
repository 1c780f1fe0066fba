"""Match exposure and colour across tiles, for a network that estimates them in each tile."""

from collections.abc import Callable

import cv2
import numpy as np

from lle_cli.api import Floats
from lle_cli.tiles import Window

_CELL_COUNT = 16
"""Cells along each side of a tile. Their means represent its tones without its detail."""
_RIDGE = 1e-4
"""Regularisation that preserves the contrast of a flat tile, for which the fit is singular."""


class Overview:
    """A network's output for the full image, subsampled to at most `tile_size`."""

    def __init__(self, apply: Callable[[Floats], Floats], pixels: Floats, tile_size: int) -> None:
        # Subsampling preserves the noise and the histogram, which averaging would change.
        self._steps = [max(length / tile_size, 1) for length in pixels.shape[:2]]
        rows, columns = (
            np.arange(step / 2, length, step).astype(int)
            for step, length in zip(self._steps, pixels.shape, strict=False)
        )
        self._result = apply(pixels[np.ix_(rows, columns)])

    def match_colours(self, tile: Floats, window: Window) -> Floats:
        """Apply to `tile` the affine colour transform that best fits the overview's `window`."""
        rows, columns = (
            ((np.arange(span.start, span.stop) + 0.5) / step).astype(int)
            for span, step in zip(window, self._steps, strict=True)
        )
        source, target = (
            _compute_cell_means(tile),
            _compute_cell_means(self._result[np.ix_(rows, columns)]),
        )
        centred = source - source.mean(0)
        covariance = centred.T @ centred / len(source) + _RIDGE * np.eye(source.shape[1])
        correction = np.linalg.solve(covariance, centred.T @ (target - source) / len(source))
        matrix = (np.eye(len(correction)) + correction).astype(np.float32)
        matched: Floats = (tile - source.mean(0)) @ matrix + target.mean(0)
        return matched.clip(0, 1)


def _compute_cell_means(pixels: Floats) -> Floats:
    means = cv2.resize(pixels, (_CELL_COUNT, _CELL_COUNT), interpolation=cv2.INTER_AREA)
    return np.asarray(means, np.float32).reshape(_CELL_COUNT**2, -1)
