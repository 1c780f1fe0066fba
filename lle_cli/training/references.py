"""Compute the training target for a darkened photo, which differs from the original in tone."""

import cv2
import numpy as np

from lle_cli.arrays.resize import blur, shrink
from lle_cli.arrays.samples import Floats
from lle_cli.colour import channel_max, luma, scale
from lle_cli.networks.recipe import Regrade

_LOW_KEY = 0.34
"""A photo whose key is under this is itself under-exposed."""
_TARGET_KEYS = 0.46, 0.54
"""The minimum and the maximum key of a reference."""
_MAX_GAIN = 24
_MAX_GAIN_RATIO = 10


def is_well_lit(photo: Floats) -> bool:
    return _compute_key(photo) > _LOW_KEY


def make_reference(photo: Floats, low: Floats, regrade: Regrade | None) -> Floats:
    """Return the target image for the thumbnail `photo` and its darkened copy `low`."""
    high = _normalise_exposure(photo)
    restoring_gain = (_compute_brightness(high) + 2e-3) / (_compute_brightness(low) + 2e-3)
    gain = regrade(_compute_brightness(low), restoring_gain) if regrade else restoring_gain
    # Deep shadows are mostly noise, and an evenly lit night no longer looks like one.
    max_gain = min(_MAX_GAIN, _MAX_GAIN_RATIO * max(float(gain.min()), 1))
    return scale(
        high,
        np.minimum(np.minimum(gain, max_gain) / restoring_gain, 1 / (channel_max(high) + 1e-6)),
    )


def match_tones(high: Floats, low: Floats) -> Floats:
    """Return `high` with the tones of `low`, so that the two differ only in noise."""
    grey = luma(high)[..., None]
    terms = np.concatenate([high, high * high, grey**4, np.ones_like(grey)], 2)
    # Fitted on block means, which have little noise, and regularised towards a global gain.
    cells = [max(length // 4, 1) for length in high.shape[:2]]
    scaled = high * np.float32(low.mean() / (high.mean() + 1e-6))
    x = np.concatenate([shrink(half, *cells) for half in np.split(terms, 2, 2)], 2).reshape(-1, 8)
    residual = shrink(low - scaled, *cells).reshape(-1, 3)
    fit = np.linalg.solve(x.T @ x + 3e-5 * len(x) * np.eye(8), x.T @ residual).astype(np.float32)
    matched = np.clip(scaled + terms @ fit, 0, 1)
    # The illumination of the two exposures may differ locally.
    low_luma, matched_luma = (
        blur(shrink(luma(image), *cells), 4) + 0.004 for image in (low, matched)
    )
    gain = cv2.resize(low_luma / matched_luma, high.shape[1::-1], interpolation=cv2.INTER_LINEAR)
    return np.minimum(scale(matched, np.asarray(gain, np.float32)), 1)


def _compute_brightness(photo: Floats) -> Floats:
    """Return the mean of luma and the channel maximum, which is higher for saturated colours."""
    return (luma(photo) + channel_max(photo)) / 2


def _compute_key(photo: Floats) -> float:
    brightness = _compute_brightness(photo)[::2, ::2]
    # The median keeps a bright sky from hiding a dark street.
    return float(brightness.mean() + np.median(brightness)) / 2


def _normalise_exposure(photo: Floats) -> Floats:
    """Return `photo` with its key near `_TARGET_KEYS`, since a dark copy does not reveal it.

    Otherwise a network would memorise the key of each photo, and leave some nights dark.
    """
    for _ in range(4):
        key = np.clip(_compute_key(photo), 0.01, 0.99)
        target_key = np.clip(key, *_TARGET_KEYS)
        gain = np.clip(target_key / key * (1 - key) / (1 - target_key), 0.8, 1.5)
        photo = np.divide(gain * photo, 1 + (gain - 1) * photo, dtype=np.float32)
    return photo
