"""The `lle curve ldr` method."""

from typing import Annotated

import numpy as np

from lle_cli.api import (
    Floats,
    Frame,
    Method,
    Option,
    Rendering,
    analysed,
    hookimpl,
)
from lle_cli.arrays.samples import Samples
from lle_plugins.blocks.channels import Channel
from lle_plugins.blocks.curves import Curves, fit_curves
from lle_plugins.blocks.histograms import count_neighbour_pairs


@analysed
def ldr(
    image: Frame,
    *,
    alpha: Annotated[float, Option("-a", at_least=0, at_most=20)] = 2.5,
    channel: Channel = "value",
) -> Rendering[Curves]:
    """Amplify level differences between adjacent pixels (layered difference representation).

    Parameters
    ----------
    image
        Image to enhance.
    alpha
        Exponent of the layer weights. Higher favours the most frequent level differences.
    channel
        Channel to map. value and luma preserve hue; rgb processes each channel separately.

    Notes
    -----
    The authors map luma and keep chroma, which desaturates brightened colours. Samples of more than
    8 bits are counted in 256 bins, and the curve is interpolated.

    References
    ----------
    Lee, Lee and Kim, "Contrast Enhancement Based on Layered Difference Representation of 2D
    Histograms", TIP 2013.
    """

    def fit_table(levels: Samples) -> Floats | None:
        pairs = np.log1p(count_neighbour_pairs(levels))
        increments = np.zeros(255)
        for difference in range(1, 256):
            layer = pairs.diagonal(difference)
            # Each pixel pair contributes to every increment between its two levels.
            votes, coverage = (
                np.convolve(v, np.ones(difference)) for v in (layer, np.ones_like(layer))
            )
            layer_increments = (votes - votes.min()) / coverage
            if layer_increments.any():
                increments += layer.sum() ** alpha * layer_increments / layer_increments.sum()
        return np.append(0, increments.cumsum()) / increments.sum() if increments.any() else None

    return fit_curves(fit_table, image, channel, "8")


@hookimpl
def lle_method() -> Method:
    return Method(ldr, api=1)
