"""Arithmetic on batches of images that several networks share."""

from itertools import product

import torch
from torch import Tensor

from lle_cli.colour import LUMA

_YCBCR = ((0.257, 0.504, 0.098), (-0.148, -0.291, 0.439), (0.439, -0.368, -0.071))


def luma(image: Tensor) -> Tensor:
    red, green, blue = image.chunk(3, 1)
    return LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue


def linearstep(value: Tensor, zero: Tensor | float, one: Tensor | float) -> Tensor:
    """Return a linear step from 0 at `zero` to 1 at `one`, which may be the smaller."""
    return ((value - zero) / (one - zero)).clamp(0.0, 1.0)


def smoothstep(value: Tensor, zero: Tensor | float, one: Tensor | float) -> Tensor:
    """Return `linearstep` with a slope of 0 at both ends."""
    fraction = linearstep(value, zero, one)
    return fraction * fraction * (3 - 2 * fraction)


def amplify(image: Tensor, gain: Tensor) -> Tensor:
    """Multiply by `gain`, with a shoulder that keeps white at white and clips nothing."""
    toe = 1 / (gain * gain)
    return image / torch.sqrt(image * image * (1 - toe) + toe)


def compute_roughness(light: Tensor, guide: Tensor, sigma: float) -> Tensor:
    """Return the differences of `light` in 5×5 windows, weighted by similarity in `guide`."""
    colour = torch.einsum("oc,nchw->nohw", guide.new_tensor(_YCBCR), guide)
    rows, columns = light.shape[2:]
    total = light.new_zeros(())
    # An offset and its opposite join the same pairs of pixels.
    for row_offset, column_offset in (
        offset for offset in product(range(3), range(-2, 3)) if offset > (0, 0)
    ):
        first = (
            ...,
            slice(rows - row_offset),
            slice(max(-column_offset, 0), columns - max(column_offset, 0)),
        )
        second = (
            ...,
            slice(row_offset, rows),
            slice(max(column_offset, 0), columns - max(-column_offset, 0)),
        )
        similarity = torch.exp(-(colour[first] - colour[second]).square().sum(1) / (2 * sigma**2))
        total = total + 2 * (similarity * (light[first] - light[second]).abs().sum(1)).mean()
    return total
