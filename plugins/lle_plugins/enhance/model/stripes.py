"""Corrections that are wider than the denoiser can see: sensor stripes, and banding."""

import torch
from torch import Tensor
from torch.nn import functional

from lle_plugins.enhance.network import DEBANDING_HALO, LINE_SAMPLE_COUNT
from lle_plugins.nn.pixels import smoothstep

_TREND_LENGTH = 31
"""Changes over more lines than this are taken for the picture."""
_HALF = LINE_SAMPLE_COUNT // 2
_LEVEL = 1 / 255


def estimate_stripes(lines: Tensor, noise: Tensor, line_count: Tensor | None = None) -> Tensor:
    """Return the offset of each of 1 × 3 × lines × samples, or zeros if they have no stripes.

    A sensor shifts a whole line, so the two halves of the image agree on most steps between lines.
    The picture's own edges do that for few lines, and steps far above the `noise` are ignored.
    Lines past `line_count` are padding.
    """
    is_valid = torch.ones_like(lines[:, :1, :, :1])
    if line_count is not None:
        is_valid = (is_valid.cumsum(2) <= line_count).float()

    def remove_trend(values: Tensor) -> Tensor:
        total, weight = (
            functional.avg_pool2d(x, (_TREND_LENGTH, 1), 1, (_TREND_LENGTH // 2, 0))
            for x in (is_valid * values, is_valid)
        )
        return is_valid * (values - total / weight.clamp(min=1 / _TREND_LENGTH))

    steps = lines - functional.pad(lines, (0, 0, 1, 0), "replicate")[:, :, :-1]
    scaled = steps * (1 / (4 * noise.square().sum(1).mean().sqrt()))
    square = scaled * scaled
    weights = 1 / (1 + square * square)
    step_sums, weight_sums = (
        torch.cat(
            [half.mean(3, keepdim=True) for half in (values[..., :_HALF], values[..., _HALF:])], 3
        )
        for values in (weights * steps, weights)
    )
    half_steps = remove_trend(step_sums / (weight_sums + 0.02))
    first, second = (half_steps / (half_steps.abs() + 0.05 * _LEVEL)).chunk(2, 3)
    confidence = smoothstep((first * second).sum(2, keepdim=True) / is_valid.sum(), 0.25, 0.45)
    return confidence * remove_trend(half_steps.mean(3, keepdim=True).cumsum(2))


def remove_banding(image: Tensor, amount: Tensor) -> Tensor:
    """Move samples to their wide mean where that is within about one 8-bit level of them."""
    mean, radius = functional.avg_pool2d(image, 4), DEBANDING_HALO // 8
    for _ in range(2):
        mean = functional.avg_pool2d(mean, 2 * radius + 1, 1, radius, count_include_pad=False)
    change = functional.interpolate(mean, scale_factor=4.0, mode="bilinear") - image
    size = change * change / _LEVEL**2
    return image + amount * change / (1 + size * size)
