"""The `lle score loe` metric."""

import numpy as np

from lle_cli.api import Floats, Image, Method, accepts_arrays, hookimpl
from lle_cli.colour import channel_max

_SAMPLE_COUNT, _WINDOW_RADIUS, _CHUNK_SIZE = 50, 7, 100


@accepts_arrays
def loe(image: Image, original: Image) -> float:
    """Lightness order error against the dark original, given as --ref; lower is better.

    The variant of the STAR code: lightness is the maximum over the channels and a 15×15 window,
    sampled at every floor(short side / 50)-th pixel. The score is the mean, over those samples, of
    the number of other samples whose order relative to it changed. It grows with the sample count,
    and therefore with the aspect ratio.

    References
    ----------
    Wang, Zheng, Hu and Li, "Naturalness Preserved Enhancement Algorithm for Non-Uniform
    Illumination Images", TIP 2013.
    """
    after, before = _sample_lightness(image), _sample_lightness(original)
    inversion_count = sum(
        np.count_nonzero(
            (after[offset : offset + _CHUNK_SIZE, None] >= after)
            != (before[offset : offset + _CHUNK_SIZE, None] >= before)
        )
        for offset in range(0, len(after), _CHUNK_SIZE)
    )
    return int(inversion_count) / len(after)


def _sample_lightness(image: Image) -> Floats:
    stride = max(min(image.shape[:2]) // _SAMPLE_COUNT, 1)
    lightness = channel_max(image)
    for axis in (0, 1):
        points = np.arange(0, lightness.shape[axis], stride)
        windows = points[:, None] + np.arange(-_WINDOW_RADIUS, _WINDOW_RADIUS + 1)
        lightness = lightness.take(windows, axis, mode="clip").max(axis + 1)
    return np.clip(lightness, 0, 1).ravel()


@hookimpl
def lle_method() -> Method:
    return Method(loe, api=1, better="lower", decimals=1)
