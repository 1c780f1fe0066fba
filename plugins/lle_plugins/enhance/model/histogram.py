"""Statistics of a thumbnail between quantiles of its luma."""

from torch import Tensor

from lle_plugins.nn.pixels import luma

Band = tuple[float, float]
"""The pixels between two quantiles of luma."""

BLACKS: Band = 0, 0.04
SHADOWS: Band = 0.03, 0.33
HIGHLIGHTS: Band = 0.85, 0.97
MEDIAN: Band = 0.4, 0.6
KEY: Band = 0.5, 0.88
"""What the eye judges exposure by. The lower half of a night is sky, and the very top is lamps."""


class Histogram:
    """The pixels of a thumbnail in order of luma."""

    def __init__(self, thumbnail: Tensor) -> None:
        self.luma, self._order = luma(thumbnail).flatten().sort()
        self.colours = self.rank_maps(thumbnail)

    def rank_maps(self, maps: Tensor) -> Tensor:
        """Return `maps` of the thumbnail's size in that order, as pixels × channels."""
        return maps.flatten(2)[0].T[self._order]


def select_band(ranked: Tensor, band: Band) -> Tensor:
    low, high = (round(quantile * len(ranked)) for quantile in band)
    return ranked[low:high]


def average_band(ranked: Tensor, band: Band) -> Tensor:
    return select_band(ranked, band).mean(0)
