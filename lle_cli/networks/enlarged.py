"""Low-resolution maps that a network reads at full size, one tile at a time."""

from dataclasses import dataclass

from lle_cli.arrays.resize import enlarge_window
from lle_cli.arrays.samples import Floats
from lle_cli.tiles import Window, assemble, tiles


@dataclass(frozen=True)
class Enlarged:
    """Low-resolution maps that represent their bilinear enlargement, computed per tile."""

    maps: Floats
    corners: bool = False
    """Whether to align the centres of the corner pixels, instead of the image edges."""
    stride: int = 1
    """The image pixels per row and column of the enlargement, as in the part's `Input`."""

    def cut(self, window: Window, shape: tuple[int, ...]) -> Floats:
        """Return `window` of the enlargement to the rows and columns of `shape`."""
        if (stride := self.stride) > 1:
            rows, columns = (
                slice(span.start // stride, -(-span.stop // stride)) for span in window
            )
            window, shape = (rows, columns), tuple(-(-length // stride) for length in shape[:2])
        return enlarge_window(self.maps, window, shape, corners=self.corners)

    def to_array(self, shape: tuple[int, ...]) -> Floats:
        return assemble(lambda tile: self.cut(tile.core, shape), tiles(shape, (256, 256)))
