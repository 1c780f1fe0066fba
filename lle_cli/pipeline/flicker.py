"""Detect frame-to-frame exposure flicker, and cancel it with one gain per frame.

The filter is causal, so it adds no latency. Levels and steps are natural logarithms of luma.
"""

import math
from collections import deque

import numpy as np

from lle_cli.api import Floats, Frame
from lle_cli.pipeline.thumbnails import compute_median_deviation

_MIN_LUMA, _MAX_LUMA = 2 / 255, 0.9
"""Cells outside this range are black or clipped, and do not follow the exposure."""
_MIN_STEP = 0.005
"""A smaller step is invisible, and does not count as evidence of flicker."""
_ONSET_STEP_COUNT, _RELEASE_STEP_COUNT, _HISTORY_STEP_COUNT = 6, 10, 24
"""How many recent steps decide that flicker has begun, that it has ended, and its amplitude."""
_MIN_EVENT_STEP, _EVENT_RMS_MULTIPLE = 0.3, 4.0
"""A jump from the tracked level above both is real, such as a flash, and is not corrected."""
_MAX_DEVIATION_RMS_MULTIPLE = 3.0
"""Limits the correction to about four standard deviations of the flicker, so fades pass."""
_ALPHA, _BETA = 0.08, 0.003
"""The gains of the alpha-beta filter that tracks the level and its trend."""
_RELEASE_DECAY, _MIN_DEVIATION = 0.7, 0.002
"""Without flicker, the correction decays by this factor per frame, and ends below this value."""


class FlickerFilter:
    """Computes the gain of each frame of one shot. It is exactly 1 unless the shot flickers."""

    def __init__(self, thumbnail: Floats) -> None:
        self._previous = thumbnail
        self._steps: deque[float] = deque(maxlen=_HISTORY_STEP_COUNT)
        """Recent steps, with 0 for those that are too small or not global."""
        self._is_active = False
        self._deviation = self._trend = 0.0
        """The level minus the tracked level, and the tracked change per frame."""

    def compute_gain(self, thumbnail: Floats) -> float:
        """Return the gain for the next frame, whose luma `thumbnail` is given."""
        step, is_global = _measure_step(self._previous, thumbnail)
        self._previous = thumbnail
        event_step = max(_MIN_EVENT_STEP, _EVENT_RMS_MULTIPLE * self._compute_rms_step())
        self._steps.append(math.copysign(min(abs(step), event_step), step) if is_global else 0)
        self._is_active = self._detect_flicker()
        if not self._is_active:
            self._trend = 0
            self._deviation *= _RELEASE_DECAY * (abs(self._deviation) > _MIN_DEVIATION)
        elif abs(residual := self._deviation + step - self._trend) <= event_step:
            self._trend += _BETA * residual
            limit = _MAX_DEVIATION_RMS_MULTIPLE * self._compute_rms_step()
            self._deviation = min(max((1 - _ALPHA) * residual, -limit), limit)
        return math.exp(-self._deviation)

    def _compute_rms_step(self) -> float:
        return math.hypot(*self._steps) / math.sqrt(max(len(self._steps), 1))

    def _detect_flicker(self) -> bool:
        """Return whether the level changes in nearly every frame, in alternating directions.

        A fade never reverses, one flash reverses once, and flashes have static frames between them.
        """
        count = _RELEASE_STEP_COUNT if self._is_active else _ONSET_STEP_COUNT
        steps = np.array(self._steps)[-count:]
        signs = np.sign(steps[steps != 0])
        reversal_count = np.count_nonzero(np.diff(signs))
        if self._is_active:
            return bool(reversal_count >= 1)
        return bool(reversal_count >= 2 and len(signs) >= len(steps) - 1)


def apply_gain(frame: Frame, gain: float) -> Frame:
    """Return `frame` times `gain`, with a shoulder that keeps clipped highlights at white."""
    if gain == 1:
        return frame

    def scale_samples(samples: Floats) -> Floats:
        highlight = np.square(np.square(np.clip(samples, 0, 1)))
        return np.asarray(gain * samples / np.sqrt(np.sqrt(1 + (gain**4 - 1) * highlight)))

    return frame.map_samples(scale_samples)


def _measure_step(previous: Floats, current: Floats) -> tuple[float, bool]:
    """Return the change of level, and whether it is visible and shared by most cells."""
    is_valid = np.minimum(previous, current) > _MIN_LUMA
    is_valid &= np.maximum(previous, current) < _MAX_LUMA
    if is_valid.mean() < 0.1:
        return 0, False
    previous, current = previous[is_valid], current[is_valid]
    steps = np.log(current / previous)
    deviation = compute_median_deviation(steps)
    # A ratio of sums is less affected by quantisation than the median. Outliers have moved.
    is_inlier = abs(steps - np.median(steps)) <= 4 * deviation + _MIN_STEP
    step = math.log(current[is_inlier].sum() / previous[is_inlier].sum())
    return step, abs(step) > max(_MIN_STEP, deviation / 2)
