"""Align one frame of a burst or a clip to another, in position and in exposure."""

import math
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np

from lle_cli.api import Floats
from lle_cli.arrays.resize import blur, shrink
from lle_cli.tiles import Tile, in_threads, strips

MAX_SIDE = 32766
"""The largest width or height that `cv2.remap` accepts."""
_ABSENT: Any = None
"""For optional arrays that OpenCV's stubs call required."""
_MIN_PREVIEW_SIZE = 24
"""A preview with a shorter side is too small for DIS patches, and gets zero flow."""
_MIN_ERROR_RATIO = 1.15
"""Fitting the flow to noise alone lowers the squared error by up to this factor."""
_SAMPLE_COUNT = 400
"""The number of flow samples that a homography is fitted to."""
_THUMBNAIL_SIZE = 48
"""The side of the thumbnails whose exposures are compared."""


def make_preview(image: Floats, max_size: int) -> Floats:
    """Return the reduced copy on which motion is estimated, with no side above `max_size`."""
    factor = math.ceil(max(image.shape[:2]) / max_size)
    return downscale(image, *(math.ceil(length / factor) for length in image.shape[:2]))


def downscale(image: Floats, rows: int, columns: int) -> Floats:
    """Return the result of `shrink`, several times faster for even integer factors."""
    # At exactly half size, bilinear interpolation is the 2×2 mean, and OpenCV vectorises it.
    while not (image.shape[0] % (2 * rows) or image.shape[1] % (2 * columns)):
        image = resize(image, (image.shape[0] // 2, image.shape[1] // 2))
    return image if image.shape[:2] == (rows, columns) else shrink(image, rows, columns)


def average_channels(image: Floats) -> Floats:
    """Return the result of `channel_mean`, several times faster."""
    if image.ndim == 2:
        return image
    return np.asarray(cv2.transform(image, np.full((1, 3), 1 / 3, np.float32)), np.float32)


def resize(field: Floats, shape: tuple[int, ...]) -> Floats:
    """Return `field` interpolated bilinearly to the rows and columns of `shape`."""
    return np.asarray(cv2.resize(field, (shape[1], shape[0])), np.float32)


@dataclass(frozen=True)
class Alignment:
    """Where each pixel of a reference lies in another frame, and how their exposures differ."""

    flow: Floats
    """For each pixel of the preview, the x and y offset, in preview pixels."""
    exposure_matrix: Floats
    """An affine map from the other frame's channels to those of the reference."""
    kernel: int = cv2.INTER_CUBIC
    """The interpolation of `apply`."""

    @classmethod
    def estimate(cls, reference: Floats, other: Floats, *, rounds: int = 1) -> Self:
        """Align two previews. Use `rounds=2` for a large camera rotation or translation."""
        flow = np.zeros((*reference.shape[:2], 2), np.float32)
        if min(reference.shape[:2]) >= _MIN_PREVIEW_SIZE:
            flow = _estimate_flow(_make_guide(reference), _make_guide(other), rounds)
        return cls(flow, _match_exposure(reference, _warp_image(other, flow)))

    def apply(self, image: Floats) -> Floats:
        """Return the full-size `image` warped to the reference and matched to its exposure."""
        warped = _warp_image(image, resize(self._scale_flow(image.shape), image.shape), self.kernel)

        def match_strip(strip: Tile) -> None:
            # An in-place `cv2.transform` is several times slower than this copy.
            warped[strip.core] = cv2.transform(warped[strip.core], self.exposure_matrix)

        in_threads(match_strip, strips(image.shape))
        return warped

    def warp_map(self, field: Floats) -> Floats:
        """Return `field`, a map of the other frame at any size, warped to the reference."""
        return resize(_warp_image(resize(field, self.flow.shape), self.flow), field.shape)

    def compute_distance(self, shape: tuple[int, ...]) -> Floats:
        """Return each preview pixel's displacement, in pixels of a frame of `shape`."""
        return np.asarray(cv2.magnitude(*cv2.split(self._scale_flow(shape))), np.float32)

    def compute_coverage(self) -> Floats:
        """Return 1 for each preview pixel that lies inside the other frame, and else 0."""
        ones = np.ones(self.flow.shape[:2], np.float32)
        return _warp_image(ones, self.flow, border=cv2.BORDER_CONSTANT)

    def _scale_flow(self, shape: tuple[int, ...]) -> Floats:
        y_scale, x_scale = np.divide(shape[:2], self.flow.shape[:2])
        return np.asarray(cv2.transform(self.flow, np.diag([x_scale, y_scale])), np.float32)


def _make_guide(image: Floats) -> Floats:
    """Return a grey image, tone-mapped to 0..255 independently of its exposure."""
    grey = blur(average_channels(image).clip(0, 1), 0.7)
    return np.asarray(255 * grey / (grey + grey.mean() + 1e-4), np.float32)


def _estimate_flow(reference: Floats, other: Floats, rounds: int) -> Floats:
    """Return global motion, or dense flow where its error is lower by a margin.

    Dense flow fits noise in flat areas. A homography has too few parameters to do so.
    """
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    dis.setFinestScale(0)
    dis.setVariationalRefinementIterations(3)
    camera, warped = np.zeros((*reference.shape, 2), np.float32), other
    for _ in range(rounds):
        residual = dis.calc(cv2.convertScaleAbs(reference), cv2.convertScaleAbs(warped), _ABSENT)
        dense = camera + residual
        camera = _fit_homography(dense)
        warped = _warp_image(other, camera)
    camera_error, dense_error = (
        _compute_local_error(reference, image) for image in (warped, _warp_image(other, dense))
    )
    dense_weight = np.clip(4 * (camera_error / dense_error - _MIN_ERROR_RATIO), 0, 1)
    return np.asarray(
        camera + cv2.multiply(dense - camera, cv2.merge([dense_weight, dense_weight])), np.float32
    )


def _compute_local_error(reference: Floats, warped: Floats) -> Floats:
    return np.asarray(cv2.blur(np.square(reference - warped), (7, 7)) + 1e-2, np.float32)


def _fit_homography(flow: Floats) -> Floats:
    """Return the flow of a homography fitted to `flow` with RANSAC."""
    rows, columns = flow.shape[:2]
    grid = np.empty_like(flow)
    grid[..., 0], grid[..., 1] = np.arange(columns), np.arange(rows)[:, None]
    step = max(math.isqrt(rows * columns // _SAMPLE_COUNT), 1)
    points, offsets = (a[step // 2 :: step, step // 2 :: step].reshape(-1, 2) for a in (grid, flow))
    homography, _ = cv2.findHomography(points, points + offsets, cv2.RANSAC, 0.5, maxIters=200)
    if homography is None:
        return np.zeros_like(flow)
    return np.asarray(cv2.perspectiveTransform(grid, homography) - grid, np.float32)


def _match_exposure(reference: Floats, warped: Floats) -> Floats:
    """Return a gain and an offset per channel, which model an exposure change in sRGB.

    They match means and standard deviations. Reweighting discounts moving and clipped pixels.
    """
    target, source = (
        shrink(image, _THUMBNAIL_SIZE, _THUMBNAIL_SIZE)
        .reshape(_THUMBNAIL_SIZE**2, -1)
        .astype(np.float64)
        for image in (reference, warped)
    )
    gain = np.median((abs(target) + 1e-3) / (abs(source) + 1e-3), 0)
    offset = np.zeros_like(gain)
    for _ in range(4):
        error = np.square(gain * source + offset - target).sum(1)
        weights = 1 / np.square(1 + error / (4 * np.median(error) + 1e-10))
        weights /= weights.sum()
        target_variance, source_variance = (
            weights @ np.square(x - weights @ x) for x in (target, source)
        )
        # The 1e-5 terms keep the current gain in a flat scene, whose variance is only noise.
        gain = np.sqrt((target_variance + 1e-5 * gain**2) / (source_variance + 1e-5)).clip(0.5, 2)
        offset = weights @ (target - gain * source)
    return np.column_stack([np.diag(gain), offset]).astype(np.float32)


def _warp_image(
    image: Floats, flow: Floats, kernel: int = cv2.INTER_LINEAR, border: int = cv2.BORDER_REPLICATE
) -> Floats:
    warped = cv2.remap(image, flow, _ABSENT, kernel | cv2.WARP_RELATIVE_MAP, borderMode=border)
    return np.asarray(warped, np.float32)
