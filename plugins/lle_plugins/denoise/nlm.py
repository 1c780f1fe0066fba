"""The `lle denoise nlm` method."""

from functools import reduce
from itertools import product
from typing import Annotated

import cv2
import numpy as np

from lle_cli.api import Floats, Illumination, Image, Method, Option, accepts_arrays, hookimpl
from lle_plugins.blocks.gradients import map_blocks
from lle_plugins.blocks.noise import Sigma, Strength, run_denoiser

_BANDWIDTH_SIGMAS = 0.8
"""Patches whose mean difference is this many noise standard deviations have a weight of 1/e."""
_MIN_WEIGHT = 1e-3


@accepts_arrays
def nlm(
    image: Image,
    *,
    sigma: Sigma = None,
    strength: Strength = 1.0,
    light: Illumination | None = None,
    patch: Annotated[int, Option("-p", at_least=1, at_most=10)] = 2,
    radius: Annotated[int, Option("-r", at_least=1, at_most=30)] = 7,
) -> Image:
    """Average each pixel with nearby pixels that have similar patches (non-local means).

    Parameters
    ----------
    image
        Image to denoise.
    sigma
        Noise standard deviation, on a 0..1 scale. Defaults to an estimate from the image.
    strength
        Multiplier of sigma.
    light
        Illumination map that the image was divided by. Pixels with higher illumination are smoothed
        less, so brightened shadows are denoised most.
    patch
        Radius of the compared patches, in pixels.
    radius
        Search radius in pixels. Run time grows with its square.

    Notes
    -----
    Patches are compared by absolute differences, as in OpenCV's 16-bit filter. The paper squares
    them.

    References
    ----------
    Buades, Coll and Morel, "A Non-Local Algorithm for Image Denoising", CVPR 2005.
    """

    def filter_image(image: Floats, noise_sigma: float) -> Floats:
        def filter_tile(tile: Floats) -> Floats:
            return _average_similar_patches(
                tile, _BANDWIDTH_SIGMAS * noise_sigma, patch, radius
            ).reshape(tile.shape)

        return map_blocks(filter_tile, image, patch + radius)

    return run_denoiser(filter_image, image, sigma, strength, light)


def _average_similar_patches(image: Floats, bandwidth: float, patch: int, radius: int) -> Floats:
    """Average neighbours with weights exp(-(d / bandwidth)²), for mean patch difference d."""
    halo = patch + radius
    planes = cv2.split(cv2.copyMakeBorder(image, halo, halo, halo, halo, cv2.BORDER_REFLECT_101))
    rows, columns = planes[0].shape
    sums, weight_sum = [plane.copy() for plane in planes], np.ones_like(planes[0])
    # The weights are symmetric, so only half of the offsets are computed.
    offsets = product(range(radius + 1), range(-radius, radius + 1))
    for row_offset, column_offset in (offset for offset in offsets if offset > (0, 0)):
        left, right = max(-column_offset, 0), max(column_offset, 0)
        first_region = np.s_[: rows - row_offset, left : columns - right]
        second_region = np.s_[row_offset:, right : columns - left]
        difference = reduce(
            cv2.add, (cv2.absdiff(plane[first_region], plane[second_region]) for plane in planes)
        )
        distance = cv2.blur(difference, (2 * patch + 1,) * 2)
        weight = cv2.exp(cv2.multiply(distance, distance, scale=-((bandwidth * len(planes)) ** -2)))
        cv2.threshold(weight, _MIN_WEIGHT, 0, cv2.THRESH_TOZERO, weight)
        for destination, source in (first_region, second_region), (second_region, first_region):
            cv2.accumulate(weight, weight_sum[destination])
            for plane, weighted in zip(planes, sums, strict=True):
                cv2.accumulateProduct(weight, plane[source], weighted[destination])
    return np.dstack([weighted / weight_sum for weighted in sums])[halo:-halo, halo:-halo]


@hookimpl
def lle_method() -> Method:
    return Method(nlm, api=1)
