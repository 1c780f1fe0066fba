"""NIQE's natural scene statistics: 36 features for each block of 96×96 pixels."""

import math
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from lle_cli.api import Floats
from lle_cli.colour import LUMA
from lle_cli.tiles import Tile, in_threads, map_tiles, tiles

Doubles = NDArray[np.float64]

BLOCK_SIZE = 96
FEATURE_COUNT = 36
_WINDOW_RADIUS = 3
_SHIFTS = ((0, 1), (1, 0), (1, 1), (1, -1))
_DOWNSAMPLING_KERNEL = np.array([-3, -9, 29, 111, 111, 29, -9, -3]) / 256
"""MATLAB's antialiased bicubic kernel for scale 0.5. Any other kernel changes the score."""


def compute_block_features(image: Floats) -> tuple[Doubles, Doubles]:
    """Return the features (NaN for a flat block) and the sharpness of each block of `image`."""
    rows, columns = (length - length % BLOCK_SIZE for length in image.shape[:2])
    grey = map_tiles(_to_grey_levels, image[:rows, :columns])
    half = cv2.sepFilter2D(
        grey,
        -1,
        _DOWNSAMPLING_KERNEL,
        _DOWNSAMPLING_KERNEL,
        anchor=(3, 3),
        borderType=cv2.BORDER_REFLECT,
    )
    fine, coarse = (
        _compute_scale_features(grey, BLOCK_SIZE),
        _compute_scale_features(np.asarray(half[::2, ::2], np.float64), BLOCK_SIZE // 2),
    )
    return np.hstack([fine[:, 1:], coarse[:, 1:]]), fine[:, 0]


def _to_grey_levels(strip: Floats) -> Doubles:
    levels = np.clip(strip, 0, 1).astype(np.float64)
    return np.round(255 * (levels @ LUMA if strip.ndim == 3 else levels))


def _compute_scale_features(grey: Doubles, block_size: int) -> Doubles:
    """Return one row per block of `grey`: its sharpness, then 18 features."""

    def blur_window(values: Doubles) -> Doubles:
        kernel_size = (2 * _WINDOW_RADIUS + 1,) * 2
        return np.asarray(
            cv2.GaussianBlur(values, kernel_size, 7 / 6, borderType=cv2.BORDER_REPLICATE),
            np.float64,
        )

    def compute_tile_features(tile: Tile) -> Doubles:
        padded_tile = grey[tile.padded]
        mean = blur_window(padded_tile)
        deviation = np.sqrt(abs(blur_window(padded_tile * padded_tile) - mean * mean))
        contrast = (padded_tile - mean) / (deviation + 1)
        # In a flat area, rounding error would determine the sign.
        contrast[abs(contrast) < 1e-9] = 0
        sharpness, blocks = (
            values[tile.crop].reshape(block_size, -1, block_size).swapaxes(0, 1)
            for values in (deviation, contrast)
        )
        shape, left, right, _ = _fit_aggd(blocks)
        columns = [sharpness.mean((1, 2)), shape, (left + right) / 2]
        for shift in _SHIFTS:
            shape, left, right, centre = _fit_aggd(blocks * np.roll(blocks, shift, (1, 2)))
            columns += [shape, centre, left, right]
        return np.column_stack(columns)

    return np.vstack(
        in_threads(
            compute_tile_features, tiles(grey.shape, (block_size, 8 * block_size), _WINDOW_RADIUS)
        )
    )


def _fit_aggd(blocks: Doubles) -> tuple[Doubles, ...]:
    """Fit an asymmetric generalised Gaussian to each of `blocks`.

    Returns the shape, left scale, right scale and mean.
    """
    values = blocks.reshape(len(blocks), -1)
    tails = np.minimum(values, 0), np.maximum(values, 0)
    powers = [np.vecdot(tail, tail) for tail in tails]
    shapes, ratios, scales, centres = _build_aggd_table()
    with np.errstate(invalid="ignore", divide="ignore"):
        left, right = (
            np.sqrt(p / np.count_nonzero(s, 1)) for p, s in zip(powers, tails, strict=True)
        )
        skew = left / right
        ratio = abs(values).sum(1) ** 2 / (sum(powers) * values.shape[1])
        ratio *= (skew**3 + 1) * (skew + 1) / (skew**2 + 1) ** 2
    indices = np.searchsorted((ratios[1:] + ratios[:-1]) / 2, ratio)
    left, right = left * scales[indices], right * scales[indices]
    return (
        np.where(np.isnan(ratio), np.nan, shapes[indices]),
        left,
        right,
        (right - left) * centres[indices],
    )


@cache
def _build_aggd_table() -> tuple[Doubles, ...]:
    shapes = np.arange(200, 10001) / 1000
    gamma_1, gamma_2, gamma_3 = (
        np.array([math.gamma(n / shape) for shape in shapes]) for n in (1, 2, 3)
    )
    return (
        shapes,
        gamma_2 * gamma_2 / (gamma_1 * gamma_3),
        np.sqrt(gamma_1 / gamma_3),
        gamma_2 / gamma_1,
    )
