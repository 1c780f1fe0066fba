"""Linear filters. All mirror the border, with the edge sample repeated."""

import math
from typing import Any

import cv2
from numpy.typing import NDArray

Array = NDArray[Any]
"""float32 or float64, of one channel or several."""

_MAX_EXACT_SIGMA = 12
_REDUCED_SIGMA = 6
_MIN_REDUCED_LENGTH = 32


def apply_box_filter(array: Array, radius: int) -> Array:
    return cv2.blur(array, (2 * radius + 1,) * 2, borderType=cv2.BORDER_REFLECT)


def apply_gaussian_filter(array: Array, sigma: float) -> Array:
    """Blur `array` with a Gaussian truncated at 4 `sigma`.

    Above `_MAX_EXACT_SIGMA` it blurs a downsampled copy, so the cost does not grow with `sigma`.
    """
    if sigma <= _MAX_EXACT_SIGMA:
        return _blur_exactly(array, sigma, sigma)
    size = array.shape[1], array.shape[0]
    reduced_size = [
        max(math.ceil(n * _REDUCED_SIGMA / sigma), min(n, _MIN_REDUCED_LENGTH)) for n in size
    ]
    # Downsampling and upsampling together add a variance of 1/4 in reduced pixels. A sigma above
    # twice the axis length smooths no further.
    sigmas = (
        min(
            math.sqrt(
                (sigma * reduced_length / full_length) ** 2 - (reduced_length < full_length) / 4
            ),
            2 * reduced_length,
        )
        for reduced_length, full_length in zip(reduced_size, size, strict=True)
    )
    downsampled = cv2.resize(array, reduced_size, interpolation=cv2.INTER_AREA)
    return cv2.resize(_blur_exactly(downsampled, *sigmas), size, interpolation=cv2.INTER_LINEAR)


def _blur_exactly(array: Array, sigma_x: float, sigma_y: float) -> Array:
    size = [2 * int(4 * sigma + 0.5) + 1 for sigma in (sigma_x, sigma_y)]
    return cv2.GaussianBlur(array, size, sigma_x, sigmaY=sigma_y, borderType=cv2.BORDER_REFLECT)
