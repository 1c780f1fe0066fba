"""Undeveloped sensor data of a raw file."""

from itertools import product
from typing import NamedTuple, Self

import numpy as np

from lle_cli.arrays.samples import Floats, Samples

Pattern = tuple[tuple[int, ...], ...]
"""The repeating cell of a colour filter array: 0 is red, 1 green and 2 blue."""

BAYER: Pattern = ((0, 1), (1, 2))
X_TRANS: Pattern = (
    (0, 2, 1, 2, 0, 1),
    (1, 1, 0, 1, 1, 2),
    (1, 1, 2, 1, 1, 0),
    (2, 0, 1, 0, 2, 1),
    (1, 1, 2, 1, 1, 0),
    (1, 1, 0, 1, 1, 2),
)
PERIOD = 6
"""The least common multiple of the Bayer and X-Trans cell sizes, in pixels."""

_XYZ_FROM_SRGB = ((0.4124, 0.3576, 0.1805), (0.2126, 0.7152, 0.0722), (0.0193, 0.1192, 0.9505))


class Mosaic(NamedTuple):
    counts: Samples
    """The oriented (H, W) raw sensor values."""
    colours: Samples
    """The filter colours of the first `PERIOD` rows and columns."""
    black: Floats
    """The black level of the first `PERIOD` rows and columns."""
    span: float
    """The white level minus the black level."""
    balance: Floats
    """The white balance gains for red, green and blue. The smallest is 1."""
    matrix: Floats
    """The 3 × 3 matrix from white-balanced camera RGB to linear sRGB."""

    @classmethod
    def from_linear_image(cls, linear_image: Floats, pattern: Pattern) -> Self:
        """Return `linear_image` as sampled by a noiseless sensor with sRGB primaries."""
        filters = tile_cell(np.array(pattern), linear_image.shape)
        counts = np.take_along_axis(linear_image, filters[..., None], 2)[..., 0]
        colours, unit_gains = tile_cell(np.array(pattern), (PERIOD, PERIOD)), np.ones(3, np.float32)
        return cls(
            counts, colours, np.zeros(colours.shape, np.float32), 1, unit_gains, np.diag(unit_gains)
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the developed image."""
        return (*self.counts.shape, 3)

    def levels(self) -> Floats:
        """Return `counts` normalised to 0 at black and 1 at white. Noise can be negative."""
        levels: Floats = np.subtract(
            self.counts, tile_cell(self.black, self.shape), dtype=np.float32
        )
        levels /= np.float32(self.span)
        return levels

    def scale_exposure(self, ratio: float) -> Self:
        return self._replace(span=self.span / ratio)

    def crop_window(self, rows: slice, columns: slice) -> Self:
        shift = -rows.start, -columns.start
        colours, black = (np.roll(cell, shift, (0, 1)) for cell in (self.colours, self.black))
        return self._replace(counts=self.counts[rows, columns], colours=colours, black=black)

    def find_pattern(self, pattern: Pattern) -> tuple[int, int] | None:
        """Return the first row and column at which `pattern` starts, or None if it is absent."""
        expected = tile_cell(np.array(pattern), (PERIOD, PERIOD))
        for row, column in product(range(len(pattern)), repeat=2):
            if np.array_equal(np.roll(self.colours, (-row, -column), (0, 1)), expected):
                return row, column
        return None


def tile_cell(cell: Samples, shape: tuple[int, ...]) -> Samples:
    """Return `cell` tiled to the height and width in `shape`."""
    repeat_counts = [-(-length // step) for length, step in zip(shape, cell.shape, strict=False)]
    return np.tile(cell, repeat_counts)[: shape[0], : shape[1]]


def compute_srgb_matrix(camera_from_xyz: Floats) -> Floats:
    """Return the `Mosaic.matrix` for `camera_from_xyz`, a DNG ColorMatrix."""
    camera_from_srgb = camera_from_xyz @ np.array(_XYZ_FROM_SRGB)
    balanced = camera_from_srgb / camera_from_srgb.sum(1, keepdims=True)
    return np.asarray(np.linalg.pinv(balanced), np.float32)
