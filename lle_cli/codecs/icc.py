"""Inspect ICC profiles, and build them for colour spaces that a file signals otherwise.

Every output format except BMP and PNM can store a profile.
"""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from lle_cli.arrays.samples import Floats
from lle_cli.colour import to_srgb
from lle_cli.errors import DataError

# Chromaticities are x and y of white, red, green and blue: the order of PNG's cHRM.
_D65 = (0.3127, 0.3290)
SRGB = (*_D65, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
_P3 = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
_SMPTE = (*_D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07)

# Keyed by ITU-T H.273 code points. A gamma of None is the sRGB curve, which viewers also use for
# the video transfer functions.
PRIMARIES = {
    **dict.fromkeys((0, 1, 2), SRGB),
    5: (*_D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),
    **dict.fromkeys((6, 7), _SMPTE),
    9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *_P3),
    12: (*_D65, *_P3),
}
_GAMMAS = {**dict.fromkeys((0, 1, 2, 6, 7, 13, 14, 15)), 4: 2.2, 5: 2.8, 8: 1.0}
SRGB_TRANSFER = 13
HDR_TRANSFERS = 16, 18
"""The code points of PQ and HLG, for which no profile is built."""

_D50 = (0.9642 / 2.7891, 1 / 2.7891)
"""The chromaticity of the profile connection space's white, XYZ = (0.9642, 1, 0.8249)."""
_HEADER_SIZE = 128
_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)


def matches_channels(profile: bytes, channels: int) -> bool:
    """Return whether the colour space of `profile` has `channels` channels."""
    return profile[16:20] == {1: b"GRAY", 3: b"RGB "}.get(channels)


def has_srgb_curve(profile: bytes) -> bool:
    """Return whether the curves of `profile` match sRGB's within 2/255, as compact ones do."""
    curves = _sample_curves(profile)
    return bool(curves) and all(abs(to_srgb(linear) - _LEVELS).max() < 2 / 255 for linear in curves)


def is_linear(profile: bytes) -> bool:
    return any(abs(linear - _LEVELS).max() < 0.01 for linear in _sample_curves(profile))


def is_srgb(profile: bytes) -> bool:
    def get_colorants(profile: bytes) -> list[int]:
        tags = (_get_tag(profile, name)[8:20] for name in (b"rXYZ", b"gXYZ", b"bXYZ"))
        return [
            int.from_bytes(tag[offset : offset + 4], signed=True)
            for tag in tags
            for offset in (0, 4, 8)
        ]

    srgb_profile = build_srgb_profile(grey=matches_channels(profile, 1))
    has_srgb_primaries = np.allclose(
        get_colorants(profile), get_colorants(srgb_profile), rtol=0, atol=0.002 * 65536
    )
    return has_srgb_primaries and has_srgb_curve(profile)


def _get_tag(profile: bytes, name: bytes) -> bytes:
    """Return the data of the tag `name` in `profile`, or b"" if it is absent."""
    table = profile[_HEADER_SIZE + 4 :][
        : 12 * int.from_bytes(profile[_HEADER_SIZE : _HEADER_SIZE + 4])
    ]
    entries = struct.iter_unpack(">4sII", table[: len(table) // 12 * 12])
    return next((profile[start : start + size] for tag, start, size in entries if tag == name), b"")


def _sample_curves(profile: bytes) -> list[Floats]:
    """Return each channel's linear values at `_LEVELS`, or [] for a LUT-based `profile`."""
    names = (b"kTRC",) if matches_channels(profile, 1) else (b"rTRC", b"gTRC", b"bTRC")
    try:
        with np.errstate(all="ignore"):
            return [
                np.nan_to_num(_sample_curve(_get_tag(profile, name))).clip(0, 1) for name in names
            ]
    except struct.error, KeyError:
        return []


def _sample_curve(curve: bytes) -> Floats:
    kind, count = struct.unpack_from(">4s4xI", curve)
    if kind == b"curv":
        table = struct.unpack_from(f">{count}H", curve, 12)
        if count < 2:
            return np.asarray(_LEVELS ** (table[0] / 256 if table else 1), np.float32)
        return np.asarray(np.interp(_LEVELS, np.linspace(0, 1, count), table) / 65535, np.float32)
    function_type = count >> 16
    parameters = struct.unpack_from(
        f">{ {0: 1, 1: 3, 2: 4, 3: 5, 4: 7}[function_type] }i", curve, 12
    )
    g, a, b, c, d, e, f = np.divide(
        parameters + (0, 65536, 0, 0, 0, 0, 0)[len(parameters) :], 65536
    )
    power = (a * _LEVELS + b).clip(0) ** g
    linear = power + c if function_type < 3 else np.where(d <= _LEVELS, power + e, c * _LEVELS + f)
    return np.asarray(linear, np.float32)


def supports_cicp(primaries: int, transfer: int) -> bool:
    return primaries in PRIMARIES and transfer in _GAMMAS


def from_cicp(primaries: int, transfer: int, grey: bool) -> bytes | None:
    """Return the profile for H.273 code points, or None for sRGB."""
    if not supports_cicp(primaries, transfer):
        raise DataError(f"colour primaries {primaries} with transfer {transfer} are not supported")
    return from_chromaticities(PRIMARIES[primaries], _GAMMAS[transfer], grey)


def from_chromaticities(xy: Sequence[float], gamma: float | None, grey: bool) -> bytes | None:
    """Return the profile for `xy` and `gamma` (None for the sRGB curve), or None for sRGB."""
    if gamma is None and (grey or np.allclose(xy, SRGB, rtol=0, atol=0.001)):
        return None
    return _build_profile(xy, gamma, grey)


def build_srgb_profile(*, grey: bool) -> bytes:
    return _build_profile(SRGB, None, grey)


def _build_profile(xy: Sequence[float], gamma: float | None, grey: bool) -> bytes:
    """Return a profile from Little CMS. Raise `ValueError` if `xy` defines no colour space."""
    from imagecodecs import CmsError, cms_profile

    curve: dict[str, Any] = {"gamma": gamma} if gamma else {"transferfunction": "srgb"}
    try:
        if grey:
            return cms_profile("gray", whitepoint=_D50, **curve)
        return cms_profile("rgb", whitepoint=xy[:2], primaries=xy[2:], **curve)
    except CmsError as error:
        raise ValueError(f"invalid chromaticities {xy}") from error


def build_adobe_rgb_profile() -> bytes | None:
    return from_chromaticities((*_D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06), 563 / 256, grey=False)


def rgb_from_grey(profile: bytes) -> bytes | None:
    """Return an RGB profile with the curve of the grey `profile`, or None if it has no curve."""
    curve = _get_tag(profile, b"kTRC")
    if not curve or profile[20:24] != b"XYZ ":
        return None
    # `cms_profile` cannot take a curve tag, so append it and point the three entries at it.
    result = bytearray(build_srgb_profile(grey=False))
    for name in (b"rTRC", b"gTRC", b"bTRC"):
        struct.pack_into(
            ">II", result, result.index(name, _HEADER_SIZE) + 4, len(result), len(curve)
        )
    result += curve + bytes(-len(curve) % 4)
    result[:4] = len(result).to_bytes(4)
    return bytes(result)
