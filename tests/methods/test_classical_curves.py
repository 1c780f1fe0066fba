"""Histogram-based curves, compared with OpenCV or with their defining properties."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from lle_cli.arrays.samples import to_depth, to_float
from lle_plugins.curve.bpdhe import bpdhe
from lle_plugins.curve.clahe import clahe
from lle_plugins.curve.exact import exact
from lle_plugins.curve.he import he
from lle_plugins.curve.ldr import ldr

CURVES = [he, clahe, bpdhe, ldr, exact]


def make_dark_samples(*shape, depth="8"):
    return to_depth(0.02 + 0.5 * np.random.default_rng(0).random(shape, np.float32) ** 3, depth)


def apply_curve_8_bit(curve, levels, **options):
    return to_depth(curve(to_float(levels), **options), "8")


@pytest.mark.parametrize("shape", [(37, 53), (1100, 1030)])
def test_he_matches_opencv(shape):
    levels = make_dark_samples(*shape)

    assert_array_equal(apply_curve_8_bit(he, levels), cv2.equalizeHist(levels))


def test_he_rgb_equalises_each_channel_separately():
    levels = make_dark_samples(37, 53, 3)

    expected = cv2.merge([cv2.equalizeHist(plane) for plane in cv2.split(levels)])

    assert_array_equal(apply_curve_8_bit(he, levels, channel="rgb"), expected)


@pytest.mark.parametrize("shape", [(64, 96), (64, 99), (701, 403), (5, 3)])
@pytest.mark.parametrize(("clip", "tiles"), [(4, 8), (40, 8), (0, 3), (2, 1)])
def test_clahe_matches_opencv_within_one_level(shape, clip, tiles):
    levels = make_dark_samples(*shape)

    expected = cv2.createCLAHE(clip, (tiles, tiles)).apply(levels)

    assert_allclose(255 * clahe(to_float(levels), clip=clip, tiles=tiles), expected, atol=1.001)


def test_bpdhe_preserves_mean_and_level_order():
    plane = to_float(make_dark_samples(90, 110))

    result = bpdhe(plane)

    assert result.mean() == pytest.approx(plane.mean(), rel=1e-4)
    assert np.diff(result.ravel()[plane.argsort(None)]).min() >= 0
    assert abs(result - plane).max() > 0.02


def test_bpdhe_divides_output_range_at_histogram_peaks():
    # Two peaks, at 40 and 81. Global equalisation would assign nearly all the range to the first.
    triangle = 21 - abs(np.arange(-20, 21))
    levels = np.repeat(np.r_[20:61, 61:102], np.r_[100 * triangle, triangle]).astype(np.uint8)[None]
    partitions = [
        levels[(low <= levels) & (levels <= high)] for low, high in [(20, 40), (41, 81), (82, 101)]
    ]
    ranges = np.array(
        [(np.ptp(partition) + 1) * np.log10(partition.size) for partition in partitions]
    )

    result = bpdhe(to_float(levels), keep_mean=False)

    upper_bounds = [result[levels == partition.max()][0] for partition in partitions]
    assert_allclose(upper_bounds, ranges.cumsum() / ranges.sum(), atol=1e-3)


def test_ldr_stretches_two_adjacent_regions_to_full_range():
    levels = np.full((20, 20), 40, np.uint8)
    levels[:, 10:] = 50

    assert_array_equal(apply_curve_8_bit(ldr, levels), 255 * (levels == 50))


def test_ldr_matches_reference_implementation():
    levels = make_dark_samples(12, 15) // 4
    layers = np.zeros((256, 256))
    for first, second in [(levels[1:], levels[:-1]), (levels[:, 1:], levels[:, :-1])]:
        for a, b in zip(first.ravel().tolist(), second.ravel().tolist(), strict=True):
            layers[abs(a - b), min(a, b)] += 1
    increments = np.zeros(255)
    for step in np.flatnonzero(layers[1:].any(1)) + 1:
        spans = [
            np.log1p(layers[step, max(j - step, 0) : min(j, 256 - step)]) for j in range(1, 256)
        ]
        min_sum = min(span.sum() for span in spans)
        layer_increments = np.array([(span.sum() - min_sum) / len(span) for span in spans])
        increments += (
            np.log1p(layers[step]).sum() ** 2.5 * layer_increments / layer_increments.sum()
        )

    assert_allclose(
        ldr(to_float(levels)), np.r_[0, increments.cumsum() / increments.sum()][levels], atol=1e-5
    )


def test_exact_produces_uniform_histogram():
    assert_array_equal(
        np.bincount(apply_curve_8_bit(exact, make_dark_samples(64, 96)).ravel()), np.full(256, 24)
    )


@pytest.mark.parametrize("mean", [0.3, 0.7])
def test_exact_produces_target_mean(mean):
    assert exact(to_float(make_dark_samples(64, 96)), mean=mean).mean() == pytest.approx(
        mean, abs=2e-3
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_exact_orders_ties_by_nested_neighbourhoods(dtype):
    white = np.iinfo(dtype).max
    levels = np.random.default_rng(0).choice([0, white - 1, white], (40, 50)).astype(dtype)
    y, x = np.mgrid[-2:3, -2:3]
    windows = [x * x + y * y <= squared_radius for squared_radius in (8, 5, 4, 2, 1, 0)]
    assert [window.sum() for window in windows] == [25, 21, 13, 9, 5, 1]
    sums = [ndimage.correlate(levels.astype(int), window).ravel() for window in windows]

    result = exact(to_float(levels), levels=levels.size)

    assert_array_equal(result.argsort(None), np.lexsort(sums))


@pytest.mark.parametrize("channel", ["value", "luma"])
@pytest.mark.parametrize("curve", CURVES)
def test_curves_preserve_hue_and_saturation(curve, channel):
    image = to_float(make_dark_samples(40, 50, 3))

    result = curve(image, channel=channel)

    assert result.max() <= 1 + 1e-6
    assert abs(result - image).max() > 0.02
    assert_allclose(np.cross(result, image), 0, atol=1e-6)


@pytest.mark.parametrize("curve", CURVES)
def test_curves_preserve_16_bit_precision(curve):
    plane = to_float(make_dark_samples(90, 110, depth="16"))

    result = to_depth(curve(plane), "16")

    assert len(np.unique(result)) > 0.5 * len(np.unique(plane)) > 2000


@pytest.mark.parametrize("curve", [he, bpdhe, ldr, exact])
def test_constant_image_is_unchanged(curve):
    image = np.full((9, 11, 3), [0.2, 0.1, 0.05], np.float32)

    assert_allclose(curve(image), image, atol=1e-6)
