"""Convert PQ and HLG samples to the SDR working space and back.

Methods receive the range up to reference white, with the sRGB curve. The signal above reference
white is added back afterwards, so highlights are neither clipped nor amplified.
"""

from functools import cache
from typing import Any

import cv2
import numpy as np

from lle_cli.arrays.samples import Samples
from lle_cli.colour import to_srgb
from lle_cli.tiles import map_tiles

PQ, HLG = 16, 18
"""Transfer characteristics, by their numbers in ITU-T H.273."""

# Reference white of ITU-R BT.2408, which is 203 cd/m², as a 16-bit signal.
REFERENCE_WHITE = {PQ: round(0.5807 * 65535), HLG: round(0.75 * 65535)}


def to_working(signal: Samples, transfer: int) -> Samples:
    return map_tiles(_build_lookup_tables(transfer)[0].take, signal)


def to_signal(result: Samples, source_signal: Samples, transfer: int) -> Samples:
    """Return `result` as a `transfer` signal, with the highlights of `source_signal` added."""
    table, white = _build_lookup_tables(transfer)[1], REFERENCE_WHITE[transfer]

    def restore_highlights(result: Samples, source_signal: Samples) -> Samples:
        return cv2.add(table.take(result), np.maximum(source_signal, white) - np.uint16(white))

    return map_tiles(restore_highlights, result, source_signal)


@cache
def _build_lookup_tables(transfer: int) -> tuple[Samples, Samples]:
    levels = np.arange(65536)
    sdr_levels = levels[: REFERENCE_WHITE[transfer] + 1]
    linear = _convert_to_linear(sdr_levels / 65535, transfer)
    working = 65535 * to_srgb(linear / linear[-1])
    forward, inverse = (
        np.interp(levels, sdr_levels, working),
        np.interp(levels, working, sdr_levels),
    )
    return np.rint(forward).astype(np.uint16), np.rint(inverse).astype(np.uint16)


def _convert_to_linear(signal: Any, transfer: int) -> Any:
    """Return the linear light of `signal`, by the formulas of ITU-R BT.2100."""
    if transfer == HLG:
        upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, upper)
    power = signal ** (1 / 78.84375)
    return ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
