"""Remove passing objects from a frame, so that they do not affect its analysis."""

import cv2
import numpy as np

from lle_cli.api import Floats, Frame
from lle_cli.arrays.samples import Samples
from lle_cli.colour import scale
from lle_cli.pipeline.thumbnails import make_thumbnail

_LUMA_OFFSET = 0.03
"""Added to both sides of a ratio, so that noise near black is no large change."""
_MIN_LOG_RATIO = 0.3
"""A cell that differs from the background by more than this is foreground."""
_MAX_FOREGROUND_FRACTION, _MAX_GAIN = 0.4, 3.0
"""Beyond either, the camera has moved or the light has changed, and the background is reset."""
_MARGIN_KERNEL = np.ones((5, 5), np.uint8)
"""Extends the foreground by two cells, to include a lamp's glow."""
_REFRESH_SECONDS, _REFRESH_GAIN = 1.0, 1.5
"""The background is renewed after this time or gain. More often, it would absorb slow objects."""
_FOREGROUND_TIMEOUT_SECONDS = 10.0
"""A cell that has been foreground for this long joins the background."""


class BackgroundModel:
    """An earlier frame of a shot, without the objects that have entered it since its start."""

    def __init__(self, frame: Frame) -> None:
        self._frame, self._thumbnail = frame, make_thumbnail(frame)
        self._age_seconds = 0.0
        self._foreground_seconds = np.zeros_like(self._thumbnail)

    def remove_foreground(self, frame: Frame, elapsed_seconds: float) -> Frame:
        """Return `frame` with its foreground replaced by background at the current brightness.

        Without foreground, the result is `frame` itself. `elapsed_seconds` is the time since the
        previous call.
        """
        thumbnail = make_thumbnail(frame)
        gain = self._estimate_gain(thumbnail)
        relative_gain = max(gain, 1 / gain)
        offset = _LUMA_OFFSET * max(gain, 1)
        log_ratio = np.log((thumbnail + offset) / (gain * self._thumbnail + offset))
        is_foreground = abs(log_ratio) > _MIN_LOG_RATIO
        is_reset = is_foreground.mean() > _MAX_FOREGROUND_FRACTION or relative_gain > _MAX_GAIN
        is_foreground &= not is_reset
        self._foreground_seconds = (self._foreground_seconds + elapsed_seconds) * is_foreground
        is_foreground &= self._foreground_seconds < _FOREGROUND_TIMEOUT_SECONDS
        if has_foreground := is_foreground.any():
            frame = _composite_frames(frame, self._frame, gain, is_foreground.astype(np.uint8))

        self._age_seconds += elapsed_seconds
        if is_reset or self._age_seconds >= _REFRESH_SECONDS or relative_gain > _REFRESH_GAIN:
            if has_foreground:  # Evaluate it, or each composite would retain all earlier ones.
                frame = Frame.of(frame.floats())
                thumbnail = make_thumbnail(frame)
            self._frame, self._thumbnail, self._age_seconds = frame, thumbnail, 0
        return frame

    def _estimate_gain(self, thumbnail: Floats) -> float:
        """Return the median ratio of `thumbnail` to the background, over cells that are lit."""
        is_lit = np.minimum(thumbnail, self._thumbnail) > 1 / 255
        return float(np.median(thumbnail[is_lit] / self._thumbnail[is_lit])) if is_lit.any() else 1


def _composite_frames(frame: Frame, background: Frame, gain: float, cell_mask: Samples) -> Frame:
    """Return a lazy blend of `frame` with `gain` times `background`, where `cell_mask` is 1."""
    mask = cv2.resize(cv2.dilate(255 * cell_mask, _MARGIN_KERNEL), frame.shape[1::-1])

    def blend_pixels(pixels: Floats, background_pixels: Floats, weights: Floats) -> Floats:
        # The gain must not lift the background's highlights above white.
        replacement = np.minimum(gain * background_pixels, np.maximum(background_pixels, 1))
        return pixels + scale(replacement - pixels, weights)

    return Frame.combine_frames(blend_pixels, frame, background, Frame.of(mask))
