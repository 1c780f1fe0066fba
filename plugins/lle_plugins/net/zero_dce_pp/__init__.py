"""The `lle net zero-dce-pp` method."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from lle_cli.api import (
    Floats,
    Frame,
    Local,
    MapSink,
    Method,
    Option,
    State,
    Unblended,
    analysed,
    hookimpl,
)
from lle_cli.networks import Device, Enlarged, Network, Tiling, Weights
from lle_plugins.net import zero_dce
from lle_weights import FOLDER

NETWORK = Network(
    "zero-dce-pp",
    module="lle_plugins.net.zero_dce_pp.model:ZeroDcePlusPlus",
    shipped=FOLDER / "zero-dce-pp",
    tiling=Tiling(tile=128),
    published="the authors' checkpoint",
    training_options=("target",),
)


@dataclass(frozen=True)
class Curves(State):
    maps: Unblended[Floats]
    """The curve parameter maps, at the downsampled size."""

    def to_enlarged(self) -> Enlarged:
        return Enlarged(self.maps, corners=True)


@analysed
def zero_dce_pp(
    image: Frame,
    *,
    weights: Weights = "default",
    device: Device = "auto",
    scale: Annotated[int, Option(at_least=1, at_most=256)] = 12,
    map_out: MapSink | None = None,
) -> Local[Curves]:
    """Map each pixel eight times through one curve, estimated at reduced resolution.

    Parameters
    ----------
    image
        Image to enhance.
    scale
        Downsampling factor of the network's input.
    map_out
        Also save the three curve maps; a .tif stores float32.

    Notes
    -----
    The authors crop an image to a multiple of the scale. Here it keeps its size.

    References
    ----------
    Li, Guo and Loy, "Learning to Enhance Low-Light Image via Zero-Reference Deep Curve
    Estimation", TPAMI 2021.
    """
    model = NETWORK.load(weights, device)
    # The estimator has Zero-DCE's receptive field. Applying the curves is pointwise.
    halo = zero_dce.NETWORK.tiling.halo
    curves = Curves(model.maps("curves", _subsample_image(image, scale), halo=halo, tile=256))
    if map_out:
        map_out(curves.to_enlarged().to_array(image.shape))
    return model.rendering("bend", curves, lambda state: [state.to_enlarged()])


def _subsample_image(image: Frame, scale: int) -> Floats | Frame:
    """Downsample `image` by `scale`, bilinearly and without antialiasing."""
    if scale == 1:
        return image

    def get_centre_indices(length: int) -> list[NDArray[np.intp]]:
        starts = np.arange(0, length, scale)
        return [np.minimum(starts + (scale - i) // 2, length - 1) for i in (1, 0)]

    rows, columns = map(get_centre_indices, image.shape[:2])
    left, right = (
        np.add(*(image[np.ix_(row_indices, column_indices)].clip(0, 1) for row_indices in rows))
        for column_indices in columns
    )
    return np.asarray((left + right) / 4, np.float32)


@hookimpl
def lle_method() -> Method:
    return Method(zero_dce_pp, api=1, network=NETWORK, graph=f"{__name__}.graph:build_graph")
