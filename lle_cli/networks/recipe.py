"""The interface between the trainer and a network's loss: the recipe and the data source."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from torch import Tensor

from lle_cli.arrays.samples import Floats
from lle_cli.mosaic import Pattern

Regrade = Callable[[Floats, Floats], Floats]
"""Maps a dark view's brightness and the gain that restores its photo to the target gain."""


class Batch(NamedTuple):
    """Dark images and their references, N × 3 × size × size."""

    low: Tensor
    high: Tensor


class LabelledBatch(NamedTuple):
    """Real pairs, and photos that are not darkened, N × 3 × size × size."""

    low: Tensor
    high: Tensor
    """Equal to `low` for a photo."""
    label: Tensor
    """N indices into the requested labels; -1 for a real pair."""


class RawBatch(NamedTuple):
    """Amplified sensor data, its development parameters, and the reference image."""

    mosaic: Tensor
    """N × 1 × size × size, from 0 at black to 1 at white."""
    balance: Tensor
    """N × 3 × 1 × 1 gains."""
    matrix: Tensor
    """N × 9 × 1 × 1, from the camera's balanced colours to linear sRGB."""
    high: Tensor


class Data(Protocol):
    """The source from which a loss draws batches of `count` square images of `size` pixels."""

    progress: float
    """The fraction of the budget that is spent, for training in phases; 1 in validation."""

    def crops(self, count: int, size: int) -> Batch:
        """Return full-resolution crops, with their noise."""

    def noisy(self, count: int, size: int) -> Batch:
        """Return crops with and without noise, at the same exposure."""

    def views(self, count: int, size: int, *, regrade: Regrade | None = None) -> Batch:
        """Return most or all of each scene, resized to a square.

        `regrade` changes the tones of the references of photos that were darkened by simulation.
        """

    def labelled_views(self, count: int, size: int, weights: Mapping[str, float]) -> LabelledBatch:
        """Return resized scenes, for a loss that simulates its own under-exposure.

        A photo's label is drawn in proportion to `weights`. The label "" selects the photos that
        `--labels` does not list.
        """

    def samples(self, count: int, size: int, patch: int) -> Batch:
        """Return grids of evenly spaced patches, which keep each scene's noise and exposure."""

    def lit(self, count: int, size: int) -> Batch:
        """Return crops of any well-exposed image, darkened by simulation even if it has a pair."""

    def raws(self, count: int, size: int, pattern: Pattern) -> RawBatch:
        """Return crops of raw files, aligned so that they start with `pattern`."""


class Recipe(NamedTuple):
    """The training hyperparameters of a network."""

    steps: int
    """The default step count."""
    rate: float
    """The peak learning rate."""
    paired: bool = True
    """Whether the loss needs references. If not, `forward` must map a batch of images."""
    decay: float = 0.0
    clip: float | None = None
    """The maximum gradient norm."""
    adversarial: bool = False
    raw: bool = False
    """Whether the dark images are raw files, which the loss draws with `Data.raws`."""
