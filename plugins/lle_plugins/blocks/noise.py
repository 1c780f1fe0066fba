"""Helpers for denoisers: noise estimation, and blending by illumination."""

import math
from collections.abc import Callable
from typing import Annotated

import cv2
import numpy as np

from lle_cli.api import Floats, Option
from lle_cli.arrays.resize import shrink
from lle_cli.colour import channel_mean, scale
from lle_cli.tiles import map_tiles, strips
from lle_plugins.blocks.channels import clip_to_unit

Sigma = Annotated[float | None, Option("-s", at_least=0, at_most=1)]
Strength = Annotated[float, Option(at_least=0, at_most=100)]

_BLOCK_SIZE = 16
_SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32) / math.sqrt(6)
"""Applied along both axes, it cancels smooth shading and preserves the variance of white noise."""
_MIN_SIGMA = 1e-6
_QUANTISATION_SIGMA = 0.3 / 255


def run_denoiser(
    denoiser: Callable[[Floats, float], Floats],
    image: Floats,
    sigma: float | None,
    strength: float,
    light: Floats | None,
) -> Floats:
    """Call `denoiser` with `strength` × `sigma`, and blend `image` back in, weighted by `light`.

    If `sigma` is None, it is estimated from `image`.
    """
    noise_sigma = strength * (estimate_noise_level(image, light) if sigma is None else sigma)
    if noise_sigma < _MIN_SIGMA:
        return image
    denoised = denoiser(image, noise_sigma)
    if light is not None:
        # In place, because another full-size array would raise peak memory.
        for strip in strips(image.shape):
            denoised_strip, input_weight = denoised[strip.core], light[strip.core]
            input_weight = clip_to_unit(
                input_weight if image.ndim == 3 else channel_mean(input_weight)
            )
            denoised_strip += scale(image[strip.core] - denoised_strip, input_weight)
    return denoised


def estimate_noise_level(image: Floats, light: Floats | None = None) -> float:
    """Return the noise standard deviation of `image`; with `light`, that of its darker half.

    Demosaicing and compression correlate noise between pixels, which hides it at the finest scale,
    so it is also measured at half size, where white noise has half the standard deviation.
    """
    rows, columns = (length // 2 for length in image.shape[:2])
    if min(rows, columns) < 2:
        return 0.0
    half_size = shrink(image[: 2 * rows, : 2 * columns], rows, columns)
    return max(
        _estimate_flat_block_sigma(image, light), 2 * _estimate_flat_block_sigma(half_size, light)
    )


def estimate_noise_map(image: Floats) -> Floats:
    """Return each block's noise standard deviation, from flat blocks of similar brightness.

    The minimum is the quantisation noise of 8-bit samples.
    """
    half_size = shrink(image, *(math.ceil(length / 2) for length in image.shape[:2]))
    full_size_sigmas = _compute_block_sigmas(image)
    sigmas = np.maximum(
        full_size_sigmas, 2 * shrink(_compute_block_sigmas(half_size), *full_size_sigmas.shape)
    )
    brightness = channel_mean(shrink(half_size, *sigmas.shape))
    is_valid = sigmas > _MIN_SIGMA
    if not is_valid.any():
        return np.full_like(sigmas, _QUANTISATION_SIGMA)
    order = np.flatnonzero(is_valid)[brightness[is_valid].argsort()]
    groups = np.array_split(order, min(math.ceil(len(order) / 32), 16))
    group_sigmas = [np.quantile(sigmas.flat[group], 0.25) for group in groups]
    centres = [brightness.flat[group].mean() for group in groups]
    # Cap each group, because all blocks of one brightness may be textured.
    by_brightness = np.interp(
        brightness, centres, np.minimum(group_sigmas, 2 * np.median(group_sigmas))
    )
    return np.asarray(np.maximum(by_brightness, _QUANTISATION_SIGMA), np.float32)


def compute_detail_power(image: Floats) -> Floats:
    """Return the squared high-pass response of `image`. Its mean is the white-noise variance."""
    detail = cv2.sepFilter2D(image, -1, _SECOND_DIFFERENCE, _SECOND_DIFFERENCE)
    return channel_mean(np.square(detail, dtype=np.float32))


def _compute_block_sigmas(image: Floats) -> Floats:
    blocks = [max(length // _BLOCK_SIZE, 1) for length in image.shape[:2]]
    return np.sqrt(shrink(map_tiles(compute_detail_power, image, halo=1), *blocks))


def _estimate_flat_block_sigma(image: Floats, light: Floats | None) -> float:
    """Return the lower quartile of the block sigmas, which excludes textured blocks."""
    sigmas = _compute_block_sigmas(image)
    is_valid = sigmas > _MIN_SIGMA  # Clipped areas contain no noise.
    if light is not None and is_valid.any():
        block_light = channel_mean(shrink(light, *sigmas.shape))
        is_valid &= block_light <= np.median(block_light[is_valid])
    return float(np.quantile(sigmas[is_valid], 0.25)) if is_valid.any() else 0.0
