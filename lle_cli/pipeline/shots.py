"""Detect the cuts and fades of a clip, and decide how fast its exposure may change."""

import math
from typing import NamedTuple

import numpy as np

from lle_cli.api import Floats, Frame
from lle_cli.arrays.samples import Samples
from lle_cli.pipeline.flicker import FlickerFilter
from lle_cli.pipeline.thumbnails import compute_median_deviation, make_thumbnail

_BLACK_LEVEL = 1 / 255
_LOG_OFFSET = 0.01
"""Added before a logarithm, so that noise near black is no large change."""

# Time constants of the exposure.
_STATIC_SECONDS = 60.0
"""While most of the image is unchanged."""
_MOTION_SECONDS = 2.0
_BRIGHTENING_SECONDS = 0.25
"""Short, because too much gain clips the highlights."""

_MIN_FADE_SLOPE = 0.08
"""The change of log luma per second from which a trend is a fade, and not a change of daylight."""
_MAX_FADE_IN_SECONDS, _MAX_BUFFERED_BYTES = 2.0, 200 << 20


class FrameTransition(NamedTuple):
    """How a frame relates to the frames before it."""

    log_thumbnail: Floats
    """The log luma of the frame's thumbnail, after `flicker_gain`."""
    seconds: float
    """The time since the previous frame."""
    flicker_gain: float = 1.0
    """The argument of `flicker.apply_gain` that cancels the frame's flicker."""
    is_cut: bool = False
    is_fade_in: bool = False
    """Whether each frame of the shot so far has been brighter than the previous one."""
    weight: float = 0.0
    """The weight of the frame's analysis in the running mean of states."""


class ShotDetector:
    """Computes the transition of each frame of a clip. No state is kept across a cut."""

    def __init__(self, rate: float) -> None:
        self._seconds = 1 / rate
        self._previous: FrameTransition | None = None
        self._cut_score = 0.0

    def classify_frame(self, samples: Samples) -> FrameTransition:
        self._previous = self._classify_thumbnail(make_thumbnail(Frame.of(samples)), samples.nbytes)
        return self._previous

    def _classify_thumbnail(self, thumbnail: Floats, byte_count: int) -> FrameTransition:
        if (previous := self._previous) is None:
            return self._start_shot(thumbnail)
        gain = self._flicker_filter.compute_gain(thumbnail)
        current = _to_log_luma(gain * thumbnail)
        transition = FrameTransition(current, self._seconds, gain)
        if _is_black(current):
            return transition
        if _is_black(previous.log_thumbnail):
            return self._start_shot(thumbnail)

        previous_score = self._cut_score
        self._cut_score = _compute_cut_score(previous.log_thumbnail, current)
        is_opening = previous.is_cut or previous.is_fade_in
        if is_opening and self._extend_fade_in(previous.log_thumbnail, current, byte_count):
            self._reference = self._recent_mean = current
            return transition._replace(is_fade_in=True)
        if self._cut_score > max(1, 2.5 * previous_score):
            # One outlier frame is a flash, which ends in a second cut. Several are a fast pan.
            return self._start_shot(thumbnail, self._cut_score if previous.is_cut else 0)
        return transition._replace(weight=self._update_reference(current))

    def _start_shot(self, thumbnail: Floats, cut_score: float = 0) -> FrameTransition:
        self._flicker_filter = FlickerFilter(thumbnail)
        self._reference = self._recent_mean = _to_log_luma(thumbnail)
        self._cut_score, self._buffered_count = cut_score, 1
        return FrameTransition(self._reference, self._seconds, is_cut=True)

    def _extend_fade_in(self, previous: Floats, current: Floats, byte_count: int) -> bool:
        """Return whether `current` continues a fade-in, within the limits of its buffer."""
        self._buffered_count += 1
        if (
            self._buffered_count * self._seconds > _MAX_FADE_IN_SECONDS
            or self._buffered_count * byte_count > _MAX_BUFFERED_BYTES
        ):
            return False
        increase = (current - previous)[current > math.log(_LOG_OFFSET + _BLACK_LEVEL / 2)]
        return bool(np.quantile(increase, 0.25) > _MIN_FADE_SLOPE * self._seconds)

    def _update_reference(self, current: Floats) -> float:
        """Move the reference towards `current`, and return the weight of that update.

        The reference is the log thumbnail that the exposure was set for. The weight grows with the
        median difference from it.
        """
        trend = current - self._recent_mean
        recent_weight = -math.expm1(-self._seconds / _BRIGHTENING_SECONDS)
        self._recent_mean = self._recent_mean + recent_weight * trend
        is_lit = current >= np.median(current)
        if np.quantile(trend[is_lit], 0.8) < -_MIN_FADE_SLOPE * _BRIGHTENING_SECONDS:
            return 0  # A fade-out, which more gain would cancel.
        difference = current - self._reference
        rate = (
            1 / _STATIC_SECONDS
            + np.interp(np.median(abs(difference)), [0.04, 0.2], [0, 1 / _MOTION_SECONDS])
            + np.interp(np.median(difference), [0.15, 0.7], [0, 1 / _BRIGHTENING_SECONDS])
        )
        weight = -math.expm1(-self._seconds * rate)
        self._reference = self._reference + weight * difference
        return weight


def _to_log_luma(thumbnail: Floats) -> Floats:
    return np.asarray(np.log(thumbnail + _LOG_OFFSET), np.float32)


def _is_black(log_thumbnail: Floats) -> bool:
    return bool(log_thumbnail.max() < math.log(_LOG_OFFSET + _BLACK_LEVEL))


def _compute_cut_score(previous: Floats, current: Floats) -> float:
    """Return a value above 1 if most of the image differs in layout or in brightness.

    Medians ignore a lamp or a person. Cells that are black in both frames are excluded.
    """
    is_lit = np.maximum(previous, current) > math.log(_LOG_OFFSET + _BLACK_LEVEL)
    previous, current = previous[is_lit], current[is_lit]
    contrast = compute_median_deviation(previous) + compute_median_deviation(current)
    layout_change = compute_median_deviation(current - previous) / (contrast + 0.05)
    return max(layout_change / 0.2, abs(float(np.median(current - previous))) / 0.35)
