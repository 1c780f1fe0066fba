"""The `lle net ruas` method."""

import hashlib
from typing import Literal

from lle_cli.api import Frame, Local, MapSink, Method, State, analysed, hookimpl
from lle_cli.networks import Device, Model, Network, Tiling, Weights
from lle_weights import FOLDER

NETWORK = Network(
    "ruas",
    module="lle_plugins.net.ruas.model:Ruas",
    shipped=FOLDER / "ruas",
    tiling=Tiling(halo=17),
    published="the authors' checkpoint",
    training_options=("smoothness",),
)
_WITHOUT_DENOISER = {
    "dd773811b738a4948e2b5aae9c4ffd94eb8099ce6cc07e7763f81bc7380af307",  # upe.pt
    "f6510bdd7679c2a35cef3bb46f6500036043e8520fc276dd1e09191a40c42212",  # dark.pt
}
"""SHA-256 of the checkpoints whose denoiser the authors skip. They have no other marker."""
Denoise = Literal["auto", "yes", "no"]


@analysed
def ruas(
    image: Frame,
    *,
    weights: Weights = "default",
    device: Device = "auto",
    denoise: Denoise = "auto",
    map_out: MapSink | None = None,
) -> Local[State]:
    """Estimate illumination in three unrolled stages, divide by it, and denoise.

    Parameters
    ----------
    image
        Image to enhance.
    denoise
        Whether to run the denoiser. As in the authors' code, auto skips it for the weights of their
        upe.pt and dark.pt, regardless of file name.
    map_out
        Also save the illumination map; a .tif stores float32.

    Notes
    -----
    The cells are the result of the authors' architecture search, which `lle train` does not repeat.
    The denoiser's loss, fidelity plus squared variation, is inferred.

    References
    ----------
    Liu, Ma, Zhang, Fan and Luo, "Retinex-inspired Unrolling with Cooperative Prior Architecture
    Search for Low-light Image Enhancement", CVPR 2021.
    """
    model = NETWORK.load(weights, device)
    if map_out:
        map_out(model.maps("light", image))
    return model.rendering(select_part(model, denoise), State())


def select_part(model: Model, denoise: Denoise) -> str:
    if denoise == "auto":
        denoise = "no" if _hash_tensors(model) in _WITHOUT_DENOISER else "yes"
    return "forward" if denoise == "yes" else "brighten"


def _hash_tensors(model: Model) -> str:
    values = (tensor.tobytes() for _, tensor in sorted(model.tensors.items()))
    return hashlib.sha256(b"".join(values)).hexdigest()


@hookimpl
def lle_method() -> Method:
    return Method(ruas, api=1, network=NETWORK, graph=f"{__name__}.graph:build_graph")
