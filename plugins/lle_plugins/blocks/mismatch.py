"""Measure where an aligned frame differs from its reference by more than noise."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from lle_cli.api import Floats
from lle_cli.arrays.resize import shrink
from lle_cli.tiles import Tile, Window, in_threads, strips, tiles
from lle_plugins.blocks.alignment import Alignment, average_channels, downscale, resize
from lle_plugins.blocks.noise import compute_detail_power

_CELL_SIZE = 4
"""The side, in pixels, of the square that shares one weight."""
_GROUP_SIZE = 3
"""The side, in cells, of the square over which powers are pooled."""
_UNCOVERED_MISMATCH = 1e3
"""The mismatch of cells that lie outside the other frame."""
_CORRELATED_NOISE_FACTOR = 1.3
"""Spatially correlated noise has up to this multiple of its measured detail power."""
_PEAK_KERNEL = np.ones((5, 5), np.uint8)
"""At half size, all windows that overlap a cell, since weights are interpolated between cells."""


class _Band(NamedTuple):
    """A spatial scale at which frames are compared."""

    min_power: float
    """The lower bound of the noise power at this scale, as a fraction of the noise variance."""
    tolerance: float
    """The multiple of the typical power that noise alone can reach."""
    weight: float
    """The mismatch per unit of power above `tolerance`."""
    cell_count: int = 0
    """The side, in cells, of the means that are compared; 0 for scales below a cell."""
    is_pooled: bool = True
    """Whether the power is averaged over a group of cells."""


_BANDS = [
    _Band(0.5, 1.3, 1.5),  # Pixels.
    _Band(0.02, 2, 0.5, cell_count=1),
    _Band(0.003, 3, 0.2, cell_count=_GROUP_SIZE),
    # A cell's peak 4×4 mean. Pooling would dilute an object of a few pixels, such as a far light.
    _Band(0.12, 3.5, 1.5, is_pooled=False),
]


class Comparison(NamedTuple):
    aligned: Floats
    mismatch: Floats
    """For each cell, the power that noise does not explain, as a multiple of the noise power."""
    typical_power: float
    """The power of the difference in most cells, as a fraction of the expected power."""


def get_cell_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    """Return the row and column counts of the cells that cover an image of `shape`."""
    return math.ceil(shape[0] / _CELL_SIZE), math.ceil(shape[1] / _CELL_SIZE)


def average_cells(image: Floats) -> Floats:
    return downscale(image, *get_cell_shape(image.shape))


def measure_cells(
    measure: Callable[[Window], Sequence[Floats]], shape: tuple[int, ...]
) -> list[Floats]:
    """Run `measure` on strips with a halo of one cell, and join each cell map that it returns."""

    def measure_strip(strip: Tile) -> list[Floats]:
        rows = strip.crop[0]
        core = slice(rows.start // _CELL_SIZE, math.ceil(rows.stop / _CELL_SIZE))
        return [cell_map[core] for cell_map in measure(strip.padded)]

    strip_size = strips(shape, _CELL_SIZE)[0].core[0].stop, shape[1]
    results = in_threads(measure_strip, tiles(shape, strip_size, _CELL_SIZE))
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]


def compare_frames(
    reference: Floats,
    other: Floats,
    alignment: Alignment,
    noise_variance: Floats,
    variance_ratio: Floats | float = 1,
) -> Comparison:
    """Align `other` to `reference`, and measure their mismatch in each cell.

    `noise_variance` is that of `reference`, per cell; `other` has `variance_ratio` times as much.
    A ghost far below the noise level is visible after denoising, so the difference is tested at
    several scales. The noise power at each is estimated from the difference itself. Since all of
    the difference may be motion, that estimate is capped by the flat regions of `reference`.
    """
    aligned = alignment.apply(other)

    def measure_difference(window: Window) -> list[Floats]:
        pixels = reference[window]
        difference = aligned[window] - pixels
        cell_shape = get_cell_shape(pixels.shape)
        half = downscale(difference, 2 * cell_shape[0], 2 * cell_shape[1])
        local_power = _compute_power(np.asarray(cv2.blur(half, (2, 2)), np.float32))
        peak_power = cv2.dilate(local_power, _PEAK_KERNEL, anchor=(1, 1))
        return [
            average_cells(pixels),
            downscale(half, *cell_shape),
            average_cells(_compute_power(difference)),
            np.array(peak_power[::2, ::2], np.float32),
        ]

    cell_means, difference, power, peak_power = measure_cells(measure_difference, reference.shape)
    expected_power = noise_variance * (1 + variance_ratio)

    def measure_band(inputs: tuple[_Band, Floats]) -> tuple[Floats, float]:
        """Return the mismatch in one band, and the band's typical power."""
        band, band_power = inputs
        band_power = (_pool_cells(band_power) if band.is_pooled else band_power) / expected_power
        typical_power = _estimate_typical_value(band_power)
        max_power = 2.0
        if band.cell_count:
            max_power = _estimate_max_noise_power(cell_means, noise_variance, band.cell_count)
        noise_power = max(min(typical_power, max_power), band.min_power)
        return band.weight * np.maximum(band_power / noise_power - band.tolerance, 0), typical_power

    powers = power, _compute_power(difference), _compute_power(_pool_cells(difference)), peak_power
    results = in_threads(measure_band, list(zip(_BANDS, powers, strict=True)))
    mismatches, typical_powers = zip(*results, strict=True)
    is_uncovered = resize(alignment.compute_coverage(), noise_variance.shape) < 0.7
    mismatch = sum(mismatches, _UNCOVERED_MISMATCH * is_uncovered.astype(np.float32))
    return Comparison(aligned, mismatch, typical_powers[0])


def _compute_power(difference: Floats) -> Floats:
    return average_channels(np.square(difference))


def _estimate_max_noise_power(cell_means: Floats, noise_variance: Floats, size: int) -> float:
    """Return the largest fraction of `noise_variance` left in means of `size` × `size` cells."""
    shape = [math.ceil(length / size) for length in noise_variance.shape]
    power = _pool_cells(compute_detail_power(shrink(cell_means, *shape))) / shrink(
        noise_variance, *shape
    )
    return _CORRELATED_NOISE_FACTOR * _estimate_typical_value(power)


def _pool_cells(cell_map: Floats) -> Floats:
    return np.asarray(cv2.blur(cell_map, (_GROUP_SIZE, _GROUP_SIZE)), np.float32)


def _estimate_typical_value(ratios: Floats) -> float:
    """Return a low quantile, robust to motion. Clipped regions have no noise and are excluded."""
    samples = ratios.ravel()[:: ratios.size // 4000 | 1]
    samples = samples[samples > 1e-5]
    return float(np.quantile(samples, 0.4)) if samples.size else 0.0
