"""The `lle merge` method."""

import warnings
from collections.abc import Iterable

import cv2
import numpy as np

from lle_cli.api import DataError, Floats, Image, Method, accepts_arrays, hookimpl
from lle_cli.arrays.resize import shrink
from lle_cli.colour import as_rgb, channel_mean, luma, scale
from lle_cli.errors import SkippedFrameWarning
from lle_cli.tiles import strips
from lle_plugins.blocks.alignment import MAX_SIDE, Alignment, make_preview, resize
from lle_plugins.blocks.mismatch import compare_frames, get_cell_shape
from lle_plugins.blocks.noise import estimate_noise_map

_PREVIEW_SIZE = 1024
_THUMBNAIL_SIZE = 48
# A frame below both thresholds is of another scene. A featureless scene fails only the correlation,
# and a frame with different colours or more noise fails only the weight.
_MIN_MEAN_WEIGHT = 0.4
_MIN_CORRELATION = 0.65


@accepts_arrays
def merge(frames: Iterable[Image]) -> Image:
    """Merge a hand-held burst into one photo with less noise.

    Each frame is aligned to the first, matched to its exposure, and averaged in where the two
    match. Moving objects come from the first frame only, which avoids ghosting. A frame of another
    scene is skipped, with a warning.

    Parameters
    ----------
    frames
        Images of one scene, all of the same size. The first determines the framing and the
        metadata.

    References
    ----------
    Hasinoff et al., "Burst Photography for High Dynamic Range and Low-Light Imaging on Mobile
    Cameras", SIGGRAPH Asia 2016. Kroeger et al., "Fast Optical Flow using Dense Inverse Search",
    ECCV 2016.
    """
    frames = iter(frames)
    if (first := next(frames, None)) is None:
        raise DataError("expected at least one frame")
    if max(first.shape) > MAX_SIDE:
        raise DataError(f"cannot align frames with a side of more than {MAX_SIDE} pixels")
    average = _RunningAverage(first)
    for number, frame in enumerate(frames, 2):
        if frame.shape[:2] != first.shape[:2]:
            size, expected = ("{1}×{0}".format(*image.shape) for image in (frame, first))
            raise DataError(f"frame {number} has size {size}, but frame 1 has size {expected}")
        if not average.add_frame(as_rgb(frame) if first.ndim == 3 else luma(frame)):
            reason = "does not show the scene of the first frame"
            warnings.warn(SkippedFrameWarning(number, reason), stacklevel=1)
    return average.mean


class _RunningAverage:
    """A running weighted mean, so that only one frame besides the reference is in memory."""

    def __init__(self, reference: Floats) -> None:
        self.reference, self.mean = reference, reference.copy()
        self.preview = make_preview(reference, _PREVIEW_SIZE)
        self.weight = np.ones(get_cell_shape(reference.shape), np.float32)
        self.noise = np.square(resize(estimate_noise_map(reference), self.weight.shape))

    def add_frame(self, frame: Floats) -> bool:
        """Add `frame` to the mean, or return False if it shows another scene."""
        alignment = Alignment.estimate(self.preview, make_preview(frame, _PREVIEW_SIZE), rounds=2)
        aligned, mismatch, _ = compare_frames(self.reference, frame, alignment, self.noise)
        # Steeper than a Wiener weight, because the same ghost can recur in every frame.
        weight = 1 / (1 + np.square(mismatch))
        if (
            weight.mean() < _MIN_MEAN_WEIGHT
            and _correlate_detail(self.reference, aligned) < _MIN_CORRELATION
        ):
            return False
        self.weight += weight
        blend_weight = resize(weight / self.weight, frame.shape)
        for strip in strips(frame.shape):
            mean_strip = self.mean[strip.core]
            mean_strip += scale(aligned[strip.core] - mean_strip, blend_weight[strip.core])
        return True


def _correlate_detail(reference: Floats, aligned: Floats) -> float:
    """Return the correlation of high-pass filtered thumbnails, which contain little noise."""
    thumbnails = (
        channel_mean(shrink(image, _THUMBNAIL_SIZE, _THUMBNAIL_SIZE))
        for image in (reference, aligned)
    )
    first, second = (grey - cv2.blur(grey, (7, 7)) for grey in thumbnails)
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-12))


@hookimpl
def lle_method() -> Method:
    return Method(merge, api=1)
