"""The `lle curve clahe` method."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray

from lle_cli.api import (
    Floats,
    Frame,
    Local,
    Method,
    Option,
    Place,
    analysed,
    hookimpl,
)
from lle_cli.arrays.samples import Samples
from lle_cli.tiles import in_threads
from lle_plugins.blocks.channels import Channel, apply_to_channel, iterate_planes
from lle_plugins.blocks.curves import Curves
from lle_plugins.blocks.histograms import Counts, compute_histogram, split_levels

TileWeights = tuple[Samples, Samples, Floats]
"""For each pixel along an axis: the previous tile, the next tile, and the next tile's weight."""


class TileCurves(Curves):
    def adopt_tone(self, reference: Self) -> Self:
        """Give every tile the mean curve of `reference`, whose tiles show other content."""
        tables = super().adopt_tone(reference).tables
        mean = tables.mean((1, 2), keepdims=True)
        return replace(self, tables=np.broadcast_to(mean, tables.shape).copy())


@analysed
def clahe(
    image: Frame,
    *,
    clip: Annotated[float | None, Option(at_least=0, at_most=256)] = None,
    tiles: Annotated[int, Option("-t", at_least=1, at_most=64)] = 8,
    channel: Channel = "value",
) -> Local[Curves]:
    """Equalise each tile of an image by its own contrast-limited histogram (CLAHE).

    Parameters
    ----------
    image
        Image to enhance.
    clip
        Maximum count of a histogram bin, as a multiple of the mean count. Higher is brighter; 0
        disables the limit. Defaults to 1 / mean brightness, clamped to 2..20.
    tiles
        Number of tiles along each axis.
    channel
        Channel to equalise. value and luma preserve hue; rgb processes each channel separately.

    Notes
    -----
    On an 8-bit plane the result is within one level of OpenCV's, whose default clip is 40. Samples
    of more than 8 bits are counted in the same 256 bins, so that clip has the same meaning, and the
    curves are interpolated.

    References
    ----------
    Zuiderveld, "Contrast Limited Adaptive Histogram Equalization", Graphics Gems IV, 1994.
    """
    # If `tiles` does not divide the width or the height, OpenCV pads both.
    needs_padding = any(length % tiles for length in image.shape[:2])
    height, width = (length // tiles + needs_padding for length in image.shape[:2])

    def compute_tile_histograms(levels: Samples) -> list[list[Counts]]:
        if needs_padding:
            levels = np.pad(levels, [(0, tiles - n % tiles) for n in levels.shape], "reflect")
        rows = [np.hsplit(row, tiles) for row in np.vsplit(levels, tiles)]
        return in_threads(lambda row: [compute_histogram(tile) for tile in row], rows)

    counts = np.array(
        [compute_tile_histograms(levels) for levels in iterate_planes(image, channel, "8")]
    )
    if clip is None:
        # `clip` bounds the gain, and the required gain is inversely proportional to the mean.
        mean = np.average(np.linspace(0, 1, 256), weights=counts.sum((0, 1, 2)))
        clip = 1 / float(np.clip(mean, 1 / 20, 1 / 2))
    curves = np.apply_along_axis(_compute_clipped_cdf, -1, counts, clip)

    def render_region(pixels: Floats, state: Curves, region: Place) -> Floats:
        row_weights, column_weights = (
            _compute_tile_weights(region.window[0], height, tiles),
            _compute_tile_weights(region.window[1], width, tiles),
        )
        return apply_to_channel(
            partial(_interpolate_curves, row_weights, column_weights), pixels, channel, state.tables
        )

    return Local(render_region, TileCurves(curves.astype(np.float32)))


def _compute_clipped_cdf(counts: Counts, clip: float) -> NDArray[np.float64]:
    area = int(counts.sum())
    if clip:
        counts = np.minimum(counts, max(int(clip * area / 256), 1))
        excess_per_bin, remainder = divmod(area - int(counts.sum()), 256)
        counts += excess_per_bin
        counts[:: 256 // max(remainder, 1)][:remainder] += 1
    return np.cumsum(counts) / area


def _interpolate_curves(
    row_weights: TileWeights, column_weights: TileWeights, plane: Floats, curves: Floats
) -> Floats:
    """Map `plane` through the `curves` of the four nearest tiles, interpolated bilinearly."""
    if len(plane) > 4 * plane.shape[1]:  # A table per row is too costly for short rows.
        return _interpolate_curves(column_weights, row_weights, plane.T, curves.swapaxes(0, 1)).T
    (above, below, below_weight), (left, _, right_weight) = row_weights, column_weights
    active_curves = curves[above[0] : below[-1] + 1]
    # Store the difference to the next tile's curve as the imaginary part: one lookup fetches both.
    differences = np.diff(active_curves, axis=1, append=active_curves[:, -1:])
    pairs = np.stack([active_curves, differences], -1, dtype=np.float32).reshape(
        len(active_curves), -1
    )
    upper, lower = pairs[above - above[0]], pairs[below - above[0]]
    tables = (upper + below_weight[:, None] * (lower - upper)).view(np.complex64)
    indices, fractions = split_levels(plane, 256)
    indices += 256 * left
    indices += np.arange(0, tables.size, tables.shape[1])[:, None]

    def apply_tables(indices: NDArray[np.intp]) -> Floats:
        entries = tables.take(indices, mode="clip")
        mapped: Floats = entries.real + right_weight * entries.imag
        return mapped

    mapped = apply_tables(indices)
    return mapped + fractions * (apply_tables(indices + 1) - mapped) if fractions.any() else mapped


def _compute_tile_weights(span: slice, tile_size: int, tile_count: int) -> TileWeights:
    position = np.clip(np.arange(span.start, span.stop) / tile_size - 0.5, 0, tile_count - 1)
    previous_tile = position.astype(np.intp)
    return (
        previous_tile,
        np.minimum(previous_tile + 1, tile_count - 1),
        (position - previous_tile).astype(np.float32),
    )


@hookimpl
def lle_method() -> Method:
    return Method(clahe, api=1)
