"""The states that network analyses return, as reports and clips use them."""

from dataclasses import replace

import numpy as np
import pytest
from descriptors import ON_PICTURES
from helpers import make_test_image
from numpy.testing import assert_array_equal

from lle_cli.api import Frame
from lle_cli.colour import from_srgb, luma
from lle_cli.plugins.plugin import load_plugin
from lle_plugins.enhance import enhance


def analyse_image(name, image, **options):
    return load_plugin(name).analyse(Frame.of(image), options)


@pytest.mark.parametrize("level", [0.1, 0.3])
def test_enhance_reports_mean_gain_in_stops(level):
    image = make_test_image(128, 128, level=level)
    before, after = (np.log2(luma(from_srgb(x)) + 1e-4).mean() for x in (image, enhance(image)))
    summary = analyse_image("enhance", image).state.summary()
    assert after - before > 1
    assert not summary["left_alone"]
    # The report is of a thumbnail, with a slightly higher floor under black.
    assert summary["stops"] == pytest.approx(after - before, abs=0.3)


def test_enhance_reports_unchanged_image():
    summary = analyse_image("enhance", make_test_image(), strength=0).state.summary()
    assert (summary["left_alone"], summary["stops"]) == (True, 0)


@pytest.mark.parametrize(
    "name", [n for n in (*ON_PICTURES, "denoise cnn") if load_plugin(n).is_analysed]
)
def test_blend_of_equal_states_renders_identically(name):
    frame = Frame.of(make_test_image())
    rendering = analyse_image(name, make_test_image())
    blend = rendering.state.blend([rendering.state] * 3, [1, 2, 1])
    steady = replace(rendering, state=blend).apply(frame).floats()
    assert_array_equal(steady, rendering.apply(frame).floats())
