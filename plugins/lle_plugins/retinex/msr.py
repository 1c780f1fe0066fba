"""The `lle retinex msr` method."""

from lle_cli.api import Image, Method, accepts_arrays, hookimpl
from lle_plugins.blocks.channels import map_channels
from lle_plugins.blocks.surround import Clip, Scales, compute_log_ratio, stretch_contrast


@accepts_arrays
def msr(image: Image, *, sigma: Scales = (), clip: Clip = 1.0) -> Image:
    """Compute each channel's log ratio to several Gaussian surrounds (multiscale Retinex).

    It removes a colour cast along with the illumination, and desaturates colours.

    Parameters
    ----------
    image
        Image to enhance.
    sigma
        Standard deviation of a surround, in pixels; repeat for each scale. Defaults to 15, 80 and
        250, scaled by (longer side / 1000 pixels) for larger images.
    clip
        Percentage of each channel's samples to saturate at each end of the range.

    Notes
    -----
    The default sigmas, the final contrast stretch and the 1/255 added before the logarithm are
    specific to this implementation. A constant channel is unchanged.

    References
    ----------
    Petro, Sbert and Morel, "Multiscale Retinex", IPOL 2014.
    """
    return map_channels(
        lambda plane: stretch_contrast(compute_log_ratio(plane, sigma), clip, plane), image
    )


@hookimpl
def lle_method() -> Method:
    return Method(msr, api=1)
