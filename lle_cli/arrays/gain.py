"""The `Gain` rendering: a tone that is computed at half resolution and applied at full.

`networks.whole.apply_gain` is the torch equivalent, for CUDA and for export.
"""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from lle_cli.arrays.frame import Frame
from lle_cli.arrays.rendering import Local, Place, State
from lle_cli.arrays.samples import Depth, Floats, Samples, to_depth
from lle_cli.colour import LUMA
from lle_cli.tiles import Tile, Window, even_tiles

_TILE_SIZE = 512


@dataclass(frozen=True)
class Gain[S: State](Local[S]):
    """`render(pixels, state, place)` gets a tile at half resolution.

    It returns its result with the gain that it used as one more channel. The host enlarges the
    result, and restores the finest detail with that gain. `halo` counts full-size pixels.
    """

    _: KW_ONLY
    prefilter: Local[S] | None = None
    """Runs first, at full resolution and in its own tiles, with this rendering's `state`."""

    def render_half(
        self, pixels: Floats, window: Window, shape: tuple[int, ...]
    ) -> tuple[Floats, Floats]:
        """Return the result and the gain for half-size `pixels`, from `window` of `shape`."""
        import cv2

        rows, columns = (slice(span.start // 2, (span.stop + 1) // 2) for span in window)
        half_shape = (shape[0] + 1) // 2, (shape[1] + 1) // 2, *shape[2:]
        maps = self.render(pixels, self.state, Place((rows, columns), half_shape))
        result = cv2.cvtColor(maps, cv2.COLOR_RGBA2RGB) if pixels.ndim == 3 else maps[..., 0]
        return np.asarray(result, np.float32), maps[..., -1]

    def get_tiles(self, shape: tuple[int, ...]) -> list[Tile]:
        halo = self.halo + 2  # Enlarging reads one further half-size pixel.
        if prefilter := self.prefilter:
            multiple = math.lcm(prefilter.multiple, 2)
            return even_tiles(
                shape, prefilter.tile or _TILE_SIZE, max(prefilter.halo, halo), multiple
            )
        return even_tiles(shape, self.tile or _TILE_SIZE, halo, math.lcm(self.multiple, 2))

    def _render_tile(self, frame: Frame, tile: Tile, depth: Depth) -> Samples:
        original = frame[tile.padded]
        in_range = frame.is_integer or (original.min() >= 0 and original.max() <= 1)
        pixels = clipped = original if in_range else original.clip(0, 1)
        if self.prefilter:
            pixels = self.prefilter.render(pixels, self.state, Place(tile.padded, frame.shape))
        half = halve_image(pixels)
        result, gain = self.render_half(half, tile.padded, frame.shape)
        if in_range:
            return restore_detail(pixels, half, result, gain, depth)
        excess = original - clipped  # Float values outside 0..1 pass through.
        return to_depth(restore_detail(pixels, half, result, gain, "float") + excess, depth)


def halve_image(pixels: Floats) -> Floats:
    """Return the means of 2×2 pixels. An odd last row or column is repeated."""
    import cv2

    rows, columns = pixels.shape[:2]
    even = (
        cv2.copyMakeBorder(pixels, 0, rows % 2, 0, columns % 2, cv2.BORDER_REPLICATE)
        if rows % 2 or columns % 2
        else pixels
    )
    return np.asarray(
        cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.float32
    )


def restore_detail(
    pixels: Floats, half: Floats, result: Floats, gain: Floats, depth: Depth
) -> Samples:
    """Return `pixels` times the enlarged `gain`, plus the enlarged residual of `result` over it.

    The reciprocal square of the gain is what is interpolated. The gain itself would leave a bright
    fringe along the light side of an edge.
    """
    import cv2

    def double_size(maps: Any) -> Any:
        return cv2.resize(maps, None, fx=2, fy=2)[: len(pixels), : pixels.shape[1]]

    toe = np.reciprocal(np.square(gain))
    residual = double_size(result - _amplify_pixels(half, toe))
    amplified = _amplify_pixels(pixels, double_size(toe))
    if depth == "float":
        return np.asarray(np.clip(amplified + residual, 0, 1), np.float32)
    white, code = 2 ** int(depth) - 1, cv2.CV_8U if depth == "8" else cv2.CV_16U
    return np.asarray(cv2.addWeighted(amplified, white, residual, white, 0, dtype=code))


def _amplify_pixels(pixels: Floats, toe: Floats) -> Any:
    """Multiply by `toe ** -0.5`, with a shoulder on luma that keeps white at white."""
    import cv2

    luma = cv2.transform(pixels, np.array([LUMA])) if pixels.ndim == 3 else pixels
    divisor = np.maximum(1 - toe, 0)
    divisor *= luma
    divisor *= luma
    divisor += toe
    ratio = np.reciprocal(np.sqrt(divisor, out=divisor), out=divisor)
    return pixels * (cv2.cvtColor(ratio, cv2.COLOR_GRAY2RGB) if pixels.ndim == 3 else ratio)
