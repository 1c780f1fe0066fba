"""Helpers for metrics: channel matching, means over image pairs and batch layout."""

from collections.abc import Callable

import numpy as np

from lle_cli.api import Floats, Undefined
from lle_cli.colour import as_rgb, luma
from lle_cli.tiles import Tile, in_threads, map_tiles, strips


def match_channels(image: Floats, reference: Floats) -> tuple[Floats, Floats]:
    """Return `image` and `reference`, both converted to RGB if only one is greyscale."""
    return (
        (image, reference) if image.ndim == reference.ndim else (as_rgb(image), as_rgb(reference))
    )


def extract_y_channel(image: Floats) -> Floats:
    """Return the limited-range BT.601 luma of `image`, from 16/255 to 235/255."""
    return map_tiles(lambda strip: (16 + 219 * luma(np.clip(strip, 0, 1))) / 255, image)


def compute_mean_error(
    error_function: Callable[[Floats, Floats], Floats], image: Floats, reference: Floats
) -> float:
    """Return the mean of `error_function(image, reference)` over pixels and channels."""

    def sum_strip(strip: Tile) -> float:
        values = error_function(*match_channels(image[strip.core], reference[strip.core]))
        return float(values.mean(dtype=np.float64)) * len(values)

    return sum(in_threads(sum_strip, strips(image.shape))) / len(image)


def compute_clipped_difference(image: Floats, reference: Floats) -> Floats:
    """Return `image - reference`, with both clipped to 0..1 first."""
    difference: Floats = np.clip(image, 0, 1) - np.clip(reference, 0, 1)
    return difference


def require_min_size(image: Floats, min_size: int) -> None:
    """Raise `Undefined` if the width or height of `image` is under `min_size` pixels."""
    if min(image.shape[:2]) < min_size:
        raise Undefined(f"the image is smaller than {min_size}×{min_size}")


def as_batch(image: Floats) -> Floats:
    """Return a view of `image` with shape 1 × channels × rows × columns."""
    return np.atleast_3d(image).transpose(2, 0, 1)[None]
