"""Helpers that express a method as one image-to-image function of tensors, for tracing.

Sizes are symbolic during a trace, so no function here branches on one.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lle_cli.colour import LUMA


class Graph(NamedTuple):
    """The return value of the function that `Method.graph` names."""

    run: Callable[[Tensor], Tensor]
    """Maps 1 × 3 × rows × columns from 0 to 1 to the same, for any rows and columns."""
    local: bool = False
    """Whether each pixel depends only on its neighbourhood, so an image may be tiled."""
    batched: bool = False
    """Whether `run` also takes a batch, and processes its images independently."""


def in_multiples(
    part: Callable[..., Tensor], multiple: int, image: Tensor, *others: Tensor
) -> Tensor:
    """Run `part` on inputs mirror-padded to multiples of `multiple`, and crop its result."""
    rows, columns = image.shape[2:]
    size = round_up(rows, multiple), round_up(columns, multiple)
    if multiple == 1:
        return part(image, *others)
    return crop(part(*(mirror(maps, size) for maps in (image, *others))), (rows, columns))


def round_up(length: int, multiple: int) -> int:
    return (length + multiple - 1) // multiple * multiple


def mirror(maps: Tensor, size: tuple[int, int], before: tuple[int, int] = (0, 0)) -> Tensor:
    """Mirror-pad `maps` to `size`, with `before` leading rows and columns. 1 × 1 is allowed."""
    for axis, length, start in zip((2, 3), size, before, strict=True):
        last = torch.scalar_tensor(maps.shape[axis] - 1, dtype=torch.int64, device=maps.device)
        folded = (torch.arange(length, device=maps.device) - start).abs() % (2 * last).clamp(min=1)
        maps = maps.index_select(axis, last - (last - folded).abs())
    return maps


def crop(maps: Tensor, size: tuple[int, int], before: tuple[int, int] = (0, 0)) -> Tensor:
    return maps.narrow(2, before[0], size[0]).narrow(3, before[1], size[1])


def shrink(maps: Tensor, size: int, extent: Tensor | None = None) -> Tensor:
    """Return `maps` resized to a square of `size` pixels by area averaging.

    With `extent`, only that many leading rows and columns are read.
    """

    def get_weights(axis: int) -> Tensor:
        length = maps.shape[2 + axis]
        step = (torch.scalar_tensor(length) if extent is None else extent[axis]) / size
        starts = torch.arange(size)[:, None] * step - torch.arange(length)
        return ((starts + step).clamp(0.0, 1.0) - starts.clamp(0.0, 1.0)) / step

    return get_weights(0) @ maps @ get_weights(1).T


def enlarge(maps: Tensor, size: Sequence[int], origin: Tensor, extent: Tensor) -> Tensor:
    """Return `size` pixels from `origin` on, of the bilinear enlargement of `maps` to `extent`."""

    def get_weights(axis: int) -> Tensor:
        cell_count = maps.shape[2 + axis]
        pixels = torch.arange(size[axis], device=maps.device) + origin[axis]
        positions = ((pixels + 0.5) * cell_count / extent[axis] - 0.5).clamp(0.0, cell_count - 1.0)
        return (
            1 - (positions[:, None] - torch.arange(cell_count, device=maps.device)).abs()
        ).relu()

    return get_weights(0) @ maps @ get_weights(1).T


def apply_gain(image: Tensor, render: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a `Gain` rendering whose function is `render` to `image`, as the host does."""

    def amplify_pixels(pixels: Tensor, toe: Tensor) -> Tensor:
        luma = sum(weight * plane for weight, plane in zip(LUMA, pixels.chunk(3, 1), strict=True))
        return pixels * torch.rsqrt(toe + (1 - toe).relu() * luma * luma)

    half = functional.avg_pool2d(functional.pad(image, (0, 1, 0, 1), "replicate"), 2)
    result, gain = render(half).split_with_sizes([3, 1], 1)
    toe = 1 / (gain * gain)
    maps = torch.cat([result - amplify_pixels(half, toe), toe], 1)
    maps = functional.interpolate(maps, scale_factor=2.0, mode="bilinear")
    residual, toe = crop(maps, (image.shape[2], image.shape[3])).split_with_sizes([3, 1], 1)
    return (amplify_pixels(image, toe) + residual).clamp(0.0, 1.0)
