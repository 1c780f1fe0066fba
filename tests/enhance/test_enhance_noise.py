"""What `lle enhance` removes of each kind of noise, and what it keeps of texture."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage import data
from texture import measure_texture_retention

from lle_cli.api import ANALYSES, Frame
from lle_cli.colour import luma
from lle_plugins.enhance import enhance
from lle_plugins.score.psnr import psnr

CAT = data.chelsea().astype(np.float32) / 255


def quantise_image(image):
    return (np.round(255 * image).clip(0, 255) / 255).astype(np.float32)


def add_noise(image, levels, shape=None, seed=0):
    return image + np.random.default_rng(seed).normal(0, levels / 255, shape or image.shape)


@pytest.mark.parametrize("axis", [0, 1], ids=["rows", "columns"])
def test_sensor_stripes_are_removed(axis):
    def measure_stripes(image):
        return 255 * np.median(np.diff(luma(image), axis=axis), 1 - axis).std()

    dark = add_noise(0.15 * CAT, 1)
    shape = (len(CAT), 1, 1) if axis == 0 else (1, CAT.shape[1], 1)
    result, expected = (
        enhance(quantise_image(x)) for x in (add_noise(dark, 1.5, shape, seed=1), dark)
    )
    assert measure_stripes(result) < measure_stripes(expected) + 1  # They would be 12 levels.
    assert psnr(result, expected) > 30


def test_a_horizon_and_a_gradient_are_not_taken_for_stripes():
    photo = np.linspace(0.05, 0.12, 400)[:, None, None] * np.ones((400, 451, 3))
    photo[100:] = 0.15 * CAT
    photo[40:60] += 2 / 255
    plan = ANALYSES[enhance](Frame.of(quantise_image(add_noise(photo, 1.5)))).state
    assert plan.denoises
    assert plan.stripes is None


def test_a_well_exposed_photo_is_denoised_only_if_it_is_noisy():
    noisy = quantise_image(add_noise(CAT, 7))
    assert psnr(enhance(noisy), CAT) > psnr(noisy, CAT) + 3
    assert enhance(noisy).mean() == pytest.approx(noisy.mean(), abs=0.5 / 255)
    assert_array_equal(enhance(CAT), CAT)
    for options in {"denoise": 0}, {"strength": 0}:
        assert_array_equal(enhance(noisy, **options), noisy)


def test_colour_noise_goes_and_a_fine_luma_grain_stays():
    photo = 0.15 * CAT
    photo[100:200, 150:300] = 0.07
    result = 255 * enhance(quantise_image(add_noise(photo, 2)))[120:180, 170:280]
    detail = result - cv2.GaussianBlur(result, (0, 0), 3)
    assert 0.5 < luma(detail).std() < 2  # The input's would be 8 levels.
    assert (detail - luma(detail)[..., None]).std() < 0.6  # The input's would be 10 levels.


@pytest.mark.parametrize("name", ["chelsea", "coffee", "rocket"])
def test_faint_texture_survives_in_a_dark_jpeg(name):
    assert measure_texture_retention(getattr(data, name)(), with_lamps=False) > 0.8
