"""The large-image approximations of SRIE and robust Retinex, compared with their full solves."""

import tracemalloc

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lle_plugins.blocks import gradients, resolution
from lle_plugins.illum.robust import robust as robust_light
from lle_plugins.illum.srie import srie as srie_light
from lle_plugins.retinex.robust import robust
from lle_plugins.retinex.srie import srie


def make_test_plane(rows=201, columns=263):
    """Return a noisy 8-bit plane with texture, a bright patch, a highlight and a black corner."""
    rng = np.random.default_rng(0)
    texture = cv2.GaussianBlur(rng.random((rows, columns)), (0, 0), 1.5)
    light = np.full((rows, columns), 0.08)
    light[rows // 4 : rows // 2, columns // 3 :] = 1.2
    light[-rows // 4, columns // 2] = 2
    plane = texture * light + rng.normal(0, 0.005, light.shape)
    plane[: rows // 5, : columns // 5] = 0
    return (np.rint(255 * plane.clip(0, 1)) / 255).astype(np.float32)


@pytest.fixture
def run_approximation(monkeypatch):
    """Return a function that runs a method on its large-image path, with 100-pixel tiles."""

    def run_method(method, plane, **options):
        with monkeypatch.context() as patch:
            patch.setattr(resolution, "_MAX_EXACT_PIXEL_COUNT", 0)
            patch.setattr(gradients, "_BLOCK_SIZE", 100)
            return method(plane, **options)

    return run_method


@pytest.mark.parametrize(
    ("method", "options"),
    [
        (srie, {}),
        (srie, {"c2": 3.6}),  # The default at 24 megapixels.
        (srie, {"c1": 0.03, "c2": 3.6, "rounds": 2}),
        (srie_light, {"c2": 3.6}),
        (robust, {}),
        (robust, {"omega": 0.05, "beta": 0.1}),
        (robust, {"omega": 0}),
        (robust_light, {}),
    ],
)
def test_approximation_is_close_to_full_solve(method, options, run_approximation):
    plane = make_test_plane()

    approximate, full = run_approximation(method, plane, **options), method(plane, **options)

    # Above 100 dB, the approximation was not used.
    assert 40 < cv2.PSNR(approximate, full, 1) < 100


@pytest.mark.parametrize(("method", "options"), [(srie, {"c2": 3.6}), (robust, {})])
@pytest.mark.parametrize("pattern", ["stars", "lines"])
def test_approximation_preserves_single_pixel_highlights(
    method, options, pattern, run_approximation
):
    stars = np.random.default_rng(0).random((90, 90)) < 0.01
    bright = stars if pattern == "stars" else np.indices(stars.shape)[0] % 3 == 0
    plane = np.where(bright, 0.9, 0.03).astype(np.float32)

    assert cv2.PSNR(run_approximation(method, plane, **options), method(plane, **options), 1) > 40


@pytest.mark.parametrize("method", [srie, robust])
def test_tiled_result_has_no_seams(method, run_approximation, monkeypatch):
    plane = make_test_plane()
    tiled = run_approximation(method, plane)
    monkeypatch.setattr(resolution, "_MAX_EXACT_PIXEL_COUNT", 0)

    error = tiled - method(plane)  # As one tile.

    for seam_differences in np.diff(error, axis=0)[99::100], np.diff(error, axis=1)[:, 99::100]:
        assert abs(seam_differences).max() < 0.5 / 255


@pytest.mark.parametrize(
    ("method", "options"), [(srie, {"c1": 1}), (srie, {"c2": 0.01}), (robust, {"omega": 10})]
)
def test_weights_outside_approximation_range_use_full_solve(method, options, run_approximation):
    plane = make_test_plane(40, 50)

    assert_array_equal(run_approximation(method, plane, **options), method(plane, **options))


@pytest.mark.parametrize("method", [srie, robust])
@pytest.mark.parametrize("shape", [(1, 12_001), (12_001, 1), (3, 4001)])
def test_approximation_is_accurate_for_thin_image(method, shape, run_approximation):
    plane = np.resize(make_test_plane()[60:63].ravel(), shape)

    assert cv2.PSNR(run_approximation(method, plane), method(plane), 1) > 40


@pytest.mark.parametrize("method", [srie_light, robust_light])
def test_approximation_peak_memory_is_under_ten_planes(method, run_approximation, monkeypatch):
    monkeypatch.setenv("LLE_THREADS", "1")
    monkeypatch.setattr(gradients, "_BAND_PIXELS", 1 << 15)
    monkeypatch.setattr(resolution, "_REFERENCE_SIZE", 100)
    plane = make_test_plane(500, 600)
    tracemalloc.start()
    try:
        run_approximation(method, plane)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert peak < 10 * plane.nbytes  # The full solves use over 20 planes.
