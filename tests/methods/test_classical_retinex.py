"""The Gaussian Retinex methods and NPE, compared with their equations in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import fft, ndimage

from lle_plugins.retinex.homomorphic import homomorphic
from lle_plugins.retinex.msr import msr
from lle_plugins.retinex.msrcp import msrcp
from lle_plugins.retinex.msrcr import msrcr
from lle_plugins.retinex.npe import apply_bright_pass, npe
from lle_plugins.retinex.ssr import ssr

LEVEL = 1 / 255


@pytest.fixture(name="image", scope="module")
def make_test_image():
    colours = np.random.default_rng(0).uniform(0.1, 1, (30, 40, 3)).repeat(5, 0).repeat(5, 1)
    light = np.geomspace(0.03, 1, 200)[:, None]
    return (np.rint(255 * colours * light) / 255).astype(np.float32)


def filter_in_dct_domain(array, gain):
    """Multiply each DCT coefficient of `array` by `gain` of its squared frequency in cycles/px."""
    row_frequencies, column_frequencies = ((np.arange(n) / (2 * n)) ** 2 for n in array.shape[:2])
    gains = gain(np.add.outer(row_frequencies, column_frequencies))
    return fft.idctn((fft.dctn(array, axes=(0, 1)).T * gains.T).T, axes=(0, 1))


def compute_reference_retinex(levels, sigmas=(15, 80, 250)):
    blurs = [
        filter_in_dct_domain(levels, lambda f, s=s: np.exp(-2 * (np.pi * s) ** 2 * f))
        for s in sigmas
    ]
    return np.log(levels) - np.log(blurs).mean(0)


def stretch_percentiles(array):
    low, high = np.percentile(array, [1, 99], axis=(0, 1))
    return ((array - low) / (high - low)).clip(0, 1)


def test_ssr_and_msr_match_exact_blurs(image):
    levels = 255 * image.astype(float) + 1

    assert_allclose(
        ssr(image), stretch_percentiles(compute_reference_retinex(levels, [80])), atol=LEVEL
    )
    assert_allclose(msr(image), stretch_percentiles(compute_reference_retinex(levels)), atol=LEVEL)


def test_msrcr_matches_exact_blurs(image):
    levels = 255 * image.astype(float) + 1
    restoration = np.log(125 * levels / levels.sum(2, keepdims=True))

    assert_allclose(
        msrcr(image),
        stretch_percentiles(compute_reference_retinex(levels) * restoration),
        atol=LEVEL,
    )


def test_msrcp_matches_exact_blurs(image):
    levels = 255 * image.astype(float) + 1
    gain = np.minimum(
        1 / levels.max(2),
        stretch_percentiles(compute_reference_retinex(levels.mean(2))) / levels.mean(2),
    )

    assert_allclose(msrcp(image), levels * gain[..., None], atol=LEVEL)


def test_homomorphic_matches_its_frequency_response(image):
    plane = image.max(2)

    logs = filter_in_dct_domain(
        np.log(plane + LEVEL), lambda f: 0.5 - 0.3 * np.exp(-f * (200 / 5) ** 2)
    )

    assert_allclose(homomorphic(image).max(2), stretch_percentiles(np.exp(logs)), atol=LEVEL)


@pytest.mark.parametrize("method", [ssr, msr, msrcr, msrcp, homomorphic])
def test_rounding_error_in_constant_image_is_not_stretched(method):
    assert_allclose(method(np.full((150, 201, 3), 0.3, np.float32)), 0.3, atol=LEVEL)


@pytest.mark.parametrize("method", [ssr, msr, homomorphic])
def test_upsampled_image_gives_same_result_as_original(method, image):
    small = np.tile(image[:20, :, 0], 5)

    large = method(small.repeat(3, 0).repeat(3, 1))

    assert_allclose(large[1::3, 1::3], method(small), atol=3 * LEVEL)


def test_stretch_preserves_small_object_on_black_background():
    plane = np.zeros((100, 100), np.float32)
    plane[50:52, 50:52] = 0.1

    assert msr(plane, sigma=[0.5])[50, 50] == pytest.approx(1)


def test_bright_pass_matches_its_definition():
    # Under 32 levels, so the co-occurrence counts are not smoothed.
    levels = np.random.default_rng(0).integers(0, 30, (14, 17))
    cooccurrence = np.zeros((256, 256))
    for pair in [(levels[1:], levels[:-1]), (levels[:, 1:], levels[:, :-1])]:
        np.add.at(cooccurrence, pair, 1)
    cooccurrence = cooccurrence + cooccurrence.T

    def compute_weighted_mean(window):
        centre, window = int(window[len(window) // 2]), window.astype(int)
        return np.average(
            window,
            weights=cooccurrence[centre, window] * (window >= centre) + 1e-3 * (window == centre),
        )

    expected = ndimage.generic_filter(levels.astype(float), compute_weighted_mean, 15) / 255

    assert_allclose(apply_bright_pass((levels / 255).astype(np.float32), 7), expected, atol=1e-6)


def test_npe_brightens_and_preserves_illumination_order_and_hue(image):
    image = image / 2
    light = apply_bright_pass(image.max(2), 7)

    result = npe(image)

    mapped_light = (light * result.max(2) / image.max(2)).ravel()[light.argsort(None)]
    assert np.diff(mapped_light).min() > -1e-5
    assert mapped_light[-1] == pytest.approx(1, abs=0.01)
    assert result.mean() > 2 * image.mean()
    assert_allclose(np.cross(result, image), 0, atol=1e-6)
