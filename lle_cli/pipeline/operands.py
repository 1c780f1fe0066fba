"""The values that pass between the steps of a chain."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from lle_cli.api import Frame, Gain, Kind, State
from lle_cli.arrays.alpha import fill_hidden, has_hidden
from lle_cli.arrays.samples import Floats
from lle_cli.codecs import Picture
from lle_cli.errors import DataError
from lle_cli.tiles import Window

if TYPE_CHECKING:  # It imports OpenCV.
    from lle_cli.pipeline.shots import FrameTransition


class Operand(NamedTuple):
    """An image or a map between two steps."""

    frame: Frame
    image: Picture
    """Supplies alpha and metadata. Its samples equal `frame` only once it is materialised."""

    @classmethod
    def from_image(cls, image: Picture) -> Operand:
        return cls(Frame.of(image.samples), image)

    def extract_visible(self, box: Window | None) -> Frame:
        """Return the frame cropped to `box`, with transparent pixels filled in."""
        samples, alpha = self.image.samples, self.image.alpha
        if not has_hidden(alpha):
            return self.frame.crop(box) if box else self.frame
        # An operand with transparent pixels is always materialised, so `samples` are current.
        return Frame.of(
            fill_hidden(samples[box], alpha[box]) if box else fill_hidden(samples, alpha)
        )


@dataclass
class ChainState:
    """The intermediate results of a chain for one source image."""

    source: Picture
    latest: dict[Kind | None, Operand]
    """The most recent image and the most recent map."""
    states: list[State | None] = field(default_factory=list)
    by_products: dict[str, Floats] = field(default_factory=dict)
    transition: FrameTransition | None = None
    deferred_gain: Gain[Any] | None = None

    @classmethod
    def from_source(cls, source: Picture, kind: Kind) -> ChainState:
        return cls(source, {kind: Operand.from_image(source)})


def check_size(shape: Sequence[int], expected_shape: Sequence[int], name: str) -> None:
    """Raise `DataError` if the image `name` differs from `expected_shape` in height or width."""
    size, expected_size = ("{1}×{0}".format(*item) for item in (shape, expected_shape))
    if size != expected_size:
        raise DataError(f"{name}: size {size} does not match the input image size {expected_size}")
