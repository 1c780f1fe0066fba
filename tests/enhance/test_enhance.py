"""What `lle enhance` promises, on a photo that it never trained on."""

import cv2
import numpy as np
import pytest
from helpers import SAMPLE, load
from numpy.testing import assert_array_equal
from skimage import data

from lle_plugins.enhance import enhance
from lle_plugins.score.psnr import psnr

DUSK = load(SAMPLE).astype(np.float32)
PORTRAIT = data.astronaut().astype(np.float32) / 255


def under_expose(photo, stops, noise=0.0):
    dark = photo * 2 ** (-stops / 2.2) + np.random.default_rng(0).normal(0, noise, photo.shape)
    return (np.round(dark.clip(0, 1) * 255) / 255).astype(np.float32)


def test_a_well_exposed_photo_is_left_alone():
    assert psnr(enhance(PORTRAIT), PORTRAIT) > 35


@pytest.mark.parametrize("stops", [2, 4, 6])
def test_a_dark_photo_is_restored_at_any_exposure(stops):
    assert psnr(enhance(under_expose(PORTRAIT, stops)), PORTRAIT) > 20


def test_denoise_reduces_noise_in_proportion_to_its_value():
    noisy, clean = (under_expose(PORTRAIT, 5, noise) for noise in (0.01, 0))
    expected = enhance(clean, denoise=0)
    results = [enhance(noisy, denoise=amount) for amount in (0, 0.5, 1)]
    noise_levels = [
        np.diff(result[10:60, 320:350], axis=0).std() for result in results
    ]  # The backdrop.
    assert noise_levels[0] > 1.7 * noise_levels[1] > 5 * noise_levels[2]
    errors = [psnr(result, expected) for result in results]
    assert errors == sorted(errors)
    assert errors[2] > errors[0] + 3


def test_strength_is_monotonic_from_the_identity():
    results = [enhance(DUSK, strength=s, denoise=0).mean(2) for s in (0, 0.5, 1, 1.5, 3)]
    assert_array_equal(enhance(DUSK, strength=0), DUSK)
    # The tone is computed at half resolution, so single pixels at edges may deviate.
    decreases = -np.diff(results, axis=0)
    assert np.quantile(decreases, 0.99) < 1e-5
    assert decreases.max() < 0.03
    assert np.diff(np.mean(results, (1, 2))).min() > 0.01


def test_lamps_are_not_blown_out():
    before, after = ((image.min(2) > 0.99).mean() for image in (DUSK, enhance(DUSK)))
    assert after < before + 0.002


def add_lamp(wall):
    distance = np.hypot(*(np.indices((400, 400)) - 200))
    cover = np.clip(60 - distance, 0, 1)[..., None]
    return (wall + cover * (np.float32([1, 0.7, 0.3]) - wall)).astype(np.float32), distance


def test_a_lamp_gets_no_halo():
    wall = np.full((400, 400, 3), 0.015)
    wall[:40] = 0  # Without anything darker, the wall would be a night sky, which stays black.
    noise_levels = np.random.default_rng(0).normal(0, 0.003, wall.shape)  # As any camera leaves.
    photo, distance = add_lamp(wall + noise_levels)
    result = enhance(photo).mean(2)
    rings = np.array([result[abs(distance - radius) < 1].mean() for radius in range(66, 110, 3)])
    assert rings.min() > 0.05
    assert np.ptp(rings) < 0.1 * rings.mean()


def test_texture_keeps_its_contrast_beside_a_lamp():
    weave = 1 + 0.15 * np.sin(np.arange(400) * 2 * np.pi / 7)
    photo, distance = add_lamp(np.full((400, 400, 3), 0.08) * weave[:, None])
    near = (distance > 66) & (distance < 72)
    before, after = (image[near].mean(1) for image in (photo, enhance(photo, denoise=0)))
    slope = np.polyfit(np.log(before), np.log(after), 1)[0]
    # The shoulder takes the square of the brightness off the slope, and the gain must take little.
    assert slope > 0.8 * (1 - after.mean() ** 2)


def test_a_large_photo_is_treated_like_its_small_copy():
    small = under_expose(DUSK, 2)
    large = enhance(cv2.resize(small, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC))
    assert (
        psnr(cv2.resize(large, small.shape[1::-1], interpolation=cv2.INTER_AREA), enhance(small))
        > 35
    )


def test_black_stays_black():
    assert enhance(np.zeros((40, 40, 3), np.float32)).max() < 0.05
