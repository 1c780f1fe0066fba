"""The `lle retinex msrcp` method."""

from lle_cli.api import Floats, Image, Method, accepts_arrays, hookimpl
from lle_cli.colour import channel_mean
from lle_cli.tiles import map_tiles
from lle_plugins.blocks.channels import clip_to_unit, scale_to_brightness
from lle_plugins.blocks.surround import LOG_OFFSET, Clip, Scales
from lle_plugins.retinex.msr import msr


@accepts_arrays
def msrcp(image: Image, *, sigma: Scales = (), clip: Clip = 1.0) -> Image:
    """Apply multiscale Retinex to the channel mean, preserving the hue of each pixel.

    Parameters
    ----------
    image
        Image to enhance.
    sigma
        Standard deviation of a surround, in pixels; repeat for each scale. Defaults to 15, 80 and
        250, scaled by (longer side / 1000 pixels) for larger images.
    clip
        Percentage of the channel mean's samples to saturate at each end of the range.

    Notes
    -----
    The algorithm has not been checked against the paper. Colours are scaled after adding 1/255, as
    in the logarithms, so that noise in the darkest pixels does not become fully saturated. The
    notes of msr apply.

    References
    ----------
    Petro, Sbert and Morel, "Multiscale Retinex", IPOL 2014.
    """

    def restore_colour(strip: Floats, target_intensity: Floats) -> Floats:
        return scale_to_brightness(
            (clip_to_unit(strip) + LOG_OFFSET) / (1 + LOG_OFFSET), target_intensity, channel_mean
        )

    return map_tiles(restore_colour, image, msr(channel_mean(image), sigma=sigma, clip=clip))


@hookimpl
def lle_method() -> Method:
    return Method(msrcp, api=1)
