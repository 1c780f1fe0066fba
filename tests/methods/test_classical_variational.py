"""LIME, SRIE and robust Retinex, compared with direct float64 solves of the papers' equations."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage, optimize, sparse
from scipy.sparse.linalg import spsolve

from lle_plugins.blocks import gradients, multigrid
from lle_plugins.divide import divide
from lle_plugins.illum.pie import decompose_plane as decompose_pie
from lle_plugins.illum.pie import pie as pie_light
from lle_plugins.illum.robust import robust as robust_light
from lle_plugins.illum.srie import srie as srie_light
from lle_plugins.refine.lime import lime as refine
from lle_plugins.retinex.lime import lime
from lle_plugins.retinex.pie import pie
from lle_plugins.retinex.robust import robust
from lle_plugins.retinex.srie import srie

UNPAIRED = Path(__file__).resolve().parents[3] / "shared" / "data" / "unpaired"


def make_test_plane(rows=45, columns=62):
    """Return an 8-bit plane with texture, noise, a bright patch and a black patch."""
    rng = np.random.default_rng(0)
    texture = ndimage.gaussian_filter(rng.random((rows, columns)), 1.5)
    light = np.full((rows, columns), 0.15)
    light[rows // 4 : rows // 2, columns // 3 :] = 1.2
    plane = texture * light + rng.normal(0, 0.005, light.shape)
    plane[-4:, :6] = 0
    return (np.rint(255 * plane.clip(0, 1)) / 255).astype(np.float32)


def build_difference_matrix(shape):
    """Return the sparse matrix D: vertical forward differences, then horizontal ones."""
    vertical, horizontal = (
        sparse.diags([np.r_[-np.ones(n - 1), 0]], [0]) + sparse.eye(n, k=1) for n in shape
    )
    rows, columns = map(sparse.eye, shape)
    return sparse.vstack([sparse.kron(vertical, columns), sparse.kron(rows, horizontal)]).tocsr()


def solve_directly(d, data_weight, weights, b):
    data_weight, weights = data_weight * np.ones(d.shape[1]), weights * np.ones(d.shape[0])
    return spsolve((sparse.diags(data_weight) + d.T @ sparse.diags(weights) @ d).tocsc(), b)


def soft_threshold(values, threshold):
    return np.sign(values) * np.maximum(abs(values) - threshold, 0)


def compute_psnr(first, second):
    return -10 * np.log10(np.mean((first.ravel().clip(0, 1) - second.ravel().clip(0, 1)) ** 2))


def compute_lime_weights(plane, strategy):
    gradient = (build_difference_matrix(plane.shape) @ plane.ravel()).reshape(2, *plane.shape)
    if strategy == 3:
        gradient = ndimage.gaussian_filter(gradient, (0, 2, 2))
    return np.ones(gradient.size) if strategy == 1 else 1 / (abs(gradient.ravel()) + 1e-3)


def solve_lime_directly(plane, strategy=3, guide=None):
    guide = plane if guide is None else guide
    weights = 0.15 * compute_lime_weights(guide, strategy) * compute_lime_weights(guide, 2)
    return solve_directly(build_difference_matrix(plane.shape), 1, weights, plane.ravel()).reshape(
        plane.shape
    )


@pytest.mark.parametrize(
    "shape", [(1, 1), (1, 9), (9, 1), (2, 2), (3, 8), (37, 53), (64, 32), (1, 333), (402, 3)]
)
def test_multigrid_matches_direct_solve_across_bands(shape, monkeypatch):
    monkeypatch.setattr(gradients, "_BAND_PIXELS", 64)
    rng = np.random.default_rng(0)
    data_weight, b, initial = rng.uniform(0.1, 1, (3, *shape)).astype(np.float32)
    weights = 10 ** rng.uniform(-1, 4, (2, *shape)).astype(np.float32)

    x = multigrid.solve_multigrid(data_weight, weights, b, initial, tolerance=1e-6)
    recomputed = multigrid.solve_multigrid(
        data_weight, weights, b.copy(), initial, tolerance=1e-6, conserve_memory=True
    )
    assert np.array_equal(recomputed, x)

    expected = solve_directly(
        build_difference_matrix(shape), data_weight.ravel(), weights.ravel(), b.ravel()
    )
    assert_allclose(x.ravel(), expected, rtol=1e-3)


@pytest.mark.parametrize("shape", [(50, 70), (400, 560)])
def test_multigrid_converges_within_seven_iterations_at_any_size(shape, monkeypatch):
    plane = make_test_plane(*shape)
    converged = refine(plane)
    monkeypatch.setattr(multigrid, "_MAX_ITERATIONS", 7)

    assert_allclose(refine(plane), converged, rtol=0)


@pytest.mark.parametrize("strategy", [1, 2, 3])
def test_lime_matches_a_direct_solve(strategy):
    plane = make_test_plane()

    expected = divide(plane, solve_lime_directly(plane, strategy))

    assert compute_psnr(lime(plane, strategy=strategy), expected) > 50


@pytest.mark.skipif(not UNPAIRED.exists(), reason="needs the photos under ../shared/data")
def test_lime_matches_a_direct_solve_on_a_photo():
    image = cv2.imread(str(UNPAIRED / "MEF" / "Candle.png"))[::2, ::2] / np.float32(255)

    assert compute_psnr(lime(image), divide(image, solve_lime_directly(image.max(2)))) > 50


def test_lime_computes_weights_from_guide():
    plane, guide = make_test_plane(), make_test_plane()[::-1]

    assert_allclose(refine(plane, guide=guide), solve_lime_directly(plane, guide=guide), rtol=0.01)


@pytest.mark.parametrize("strategy", [1, 2, 3])
def test_exact_lime_matches_dual_problem_solution(strategy):
    plane = make_test_plane(12, 14)
    d = build_difference_matrix(plane.shape)
    d, bounds = d[d.getnnz(1) > 1], 0.02 * compute_lime_weights(plane, strategy)[d.getnnz(1) > 1]
    # The dual problem is least squares within bounds, which SciPy solves exactly.
    dual = optimize.lsq_linear(d.T.toarray() / 2, plane.ravel(), (-bounds, bounds), "bvls").x

    light = refine(plane, solver="exact", strategy=strategy)

    assert_allclose(light.ravel(), plane.ravel() - d.T @ dual / 2, atol=2e-3)


def test_downsampled_lime_is_close_to_full_solve():
    plane = cv2.resize(make_test_plane(), (372, 270))

    assert 33 < compute_psnr(lime(plane, megapixels=0.055), lime(plane)) < 60


@pytest.mark.parametrize("solver", ["fast", "exact"])
def test_lime_leaves_no_halo_at_a_hard_shadow(solver):
    blocks = np.random.default_rng(0).uniform(0.2, 0.9, (32, 16, 3))
    reflectance = np.tile(blocks.repeat(8, 0).repeat(8, 1), (1, 2, 1))
    light = np.outer(
        0.75 + 0.25 * np.cos(np.pi * np.arange(256) / 256), np.repeat([0.8, 0.04], 128)
    )
    image = (reflectance * light[..., None]).astype(np.float32)

    estimate = divide(image, refine(image.max(2), solver=solver), gamma=1)

    error = np.log(estimate / reflectance).mean((0, 2))
    medians = np.median(error[32:96]), np.median(error[160:224])
    assert abs(error[64:192] - np.repeat(medians, 64)).max() < 0.1
    assert abs(medians[0] - medians[1]) < np.log(2)  # The input's shadow ratio is 20.


def test_lime_denoises_shadows_more_than_bright_areas():
    noise = np.random.default_rng(0).normal(0, 0.004, (64, 128, 3))
    image = (np.repeat([0.04, 0.5], 64)[:, None] + noise).astype(np.float32)

    noisy, denoised = lime(image), lime(image, denoise=True)

    shadow, bright = (
        denoised[:, region].std() / noisy[:, region].std() for region in (np.s_[:56], np.s_[72:])
    )
    assert shadow < 0.35
    # The weight with which the input is blended back in.
    assert bright == pytest.approx(0.5**0.8, abs=0.05)


def test_srie_matches_direct_solves():
    plane = make_test_plane()
    d, s = (
        build_difference_matrix(plane.shape),
        np.log(np.maximum(255 * plane.ravel().astype(float), 1)),
    )
    r, light, b = np.zeros_like(s), s, 0
    for _ in range(10):
        weight = np.tile(np.exp(r), 2)
        gradient = soft_threshold(weight * (d @ r) + b, 0.5)
        r = solve_directly(
            d, 1, 0.01 * weight**2, s - light + 0.01 * d.T @ (weight * (gradient - b))
        )
        r = np.minimum(r, 0)
        b = b + weight * (d @ r) - gradient
        light = np.maximum(solve_directly(d, 1, 0.1 * np.tile(np.exp(light), 2), s - r), s)
    light = np.exp(light) / 255

    assert compute_psnr(srie_light(plane), light) > 50
    assert compute_psnr(srie(plane), np.exp(r) * light ** (1 / 2.2) * (plane.ravel() > 0)) > 50


@pytest.mark.parametrize("delta", [1, 10])
def test_robust_matches_direct_solves(delta):
    plane = make_test_plane()
    d, v = build_difference_matrix(plane.shape), plane.ravel().astype(float)
    g = d @ v
    g = (1 + 5 * np.exp(-abs(g) * 25.5)) * g * (np.rint(255 * abs(g)) >= 10)
    light, noise, t, z, mu = v, 0, 0 * g, 0 * g, 1
    for _ in range(10):
        r = solve_directly(d, light**2, 0.01, light * (v - noise) + 0.01 * d.T @ g)
        light = solve_directly(d, 2 * r**2, mu, 2 * r * (v - noise) + d.T @ (mu * t - z))
        noise = (v - r * light) / (1 + delta)
        t = soft_threshold(d @ light + z / mu, 0.01 / mu)
        z, mu = z + mu * (d @ light - t), 1.5 * mu

    assert compute_psnr(robust_light(plane, delta=delta), light) > 50
    assert compute_psnr(robust(plane, delta=delta), r * light.clip(0) ** (1 / 2.2)) > 50


def test_pie_matches_direct_solves_and_lowers_its_objective():
    plane = make_test_plane()
    d, s = build_difference_matrix(plane.shape), 255 * plane.ravel().astype(float)

    def compute_objective(r, light):
        penalties = 1000 * np.sum((d @ light) ** 2) + 0.01 * abs(d @ r).sum()
        return np.sum((r * light - s) ** 2) + penalties + 0.1 * np.sum((light - s.mean()) ** 2)

    r, bregman = np.zeros_like(s), np.zeros(d.shape[0])
    light = ndimage.gaussian_filter(s.reshape(plane.shape), 1.1).ravel()
    objectives = []  # The initial estimate violates L ≥ S, so its objective is not comparable.
    for rounds in range(1, 21):
        previous = r, light
        target = soft_threshold(d @ r + bregman, 0.05)
        b = s / (light + 1e-10) + 0.1 * d.T @ (target - bregman)
        r = solve_directly(d, 1, 0.1, b).clip(0.01, 1)
        bregman += d @ r - target
        light = solve_directly(d, 1.1, 1000, 0.1 * s.mean() + s / r).clip(s, 255)

        actual_r, actual_light = map(np.ravel, decompose_pie(plane, None, 0.01, 0.1, rounds))
        assert_allclose(actual_r, r, atol=1e-4)  # float32 transforms.
        assert_allclose(actual_light, light / 255, atol=1e-4)
        objectives.append(compute_objective(actual_r, 255.0 * actual_light))
        pairs = zip((r, light), previous, strict=True)
        if all(np.linalg.norm(new - old) <= 0.1 * np.linalg.norm(old) for new, old in pairs):
            break

    assert len(objectives) > 2
    assert (np.diff(objectives) < 0).all(), objectives
    assert_allclose(pie_light(plane).ravel(), light / 255, atol=1e-4)
    assert_allclose(pie(plane).ravel(), r * (light / 255) ** (1 / 2.2) * (s > 0), atol=1e-4)
