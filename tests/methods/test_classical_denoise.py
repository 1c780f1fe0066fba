"""Denoisers, on synthetic images with a known noise level."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from lle_plugins.blocks.noise import estimate_noise_level
from lle_plugins.denoise.guided import guided
from lle_plugins.denoise.nlm import nlm

for_each_denoiser = pytest.mark.parametrize("method", [nlm, guided])


def make_block_image(block_size=32):
    colours = np.random.default_rng(0).uniform(0.2, 0.8, (3, 3, 3)).astype(np.float32)
    return colours.repeat(block_size, 0).repeat(block_size, 1)


def make_noise(sigma, shape=(96, 96, 3)):
    return np.random.default_rng(1).normal(0, sigma, shape).astype(np.float32)


@pytest.mark.parametrize("sigma", [0.02, 0.1])
def test_noise_estimate_matches_white_noise_sigma(sigma):
    image = make_block_image(100) + make_noise(sigma, (300, 300, 3))

    assert estimate_noise_level(image) == pytest.approx(sigma, rel=0.1)


def test_noise_estimate_detects_correlated_noise():
    blurred = ndimage.gaussian_filter(make_noise(0.1), (0.8, 0.8, 0))

    assert estimate_noise_level(0.5 + blurred) == pytest.approx(blurred.std(), rel=0.3)


def test_noise_estimate_ignores_clipped_areas():
    image = 0.5 + make_noise(0.05, (192, 192))
    image[:128] = 0

    assert estimate_noise_level(image) == pytest.approx(0.05, rel=0.2)


@for_each_denoiser
@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("white", [0.01, 1, 8])
def test_denoiser_reduces_noise_and_preserves_edges_at_any_white_level(method, grey, white):
    # At 0.01 the noise is a tenth of an 8-bit level, and at 8 most samples are above 1.
    clean = white * (make_block_image()[..., 0] if grey else make_block_image())
    sigma = 0.04 * white

    error = method(clean + make_noise(sigma, clean.shape)) - clean

    assert error.std() < 0.45 * sigma
    assert error[31:33].std() < 1.2 * sigma  # Along an edge, a blur would add far more error.


@for_each_denoiser
def test_light_option_blends_input_back_in_proportion(method):
    image = make_block_image() + make_noise(0.04)
    light = np.tile(np.repeat(np.float32([0, 0.5, 1]), 32), (96, 1))

    denoised, result = method(image, sigma=0.04), method(image, sigma=0.04, light=light)

    assert_allclose(result, denoised + light[..., None] * (image - denoised), atol=1e-6)


@for_each_denoiser
def test_constant_image_is_unchanged(method):
    image = np.full((20, 30, 3), 0.3, np.float32)

    assert_array_equal(method(image), image)


@pytest.mark.parametrize("shape", [(270, 40, 3), (30, 530), (3, 2, 3)])
def test_tiled_nlm_matches_opencv(shape):
    levels = np.rint(65535 * (0.5 + make_noise(0.05, shape))).astype(np.uint16)
    h = 0.8 * 0.06 * 65535 * np.sqrt(levels[0, 0].size)

    expected = cv2.fastNlMeansDenoising(levels, [h], None, 5, 15, cv2.NORM_L1)

    # OpenCV rounds its distances, weights and results to integers.
    assert_allclose(nlm(levels / 65535, sigma=0.06), expected / 65535, atol=1e-4)
