"""The eight EXIF orientations, as transforms of arrays and coordinates."""

from typing import NamedTuple

import numpy as np

from lle_cli.arrays.samples import Samples


class Transform(NamedTuple):
    """An optional transposition, followed by optional flips."""

    transposes: bool = False
    flips_x: bool = False
    flips_y: bool = False


_TRANSFORMS = {
    1: Transform(),
    2: Transform(flips_x=True),
    3: Transform(flips_x=True, flips_y=True),
    4: Transform(flips_y=True),
    5: Transform(transposes=True),
    6: Transform(transposes=True, flips_x=True),
    7: Transform(transposes=True, flips_x=True, flips_y=True),
    8: Transform(transposes=True, flips_y=True),
}
_ORIENTATIONS = {transform: orientation for orientation, transform in _TRANSFORMS.items()}


def get_transform(orientation: int) -> Transform:
    """Return the transform that `orientation` requests. Values outside 1..8 request none."""
    return _TRANSFORMS.get(orientation, Transform())


def compose_orientations(first: int, second: int) -> int:
    """Return the orientation that equals applying `first` and then `second`."""
    (transposes, flips_x, flips_y), outer = get_transform(first), get_transform(second)
    if outer.transposes:
        transposes, flips_x, flips_y = not transposes, flips_y, flips_x
    return _ORIENTATIONS[Transform(transposes, flips_x ^ outer.flips_x, flips_y ^ outer.flips_y)]


def compute_remaining_orientation(applied: int, total: int) -> int:
    """Return the orientation that gives `total` when it follows `applied`."""
    return compose_orientations({6: 8, 8: 6}.get(applied, applied), total)


def orient_array(pixels: Samples, orientation: int) -> Samples:
    """Return the (H, W) or (H, W, C) `pixels` with `orientation` applied."""
    if orientation not in range(2, 9):
        return pixels
    from lle_cli.codecs import vips

    oriented = vips.apply_orientation(np.ascontiguousarray(np.atleast_3d(pixels)), orientation)
    return oriented if pixels.ndim == 3 else oriented[..., 0]
