"""The `lle net iat` method."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from lle_cli.api import Floats, Frame, Local, Method, Place, State, analysed, hookimpl
from lle_cli.colour import as_rgb
from lle_cli.networks import Device, Model, Network, Tiling, Weights
from lle_cli.tiles import Tile, in_threads, tiles
from lle_weights import FOLDER

NETWORK = Network(
    "iat",
    module="lle_plugins.net.iat.model:Iat",
    shipped=FOLDER / "iat",
    tiling=Tiling(halo=11, tile=192),
    published="the authors' checkpoint",
)
Range = Literal["auto", "unit", "signed"]


@dataclass(frozen=True)
class Adjustment(State):
    """The output of the global branch."""

    gamma: float
    colour: Floats
    """A 3×3 matrix in row-major order."""


@analysed
def iat(
    image: Frame,
    *,
    weights: Weights = "default",
    device: Device = "auto",
    range_: Range = "auto",
) -> Local[Adjustment]:
    """Correct each pixel, then apply one colour matrix and one gamma.

    Parameters
    ----------
    image
        Image to enhance.
    range_
        Input range that the weights expect: unit is 0..1 and signed is -1..1. auto infers it from
        the training mean in the checkpoint's batch norm statistics.

    References
    ----------
    Cui et al., "You Only Need 90K Parameters to Adapt Light", BMVC 2022.
    """
    model = NETWORK.load(weights, device)
    signed = is_signed(model, range_)
    model = model.with_tiling(span=(-1, 1) if signed else (0, 1))

    def rescale_input(pixels: Floats) -> Floats:
        return 2 * pixels - 1 if signed else pixels

    def compute_tile_attention(tile: Tile) -> Floats:
        pixels = as_rgb(rescale_input(image[tile.padded]).clip(*model.tiling.span))
        core_mask = np.zeros((*pixels.shape[:2], 1), np.float32)
        core_mask[tile.crop] = 1
        return model.run("attend", pixels, core_mask)

    def render_region(pixels: Floats, state: Adjustment, region: Place) -> Floats:
        adjustment = np.array([state.gamma, *state.colour], np.float32)
        return model.image_tile("render", rescale_input(pixels), region, adjustment)

    # Tokens have a stride of 4 pixels and a receptive field of radius 7.
    attended = in_threads(compute_tile_attention, tiles(image.shape, (384, 384), halo=8))
    values = model.run("adjustment", np.concatenate(attended)).ravel()
    return model.local(render_region, Adjustment(float(values[0]), values[1:]))


def is_signed(model: Model, range_: Range) -> bool:
    """Return whether `model` expects input in -1..1, inferring it if `range_` is "auto".

    Dark training images on that scale have a mean far below 0.
    """
    if range_ != "auto":
        return range_ == "signed"
    kernel, bias, running_mean = (
        model.tensors[f"global_net.conv_large.{name}"]
        for name in ("0.weight", "0.bias", "1.running_mean")
    )
    # The first batch norm stores the mean of a convolution of the input; solve for the input mean.
    response = kernel.sum((1, 2, 3))
    return bool(response @ (running_mean - bias) < -0.25 * (response @ response))


@hookimpl
def lle_method() -> Method:
    return Method(iat, api=1, network=NETWORK, graph=f"{__name__}.graph:build_graph")
