"""Prevent the colour of fully transparent (hidden) pixels from affecting a method."""

from collections.abc import Sequence
from typing import TypeGuard

import numpy as np
from numpy.typing import NDArray

from lle_cli.arrays.samples import Samples, depth_of, to_depth
from lle_cli.tiles import Window

Mask = NDArray[np.bool_]

_SEAM_WIDTH = 8
"""The distance from visible pixels within which the fill is not histogram-matched."""
_ROUND_COUNT = 8
"""Each pointer-jumping round doubles the reflections followed to reach a visible pixel."""
_HISTOGRAM_SAMPLE_COUNT = 1 << 18
"""The number of pixels sampled to estimate a histogram."""


def has_hidden(alpha: Samples | None) -> TypeGuard[Samples]:
    return alpha is not None and bool(alpha.min() <= 0)


def visible_box(alpha: Samples | None) -> Window | None:
    """Return the bounding box of the visible pixels, or None if no pixel is hidden.

    If all pixels are hidden, the box is the full image.
    """
    if not has_hidden(alpha):
        return None
    lines = (alpha.max(axis) > 0 for axis in (1, 0))
    rows, columns = (slice(int(v.argmax()), len(v) - int(v[::-1].argmax())) for v in lines)
    return rows, columns


def extend_box(maps: Samples, box: Window, shape: Sequence[int]) -> Samples:
    """Return `maps` of `box`, mirror-padded to `shape`. Maps of another size are unchanged."""
    if maps.shape[:2] != tuple(span.stop - span.start for span in box):
        return maps
    margins = [(span.start, length - span.stop) for span, length in zip(box, shape, strict=False)]
    return np.pad(maps, margins + [(0, 0)] * (maps.ndim - 2), "symmetric")


def restore_hidden(result: Samples, box: Window, original: Samples, alpha: Samples) -> Samples:
    """Return `original` with its visible pixels replaced by `result`, which covers `box`."""
    restored = np.array(to_depth(original, depth_of(result)))
    visible = alpha[box] > 0
    np.copyto(restored[box], result, where=visible if result.ndim == 2 else visible[..., None])
    return restored


def fill_hidden(samples: Samples, alpha: Samples | None) -> Samples:
    """Return `samples` with its hidden pixels computed from the visible ones only.

    The fill mirrors the visible region, as filters do at an image border. Beyond `_SEAM_WIDTH`, it
    is matched to the visible region's histograms, from which methods estimate exposure and colour.
    """
    if not has_hidden(alpha):
        return samples
    hidden = alpha <= 0
    if hidden.all():
        return np.zeros_like(samples)
    sources, is_beyond_seam = _find_mirror_sources(hidden)
    filled = samples.reshape(hidden.size, -1).take(sources, 0)
    if is_beyond_seam.any():
        for plane in filled.T:
            plane[is_beyond_seam] = _match_histogram(plane[is_beyond_seam], plane[~hidden.ravel()])
    return filled.reshape(samples.shape)


def _find_mirror_sources(hidden: Mask) -> tuple[NDArray[np.int32], Mask]:
    """Return each pixel's flat source index, and the mask of pixels beyond `_SEAM_WIDTH`."""
    import cv2

    distance, labels = cv2.distanceTransformWithLabels(
        hidden.view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    (rows, columns), is_hidden = hidden.shape, hidden.ravel()
    sources = np.arange(hidden.size, dtype=np.int32)
    indices = sources[is_hidden]
    nearest = sources[~is_hidden][labels.ravel()[is_hidden].astype(np.int32) - 1]
    row = (2 * (nearest // columns) - indices // columns).clip(0, rows - 1)
    column = (2 * (nearest % columns) - indices % columns).clip(0, columns - 1)
    sources[indices] = row * columns + column
    for _ in range(_ROUND_COUNT):
        is_unresolved = is_hidden[sources[indices]]
        indices, nearest = indices[is_unresolved], nearest[is_unresolved]
        sources[indices] = sources[sources[indices]]
    sources[indices] = nearest
    return sources, distance.ravel() > _SEAM_WIDTH


def _match_histogram(values: Samples, target_values: Samples) -> Samples:
    """Return `values` mapped monotonically to the quantiles of `target_values`."""
    rng = np.random.default_rng(0)
    source_sample, target_sample = (
        np.sort(rng.choice(v, _HISTOGRAM_SAMPLE_COUNT)) for v in (values, target_values)
    )
    levels, starts, counts = np.unique(source_sample, return_index=True, return_counts=True)
    matched: Samples = np.interp(values, levels, target_sample[starts + counts // 2])
    return matched if values.dtype.kind == "f" else matched.round()
