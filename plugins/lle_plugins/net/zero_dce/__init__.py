"""The `lle net zero-dce` method."""

from lle_cli.api import Frame, Local, MapSink, Method, State, analysed, hookimpl
from lle_cli.networks import Device, Network, Tiling, Weights
from lle_weights import FOLDER

NETWORK = Network(
    "zero-dce",
    module="lle_plugins.net.zero_dce.model:ZeroDce",
    shipped=FOLDER / "zero-dce",
    tiling=Tiling(halo=7, tile=384),
    published="the authors' checkpoint",
    training_options=("target",),
)


@analysed
def zero_dce(
    image: Frame,
    *,
    weights: Weights = "default",
    device: Device = "auto",
    map_out: MapSink | None = None,
) -> Local[State]:
    """Map each pixel through eight curves that a network estimates.

    Parameters
    ----------
    image
        Image to enhance.
    map_out
        Also save the 24 curve maps (red, green and blue for each iteration); a .tif stores float32.

    Notes
    -----
    As in the authors' code, and unlike in their paper, a negative curve parameter brightens.

    References
    ----------
    Guo et al., "Zero-Reference Deep Curve Estimation for Low-Light Image Enhancement", CVPR 2020.
    """
    model = NETWORK.load(weights, device)
    if map_out:
        map_out(model.maps("curves", image))
    return model.rendering("forward", State())


@hookimpl
def lle_method() -> Method:
    return Method(zero_dce, api=1, network=NETWORK)
