"""The `lle net spandrel` method."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np

from lle_cli.api import Floats, Image, Method, Option, UsageError, accepts_arrays, hookimpl
from lle_cli.colour import as_rgb, channel_mean
from lle_cli.errors import about, describe_missing_extra
from lle_cli.networks import Device, load_on, resolve_device
from lle_cli.tiles import Window
from lle_plugins.blocks.blending import blend_tiles
from lle_plugins.net.spandrel.overview import Overview

if TYPE_CHECKING:
    from lle_plugins.net.spandrel.adapter import Adapter


@accepts_arrays
def spandrel(
    image: Image,
    *,
    weights: Path,
    device: Device = "auto",
    tile: Annotated[int, Option(at_least=64, at_most=1 << 16)] = 1024,
    overlap: Annotated[int, Option(at_least=0, at_most=1 << 16)] = 128,
) -> Image:
    """Run any size-preserving checkpoint that spandrel recognises.

    This includes HVI-CIDNet, Retinexformer, NAFNet and SCUNet, and requires the spandrel extra. A
    larger image is processed in overlapping tiles, which are blended.

    Parameters
    ----------
    image
        Image to process.
    weights
        Path of a safetensors file, or of a PyTorch file that contains only tensors.
    device
        Device to run on; auto selects CUDA if available.
    tile
        Maximum tile size in pixels.
    overlap
        Tile overlap in pixels, limited to a third of the tile size.

    Notes
    -----
    A network with global context is first run on a downsampled copy, and the colours of each tile
    are fitted to that result. This hides tile seams, but differs from untiled inference: for scores
    to publish, set --tile to at least the image size.
    """
    if not find_spec("spandrel"):
        raise UsageError(describe_missing_extra("spandrel"))
    from lle_plugins.net.spandrel.adapter import Adapter

    with about(weights):
        model = load_on(device, Adapter, Path(weights), "torch")
        return model.run_on_device(lambda adapter: _run_tiled(adapter, image, tile, overlap))


def _run_tiled(model: Adapter, image: Floats, tile: int, overlap: int) -> Floats:
    pixels = as_rgb(image) if model.channels == 3 else np.atleast_3d(image)
    needs_colour_matching = max(image.shape[:2]) > tile and model.has_global_context
    overview = Overview(model.apply, pixels, tile) if needs_colour_matching else None

    def process_tile(window: Window) -> Floats:
        restored = model.apply(pixels[window])
        return overview.match_colours(restored, window) if overview else restored

    result = blend_tiles(process_tile, pixels.shape, (tile, tile), overlap)
    if image.ndim == 3:
        return result
    return channel_mean(result) if model.channels == 3 else result[..., 0]


@hookimpl
def lle_method() -> Method:
    return Method(spandrel, api=1, on_gpu=lambda device: resolve_device(device, "torch") != "cpu")
