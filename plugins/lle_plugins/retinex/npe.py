"""The `lle retinex npe` method."""

from itertools import product
from typing import Annotated

import cv2
import numpy as np

from lle_cli.api import Floats, Image, Method, Option, accepts_arrays, hookimpl
from lle_cli.arrays.samples import Samples, to_depth
from lle_cli.tiles import map_tiles
from lle_plugins.blocks.channels import apply_to_channel
from lle_plugins.blocks.histograms import (
    apply_lookup_table,
    compute_histogram,
    count_neighbour_pairs,
)
from lle_plugins.blocks.resolution import compute_size_factor

_LEVELS = np.arange(256)
_RADIUS = 7


@accepts_arrays
def npe(
    image: Image, *, radius: Annotated[int | None, Option("-r", at_least=1, at_most=30)] = None
) -> Image:
    """Brighten illumination, preserving lightness order (naturalness preserved enhancement).

    Parameters
    ----------
    image
        Image to enhance.
    radius
        Radius of the bright-pass window, in pixels. Run time grows with its square. Defaults to 7;
        for a longer side of about n × 1000 pixels, that window samples every n-th pixel, which
        widens it at the same cost.

    Notes
    -----
    This implementation has not been checked against the paper. It adds one level before each
    logarithm. Illumination is estimated from 8-bit levels, and the reflectance has the input's
    precision.

    References
    ----------
    Wang et al., "Naturalness Preserved Enhancement Algorithm for Non-Uniform Illumination Images",
    TIP 2013.
    """

    def enhance_plane(plane: Floats) -> Floats:
        light = apply_bright_pass(plane, radius or _RADIUS, 1 if radius else _choose_stride(plane))
        mapped_light = apply_lookup_table(_compute_bilog_curve(light), light)
        return map_tiles(
            lambda v, old, new: v * new / np.maximum(old, 1e-9), plane, light, mapped_light
        )

    return apply_to_channel(enhance_plane, image, "value")


def _choose_stride(plane: Floats) -> int:
    """Return the window stride for `plane`, limited by its shorter side to bound the padding."""
    return max(min(round(compute_size_factor(plane)), min(plane.shape) // (2 * _RADIUS)), 1)


def apply_bright_pass(plane: Floats, radius: int, stride: int = 1) -> Floats:
    """Return the weighted mean of the neighbours that are at least as bright as each pixel.

    The weights are the co-occurrence counts of the two levels. The window has `radius` samples on
    each side, `stride` pixels apart.
    """
    halo = radius * stride
    levels = to_depth(plane, "8")
    window = 2 * (int(np.ptp(levels)) // 32) + 1
    cooccurrence = cv2.blur(count_neighbour_pairs(levels).astype(np.float64), (window, 1))
    weights = np.triu(cooccurrence) + 1e-3 * np.eye(256)  # The centre pixel's weight is never zero.
    # Pack the weighted mean's two sums into one complex number: one lookup and one addition.
    terms = (weights * (1 + 1j * _LEVELS / 255)).astype(np.complex64).ravel()

    def filter_tile(tile_levels: Samples, tile: Floats) -> Floats:
        rows, columns = tile_levels.shape
        padded = np.pad(tile_levels, halo, "symmetric").astype(np.intp)
        row_offsets = 256 * tile_levels.astype(np.intp)
        sums = np.zeros(tile_levels.shape, np.complex64)
        for top, left in product(range(0, 2 * halo + 1, stride), repeat=2):
            sums += terms.take(
                row_offsets + padded[top : top + rows, left : left + columns], mode="wrap"
            )
        mean: Floats = sums.imag / sums.real
        return np.clip(mean, tile, 1)

    return map_tiles(filter_tile, levels, plane, halo=halo)


def _compute_bilog_curve(light: Floats) -> Floats:
    """Return the table that matches the log-weighted histogram of `light` to log(1 + level)."""
    target = np.log1p(_LEVELS)
    source_cdf = np.cumsum(target * compute_histogram(to_depth(light, "8")))
    target_cdf = np.cumsum(target) / target.sum()
    return np.interp(source_cdf / max(source_cdf[-1], 1e-9), target_cdf, _LEVELS / 255).astype(
        np.float32
    )


@hookimpl
def lle_method() -> Method:
    return Method(npe, api=1)
