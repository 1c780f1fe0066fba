"""Smooth the states of one method over the frames of a shot."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lle_cli.api import Frame, Rendering, State
from lle_cli.pipeline.background import BackgroundModel
from lle_cli.pipeline.shots import FrameTransition
from lle_cli.tiles import Window

_MAX_ANALYSIS_INTERVAL_SECONDS = 0.25
_MOTION_THRESHOLD = 0.1
"""A local change of log luma that invalidates a map of the image."""
_MIN_MAP_AGE_SECONDS, _FAST_MOTION_THRESHOLD = 0.09, 0.5
"""A younger map is kept, to save analyses, unless a change this large would show as a halo."""
_ACTIVATION_DELAY_SECONDS = 0.5
"""How long the analyses of an unchanged shot must request a change before it is applied."""
_MIN_PENDING_WEIGHT = 0.02
"""The background is analysed again only once the previous analysis has had this total weight."""


class ShotFrame(NamedTuple):
    frame: Frame
    transition: FrameTransition
    analyse: Callable[[Frame], Rendering[Any]]
    """The method's analysis, with the options of this frame."""


class StateSmoother:
    """Gives each frame a rendering whose state is a running mean of the analyses so far.

    The mean is fed with analyses of the background, so a passing object has no effect on it. The
    `Unblended` fields come from the analysis of the actual frame.
    """

    _rendering: Rendering[Any]
    """The latest analysis of an actual frame."""
    _analysed: FrameTransition
    """The transition of that frame."""
    _target: State
    """The latest analysis of the background."""

    def __init__(self, opening: Sequence[ShotFrame], *, analyse_every_frame: bool) -> None:
        """Initialise the exposure from `opening[-1]`; `opening` is one frame or a fade-in."""
        first, last = opening[0], opening[-1]
        self._analyse_every_frame = analyse_every_frame
        self._window = _get_full_window(last.frame)
        self._analyse_frame(last)
        self._background = BackgroundModel(first.frame)
        background = first.frame
        for frame, transition, _ in opening[1:]:
            background = self._background.remove_foreground(frame, transition.seconds)
        self._set_target(last, background)
        self._mean = self._target
        self._active_weight = float(not self._mean.is_identity)
        """The total weight in `_mean` of analyses that are not the identity."""
        self._requested_seconds = 0.0

    def compute_rendering(self, current: ShotFrame) -> Rendering[Any]:
        """Return the rendering of `current`. Call it for each frame, `opening` included."""
        transition = current.transition
        if transition is not self._analysed:
            self._age_seconds += transition.seconds
            if self._is_analysis_stale(transition):
                elapsed_seconds = self._age_seconds
                self._analyse_frame(current)
                if not (transition.is_cut or transition.is_fade_in):
                    self._update_target(current, elapsed_seconds)
        self._update_mean(transition)
        state, latest = self._mean, self._rendering.state
        if self._active_weight and latest is not self._target:
            state = latest.blend([state, latest], [1, 0])
        return replace(self._rendering, state=state, window=self._window)

    def _is_analysis_stale(self, transition: FrameTransition) -> bool:
        if self._analyse_every_frame or self._age_seconds >= _MAX_ANALYSIS_INTERVAL_SECONDS:
            return True
        if self._mean.is_identity or not self._mean.list_unblended_fields():
            return False
        is_recent = self._age_seconds < _MIN_MAP_AGE_SECONDS
        threshold = _FAST_MOTION_THRESHOLD if is_recent else _MOTION_THRESHOLD
        change = abs(transition.log_thumbnail - self._analysed.log_thumbnail)
        return bool(np.quantile(change, 0.98) > threshold)

    def _analyse_frame(self, current: ShotFrame) -> None:
        """Analyse `current` inside the bars found earlier, for as long as those are unchanged."""
        frame, transition, analyse = current
        is_bar = _mask_cells_outside(self._window, frame.shape, transition.log_thumbnail.shape)
        if is_bar.any():
            change = abs(transition.log_thumbnail - self._analysed.log_thumbnail)
            if np.quantile(change[is_bar], 0.75) > _MOTION_THRESHOLD:
                self._window = _get_full_window(frame)
        self._rendering = analyse(frame.crop(self._window))
        if self._rendering.window:
            self._window = _compose_windows(self._window, self._rendering.window)
        self._analysed, self._age_seconds = transition, 0.0

    def _update_target(self, current: ShotFrame, elapsed_seconds: float) -> None:
        background = self._background.remove_foreground(current.frame, elapsed_seconds)
        if background is current.frame or self._pending_weight >= _MIN_PENDING_WEIGHT:
            self._set_target(current, background)

    def _set_target(self, current: ShotFrame, background: Frame) -> None:
        self._target, self._pending_weight = self._rendering.state, 0.0
        if background is not current.frame:
            self._target = current.analyse(background.crop(self._window)).state

    def _update_mean(self, transition: FrameTransition) -> None:
        target, weight = self._target, transition.weight
        self._pending_weight += weight
        self._requested_seconds += transition.seconds
        if target.is_identity:
            self._requested_seconds = 0
        if not self._active_weight and self._requested_seconds < _ACTIVATION_DELAY_SECONDS:
            return
        self._active_weight += weight * ((not target.is_identity) - self._active_weight)
        if target.is_identity and self._active_weight < 0.002:  # The mean never reaches 0 exactly.
            self._mean, self._active_weight = target, 0
        elif self._active_weight:
            self._mean = target.blend([self._mean, target], [1 - weight, weight])


def _get_full_window(frame: Frame) -> Window:
    return slice(0, frame.shape[0]), slice(0, frame.shape[1])


def _compose_windows(outer: Window, inner: Window) -> Window:
    """Return `inner`, which is relative to `outer`, in the coordinates of the whole frame."""
    spans = (range(o.start, o.stop)[i] for o, i in zip(outer, inner, strict=True))
    rows, columns = (slice(span.start, span.stop) for span in spans)
    return rows, columns


def _mask_cells_outside(
    window: Window, shape: tuple[int, ...], thumbnail_shape: tuple[int, ...]
) -> NDArray[np.bool_]:
    """Return a mask of the thumbnail's cells that lie entirely outside `window`."""
    rows, columns = (
        slice(span.start * count // length, -(-span.stop * count // length))
        for span, length, count in zip(window, shape, thumbnail_shape, strict=False)
    )
    is_outside = np.ones(thumbnail_shape, bool)
    is_outside[rows, columns] = False
    return is_outside
