"""Automatic parameter selection in `curve gamma`, `log` and `le`."""

import numpy as np
import pytest
from helpers import make_test_image

from lle_plugins.curve.gamma import gamma
from lle_plugins.curve.le import le
from lle_plugins.curve.log import log

pytestmark = pytest.mark.parametrize("curve", [gamma, log, le])


def make_backlit_image(dark_region_count, sky=0.85, subject=0.08, texture=0.0):
    """Return a column of 200 regions, of which the first `dark_region_count` are the subject."""
    light = np.where(np.arange(200) < dark_region_count, subject, sky)
    light = light * (1 + texture * np.random.default_rng(0).uniform(-1, 1, 200))
    return np.outer(light.repeat(16), np.ones(16)).astype(np.float32)


def measure_max_frame_difference(curve, frames, target):
    """Return the largest change of the subject between consecutive `frames`, in 8-bit levels."""
    return 255 * abs(np.diff([curve(frame, target=target)[0, 0] for frame in frames])).max()


def test_automatic_parameter_never_darkens(curve):
    for image in (make_backlit_image(60), make_test_image(level=1) ** 0.2):
        assert (curve(image, target=0.45) >= image - 1e-6).all()


@pytest.mark.parametrize("target", [0.45, 0.6])
@pytest.mark.parametrize("texture", [0, 0.15])
def test_result_changes_smoothly_as_dark_area_grows(curve, target, texture):
    frames = (make_backlit_image(count, texture=texture) for count in range(1, 200))
    # The subject brightens by over 100 levels in total; a hard argmin does that in one frame.
    assert measure_max_frame_difference(curve, frames, target) < 12


def test_result_changes_smoothly_with_sky_brightness(curve):
    frames = (make_backlit_image(90, sky=level / 255) for level in range(60, 250))
    assert measure_max_frame_difference(curve, frames, 0.45) < 6
