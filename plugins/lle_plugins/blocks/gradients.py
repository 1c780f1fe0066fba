"""Forward differences of a plane, and tiled processing of planes and gradients.

A gradient has shape 2 × rows × columns: the vertical differences, then the horizontal ones. The
last difference along each axis is zero (Neumann boundary).
"""

from collections.abc import Callable

import cv2
import numpy as np

from lle_cli.api import Floats
from lle_cli.tiles import Tile, assemble, tiles

_BLOCK_SIZE = 384
_BAND_PIXELS = 1 << 17
_BANDS_FOR_THREADS = 32
"""With fewer bands the plane fits in the cache, and threads would only contend for the GIL."""


def compute_gradient(plane: Floats) -> Floats:
    differences = np.empty((2, *plane.shape), np.float32)
    np.subtract(plane[1:], plane[:-1], out=differences[0, :-1])
    # One flat loop is faster than one per row. Differences across row ends are zeroed below.
    np.subtract(plane.ravel()[1:], plane.ravel()[:-1], out=differences[1].ravel()[:-1])
    differences[0, -1] = differences[1, :, -1] = 0
    return differences


def apply_gradient_adjoint(differences: Floats) -> Floats:
    """Apply the transpose of `compute_gradient` to `differences`, whose last entries are zero."""
    vertical, horizontal = differences
    plane: Floats = np.negative(vertical, order="C")
    plane -= horizontal
    plane[1:] += vertical[:-1]
    plane.ravel()[1:] += horizontal.ravel()[:-1]
    return plane


def has_converged(new: Floats, old: Floats, tolerance: float) -> bool:
    """Return whether ‖new - old‖ ≤ tolerance · ‖old‖ in the Euclidean norm."""
    return cv2.norm(new, old) <= tolerance * cv2.norm(old)


def map_blocks(function: Callable[[Floats], Floats], image: Floats, halo: int) -> Floats:
    """Like `map_tiles`, for an iterative `function`.

    Tiles are contiguous copies, and are elongated in a thin image to keep their area.
    """
    width, height = (max(_BLOCK_SIZE, _BLOCK_SIZE**2 // length) for length in image.shape[:2])
    blocks = tiles(image.shape, (height, width), halo)
    return assemble(lambda block: function(image[block.padded].copy()), blocks, order="K")


def map_bands(function: Callable[..., Floats], *arrays: Floats, halo: int = 0) -> Floats:
    """Like `map_tiles`, for planes and gradients: split `arrays` into bands along axis -2."""

    def process_band(band: Tile) -> Floats:
        result = function(*(array[..., band.padded[0], :] for array in arrays))
        # `assemble` expects rows first, so present the band as a one-column image.
        return result.swapaxes(0, -2)[:, None]

    rows, columns = arrays[0].shape[-2:]
    bands = tiles((rows, 1), (max(_BAND_PIXELS // max(columns, 1), 8 * halo, 1), 1), halo)
    assembled = assemble(process_band, bands, order="K", threaded=len(bands) > _BANDS_FOR_THREADS)
    return np.ascontiguousarray(assembled[:, 0].swapaxes(0, -2))
