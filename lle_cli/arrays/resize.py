"""Resampling for the network runtime, the trainer and plugins.

OpenCV is imported lazily, because the curve methods sample an image without it.
"""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lle_cli.arrays.samples import Floats, Samples
from lle_cli.tiles import Window


class Indexable(Protocol):
    """An array or a `Frame`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, index: Any, /) -> Any: ...


def shrink(image: Floats, rows: int, columns: int) -> Floats:
    """Return `image` resized to `rows` and `columns` by area averaging."""
    import cv2

    return np.asarray(cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA), np.float32)


def enlarge_window(
    maps: Floats, window: Window, shape: tuple[int, ...], *, corners: bool = False
) -> Floats:
    """Return `window` of the bilinear enlargement of `maps` to the rows and columns of `shape`.

    `corners` aligns the centres of the corner pixels, instead of the image edges.
    """
    import cv2

    def compute_offset_and_step(axis: int) -> tuple[float, float]:
        """Return the source coordinate of the first pixel on `axis`, and the step per pixel."""
        pixel, length, cell_count = window[axis].start, shape[axis], maps.shape[axis]
        if corners:
            step = (cell_count - 1) / max(length - 1, 1)
            return pixel * step, step
        return (pixel + 0.5) * cell_count / length - 0.5, cell_count / length

    (top, row_step), (left, column_step) = compute_offset_and_step(0), compute_offset_and_step(1)
    matrix = np.array([[column_step, 0, left], [0, row_step, top]])
    size = [span.stop - span.start for span in window[::-1]]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP

    def warp_planes(planes: Any) -> Any:
        return cv2.warpAffine(planes, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)

    # With any other number of channels, OpenCV rounds positions to a 32nd of a cell.
    is_exact = maps.shape[2:] in ((), (3,), (4,))
    result = warp_planes(maps) if is_exact else cv2.merge([*map(warp_planes, cv2.split(maps))])
    return np.asarray(result, np.float32).reshape(*size[::-1], *maps.shape[2:])


def blur(image: Floats, sigma: float) -> Floats:
    import cv2

    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma), np.float32)


def sample_patches(image: Indexable, size: int, patch: int) -> Samples:
    """Return evenly spaced patches of `image`, as one image of at most `size` rows and columns.

    Unlike a thumbnail, it keeps the noise and texture statistics of `image`.
    """

    def list_patch_indices(length: int) -> NDArray[np.intp]:
        if length <= size:
            return np.arange(length)
        count = size // patch
        starts = (np.arange(count) + 0.5) * length / count - patch / 2
        return np.ravel(starts.astype(int)[:, None] + np.arange(patch))

    patches: Samples = image[np.ix_(*map(list_patch_indices, image.shape[:2]))]
    return patches
