"""Histograms and lookup tables for planes in 0..1."""

from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lle_cli.api import Floats
from lle_cli.arrays.samples import Samples
from lle_cli.tiles import Tile, in_threads, map_tiles, strips

Counts = NDArray[np.int64]


def compute_histogram(levels: Samples) -> Counts:
    """Return the pixel count of each level of the 8- or 16-bit plane `levels`."""
    level_count = int(np.iinfo(levels.dtype).max) + 1
    return _compute_joint_histogram([levels], level_count)


def count_neighbour_pairs(levels: Samples) -> Counts:
    """Return the symmetric 256×256 co-occurrence matrix of 4-connected pixels in `levels`."""
    counts = _compute_joint_histogram([levels[:-1], levels[1:]], 256) + _compute_joint_histogram(
        [levels[:, :-1], levels[:, 1:]], 256
    )
    return counts + counts.T


def apply_lookup_table(table: NDArray[Any], plane: Floats) -> Floats:
    """Map `plane` through `table`, which spans 0..1, with linear interpolation."""
    entries = table.astype(np.float32)
    slopes = np.diff(entries, append=entries[-1])

    def interpolate_strip(strip: Floats) -> Floats:
        indices, fractions = split_levels(strip, len(table))
        return entries.take(indices) + fractions * slopes.take(indices)

    return map_tiles(interpolate_strip, plane)


def split_levels(plane: Floats, level_count: int) -> tuple[NDArray[np.intp], Floats]:
    """Return each sample's lower index among `level_count` uniform levels, and the fraction."""
    position = plane * np.float32(level_count - 1)
    lower_level = np.floor(position)
    return lower_level.astype(np.intp), position - lower_level


def _compute_joint_histogram(planes: list[Samples], level_count: int) -> Counts:
    """Return the joint histogram of `planes`, with one axis of `level_count` bins per plane."""
    counts, lock = np.zeros((level_count,) * len(planes), np.int64), Lock()

    def count_strip(strip: Tile) -> None:
        keys = planes[0][strip.core].astype(np.intp)
        for plane in planes[1:]:
            keys = level_count * keys + plane[strip.core]
        strip_counts = np.bincount(keys.ravel(), minlength=counts.size).reshape(counts.shape)
        with lock:
            np.add(counts, strip_counts, out=counts)

    in_threads(count_strip, strips(planes[0].shape) if planes[0].size else [])
    return counts
