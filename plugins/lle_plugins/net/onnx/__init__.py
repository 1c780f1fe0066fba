"""The `lle net onnx` method."""

from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from lle_cli.api import Floats, Image, Method, Option, accepts_arrays, hookimpl
from lle_cli.colour import as_rgb, channel_mean
from lle_cli.errors import about
from lle_cli.networks import Device, load_on, requires_full_image, resolve_device
from lle_plugins.blocks.blending import blend_tiles
from lle_plugins.net.onnx.adapter import Adapter

_DEFAULT_TILE_SIZE = 1024


@accepts_arrays
def onnx(
    image: Image,
    *,
    weights: Path,
    device: Device = "auto",
    range_: Literal["auto", "unit", "signed", "byte"] = "auto",
    tile: Annotated[int | None, Option(at_least=16, at_most=1 << 16)] = None,
    overlap: Annotated[int, Option(at_least=0, at_most=1 << 16)] = 64,
) -> Image:
    """Run any ONNX model that maps an image to an image of the same size.

    The layout may be channels-first or channels-last, and the size fixed or dynamic. A larger image
    is processed in overlapping tiles, which are blended.

    Parameters
    ----------
    image
        Image to process.
    weights
        Path of the .onnx file. The model must have one RGB or single-channel input; its first
        output is used.
    device
        Device to run on. CUDA requires the package onnxruntime-gpu, 1.24 or later, instead of
        onnxruntime.
    range_
        Range of the model's float tensors: unit is 0..1, signed is -1..1 and byte is 0..255. auto
        is signed for a model that ends in tanh, and otherwise unit. uint8 tensors are always
        0..255.
    tile
        Maximum tile size in pixels, for a model with a dynamic size. Defaults to 1024, or to the
        full image for a model from lle export that uses global statistics.
    overlap
        Tile overlap in pixels, limited to a third of the tile size.

    Notes
    -----
    Any other model that estimates exposure globally does so separately in each tile. If tiles are
    visible and the model's size is dynamic, increase --tile.
    """
    with about(weights):
        model = load_on(device, Adapter, Path(weights), "onnx")
        return model.run_on_device(
            lambda adapter: _run_tiled(adapter, image, range_, tile, overlap)
        )


def _run_tiled(
    model: Adapter, image: Floats, range_: str, tile: int | None, overlap: int
) -> Floats:
    if not tile:
        needs_full_image = requires_full_image(model.session, image.shape[0] * image.shape[1])
        tile = max(image.shape) if needs_full_image else _DEFAULT_TILE_SIZE
    value_range = model.range if range_ == "auto" else range_
    pixels = as_rgb(image) if model.channels == 3 else np.atleast_3d(image)
    tile_size = [fixed_length or tile for fixed_length in model.size]
    result = blend_tiles(
        lambda window: model.apply(pixels[window], value_range), pixels.shape, tile_size, overlap
    )
    if image.ndim == 3:
        return result
    return channel_mean(result) if model.channels == 3 else result[..., 0]


@hookimpl
def lle_method() -> Method:
    return Method(onnx, api=1, on_gpu=lambda device: resolve_device(device, "onnx") != "cpu")
