"""The `lle refine lime` method."""

import math
from typing import Annotated, Literal

import cv2
import numpy as np

from lle_cli.api import Floats, Frame, Illumination, Image, Method, Option, accepts_arrays, hookimpl
from lle_cli.arrays.resize import shrink
from lle_cli.colour import channel_max
from lle_plugins.blocks.channels import map_channels
from lle_plugins.blocks.filters import apply_gaussian_filter
from lle_plugins.blocks.gradients import compute_gradient, map_bands
from lle_plugins.blocks.multigrid import solve_multigrid
from lle_plugins.blocks.poisson import solve_screened_poisson
from lle_plugins.blocks.resolution import compute_size_factor
from lle_plugins.blocks.sparsity import SparseGradient

Alpha = Annotated[float | None, Option("-a", at_least=0, at_most=100)]
Sigma = Annotated[float | None, Option("-s", at_least=0.1, at_most=100)]
Strategy = Literal[1, 2, 3]
Solver = Literal["fast", "exact"]
Megapixels = Annotated[float, Option(at_least=0.01, at_most=1e4)]

MEGAPIXELS = 13.0
EPSILON = 1e-3
_ALPHAS = {"fast": 0.15, "exact": 0.02}
_SIGMA = 2.0
_TOLERANCE = 1e-2
_MAX_CACHED_PIXELS = 9_000_000
"""Above this, the solver trades time for memory."""
_ADMM_ITERATIONS, _GROWTH = 100, 1.07


@accepts_arrays
def lime(
    light: Illumination,
    *,
    alpha: Alpha = None,
    strategy: Strategy = 3,
    sigma: Sigma = None,
    solver: Solver = "fast",
    megapixels: Megapixels = MEGAPIXELS,
    guide: Image | None = None,
) -> Illumination:
    """Smooth an illumination map with LIME's structure-preserving refinement.

    Parameters
    ----------
    light
        Illumination map to smooth.
    alpha
        Smoothness weight. Defaults to 0.15 for the fast solver and 0.02 for the exact one, scaled
        by (longer side / 1000 pixels) for larger images.
    strategy
        Smoothness weighting: 1 is uniform, 2 is lower at large gradients, and 3 is lower at large
        Gaussian-averaged gradients, which separates edges from texture.
    sigma
        Standard deviation of the Gaussian in strategy 3, in pixels. Defaults to 2, scaled by
        (longer side / 1000 pixels) for larger images.
    solver
        fast solves one weighted least squares system. exact minimises the L1 objective by ADMM.
    megapixels
        Maximum solver resolution, which bounds time and memory. A larger map is upsampled
        afterwards.
    guide
        Image whose maximum channel determines the weights. Defaults to the map itself.

    Notes
    -----
    The formulas of the strategies, with an epsilon of 0.001, are specific to this implementation.
    So are the exact solver's alpha and its 100 iterations: the 50 iterations of a common port, with
    a lower penalty, stop far from the minimum and leave halos. Gradients across the borders are
    zero, whereas the paper's exact solver uses periodic borders.

    References
    ----------
    Guo, Li and Ling, "LIME: Low-Light Image Enhancement via Illumination Map Estimation", TIP 2017.
    """
    guide_plane = None if guide is None else Frame.of(channel_max(guide))
    options = alpha, strategy, sigma, solver, megapixels
    return map_channels(lambda plane: refine_plane(Frame.of(plane), *options, guide_plane), light)


def refine_plane(
    light: Frame,
    alpha: float | None,
    strategy: Strategy,
    sigma: float | None,
    solver: Solver,
    megapixels: float,
    guide: Frame | None = None,
) -> Floats:
    """Smooth the plane `light`, which is not kept as full-resolution floats during the solve."""
    rows, columns = light.shape
    scale = min(math.sqrt(megapixels * 1e6 / (rows * columns)), 1)
    # An L1 gradient penalty's smoothing radius is proportional to its weight.
    weight = (_ALPHAS[solver] * compute_size_factor(light) if alpha is None else alpha) * scale
    texture_sigma = (sigma or _SIGMA * compute_size_factor(light)) * scale

    def downsample_plane(plane: Frame) -> Floats:
        return shrink(plane.floats(), math.ceil(rows * scale), math.ceil(columns * scale))

    plane = downsample_plane(light)
    guide_plane = plane if guide is None else downsample_plane(guide)
    weights = _compute_weights(guide_plane, weight, strategy, texture_sigma)
    if solver == "exact":
        smoothed = _minimise_l1(plane, weights)
    else:
        weights = map_bands(
            lambda w, e: w / (abs(compute_gradient(e)) + EPSILON), weights, guide_plane, halo=1
        )
        smoothed = solve_multigrid(
            1, weights, plane, tolerance=_TOLERANCE, conserve_memory=plane.size > _MAX_CACHED_PIXELS
        )
    return np.asarray(cv2.resize(smoothed, (columns, rows)), np.float32)


def _compute_weights(guide_plane: Floats, alpha: float, strategy: Strategy, sigma: float) -> Floats:
    if strategy == 1:
        return np.full((2, *guide_plane.shape), alpha, np.float32)
    gradient = map_bands(compute_gradient, guide_plane, halo=1)
    if strategy == 3:
        for direction in gradient:
            direction[:] = apply_gaussian_filter(direction, sigma)
    return map_bands(lambda band: alpha / (abs(band) + EPSILON), gradient)


def _minimise_l1(plane: Floats, weights: Floats) -> Floats:
    """Return the x that minimises ‖x - plane‖² + ‖weights · Dx‖₁."""
    # Larger weights smooth wider areas, for which a larger ADMM penalty converges faster.
    admm = SparseGradient(plane.shape, weights, math.sqrt(weights.mean() / 2), _GROWTH)
    for _ in range(_ADMM_ITERATIONS):
        x = solve_screened_poisson(2, admm.penalty, 2 * plane + admm.rhs_term)
        admm.update_multipliers(x)
    return x


@hookimpl
def lle_method() -> Method:
    return Method(lime, api=1)
