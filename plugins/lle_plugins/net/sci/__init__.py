"""The `lle net sci` method."""

from lle_cli.api import Frame, Local, MapSink, Method, State, analysed, hookimpl
from lle_cli.networks import Device, Network, Tiling, Weights
from lle_weights import FOLDER

NETWORK = Network(
    "sci",
    module="lle_plugins.net.sci.model:Sci",
    shipped=FOLDER / "sci",
    tiling=Tiling(halo=3),
    published="the authors' checkpoint",
    training_options=("smoothness",),
)


@analysed
def sci(
    image: Frame,
    *,
    weights: Weights = "default",
    device: Device = "auto",
    map_out: MapSink | None = None,
) -> Local[State]:
    """Divide by an illumination map that three small convolutions estimate.

    Parameters
    ----------
    image
        Image to enhance.
    map_out
        Also save the illumination map; a .tif stores float32.

    Notes
    -----
    An 8-bit result is rounded; the authors' code truncates it.

    References
    ----------
    Ma, Ma, Liu, Fan and Luo, "Toward Fast, Flexible, and Robust Low-Light Image Enhancement",
    CVPR 2022.
    """
    model = NETWORK.load(weights, device)
    if map_out:
        map_out(model.maps("light", image))
    return model.rendering("forward", State())


@hookimpl
def lle_method() -> Method:
    return Method(sci, api=1, network=NETWORK)
