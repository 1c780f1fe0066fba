"""Helpers for Gaussian Retinex methods: the centre/surround log ratio and the contrast stretch."""

from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np

from lle_cli.api import Floats, Frame, Option
from lle_cli.tiles import assemble, map_tiles, strips
from lle_plugins.blocks.filters import apply_gaussian_filter
from lle_plugins.blocks.resolution import compute_size_factor

Scales = Annotated[Sequence[float], Option("-s", at_least=0.1, at_most=10000)]
Clip = Annotated[float, Option(at_least=0, at_most=49)]

LOG_OFFSET = np.float32(1 / 255)
"""Added before a logarithm, so that the result is finite for black."""

_MAX_SAMPLE_COUNT = 1 << 20


def get_default_sigmas(image: Floats) -> list[float]:
    """Return the paper's three sigmas, scaled up for a large `image`, which would turn grey."""
    return [compute_size_factor(image) * sigma for sigma in (15, 80, 250)]


def compute_offset_log(samples: Floats) -> Floats:
    logs: Floats = np.log(np.maximum(samples, 0) + LOG_OFFSET)
    return logs


def update_in_place(
    function: Callable[..., Floats], plane: Floats, *others: Floats | Frame
) -> Floats:
    """Overwrite `plane` with the pointwise `function(plane, *others)`, and return it."""
    return assemble(
        lambda strip: function(*(array[strip.core] for array in (plane, *others))),
        strips(plane.shape),
        out=plane,
    )


def compute_log_ratio(plane: Floats, sigmas: Sequence[float]) -> Floats:
    """Return log(`plane` / its Gaussian surround), averaged over `sigmas`."""
    sigmas = sigmas or get_default_sigmas(plane)
    ratio = map_tiles(compute_offset_log, plane)
    for sigma in sigmas:
        update_in_place(
            lambda total, surround: total - compute_offset_log(surround) / len(sigmas),
            ratio,
            apply_gaussian_filter(plane, sigma),
        )
    return ratio


def stretch_contrast(plane: Floats, clip: float, original: Floats) -> Floats:
    """Stretch `plane` to 0..1 in place, saturating `clip` percent at each end.

    If `plane` is constant, return `original` clipped to 0..1.
    """
    samples = plane.ravel()
    if clip and len(samples) > _MAX_SAMPLE_COUNT:
        # Sample randomly, because a fixed stride could alias with the row length.
        samples = samples[np.random.default_rng(0).integers(len(samples), size=_MAX_SAMPLE_COUNT)]
    # Retry without clipping: a small object on a uniform background may be clipped entirely.
    for percent in (clip, 0):
        low, high = np.percentile(samples, [percent, 100 - percent]).astype(np.float32)
        # A smaller range is float32 rounding error, which stretching would amplify.
        if high - low > 1e-4:
            break
    else:
        return np.clip(original, 0, 1)
    return update_in_place(lambda strip: np.clip((strip - low) / (high - low), 0, 1), plane)
