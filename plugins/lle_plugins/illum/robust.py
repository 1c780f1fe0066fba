"""The `lle illum robust` method."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import numpy as np

from lle_cli.api import Floats, Illumination, Image, Method, Option, accepts_arrays, hookimpl
from lle_plugins.blocks.channels import extract_value
from lle_plugins.blocks.gradients import (
    apply_gradient_adjoint,
    compute_gradient,
    has_converged,
    map_bands,
    map_blocks,
)
from lle_plugins.blocks.multigrid import solve_multigrid
from lle_plugins.blocks.resolution import compute_size_factor, is_large
from lle_plugins.blocks.sparsity import SparseGradient
from lle_plugins.blocks.vcycle import run_v_cycles

Weight = Annotated[float, Option(at_least=0, at_most=1000)]
Smoothness = Annotated[float | None, Option(at_least=0, at_most=1000)]
Threshold = Annotated[float, Option(at_least=0, at_most=1)]

BETA, OMEGA, DELTA, LAMBDA, EPS = 0.01, 0.01, 10.0, 5.0, 10 / 255
_BOOST_DECAY = 10 / 255
"""The gradient boost decays exponentially with magnitude, at this scale."""
_MAX_ITERATIONS, _PENALTY, _GROWTH = 10, 1.0, 1.5
_MIN_DATA_WEIGHT = 1e-6
"""Keeps both linear systems non-singular for a black image."""
_CONVERGENCE_TOLERANCE = 1e-3
_SOLVER_TOLERANCE = 0.1
"""A loose tolerance suffices, because each solve is warm-started from the previous iteration."""
_HALO, _MAX_TILED_OMEGA = 32, 0.05
"""The smoothing radius is √omega / light pixels for reflectance, and about 10 for illumination."""


@accepts_arrays
def robust(
    image: Image,
    *,
    beta: Smoothness = None,
    omega: Weight = OMEGA,
    delta: Weight = DELTA,
    lambda_: Weight = LAMBDA,
    eps: Threshold = EPS,
) -> Illumination:
    """Estimate illumination with the robust Retinex model, which also separates noise.

    Parameters
    ----------
    image
        Image whose illumination to estimate, from its maximum channel.
    beta
        Weight of the illumination's total variation. Defaults to 0.01, scaled by the square root of
        (longer side / 1000 pixels) for larger images.
    omega
        Weight that ties the reflectance gradient to the boosted image gradient.
    delta
        Weight of the penalty on the noise term.
    lambda_
        Amplification of weak gradients.
    eps
        Gradient threshold. Smaller gradients are treated as noise and set to zero.

    Notes
    -----
    The defaults are those of the authors' demo, and the update equations those of an unofficial
    port. The boost's decay scale of 10/255 is specific to this implementation.

    Above one megapixel the image is solved in overlapping tiles. With omega over 0.05 the smoothing
    radius exceeds the overlap, so the much slower global solve is used.

    References
    ----------
    Li et al., "Structure-Revealing Low-Light Image Enhancement Via Robust Retinex Model", TIP 2018.
    """
    return decompose_plane(extract_value(image), beta, omega, delta, lambda_, eps)[1]


def decompose_plane(
    plane: Floats, beta: float | None, omega: float, delta: float, boost: float, eps: float
) -> tuple[Floats, Floats]:
    """Return the reflectance and illumination, whose product is `plane` minus its noise."""
    if beta is None:
        # Linear scaling would give a large image more contrast than its downsampled copy.
        beta = BETA * compute_size_factor(plane) ** 0.5
    minimise = partial(
        _minimise_alternately, beta=beta, omega=omega, delta=delta, boost=boost, eps=eps
    )
    if not is_large(plane) or omega > _MAX_TILED_OMEGA:
        return minimise(
            plane, partial(solve_multigrid, tolerance=_SOLVER_TOLERANCE), _CONVERGENCE_TOLERANCE
        )

    def decompose_tile(block: Floats) -> Floats:
        # Tolerance 0: tiles that stop at different iterations would leave a seam.
        return np.stack(minimise(block, run_v_cycles, 0)).transpose(1, 2, 0)

    stacked = map_blocks(decompose_tile, plane, _HALO)
    return stacked[..., 0], stacked[..., 1]


def _minimise_alternately(
    plane: Floats,
    solve_system: Callable[[Floats, float, Floats, Floats], Floats],
    tolerance: float,
    *,
    beta: float,
    omega: float,
    delta: float,
    boost: float,
    eps: float,
) -> tuple[Floats, Floats]:
    """Fit the reflectance, illumination and noise of `plane` in turn, as in the paper.

    `solve_system` approximately solves each linear system. Iteration stops when the relative change
    is at most `tolerance`.
    """

    def fit_factor(
        initial: Floats, factor: Floats, product: Floats, weight: float, rhs_term: Floats
    ) -> Floats:
        """Return the smooth x that minimises ‖x · factor - product‖, starting from `initial`."""
        data_weight = map_bands(lambda f: f * f + _MIN_DATA_WEIGHT, factor)
        b = map_bands(lambda f, p, extra: f * p + extra, factor, product, rhs_term)
        return solve_system(data_weight, weight, b, initial)

    def compute_gradient_term(band: Floats) -> Floats:
        gradient = compute_gradient(band)
        magnitude = abs(gradient)
        gradient *= omega * (1 + boost * np.exp(magnitude / -_BOOST_DECAY))
        # The margin keeps an 8-bit difference equal to eps from depending on rounding.
        gradient *= magnitude >= eps - 1e-6
        return apply_gradient_adjoint(gradient)

    def subtract_noise(observed: Floats, reflectance: Floats, light: Floats) -> Floats:
        noise = observed - reflectance * light
        noise /= 1 + delta
        return observed - noise

    gradient_term = map_bands(compute_gradient_term, plane, halo=1)
    admm = SparseGradient(plane.shape, beta, _PENALTY, _GROWTH)
    denoised, reflectance, light = plane, np.ones_like(plane), plane
    for _ in range(_MAX_ITERATIONS):
        previous = reflectance, light
        reflectance = fit_factor(reflectance, light, denoised, omega, gradient_term)
        light = fit_factor(
            light, reflectance, denoised, admm.penalty / 2, np.float32(0.5) * admm.rhs_term
        )
        if has_converged(reflectance, previous[0], tolerance) and has_converged(
            light, previous[1], tolerance
        ):
            break
        denoised = map_bands(subtract_noise, plane, reflectance, light)
        admm.update_multipliers(light)
    return reflectance, np.maximum(light, 0)


@hookimpl
def lle_method() -> Method:
    return Method(robust, api=1)
