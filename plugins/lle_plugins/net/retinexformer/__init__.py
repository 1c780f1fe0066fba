"""The `lle net retinexformer` method."""

import math
from dataclasses import dataclass

from lle_cli.api import Floats, Frame, Local, MapSink, Method, State, analysed, hookimpl
from lle_cli.arrays.resize import sample_patches
from lle_cli.colour import as_rgb
from lle_cli.networks import Device, Network, Tiling, Weights, pad_to_multiple
from lle_weights import FOLDER

NETWORK = Network(
    "retinexformer",
    module="lle_plugins.net.retinexformer.model:Retinexformer",
    shipped=FOLDER / "retinexformer",
    tiling=Tiling(halo=24, tile=384, multiple=4),
    published="the authors' checkpoint",
)
WHOLE = 720 * 720
"""The most pixels that go through in one piece, padding included."""
_SAMPLE_SIDE, _PATCH = 720, 24


@dataclass(frozen=True)
class Attention(State):
    matrices: Floats
    """Those of all attention layers, one after another."""


@analysed
def retinexformer(
    image: Frame,
    *,
    weights: Weights = "default",
    device: Device = "auto",
    map_out: MapSink | None = None,
) -> Local[State] | Local[Attention]:
    """Light the picture up, then restore it with a transformer that the light guides.

    Parameters
    ----------
    image
        The picture to brighten.
    map_out
        Also save the gain that lights the picture up; a .tif holds float32.

    Notes
    -----
    Attention spans the whole picture. Above half a megapixel it is computed once, on patches from
    all over the picture, and the tiles share it.

    References
    ----------
    Cai, Bian, Lin, Wang, Timofte and Zhang, "Retinexformer: One-stage Retinex-based Transformer
    for Low-light Image Enhancement", ICCV 2023.
    """
    model = NETWORK.load(weights, device)
    if map_out:
        map_out(model.maps("gain", image))
    multiple = model.tiling.multiple
    if math.prod(length + -length % multiple for length in image.shape[:2]) <= WHOLE:
        return model.with_tiling(tile=WHOLE).rendering("forward", State())
    patches = as_rgb(sample_patches(image, _SAMPLE_SIDE, _PATCH).clip(0, 1))
    attention = Attention(model.run("attention", pad_to_multiple(patches, multiple)))
    return model.rendering("render", attention, lambda state: [state.matrices])


@hookimpl
def lle_method() -> Method:
    return Method(retinexformer, api=1, network=NETWORK, graph=f"{__name__}.graph:graph")
