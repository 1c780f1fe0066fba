"""The `lle denoise cnn` method."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from lle_cli.api import (
    Floats,
    Frame,
    Local,
    Method,
    Option,
    Place,
    State,
    Unblended,
    analysed,
    hookimpl,
)
from lle_cli.networks import Device, Weights
from lle_plugins.enhance.network import (
    NETWORK,
    Sample,
    compute_noise_level,
    denoise_tile,
    load_model,
)


@dataclass(frozen=True)
class Noise(State):
    levels: Unblended[Floats]
    """As `Sample.noise`."""
    is_grey: Unblended[bool]

    def summary(self) -> dict[str, float]:
        return {"noise": compute_noise_level(self.levels)}


@analysed
def cnn(
    image: Frame,
    *,
    strength: Annotated[float, Option(at_least=0.25, at_most=4)] = 1.0,
    weights: Weights = "default",
    device: Device = "auto",
) -> Local[Noise]:
    """Remove noise, blotches and JPEG blocks with the denoiser of `lle enhance`.

    For a noisy photo that is exposed well. The noise is measured, so no level need be given.

    Parameters
    ----------
    image
        The image to denoise.
    strength
        Multiplies the measured noise. More smooths more, and loses faint texture.
    """
    model = load_model(weights, device)

    def get_maps(noise: Noise) -> Floats:
        return np.dstack([np.float32(strength) * noise.levels, np.ones_like(noise.levels)])

    def get_device_arguments(noise: Noise) -> list[Floats]:
        return [get_maps(noise), np.array([[[0, noise.is_grey]]], np.float32)]

    def render(pixels: Floats, noise: Noise, place: Place) -> Floats:
        excess = pixels - pixels.clip(0, 1)  # What floats hold beyond 0..1 passes through.
        return denoise_tile(model, pixels, place, get_maps(noise), 0, noise.is_grey) + excess

    sample = Sample.from_frame(image, model)
    is_grey = all((part == part[..., :1]).all() for part in (sample.patches, sample.preview))
    rendering = model.local(render, Noise(sample.noise, is_grey))
    return replace(
        rendering, accelerator=model.make_accelerator("denoise_image", get_device_arguments)
    )


@hookimpl
def lle_method() -> Method:
    return Method(
        cnn, api=1, network=NETWORK, graph="lle_plugins.enhance.model.graph:build_cnn_graph"
    )
