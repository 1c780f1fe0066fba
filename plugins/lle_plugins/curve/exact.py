"""The `lle curve exact` method."""

from typing import Annotated

import cv2
import numpy as np
from numpy.typing import NDArray

from lle_cli.api import Floats, Image, Method, Option, accepts_arrays, hookimpl
from lle_cli.arrays.samples import Samples, to_depth
from lle_cli.tiles import map_tiles
from lle_plugins.blocks.channels import Channel, apply_to_channel

_DISTANCES = np.add.outer(*[np.arange(-2, 3) ** 2] * 2)
_RINGS = [(squared == _DISTANCES).astype(np.float32) for squared in np.unique(_DISTANCES)]
"""The kernels that, added in turn, form neighbourhoods of 1, 5, 9, 13, 21 and 25 pixels."""


@accepts_arrays
def exact(
    image: Image,
    *,
    mean: Annotated[float, Option("-m", at_least=0.01, at_most=0.99)] = 0.5,
    levels: Annotated[int | None, Option(at_least=2, at_most=65536)] = None,
    channel: Channel = "value",
) -> Image:
    """Match a target histogram exactly, by sorting all pixels into a strict order.

    Parameters
    ----------
    image
        Image to enhance.
    mean
        Mean of the target histogram, which is uniform at 0.5 and otherwise a power law.
    levels
        Number of output levels. Defaults to 256 if the input has only 8-bit levels, else 65536.
    channel
        Channel to sort. value and luma preserve hue; rgb processes each channel separately.

    Notes
    -----
    Ties are broken by the means of five nested neighbourhoods, and then by position. The
    neighbourhoods are specific to this implementation, and were not checked against the paper. A
    large constant area becomes a gradient. A constant plane is unchanged.

    References
    ----------
    Coltuc, Bolon and Chassery, "Exact Histogram Specification", TIP 2006.
    """

    def specify_histogram(plane: Floats) -> Floats:
        samples = to_depth(plane, "16")
        if not np.ptp(samples):
            return plane
        if not (samples % 257).any():
            samples = to_depth(plane, "8")
        level_count = levels or int(np.iinfo(samples.dtype).max) + 1
        cumulative_counts = np.rint(
            plane.size * np.linspace(0, 1, level_count + 1) ** (mean / (1 - mean))
        )
        order = _argsort_pixels(samples)
        result = np.empty(plane.size, np.float32)
        result[order] = np.linspace(0, 1, level_count, dtype=np.float32).repeat(
            np.diff(cumulative_counts).astype(int)
        )
        return result.reshape(plane.shape)

    return apply_to_channel(specify_histogram, image, channel)


def _argsort_pixels(samples: Samples) -> NDArray[np.intp]:
    """Return the flat indices that sort `samples` by level, then by neighbourhood sums."""
    bits = 8 * samples.itemsize

    def compute_sort_key(rings: list[Floats]) -> NDArray[np.uint64]:
        def pack_ring_sums(tile: Samples) -> NDArray[np.uint64]:
            packed = np.zeros(tile.shape, np.uint64)
            for ring in rings:
                sums = cv2.filter2D(tile, cv2.CV_32F, ring, borderType=cv2.BORDER_REFLECT)
                packed <<= bits + int(np.log2(ring.sum()))
                packed |= sums.astype(np.uint64)
            return packed

        return map_tiles(pack_ring_sums, samples, halo=2).ravel()

    # Each key costs a sort. All six sums of 8-bit samples fit in one key. lexsort's last key is the
    # primary one.
    groups = [_RINGS] if bits == 8 else [_RINGS[3:], _RINGS[:3]]
    return np.lexsort([compute_sort_key(rings) for rings in groups])


@hookimpl
def lle_method() -> Method:
    return Method(exact, api=1)
