"""The curve that takes a night or a backlit photo to set levels, and leaves lit areas as they are.

It is two gains of the base layer, each greatest at black and fading towards white: a broad one for
the midtones of a night, and a narrow one for backlit shadows.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from lle_plugins.enhance.model.colour import keep_black
from lle_plugins.enhance.model.histogram import (
    BLACKS,
    KEY,
    MEDIAN,
    SHADOWS,
    Band,
    Histogram,
    average_band,
    select_band,
)
from lle_plugins.enhance.model.scene import Scene
from lle_plugins.nn.pixels import amplify, luma, smoothstep

_TRIAL_COUNT = 8
_NIGHT_KEY_LEVEL, _MAX_NIGHT_GAIN = 0.31, 6.5
_MAX_MIDTONE_RANGE, _MAX_NIGHT_RISE = 0.24, 0.27
"""The broad gain fades sooner where it would add more than this to any level, so that a strong
gain does not wash out lit areas."""
_BACKLIT_SHADOW_LEVEL, _MAX_SHADOW_GAIN, _MAX_BACKLIT_GAIN = 0.27, 4.0, 10.0
_SHADOW_RANGE = 0.133
_NIGHT_HAZE_FACTOR, _BACKLIT_HAZE_FACTOR = 1.4, 0.5
"""Multiply a raised black level, to give the level under which nothing is amplified."""
_MAX_HAZE, _MAX_TINT = 20 / 255, 3 / 255
_ROUNDING_NOISE = 0.5 / 255


class Curve(NamedTuple):
    midtones: Tensor
    """The logarithm of the broad gain at black."""
    shadows: Tensor
    """The logarithm of the narrow gain at black."""
    midtone_range: Tensor
    """The brightness over which the broad gain fades by a factor of e."""

    def compute_gain(self, base: Tensor) -> Tensor:
        broad = _compute_gain(base, self.midtones.exp(), self.midtone_range)
        return broad * _compute_gain(base * broad, self.shadows.exp(), _SHADOW_RANGE)


def _compute_gain(base: Tensor, gain_at_black: Tensor, fade_range: Tensor | float) -> Tensor:
    return 1 + (gain_at_black - 1) * torch.exp(base * (-1 / fade_range))


def fit_curve(
    scene: Scene, histogram: Histogram, base: Tensor, tone_gain: Tensor
) -> tuple[Curve, Tensor]:
    """Return the curve for `scene`, and the black level of each channel.

    `base` is the base layer and `tone_gain` the learned tone's gain, in the order of `histogram`.
    """
    night, backlit, under_exposed, _ = scene.weights.unbind()
    noise_floor = 4 * (scene.noise_sigma - _ROUNDING_NOISE)
    night_black = _estimate_black_level(histogram, _NIGHT_HAZE_FACTOR, noise_floor)
    backlit_black = _estimate_black_level(histogram, _BACKLIT_HAZE_FACTOR, 0 * noise_floor)

    def solve_gain(
        band: Band, level: float, limit: Tensor, black: Tensor, apply: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """Return the gain at black, up to `limit`, with which `apply` takes `band` to `level`."""
        trials = 1 + (limit - 1) * torch.linspace(0, 1, _TRIAL_COUNT, device=base.device)
        gains = apply(trials[:, None])[:, None]
        amplified = amplify(select_band(histogram.colours, band).T[None], gains)
        reached = luma(keep_black(amplified, gains, black.view(1, 3, 1))).mean((1, 2))
        steps = (level - reached[:-1]) / ((reached[1:] - reached[:-1]).relu() + 1e-4)
        return 1 + (limit - 1) * steps.clamp(0.0, 1.0).mean()

    # A saturated colour looks darker than its strongest channel, so its gain must fade later.
    saturation = average_band(base, KEY) / (average_band(histogram.luma, KEY) + 1e-3)

    def get_range(gain: Tensor) -> Tensor:
        fade_range = (math.e * _MAX_NIGHT_RISE / (gain - 1 + 1e-3)).clamp(max=_MAX_MIDTONE_RANGE)
        return fade_range * saturation.clamp(1.0, 1.4)

    limit = 1 + (0.1 + 0.9 * scene.signal) * (_MAX_NIGHT_GAIN - 1)
    broad = solve_gain(
        KEY,
        _NIGHT_KEY_LEVEL,
        limit,
        night_black,
        lambda gain: _compute_gain(select_band(base, KEY), gain, get_range(gain)),
    )
    shadow_base, shadow_gain = select_band(base, SHADOWS), select_band(tone_gain, SHADOWS)
    limit = (_MAX_BACKLIT_GAIN / shadow_gain.mean()).clamp(1.0, _MAX_SHADOW_GAIN)
    narrow = solve_gain(
        SHADOWS,
        _BACKLIT_SHADOW_LEVEL,
        limit,
        backlit_black,
        lambda gain: shadow_gain * _compute_gain(shadow_base * shadow_gain, gain, _SHADOW_RANGE),
    )

    black = (
        night * night_black
        + backlit * backlit_black
        + under_exposed
        * _estimate_filtered_black(scene, histogram).maximum(scene.posterised * backlit_black)
    )
    midtones, shadows = _drop_if_faint(night * broad.log()), _drop_if_faint(backlit * narrow.log())
    return Curve(midtones, shadows, get_range(broad)), black


def _drop_if_faint(log_gain: Tensor) -> Tensor:
    """Return 0 for a gain too small to be worth a change, so that the photo is left alone."""
    return log_gain * smoothstep(log_gain, 0.07, 0.25)


def _estimate_black_level(histogram: Histogram, haze_factor: float, noise_floor: Tensor) -> Tensor:
    """Return the level of haze, or `noise_floor`, with the tint of the darkest pixels."""
    darkest = average_band(histogram.luma, BLACKS)
    haze = (haze_factor * darkest * smoothstep(darkest, 0.005, 0.035)).clamp(max=_MAX_HAZE)
    # That tint is the sensor's or the codec's, and a gain would make it visible.
    floor = average_band(histogram.colours, BLACKS)
    tint = (floor - floor.amin(0)).minimum(
        (2.5 * _measure_purple(floor)).clamp(_MAX_TINT, 2 * _MAX_TINT)
    )
    return tint + (haze.maximum(noise_floor) - tint.mean()).relu()


def _estimate_filtered_black(scene: Scene, histogram: Histogram) -> Tensor:
    """Return the raised, purple black that a camera's filter makes of clipped noise, or else 0.

    The learned tone handles any other black level itself.
    """
    shadows = average_band(histogram.colours, (0, 0.3))
    darkest, median = (average_band(histogram.luma, band) for band in (BLACKS, MEDIAN))
    is_filtered = smoothstep(255 * _measure_purple(shadows), 0.2, 0.9) * smoothstep(
        255 * scene.noise_sigma, 1.3, 1
    )
    is_raised = smoothstep(darkest / (median + 1e-3), 0.15, 0.3) * smoothstep(255 * darkest, 12, 6)
    return is_filtered * is_raised * (darkest + shadows - shadows.mean()).relu()


def _measure_purple(colour: Tensor) -> Tensor:
    """Return how far red and blue are both above green, as noise clipped at black leaves them."""
    red, green, blue = colour.unbind()
    return red.minimum(blue) - green
