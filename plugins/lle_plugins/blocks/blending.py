"""Blend overlapping tiles, for a model whose receptive field is unknown."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from lle_cli.api import Floats
from lle_cli.tiles import Window


def blend_tiles(
    process_tile: Callable[[Window], Floats],
    shape: Sequence[int],
    tile_size: Sequence[int],
    overlap: int,
) -> Floats:
    """Return an array of `shape` (rows × columns × channels) blended from overlapping tiles.

    `process_tile` computes each window, which is at most `tile_size`.
    """
    rows, columns = (_compute_tile_spans(shape[axis], tile_size[axis], overlap) for axis in (0, 1))
    result = np.zeros(shape, np.float32)
    for (row_span, row_weights), (column_span, column_weights) in product(rows, columns):
        weights = np.outer(row_weights, column_weights)[..., None]
        result[row_span, column_span] += weights * process_tile((row_span, column_span))
    return result


def _compute_tile_spans(length: int, tile_size: int, overlap: int) -> list[tuple[slice, Floats]]:
    """Return the slice and normalised blend weights of each tile along an axis of `length`."""
    tile_size = min(tile_size, length)
    tile_count = 1 + -(-(length - tile_size) // (tile_size - min(overlap, tile_size // 3)))
    starts = np.linspace(0, length - tile_size, tile_count).round().astype(int)
    # Cubic weights are near zero at tile borders, where padding affects the model's output.
    weight = np.minimum(np.arange(1, tile_size + 1), np.arange(tile_size, 0, -1)) ** 3.0
    weight_sum = np.zeros(length)
    for start in starts:
        weight_sum[start : start + tile_size] += weight
    spans = (slice(start, start + tile_size) for start in starts)
    return [(span, (weight / weight_sum[span]).astype(np.float32)) for span in spans]
