"""The `lle score ms-ssim` metric."""

import numpy as np

from lle_cli.api import Floats, Image, Method, accepts_arrays, hookimpl
from lle_plugins.blocks.averages import require_min_size
from lle_plugins.blocks.similarity import WINDOW_SIZE, compute_mean_ssim

_EXPONENTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)
"""The exponent of each scale, from finest to coarsest."""
_MIN_SIZE = (WINDOW_SIZE - 1) * 2 ** (len(_EXPONENTS) - 1) + 1


@accepts_arrays
def ms_ssim(image: Image, reference: Image) -> float:
    """Multi-scale structural similarity, from 0 to 1; higher is better.

    The variant of the pytorch-msssim package: five scales with the window of ssim, averaged over
    the RGB channels. Negative terms are clamped to 0, and an odd dimension is zero-padded at its
    start before downsampling. Width and height must be at least 161 pixels.

    References
    ----------
    Wang, Simoncelli and Bovik, "Multiscale Structural Similarity for Image Quality Assessment",
    Asilomar 2003.
    """
    require_min_size(image, _MIN_SIZE)
    *finer, coarsest = _EXPONENTS
    terms = []
    for exponent in finer:
        terms.append(compute_mean_ssim(image, reference, luminance=False).clip(0) ** exponent)
        image, reference = _downsample_twofold(image), _downsample_twofold(reference)
    terms.append(compute_mean_ssim(image, reference).clip(0) ** coarsest)
    return float(np.prod(terms, 0).mean())


def _downsample_twofold(image: Floats) -> Floats:
    padding = [(length % 2, 0) for length in image.shape[:2]]
    padded = np.pad(image, padding + [(0, 0)] * (image.ndim - 2))
    padded.clip(0, 1, out=padded)
    rows = padded[::2] + padded[1::2]
    return (rows[:, ::2] + rows[:, 1::2]) * np.float32(0.25)


@hookimpl
def lle_method() -> Method:
    return Method(ms_ssim, api=1, better="higher", decimals=3)
