"""Simulate a short raw exposure by inverting the development of a photo."""

import numpy as np
from numpy.random import Generator

from lle_cli.arrays.samples import Floats
from lle_cli.colour import from_srgb, to_srgb
from lle_cli.mosaic import Mosaic, Pattern
from lle_cli.training.noise import draw_readout_noise
from lle_cli.training.shapes import paint_shapes

_BLACK, _WHITE = 512, 16383
_SHAPE_PROBABILITY = 0.4
"""The fraction of photos to which `paint_shapes` adds sharp colour edges."""


def simulate_raw(
    photo: Floats, pattern: Pattern, rng: Generator, ratio: float | None = None
) -> tuple[Mosaic, Floats]:
    """Return the mosaic of `photo`, under-exposed by `ratio` and amplified, and its reference."""
    if ratio is None:  # Most real low-light frames are very dark.
        ratio = float(np.exp(rng.uniform(*np.log((30, 400) if rng.random() < 0.6 else (1, 30)))))
    if rng.random() < _SHAPE_PROBABILITY:
        photo = paint_shapes(photo, rng)
    radiance = from_srgb(photo) * np.float32(2 ** rng.uniform(-1.5, 0.7))

    # Colour filters have spectral crosstalk, mainly with green.
    crosstalk = rng.uniform(0.1, 1.4, (3, 3)) * [[0, 0.35, 0.08], [0.12, 0, 0.25], [0.04, 0.3, 0]]
    mixing = crosstalk + np.diag(1 - crosstalk.sum(1))
    balance = np.array([rng.uniform(1, 2.8), 1, rng.uniform(1, 2.8)], np.float32)
    mosaic = Mosaic.from_linear_image(radiance @ (mixing.T / balance).astype(np.float32), pattern)

    # Counts per electron, from low to high ISO. Read noise is added before and after this gain.
    gain = 10 ** rng.uniform(-0.9, 1.1)
    read_sigma = np.hypot(gain * rng.uniform(1, 3), rng.uniform(0.5, 3))
    span = _WHITE - _BLACK
    counts = gain * rng.poisson(mosaic.counts * (span / ratio / gain))
    counts += read_sigma * draw_readout_noise(counts.shape, rng)
    step = 4 if rng.random() < 0.2 else 1  # A 12-bit ADC.
    counts = np.clip(step * np.round((counts + _BLACK) / step), 0, _WHITE).astype(np.uint16)

    matrix = np.linalg.inv(mixing).astype(np.float32)
    frame = Mosaic(counts, mosaic.colours, mosaic.black + _BLACK, span, balance, matrix)
    return frame.scale_exposure(ratio), to_srgb(np.minimum(radiance, 1))
