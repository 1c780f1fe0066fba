"""Measurements of what an image can physically show, each from 0 to 1. Levels are 8-bit."""

import torch
from torch import Tensor
from torch.nn import functional

from lle_plugins.enhance.model.colour import detect_skin_colour
from lle_plugins.enhance.model.histogram import average_band
from lle_plugins.enhance.network import PATCHES
from lle_plugins.nn.pixels import luma, smoothstep

_MIN_SIGNAL, _MIN_CONTRAST = (0.004, 0.014), (1.25, 1.8)
"""The difference beyond the noise, and the ratio, between the bright and dark areas of a scene."""
_FLAT_FRACTION, _ONE_COLOUR_FRACTION = (0.3, 0.55), (0.1, 0.2)
_SKIN_FRACTION = 0.015, 0.04
_DITHERING_LEVELS, _VISIBLE_NOISE_LEVELS = (0.5, 1.2), (3.5, 5.0)


def detect_signal(preview: Tensor, noise_sigma: Tensor) -> Tensor:
    """Return near 1 if large areas differ by more than noise and vignetting make them."""
    eroded = -functional.max_pool2d(-luma(preview), 4)  # Removes stars and hot pixels.
    levels = functional.avg_pool2d(eroded, 2).flatten().sort().values
    low, high = average_band(levels, (0, 0.15)), average_band(levels, (0.97, 1))
    return smoothstep(high - low - noise_sigma, *_MIN_SIGNAL) * smoothstep(
        high / (low + 0.002), *_MIN_CONTRAST
    )


def detect_posterisation(patches: Tensor) -> Tensor:
    """Return near 1 if most of the dark, but not black, 8×8 cells have one level."""
    grey = luma(patches) * 255
    maximum, minimum = functional.max_pool2d(grey, 8), -functional.max_pool2d(-grey, 8)
    is_dark = smoothstep(maximum, 0, 1) * smoothstep(maximum, 80, 50)
    flat_fraction = (is_dark * smoothstep(maximum - minimum, 0.6, 0.1)).mean() / (
        is_dark.mean() + 0.05
    )
    return smoothstep(flat_fraction, *_FLAT_FRACTION)


def detect_graphic(patches: Tensor) -> Tensor:
    """Return near 1 for bright marks on large areas of exactly one colour, as in a screenshot."""
    pixels = patches[0, :, 5::16, 5::16].flatten(1) * 255
    level = pixels.amax(0)
    # Clipped areas are flat in photos too.
    is_unclipped = smoothstep(level, 6, 12) * smoothstep(level, 240, 220)
    is_equal = (1 - (pixels[:, None] - pixels[..., None]).abs().sum(0)).relu()
    has_marks = smoothstep(patches.amax((1, 2, 3))[0], 0.4, 0.6)
    return smoothstep((is_unclipped * is_equal).mean(), *_ONE_COLOUR_FRACTION) * has_marks


def detect_lit_portrait(view: Tensor, highlights: Tensor) -> Tensor:
    """Return near 1 for lit skin in the centre of `view`, before a wall of the colour `highlights`.

    Dark skin and black clothes resemble backlight, but a backlit face has no lit skin, and what
    lights it from behind is near white, blue or a sunset.
    """
    margin = view.shape[2] // 6
    centre = view[..., margin:-margin, margin:-margin]
    lit_skin = (detect_skin_colour(centre) * smoothstep(luma(centre), 0.2, 0.3)).mean()
    warmth = torch.log((highlights[0] + 1e-3) / (highlights[2] + 1e-3))
    is_wall = smoothstep(warmth, -0.07, 0) * smoothstep(warmth, 0.25, 0.15)
    return (
        smoothstep(lit_skin, *_SKIN_FRACTION) * is_wall * smoothstep(highlights.mean(), 0.95, 0.8)
    )


def detect_dithering(patches: Tensor) -> Tensor:
    """Return near 1 if the shadows keep colour noise in single pixels, which codecs remove first.

    That noise dithers the levels, so that a denoiser recovers what lies between them.
    """
    chroma = _compute_chroma(patches)
    steps = (
        chroma[..., ::2, ::2]
        + chroma[..., 1::2, 1::2]
        - chroma[..., ::2, 1::2]
        - chroma[..., 1::2, ::2]
    )
    level = 255 * luma(patches[..., ::2, ::2])
    is_dark = smoothstep(level, 0, 0.5) * smoothstep(level, 35, 20)
    return smoothstep(
        (is_dark * steps.abs().clamp(max=3.0)).sum() / (is_dark.sum() + 1), *_DITHERING_LEVELS
    )


def detect_visible_noise(patches: Tensor, noise_sigma: Tensor) -> Tensor:
    """Return near 1 if even the quietest unclipped cells vary by `noise_sigma`, in luma and colour.

    The noise estimator alone takes dense texture for noise.
    """
    planes = torch.cat([255 * luma(patches), _compute_chroma(patches)], 1)
    cells = planes.view(2, PATCHES // 8, 8, PATCHES // 8, 8).transpose(2, 3).reshape(2, -1, 64)
    mean = cells.mean(2, keepdim=True)
    is_clipped = (mean[0, :, 0] < 20) | (mean[0, :, 0] > 225)
    deviations = ((cells - mean).square().mean(2).sqrt() + 255 * is_clipped).sort().values
    quiet = deviations[:, deviations.shape[1] // 14].min()
    return smoothstep(quiet.minimum(255 * noise_sigma), *_VISIBLE_NOISE_LEVELS)


def _compute_chroma(image: Tensor) -> Tensor:
    """Return the magenta-green axis in levels."""
    red, green, blue = image.chunk(3, 1)
    return 255 * (red + blue - 2 * green)
