"""Convert between stored samples and the float32 arrays that methods take."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from lle_cli.errors import DataError
from lle_cli.tiles import map_tiles

Depth = Literal["8", "16", "float"]
Floats = NDArray[np.float32]
Samples = NDArray[Any]
"""uint8, uint16 or float32; white is 255, 65535 or 1."""

DTYPES: dict[Depth, type[np.number[Any]]] = {"8": np.uint8, "16": np.uint16, "float": np.float32}


def depth_of(samples: Samples) -> Depth:
    return next(depth for depth, dtype in DTYPES.items() if samples.dtype == dtype)


def to_float(samples: Samples) -> Floats:
    """Return `samples` as float32 with white at 1. Float32 input is not copied."""
    if samples.dtype == np.float32:
        return samples
    white = np.float32(np.iinfo(samples.dtype).max)
    return map_tiles(lambda strip: np.divide(strip, white, dtype=np.float32), samples)


def read_only(samples: Samples) -> Floats:
    """Return `samples` as a read-only float32 view, since several steps may read one array."""
    view = to_float(samples).view()
    view.flags.writeable = False
    return view


def to_depth(samples: Samples, depth: Depth) -> Samples:
    """Return `samples` at `depth`. Integers are rounded and clipped."""
    if depth_of(samples) == depth:
        return samples
    if depth == "float":
        return to_float(samples)
    white = np.float32(2 ** int(depth) - 1)

    def quantise_strip(strip: Samples) -> Samples:
        scaled = np.clip(to_float(strip), 0, 1)
        scaled *= white
        scaled += np.float32(0.5)
        return scaled.astype(DTYPES[depth])

    return map_tiles(quantise_strip, samples)


def same_samples(first: Samples, second: Samples) -> bool:
    """Return whether the arrays have equal dtype, shape and values. A few rows are tested first."""
    if first.dtype != second.dtype:
        return False
    return first is second or (
        np.array_equal(first[::64], second[::64]) and np.array_equal(first, second)
    )


def check_scale(floats: Floats, *, allow_negative: bool = False) -> None:
    """Raise `DataError` if `floats` are not finite, or are on a scale such as 0..255 or -1..1.

    HDR highlights pass: unlike integer levels, they are fractional, and few or moderate.
    `allow_negative` accepts a negative mean, which a map can have.
    """
    minimum, maximum = float(floats.min()), float(floats.max())
    if not np.isfinite([minimum, maximum]).all():
        raise DataError("has samples that are not finite (NaN or infinite)")
    has_wrong_white = maximum > 4 and (
        np.array_equal(floats, np.rint(floats))
        or (maximum > 8 and 2 * np.count_nonzero(floats >= 1) > np.count_nonzero(floats > 0))
    )
    has_wrong_black = not allow_negative and minimum < 0 and floats.mean(dtype=np.float64) < -0.25
    if has_wrong_white or has_wrong_black:
        raise DataError(
            f"has float samples from {minimum:.4g} to {maximum:.4g}; expected black at 0 and "
            "white at 1, so divide integer levels by 255 or 65535"
        )
