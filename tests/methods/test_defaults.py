"""Defaults that depend on the size or the mean brightness of the image."""

import re

import cv2
import numpy as np
import pytest
from helpers import SAMPLE, load, make_test_image
from numpy.testing import assert_allclose, assert_array_equal

from lle_cli.chains import apply
from lle_cli.plugins.plugin import load_plugin
from lle_plugins.retinex.npe import apply_bright_pass

PAPER_OPTIONS = {
    "retinex lime": "-a 0.15 -s 2",
    "illum max-rgb | refine fgs": "-l 900",
    "retinex srie": "--c2 0.1",
    "retinex pie": "-a 1000",
    "retinex robust": "--beta 0.01",
    "retinex npe": "-r 7",
}


@pytest.fixture(scope="module")
def large_image():
    """Return a mirror-tiled band of a photo. Upsampling it instead would blur its edges."""
    band = load(SAMPLE)[250:394].max(2).astype(np.float32)
    return np.pad(band, [(0, 0), (0, 3000 - band.shape[1])], "symmetric")


def downsample_image(image):
    return cv2.resize(image, (1000, 48), interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize("chain", PAPER_OPTIONS)
def test_defaults_equal_paper_values_up_to_1000_pixels(chain, large_image):
    small = downsample_image(large_image)
    assert_array_equal(apply(chain, small), apply(f"{chain} {PAPER_OPTIONS[chain]}", small))


@pytest.mark.parametrize("chain", PAPER_OPTIONS)
def test_scaled_defaults_depend_less_on_resolution_than_paper_values(chain, large_image):
    expected = apply(chain, downsample_image(large_image))

    def measure_error(chain):
        return np.std(downsample_image(apply(chain, large_image)) - expected)

    assert measure_error(chain) < measure_error(f"{chain} {PAPER_OPTIONS[chain]}")


def test_npe_window_stride_widens_bright_pass():
    plane = make_test_image()[..., 0]
    lights = [apply_bright_pass(plane.repeat(3, 0).repeat(3, 1), 2, stride) for stride in (3, 1)]
    strided, dense = (light[1::3, 1::3] for light in lights)
    assert (strided - plane).mean() > 1.5 * (dense - plane).mean()


@pytest.mark.parametrize("level", [0.15, 0.3, 0.6])
def test_clahe_default_clip_normalises_brightness_of_dark_photos(level):
    photo = cv2.resize(load(SAMPLE), None, fx=0.5, fy=0.5) * level
    assert 0.25 < apply("curve clahe", photo).max(2).mean() < 0.4


def test_clahe_default_clip_is_2_for_bright_photo():
    photo = 0.5 + make_test_image(level=0.45)
    assert_allclose(apply("curve clahe", photo), apply("curve clahe --clip 2", photo))


@pytest.mark.parametrize(
    "chain",
    ["curve gamma", "illum luma | divide", "retinex lime", "retinex srie", "retinex robust"],
)
def test_gamma_help_states_correct_brightening_direction(chain):
    options = load_plugin(chain.rpartition("| ")[2]).declaration.options
    text = next(option.help for option in options if option.name == "gamma")
    low_gamma_mean, high_gamma_mean = (
        apply(f"{chain} -g {gamma}", make_test_image()).mean() for gamma in (0.5, 1)
    )
    assert re.findall(r"(\w+) is brighter", text) == [
        "higher" if high_gamma_mean > low_gamma_mean else "lower"
    ]
