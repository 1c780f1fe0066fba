"""The `lle score delta-e` metric."""

import numpy as np

from lle_cli.api import Floats, Image, Method, accepts_arrays, hookimpl
from lle_cli.colour import as_rgb, from_srgb
from lle_plugins.blocks.averages import compute_mean_error

_TO_XYZ = np.array(
    [[0.412453, 0.35758, 0.180423], [0.212671, 0.71516, 0.072169], [0.019334, 0.119193, 0.950227]],
    np.float32,
)
_TO_RELATIVE_XYZ = _TO_XYZ / _TO_XYZ.sum(1, keepdims=True)
"""Converts linear sRGB to XYZ relative to the D65 white point."""
_KNEE = 6 / 29


@accepts_arrays
def delta_e(image: Image, reference: Image) -> float:
    """Mean CIEDE2000 colour difference; lower is better, and about 1 is just visible.

    Samples are clipped to 0..1 and interpreted as sRGB, with a D65 white point. The lightness,
    chroma and hue weights are 1.

    References
    ----------
    Sharma, Wu and Dalal, "The CIEDE2000 Color-Difference Formula: Implementation Notes,
    Supplementary Test Data, and Mathematical Observations", Color Research and Application 2005.
    """
    return compute_mean_error(
        lambda a, b: compute_ciede2000(_to_lab(a), _to_lab(b)).reshape(len(a), -1), image, reference
    )


def _to_lab(image: Floats) -> Floats:
    """Convert `image` to a 3 × pixels array of L*, a* and b*."""
    xyz = _TO_RELATIVE_XYZ @ from_srgb(as_rgb(image.clip(0, 1))).reshape(-1, 3).T
    x, y, z = np.where(xyz > _KNEE**3, np.cbrt(xyz), xyz / (3 * _KNEE**2) + 4 / 29)
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def compute_ciede2000(first: Floats, second: Floats) -> Floats:
    """Return the CIEDE2000 difference of `first` and `second`, whose axis 0 is L*, a* and b*."""
    lightness, a, b = np.stack([first, second], 1)
    a = a * (1.5 - _compute_chroma_weight(np.hypot(a, b).mean(0)) / 2)
    chroma, hue = np.hypot(a, b), np.degrees(np.arctan2(b, a)) % 360

    # Both use the shorter arc. For a grey colour they are multiplied by its chroma of 0.
    hue_difference, mean_hue = hue[1] - hue[0], hue.mean(0)
    wraps = abs(hue_difference) > 180
    hue_difference = np.where(
        wraps, hue_difference - np.copysign(360, hue_difference), hue_difference
    )
    mean_hue = np.where(wraps, (mean_hue + 180) % 360, mean_hue)

    mean_chroma, lightness_offset_squared = chroma.mean(0), (lightness.mean(0) - 50) ** 2
    hue_weight = 1 + sum(
        amplitude * np.cos(np.radians(harmonic * mean_hue + phase))
        for harmonic, amplitude, phase in (
            (1, -0.17, -30),
            (2, 0.24, 0),
            (3, 0.32, 6),
            (4, -0.2, -63),
        )
    )
    lightness_term = (lightness[1] - lightness[0]) / (
        1 + 0.015 * lightness_offset_squared / np.sqrt(20 + lightness_offset_squared)
    )
    chroma_term = (chroma[1] - chroma[0]) / (1 + 0.045 * mean_chroma)
    hue_term = 2 * np.sqrt(chroma.prod(0)) * np.sin(np.radians(hue_difference / 2))
    hue_term /= 1 + 0.015 * mean_chroma * hue_weight
    blue_weight = np.exp(-(((mean_hue - 275) / 25) ** 2))
    rotation = -2 * _compute_chroma_weight(mean_chroma) * np.sin(np.radians(60 * blue_weight))
    difference: Floats = np.sqrt(
        lightness_term**2 + chroma_term**2 + hue_term**2 + rotation * chroma_term * hue_term
    )
    return difference


def _compute_chroma_weight(chroma: Floats) -> Floats:
    """Return sqrt(C⁷ / (C⁷ + 25⁷)) for `chroma` C: 0 for grey, near 1 for saturated colours."""
    power = (chroma / 25) ** 7
    return np.sqrt(power / (power + 1))


@hookimpl
def lle_method() -> Method:
    return Method(delta_e, api=1, pointwise=True, better="lower", decimals=2)
