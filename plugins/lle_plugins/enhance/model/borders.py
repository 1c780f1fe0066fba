"""Find black bars and plain borders, from samples of each row or column."""

import torch
from torch import Tensor

_TOLERANCE = 2.5 / 255
"""How far compression moves a bar's pixels from its colour."""
_RINGING_LINE_COUNT = 16
"""The lines beside an edge that JPEG or a video codec may have disturbed."""


def find_bars(lines: Tensor, length: Tensor) -> Tensor:
    """Return the widths of the bars at both ends of the first `length` of 1 × 3 × lines × samples.

    Bars are two strips of one colour that end in straight edges. A black sky or a white backdrop is
    none, since it has no opposite strip or no straight edge.
    """
    indices = torch.arange(lines.shape[2], device=lines.device)
    forward, backward = indices.minimum(length - 1), (length - 1 - indices).clamp(min=0)
    colour = lines[:, :, :1].sort().values[..., lines.shape[3] // 2, None]
    red, green, blue = (lines - colour).abs()[0].unbind()
    distance = red.maximum(green).maximum(blue)
    differing_fraction, mean_distance = (distance > _TOLERANCE).float().mean(1), distance.mean(1)
    widths = torch.stack(
        [
            _measure_bar(differing_fraction[order], mean_distance[order])
            for order in (forward, backward)
        ]
    )
    ends = lines.index_select(2, torch.stack([0 * length, length - 1]))
    is_flat = (ends - colour).abs().mean() <= _TOLERANCE / 2
    return widths * (is_flat & (widths.min() > 0) & (8 * (length - widths.sum()) >= length))


def _measure_bar(differing_fraction: Tensor, mean_distance: Tensor) -> Tensor:
    """Return the index of the greatest step near the first line that is not flat, or 0."""
    flat_count = (differing_fraction > 0.05).int().argmax()
    offsets = torch.arange(-1, _RINGING_LINE_COUNT, device=flat_count.device)
    last_index = torch.scalar_tensor(
        mean_distance.shape[0] - 1, dtype=torch.int64, device=flat_count.device
    )
    nearby = (flat_count + offsets).clamp(min=0).minimum(last_index)
    steps = mean_distance[nearby[1:]] - mean_distance[nearby[:-1]]
    edge = nearby[1:].index_select(0, (steps >= steps.max() / 2).int().argmax()[None])
    return (edge * ((flat_count > 0) & (differing_fraction[edge] > 0.4))).sum()
