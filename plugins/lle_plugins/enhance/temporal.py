"""Motion-compensated temporal averaging, applied before the spatial denoiser."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from lle_cli.api import Floats, Frame
from lle_cli.arrays.resize import shrink
from lle_cli.tiles import Tile, Window, in_threads, strips
from lle_plugins.blocks.alignment import Alignment, average_channels, make_preview, resize
from lle_plugins.blocks.mismatch import average_cells, compare_frames, get_cell_shape, measure_cells
from lle_plugins.enhance.analysis import measure_stripes
from lle_plugins.enhance.network import load_model
from lle_plugins.enhance.state import Plan

_PREVIEW_SIZE = 320
_PROCESS_VARIANCE = 0.04
"""The change per frame that is undetectable in noise. It limits the average to about 10 frames."""
_RESAMPLING_ERROR = 0.25
"""The error power of a sub-pixel shift, relative to the power of fine detail."""
_MAX_LANCZOS_PIXELS = 200_000
"""Frames up to this size have detail in each pixel, which justifies a kernel 8 times as slow."""
_NOISE_ESTIMATE_TOLERANCE = 1.2
"""Temporal noise below the single-frame estimate by up to this factor counts as independent."""
_OPENING_KERNEL = np.ones((5, 5), np.uint8)
"""In cells: larger than the mismatch around a point of light."""
_MIN_PEAK_HEIGHT = 0.2
"""Above the fluctuation of the variance in a static region."""


class _Estimate(NamedTuple):
    mean: Floats
    variance: Floats
    """For each cell, the noise variance of `mean`. A single frame has 1."""


class TemporalDenoiser:
    """A Kalman filter for each cell of pixels, in units of the variance of one frame's noise."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._estimate: _Estimate | None = None
        self._independent_fraction = 0.5
        """The fraction of the noise that is independent between frames. Codecs repeat the rest."""

    def __call__(self, frame: Frame, plan: Plan) -> tuple[Frame, Plan]:
        frame, plan = self._average_frames(frame, plan)
        if plan.stripes:  # They differ in each frame, but one analysis serves several.
            model = load_model(self._options["weights"], self._options["device"])
            plan = measure_stripes(frame, model, plan)
        return frame, plan

    def _average_frames(self, frame: Frame, plan: Plan) -> tuple[Frame, Plan]:
        if not (self._options["denoise"] and plan.denoises):
            self._estimate = None
            return frame, plan
        image = frame.floats()
        if self._estimate is None:
            self._estimate = _Estimate(image, np.ones(get_cell_shape(image.shape), np.float32))
            return frame, plan
        mean, variance = self._estimate = self._update_estimate(self._estimate, image, plan.noise)
        # It fades in with the denoiser, so that the filter does not switch on visibly.
        strength = min(self._options["denoise"], float(plan.get_map("denoise_amount").max()))
        if strength < 1:
            mean = np.asarray(cv2.addWeighted(mean, strength, image, 1 - strength, 0), np.float32)
        variance = shrink(_remove_small_peaks(variance), *plan.noise.shape[:2])
        reduction = strength * (2 - strength) * (1 - variance)
        noise_factor = np.sqrt(np.maximum(1 - self._independent_fraction * reduction, 0))
        return Frame.of(mean), replace(plan, noise=plan.noise * noise_factor[..., None])

    def _update_estimate(
        self, previous: _Estimate, image: Floats, noise_sigma: Floats
    ) -> _Estimate:
        alignment = Alignment.estimate(*in_threads(_make_flow_preview, [image, previous.mean]))
        if image.shape[0] * image.shape[1] <= _MAX_LANCZOS_PIXELS:
            alignment = replace(alignment, kernel=cv2.INTER_LANCZOS4)
        variance = alignment.warp_map(previous.variance)
        noise_variance = resize(np.square(noise_sigma).sum(2), variance.shape)
        aligned, mismatch, typical_power = compare_frames(
            image, previous.mean, alignment, noise_variance, variance
        )
        independent_fraction = min(_NOISE_ESTIMATE_TOLERANCE * typical_power, 1)
        self._independent_fraction += 0.3 * (independent_fraction - self._independent_fraction)

        motion = np.minimum(2 * resize(alignment.compute_distance(image.shape), variance.shape), 1)
        resampling_error = _RESAMPLING_ERROR * motion * _measure_detail(aligned) / noise_variance
        error = variance + _PROCESS_VARIANCE + mismatch + resampling_error
        history_weight = np.reciprocal(1 + error, dtype=np.float32)
        pixel_weights = resize(history_weight, image.shape)

        def blend_strip(strip: Tile) -> None:
            history, weights = aligned[strip.core], pixel_weights[strip.core]
            cv2.blendLinear(history, image[strip.core], weights, 1 - weights, history)

        in_threads(blend_strip, strips(image.shape))
        variance = np.square(history_weight) * variance + np.square(1 - history_weight)
        return _Estimate(aligned, variance)


def _make_flow_preview(image: Floats) -> Floats:
    """Return `image` reduced by a power of two, which is fastest, to `_PREVIEW_SIZE` or less."""
    size = max(image.shape[:2])
    while size > _PREVIEW_SIZE:
        size = math.ceil(size / 2)
    return make_preview(image, size)


def _remove_small_peaks(variance: Floats) -> Floats:
    """Return `variance` with each small, high peak lowered to the level around it.

    Such a peak marks a moving object that the mismatch test has shown to be real. Given the full
    noise level there, the spatial denoiser would erase it.
    """
    opened = cv2.morphologyEx(variance, cv2.MORPH_OPEN, _OPENING_KERNEL)
    return np.asarray(np.where(variance - opened > _MIN_PEAK_HEIGHT, opened, variance), np.float32)


def _measure_detail(image: Floats) -> Floats:
    """Return the power of edges and texture in each cell."""

    def measure_curvature(window: Window) -> list[Floats]:
        curvature = cv2.Laplacian(cv2.GaussianBlur(average_channels(image[window]), (3, 3), 0), -1)
        return [average_cells(np.square(curvature, dtype=np.float32))]

    return measure_cells(measure_curvature, image.shape)[0]
