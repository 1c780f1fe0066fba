"""The `lle retinex lime` method."""

from typing import Annotated

from lle_cli.api import Floats, Frame, Method, Option, framewise, hookimpl
from lle_cli.tiles import map_tiles
from lle_plugins.blocks.channels import clip_to_unit, extract_value
from lle_plugins.denoise.nlm import nlm
from lle_plugins.divide import divide
from lle_plugins.refine import lime as refine


@framewise
def lime(
    image: Frame,
    *,
    gamma: Annotated[float, Option("-g", at_least=0, at_most=4)] = 0.8,
    denoise: bool = False,
    alpha: refine.Alpha = None,
    strategy: refine.Strategy = 3,
    sigma: refine.Sigma = None,
    solver: refine.Solver = "fast",
    megapixels: refine.Megapixels = refine.MEGAPIXELS,
) -> Frame:
    """Divide an image by its maximum channel after structure-preserving smoothing (LIME).

    This is illum max-rgb, refine lime and divide in one step, clipped to 0..1.

    Parameters
    ----------
    image
        Image to enhance.
    gamma
        Exponent: the image is divided by light^gamma, so higher is brighter. 0 is the identity, and
        1 gives the reflectance.
    denoise
        Denoise the result, most strongly where the illumination was lowest.
    alpha
        Smoothness weight. Defaults to 0.15 for the fast solver and 0.02 for the exact one, scaled
        by (longer side / 1000 pixels) for larger images.
    strategy
        Smoothness weighting: 1 is uniform, 2 is lower at large gradients, and 3 is lower at edges
        but not in texture.
    sigma
        Standard deviation of the Gaussian in strategy 3, in pixels. Defaults to 2, scaled by
        (longer side / 1000 pixels) for larger images.
    solver
        fast solves one weighted least squares system. exact minimises the L1 objective by ADMM.
    megapixels
        Maximum solver resolution. The illumination of a larger image is upsampled afterwards.

    Notes
    -----
    The default gamma is specific to this implementation; the authors' demo uses 0.7. The paper
    denoises only luma, with BM3D at a fixed noise level. Here non-local means denoises all channels
    at an estimated level, and the input is blended back in where illumination is high. See also the
    notes of refine lime.

    References
    ----------
    Guo, Li and Ling, "LIME: Low-Light Image Enhancement via Illumination Map Estimation", TIP 2017.
    """

    def divide_strip(strip: Floats, light: Floats) -> Floats:
        return clip_to_unit(divide(strip, light, gamma=gamma))

    light = refine.refine_plane(
        image.map(extract_value), alpha, strategy, sigma, solver, megapixels
    )
    brightened = Frame.combine_frames(divide_strip, image, Frame.of(light))
    if not denoise:
        return brightened
    noise_light = map_tiles(lambda strip: clip_to_unit(strip) ** gamma, light)
    return Frame.of(nlm(brightened.floats(), light=noise_light))


@hookimpl
def lle_method() -> Method:
    return Method(lime, api=1)
