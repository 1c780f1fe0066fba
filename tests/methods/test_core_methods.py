"""The core stages, compared with direct implementations of their definitions."""

import numpy as np
import pytest
from helpers import make_test_image
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter

from lle_plugins.curve.gamma import gamma
from lle_plugins.curve.le import le
from lle_plugins.curve.log import log
from lle_plugins.divide import divide
from lle_plugins.illum.luma import luma
from lle_plugins.illum.max_rgb import max_rgb
from lle_plugins.illum.mean_rgb import mean_rgb
from lle_plugins.refine.gaussian import gaussian
from lle_plugins.refine.guided import guided


def solve_ridge_per_window(source, guide, radius, eps):
    def extract_windows(array):
        padded = np.pad(array.astype(np.float64), [(radius,) * 2] * 2 + [(0, 0)], "symmetric")
        return sliding_window_view(padded, (2 * radius + 1,) * 2, (0, 1)).reshape(*array.shape, -1)

    terms = np.dstack([guide, np.ones(source.shape)])
    design, targets = extract_windows(terms), extract_windows(source[..., None])
    penalty = eps * design.shape[-1] * np.diag([1] * (terms.shape[2] - 1) + [0])
    coefficients = np.linalg.solve(design @ design.mT + penalty, design @ targets.mT)[..., 0]
    return (extract_windows(coefficients).mean(-1) * terms).sum(-1)


def test_illumination_estimators_match_their_formulas():
    pixel = np.array([[[0.2, 0.5, 0.1]]], np.float32)
    assert_allclose(
        [max_rgb(pixel), mean_rgb(pixel), luma(pixel)], [[[0.5]], [[0.8 / 3]], [[0.3647]]], 1e-6
    )


@pytest.mark.parametrize("eps", [1e-2, 1e-4, 1e-8])
@pytest.mark.parametrize("kind", ["self", "grey", "colour", "grey as colour"])
@pytest.mark.parametrize(("shape", "radius"), [((490, 60), 2), ((40, 970), 2), ((5, 3), 4)])
def test_guided_matches_per_window_ridge_regression(shape, radius, kind, eps):
    light, colour = (
        make_test_image(*shape, level=1)[..., 0],
        make_test_image(*shape, seed=1, level=1),
    )
    guide = {
        "self": None,
        "grey": colour[..., 1],
        "colour": colour,
        "grey as colour": colour[..., [1] * 3],
    }[kind]

    expected = solve_ridge_per_window(light, light if guide is None else guide, radius, eps)

    assert_allclose(guided(light, radius=radius, eps=eps, guide=guide), expected, atol=1e-4, rtol=0)


@given(st.floats(0, 1), st.integers(1, 40), st.integers(1, 8))
def test_guided_preserves_constant_map(level, radius, subsample):
    light = np.full((21, 34, 3), level, np.float32)
    assert_allclose(guided(light, radius=radius, subsample=subsample), light, atol=1e-6)


def test_subsampled_guided_is_close_to_the_full_filter():
    light = gaussian(make_test_image(301, 603, level=1)[..., 0], sigma=3)
    full, fast = (guided(light, radius=32, eps=1e-2, subsample=s) for s in (1, 4))
    assert abs(fast - full).mean() < 0.1 * abs(light - full).mean()


@pytest.mark.parametrize("sigma", [0.7, 8])
def test_gaussian_matches_scipy(sigma):
    light = make_test_image(level=1)
    assert_allclose(
        gaussian(light, sigma=sigma), gaussian_filter(light, (sigma, sigma, 0)), atol=1e-6
    )


def test_divide_matches_its_formula():
    image, light = make_test_image(), make_test_image(seed=1) - 0.02
    expected = image / np.maximum(light, 1e-3) ** 0.8
    assert_allclose(divide(image, light), expected, rtol=1e-5)
    assert_allclose(divide(image, light[..., 0])[..., 0], expected[..., 0], rtol=1e-5)
    assert divide(image[..., 0], light).ndim == 2


@given(st.floats(-1, 1), st.integers(1, 12))
def test_le_curve_is_monotone_and_fixes_black_and_white(alpha, steps):
    mapped = le(np.linspace(0, 1, 256, dtype=np.float32)[None], alpha=alpha, steps=steps)[0]
    assert (mapped[0], mapped[-1]) == (0, 1)
    assert np.diff(mapped).min() > -1e-6


@pytest.mark.parametrize("target", [0.3, 0.6])
@pytest.mark.parametrize("levels", [255, 65535])
@pytest.mark.parametrize(
    ("method", "formula", "parameters"),
    [
        (gamma, lambda x, g: x**g, np.arange(0.1, 1, 0.002)),
        (log, lambda x, k: np.log1p(k * x) / np.log1p(k), np.geomspace(1, 1e4, 500)),
    ],
)
def test_automatic_curve_loss_matches_exhaustive_search(
    method, formula, parameters, levels, target
):
    image = np.round(make_test_image(70, 90) * levels) / levels

    def compute_exposure_loss(result):
        return abs(result[:64, :80].reshape(4, 16, 5, 16, 3).mean((1, 3, 4)) - target).mean()

    min_loss = min(compute_exposure_loss(formula(image, parameter)) for parameter in parameters)
    assert compute_exposure_loss(method(image, target=target)) == pytest.approx(min_loss, abs=2e-4)


@pytest.mark.parametrize("subsample", [1, 3])
@pytest.mark.parametrize("guide_shape", [(40, 50), (40, 50, 3), None])
def test_guided_on_colour_map_equals_per_channel_filtering(guide_shape, subsample):
    rng = np.random.default_rng(0)
    light = rng.random((40, 50, 3), np.float32)
    guide = rng.random(guide_shape, np.float32) if guide_shape else light
    options = {"guide": guide, "radius": 6, "eps": 1e-2, "subsample": subsample}
    channel_results = [guided(light[..., channel], **options) for channel in range(3)]
    assert_allclose(guided(light, **options), np.dstack(channel_results), atol=1e-5)
