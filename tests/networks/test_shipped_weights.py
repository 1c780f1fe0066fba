"""Required behaviour of the shipped weights, independent of their scores."""

import numpy as np
import pytest
from descriptors import run
from helpers import SAMPLE, load

from lle_cli.colour import from_srgb, to_srgb


@pytest.mark.parametrize("white", [0.6, 0.8, 1])
@pytest.mark.parametrize("stops", [0, 2])
def test_iat_keeps_white_region_neutral(stops, white):
    photo = to_srgb(from_srgb(np.float32(load(SAMPLE))[:400, :400]) / 2**stops)
    photo[40:120, 40:160] = white
    window = run("net iat", photo)[55:105, 55:145].mean((0, 1))
    assert np.ptp(window) < 0.04  # Ten levels, at which a tint begins to show.
    assert window.min() > white - 0.05
