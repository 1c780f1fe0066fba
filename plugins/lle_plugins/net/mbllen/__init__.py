"""The `lle net mbllen` method."""

from lle_cli.api import Frame, Local, Method, State, analysed, hookimpl
from lle_cli.networks import Device, Network, Tiling, Weights
from lle_weights import FOLDER

NETWORK = Network(
    "mbllen",
    module="lle_plugins.net.mbllen.model:Mbllen",
    shipped=FOLDER / "mbllen",
    tiling=Tiling(halo=23, tile=512),
    published="the authors' Keras file (.h5)",
)


@analysed
def mbllen(image: Frame, *, weights: Weights = "default", device: Device = "auto") -> Local[State]:
    """Enhance the features of ten depths, each in a branch of its own, and fuse the results.

    Parameters
    ----------
    image
        The picture to brighten.

    Notes
    -----
    This is the network alone. The authors' script goes on to stretch contrast and saturation.

    References
    ----------
    Lv, Lu, Wu and Lim, "MBLLEN: Low-light Image/Video Enhancement Using CNNs", BMVC 2018.
    """
    return NETWORK.load(weights, device).rendering("forward", State())


@hookimpl
def lle_method() -> Method:
    return Method(mbllen, api=1, network=NETWORK)
