"""The `lle denoise guided` method."""

from typing import Annotated

from lle_cli.api import Floats, Illumination, Image, Method, Option, accepts_arrays, hookimpl
from lle_plugins.blocks.guided import apply_guided_filter
from lle_plugins.blocks.noise import Sigma, Strength, run_denoiser

_THRESHOLD_SIGMAS = 2.0
"""Detail with an amplitude of this many noise standard deviations is attenuated by half."""


@accepts_arrays
def guided(
    image: Image,
    *,
    sigma: Sigma = None,
    strength: Strength = 1.0,
    light: Illumination | None = None,
    radius: Annotated[int, Option("-r", at_least=1, at_most=100)] = 2,
) -> Image:
    """Denoise with a guided filter that uses the image as its own colour guide.

    It is faster than nlm, and leaves more noise along edges.

    Parameters
    ----------
    image
        Image to denoise.
    sigma
        Noise standard deviation, on a 0..1 scale. Defaults to an estimate from the image.
    strength
        Multiplier of sigma.
    light
        Illumination map that the image was divided by. Pixels with higher illumination are smoothed
        less, so brightened shadows are denoised most.
    radius
        Window radius in pixels.

    References
    ----------
    He, Sun and Tang, "Guided Image Filtering", ECCV 2010.
    """

    def filter_image(image: Floats, noise_sigma: float) -> Floats:
        return apply_guided_filter(image, image, radius, (_THRESHOLD_SIGMAS * noise_sigma) ** 2)

    return run_denoiser(filter_image, image, sigma, strength, light)


@hookimpl
def lle_method() -> Method:
    return Method(guided, api=1)
