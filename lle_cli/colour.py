"""Reductions and expansions of the channel axis, for images that may be grey."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from lle_cli.arrays.samples import Floats

LUMA = (0.299, 0.587, 0.114)


def weigh_channels(image: Floats, weights: tuple[float, float, float]) -> Floats:
    """Return the sum of the channels of `image` times `weights`, which add up to 1."""
    return image if image.ndim == 2 else image @ np.array(weights, np.float32)


def luma(image: Floats) -> Floats:
    return weigh_channels(image, LUMA)


def channel_mean(image: Floats) -> Floats:
    return weigh_channels(image, (1 / 3, 1 / 3, 1 / 3))


def channel_max(image: Floats) -> Floats:
    if image.ndim == 2:
        return image
    # Thirty times faster than a reduction over the short last axis.
    maximum: Floats = np.maximum(image[..., 0], image[..., 1])
    return np.maximum(maximum, image[..., 2], out=maximum)


def as_rgb(image: Floats) -> Floats:
    return image if image.ndim == 3 else np.stack([image] * 3, axis=-1)


def scale(image: Floats, gain: Floats) -> Floats:
    """Return `image` times `gain`, which has one value per pixel or per sample."""
    if gain.ndim == image.ndim:
        return image * gain
    # Three long loops are several times faster than broadcasting along the short last axis.
    scaled = np.empty(image.shape, np.float32)
    for channel in range(3):
        np.multiply(image[..., channel], gain, out=scaled[..., channel])
    return scaled


def to_srgb(linear: Floats) -> Floats:
    return np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def from_srgb(value: Floats) -> Floats:
    return np.where(value < 0.04045, value / 12.92, ((value + 0.055) / 1.055) ** 2.4)
