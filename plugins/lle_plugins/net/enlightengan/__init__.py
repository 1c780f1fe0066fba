"""The `lle net enlightengan` method."""

import numpy as np

from lle_cli.api import Image, Method, accepts_arrays, hookimpl
from lle_cli.networks import Device, Enlarged, Network, Tiling, Weights
from lle_weights import FOLDER

NETWORK = Network(
    "enlightengan",
    module="lle_plugins.net.enlightengan.model:EnlightenGan",
    shipped=FOLDER / "enlightengan",
    # The receptive field is twice the halo, but its outer half has a negligible effect.
    tiling=Tiling(halo=64, tile=640, multiple=16),
    published="the authors' 200_net_G_A.pth",
    training_options=("preserve", "anchor"),
)


@accepts_arrays
def enlightengan(image: Image, *, weights: Weights = "default", device: Device = "auto") -> Image:
    """Brighten dark regions with an attention U-Net trained on unpaired images.

    Parameters
    ----------
    image
        Image to enhance.

    Notes
    -----
    The authors downsample an image wider than 2200 pixels by 2; here it keeps its size. Upsampling
    with aligned corners is specific to this implementation, and was not checked against their
    output.

    References
    ----------
    Jiang et al., "EnlightenGAN: Deep Light Enhancement without Paired Supervision", TIP 2021.
    """
    model = NETWORK.load(weights, device)
    (rows, columns), multiple = image.shape[:2], model.tiling.multiple
    (top, bottom), (left, right) = (
        _split_padding(-length % multiple) for length in (rows, columns)
    )
    if bottom or right:
        image = np.pad(image, [(top, bottom), (left, right), (0, 0)][: image.ndim], "reflect")
    size = np.array(image.shape[:2], np.float32)
    coordinates = Enlarged(
        np.indices((2, 2), np.float32).transpose(1, 2, 0) * (size - 1), corners=True
    )
    result = model.image("forward", image, coordinates, size)
    return result[top : top + rows, left : left + columns]


def _split_padding(length: int) -> tuple[int, int]:
    return length // 2, length - length // 2


@hookimpl
def lle_method() -> Method:
    return Method(enlightengan, api=1, network=NETWORK, graph=f"{__name__}.graph:build_graph")
