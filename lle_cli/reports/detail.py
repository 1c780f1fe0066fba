"""Select the window of an image that is shown at 100% zoom."""

import re
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from lle_cli.arrays.samples import Floats
from lle_cli.errors import UsageError
from lle_cli.tiles import Window

_DEFAULT_CROP_SIZE = 400


@dataclass(frozen=True)
class Crop:
    """The parsed value of --crop."""

    point: tuple[int, int] | None
    """The row and column, or None for the centre of the image."""
    size: tuple[int, int] | None = None
    """The height and width, from `point`. If None, the crop is a square centred on `point`."""

    @classmethod
    def from_text(cls, text: str) -> Self:
        if text in ("center", "centre"):
            return cls(None)
        text = re.sub(r"^(\d+)x(\d+)\+(\d+)\+(\d+)$", r"\3,\4,\1,\2", text.replace(" ", ""))
        if not re.fullmatch(r"\d+,\d+(,[1-9]\d*,[1-9]\d*)?", text):
            raise UsageError(
                f"--crop must be X,Y,WIDTH,HEIGHT or WIDTHxHEIGHT+X+Y or X,Y, not {text!r}"
            )
        x, y, *size = map(int, text.split(","))
        return cls((y, x), (size[1], size[0]) if size else None)

    def check_bounds(self, shape: tuple[int, ...]) -> None:
        if self.point and (self.point[0] >= shape[0] or self.point[1] >= shape[1]):
            raise UsageError(f"--crop is outside the image, whose size is {shape[1]}×{shape[0]}")

    def get_window(self, shape: tuple[int, ...]) -> Window:
        y, x = self.point or (shape[0] // 2, shape[1] // 2)
        if self.size:
            return _clamp_window(shape, (y, x), self.size)
        return _clamp_window(
            shape,
            (y - _DEFAULT_CROP_SIZE // 2, x - _DEFAULT_CROP_SIZE // 2),
            (_DEFAULT_CROP_SIZE, _DEFAULT_CROP_SIZE),
        )


def find_detail_window(
    before: Floats, after: Floats, shape: tuple[int, ...], size: tuple[int, int]
) -> Window:
    """Return the window of `size`, in an image of `shape`, that gained the most detail.

    `before` and `after` are downscaled greyscale copies of the input and the result.
    """
    blurred = cv2.GaussianBlur(after, (0, 0), 1)  # Suppress noise, which would count as detail.
    detail = np.sqrt(abs(blurred - cv2.GaussianBlur(after, (0, 0), 3)))
    saliency = detail * (abs(after - before) + 0.02)
    rows, columns = (max(size[axis] * after.shape[axis] // shape[axis], 1) for axis in (0, 1))
    # Zero padding favours the interior, where the subject usually is.
    window_saliency = cv2.GaussianBlur(
        saliency, (0, 0), max(rows, columns, 8) / 2, borderType=cv2.BORDER_CONSTANT
    )
    peak_index = np.unravel_index(window_saliency.argmax(), window_saliency.shape)
    y, x = (int((peak_index[i] + 0.5) * shape[i] / after.shape[i] - size[i] / 2) for i in (0, 1))
    return _clamp_window(shape, (y, x), size)


def _clamp_window(
    shape: tuple[int, ...], top_left: tuple[int, int], size: tuple[int, int]
) -> Window:
    """Return the window of `size` at `top_left`, shifted and clipped to fit within `shape`."""
    top, left = (max(min(top_left[axis], shape[axis] - size[axis]), 0) for axis in (0, 1))
    return slice(top, min(top + size[0], shape[0])), slice(left, min(left + size[1], shape[1]))
