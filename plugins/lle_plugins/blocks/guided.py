"""The guided filter: a ridge regression on the guide in each window, with averaged coefficients."""

from collections.abc import Sequence
from functools import cache
from itertools import batched, combinations_with_replacement

import cv2
import numpy as np

from lle_cli.api import Floats
from lle_cli.arrays.resize import enlarge_window, shrink
from lle_cli.tiles import Tile, assemble, map_tiles, tiles
from lle_plugins.blocks.filters import Array, apply_box_filter


def apply_guided_filter(
    source: Floats, guide: Floats | None, radius: int, eps: float, subsample: int = 1
) -> Floats:
    """Filter each channel of `source`. If `guide` is None, each channel is its own guide."""
    if source.ndim == 3 and guide is None:
        result = np.empty(source.shape, np.float32)
        for channel in range(3):
            result[..., channel] = apply_guided_filter(
                source[..., channel], guide, radius, eps, subsample
            )
        return result
    arrays = [source] if guide is None or guide is source else [source, guide]
    if subsample == 1:
        return map_tiles(
            lambda *crops: _apply_coefficients(_fit_coefficients(crops, radius, eps), crops[-1]),
            *arrays,
            halo=2 * radius,
        )

    size = [-(-length // subsample) for length in source.shape[:2]]
    reduced_radius = max(round(radius / subsample), 1)
    reduced_coefficients = map_tiles(
        lambda *crops: np.dstack(_fit_coefficients(crops, reduced_radius, eps)).astype(np.float32),
        *(shrink(array, *size) for array in arrays),
        halo=2 * reduced_radius,
    )
    planes = _split_planes(reduced_coefficients)

    def enlarge_and_predict(tile: Tile) -> Floats:
        coefficients = [enlarge_window(plane, tile.core, source.shape) for plane in planes]
        return _apply_coefficients(coefficients, arrays[-1][tile.core])

    return assemble(enlarge_and_predict, tiles(source.shape, (256, 512)))


def _count_channels(array: Array) -> int:
    return 1 if array.ndim == 2 else array.shape[2]


def _split_planes(array: Array) -> list[Array]:
    return [array] if array.ndim == 2 else list(cv2.split(array))


def _fit_coefficients(arrays: Sequence[Floats], radius: int, eps: float) -> list[Array]:
    """Return an offset and slopes per channel of `arrays[0]`, regressed on `arrays[-1]`."""
    # E[x²] - E[x]² has an error of about 1e-7 in float32, which must be small relative to eps. The
    # nearly singular covariance of a colour guide amplifies that error.
    needs_float64 = eps < (1e-5 if arrays[-1].ndim == 2 else 1e-3) * max(
        float(arrays[-1].max()) ** 2, 1e-3
    )
    dtype = np.float64 if needs_float64 else np.float32
    planes = [
        plane for array in arrays for plane in _split_planes(np.ascontiguousarray(array, dtype))
    ]
    sources, guides = (
        range(_count_channels(arrays[0])),
        range(len(planes))[-_count_channels(arrays[-1]) :],
    )
    means = [apply_box_filter(plane, radius) for plane in planes]

    @cache  # Self-guided filtering requests each covariance several times.
    def compute_covariance(first_index: int, second_index: int) -> Array:
        result = apply_box_filter(planes[first_index] * planes[second_index], radius)
        result -= means[first_index] * means[second_index]
        return result

    guide_covariance = [
        compute_covariance(*pair) for pair in combinations_with_replacement(guides, 2)
    ]
    coefficients = []
    for source in sources:
        slopes = _solve_slopes(
            guide_covariance,
            [compute_covariance(*sorted((source, guide))) for guide in guides],
            eps,
        )
        offset = means[source]
        for slope, guide in zip(slopes, guides, strict=True):
            offset = offset - slope * means[guide]
        coefficients += [apply_box_filter(coefficient, radius) for coefficient in (offset, *slopes)]
    return coefficients


def _solve_slopes(
    guide_covariance: list[Array], cross_covariance: list[Array], eps: float
) -> list[Array]:
    """Solve (guide_covariance + eps I) · slopes = cross_covariance at each pixel.

    `guide_covariance` holds the upper triangle of the matrix.
    """
    if len(cross_covariance) == 1:
        return [cross_covariance[0] / (guide_covariance[0] + eps)]
    # Gaussian elimination, which unlike Cramer's rule stays accurate for a nearly grey guide.
    (rr, rg, rb, gg, gb, bb), (r, g, b) = guide_covariance, cross_covariance
    rr = rr + eps
    factor_rg, factor_rb = rg / rr, rb / rr
    gg, gb, g = gg + eps - factor_rg * rg, gb - factor_rg * rb, g - factor_rg * r
    factor_gb = gb / gg
    blue = (b - factor_rb * r - factor_gb * g) / (bb + eps - factor_rb * rb - factor_gb * gb)
    green = g / gg - factor_gb * blue
    return [r / rr - factor_rg * green - factor_rb * blue, green, blue]


def _apply_coefficients(coefficients: list[Array], guide: Floats) -> Floats:
    planes, results = _split_planes(guide), []
    for result, *slopes in batched(coefficients, 1 + len(planes), strict=True):
        for slope, plane in zip(slopes, planes, strict=True):
            slope *= plane
            result += slope
        results.append(result.astype(np.float32, copy=False))
    return results[0] if len(results) == 1 else np.asarray(cv2.merge(results), np.float32)
