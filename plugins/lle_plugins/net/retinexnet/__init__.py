"""The `lle net retinexnet` method."""

from lle_cli.api import Frame, Local, MapSink, Method, State, analysed, hookimpl
from lle_cli.networks import Device, Network, Tiling, Weights
from lle_weights import FOLDER

NETWORK = Network(
    "retinexnet",
    module="lle_plugins.net.retinexnet.model:RetinexNet",
    shipped=FOLDER / "retinexnet",
    tiling=Tiling(halo=40, tile=640, multiple=8),
    published="the directory of Decom and Relight, from the authors or from the PyTorch port",
)


@analysed
def retinexnet(
    image: Frame,
    *,
    weights: Weights = "default",
    device: Device = "auto",
    map_out: MapSink | None = None,
) -> Local[State]:
    """Decompose an image into reflectance and illumination, and brighten the illumination.

    Parameters
    ----------
    image
        Image to enhance.
    map_out
        Also save the input's illumination map; a .tif stores float32.

    Notes
    -----
    As in the authors' code, there is no denoising. The image is mirror-padded to a multiple of 8
    pixels, whereas that code resizes its feature maps.

    References
    ----------
    Wei, Wang, Yang and Liu, "Deep Retinex Decomposition for Low-Light Enhancement", BMVC 2018.
    """
    model = NETWORK.load(weights, device)
    if map_out:
        map_out(model.maps("light", image)[..., 0])
    return model.rendering("forward", State())


@hookimpl
def lle_method() -> Method:
    return Method(retinexnet, api=1, network=NETWORK)
