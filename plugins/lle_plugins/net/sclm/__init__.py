"""The `lle net sclm` method."""

import math
from dataclasses import dataclass

import numpy as np

from lle_cli.api import Frame, Local, MapSink, Method, State, analysed, hookimpl
from lle_cli.colour import luma
from lle_cli.networks import Context, Device, Network, Tiling, Weights
from lle_weights import FOLDER

NETWORK = Network(
    "sclm",
    module="lle_plugins.net.sclm.model:Sclm",
    shipped=FOLDER / "sclm",
    tiling=Tiling(halo=7),
    training_options=("topology",),
)
_SAMPLED_PIXELS = 250_000


@dataclass(frozen=True)
class LumaRange(State):
    least: float
    median: float
    greatest: float

    def to_context(self) -> list[Context]:
        return [np.array([self.least, self.median, self.greatest], np.float32)]


@analysed
def sclm(
    image: Frame,
    *,
    weights: Weights = "default",
    device: Device = "auto",
    map_out: MapSink | None = None,
) -> Local[LumaRange]:
    """Brighten with one convolution and a local gain: 87 parameters.

    Parameters
    ----------
    image
        Image to enhance.
    map_out
        Also save the illumination map; a .tif stores float32.

    Notes
    -----
    This is a reconstruction: the authors' code and equations were unavailable. The activation, the
    normalisation and the max-pooling size were selected on validation data. Above half a megapixel,
    the median is computed from a grid of pixels.

    References
    ----------
    Zhang et al., TCSVT 2024, arXiv 2305.14039.
    """
    model = NETWORK.load(weights, device)
    if map_out:
        map_out(model.maps("light", image))
    return model.rendering("forward", _measure_luma_range(image), LumaRange.to_context)


def _measure_luma_range(image: Frame) -> LumaRange:
    """Return the luma minimum, median and maximum of `image`, subsampled if it is large."""
    stride = max(round(math.sqrt(math.prod(image.shape[:2]) / _SAMPLED_PIXELS)), 1)
    # np.sort is vectorised; np.median is not.
    values = np.sort(luma(image[::stride, ::stride]), axis=None)
    median = (values[(len(values) - 1) // 2] + values[len(values) // 2]) / 2
    return LumaRange(*np.clip([values[0], median, values[-1]], 0, 1).tolist())


@hookimpl
def lle_method() -> Method:
    return Method(sclm, api=1, network=NETWORK, graph=f"{__name__}.graph:build_graph")
