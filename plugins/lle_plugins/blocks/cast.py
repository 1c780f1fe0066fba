"""Estimate the colour of the light in a photo, and remove it.

The functions take the red, green and blue planes, and the array library `xp` that they belong to,
so that `curve white-balance` in NumPy and `enhance` in torch share one implementation. Divisors are
clipped, because the ONNX optimiser drops an added 1e-12.
"""

from collections.abc import Sequence
from functools import reduce
from types import ModuleType
from typing import Any

THUMBNAIL_SIZE = 128
_MINKOWSKI_POWER = 6
_MAX_LOG_GAIN = 0.55
"""Under sodium light, blue has no signal that a larger gain could restore."""


def estimate_cast(planes: Sequence[Any], xp: ModuleType) -> Any:
    """Return the logarithm of the light's colour, with a mean of 0, from a thumbnail in 0..1.

    It is the geometric mean of two estimates: that bright surfaces are grey (shades of grey), and
    that edges are (grey edge). A large coloured object misleads the two in different ways.
    """
    inner = slice(1, -1)
    spans = slice(-2), inner, slice(2, None)
    unclipped = (10 * (0.98 - reduce(xp.maximum, planes))).clip(1e-12, 1.0)
    weights = reduce(xp.minimum, (unclipped[rows, columns] for rows in spans for columns in spans))

    def compute_log_norm(powers: Any, power: int) -> Any:
        return xp.log(((weights * powers).sum() / weights.sum()) ** (1 / power) + 1e-3)

    def estimate_channel(plane: Any) -> Any:
        vertical, horizontal = (
            plane[2:, inner] - plane[:-2, inner],
            plane[inner, 2:] - plane[inner, :-2],
        )
        edges = compute_log_norm((vertical * vertical + horizontal * horizontal) / 4, 2)
        return (
            compute_log_norm(plane[inner, inner] ** _MINKOWSKI_POWER, _MINKOWSKI_POWER) + edges
        ) / 2

    light = xp.stack([estimate_channel(plane) for plane in planes])
    return (light - light.mean()).clip(-_MAX_LOG_GAIN, _MAX_LOG_GAIN)


def remove_cast(planes: Sequence[Any], cast: Any, xp: ModuleType) -> list[Any]:
    """Divide `planes` by the light. Each pixel keeps its brightness, and white stays white."""
    clipped = [plane.clip(0.0, 1.0) for plane in planes]
    balanced = [plane * xp.exp(-cast[channel]) for channel, plane in enumerate(clipped)]
    gain = sum(clipped) / reduce(xp.add, balanced).clip(1e-12)
    changes = [new * gain - old for new, old in zip(balanced, clipped, strict=True)]
    # The change is limited so that every channel stays under white.
    limits = (
        (1 + 1e-6 - old) / change.clip(1e-12) for old, change in zip(clipped, changes, strict=True)
    )
    fraction = reduce(xp.minimum, limits).clip(0.0, 1.0)
    return [plane + fraction * change for plane, change in zip(planes, changes, strict=True)]
