"""The `lle illum pie` method."""

from typing import Annotated

import numpy as np

from lle_cli.api import Floats, Illumination, Image, Method, Option, accepts_arrays, hookimpl
from lle_plugins.blocks.channels import extract_value
from lle_plugins.blocks.filters import apply_gaussian_filter
from lle_plugins.blocks.gradients import (
    apply_gradient_adjoint,
    compute_gradient,
    has_converged,
    map_bands,
)
from lle_plugins.blocks.poisson import solve_screened_poisson
from lle_plugins.blocks.resolution import compute_size_factor

Alpha = Annotated[float | None, Option("-a", at_least=0, at_most=1e9)]
Weight = Annotated[float, Option(at_least=0, at_most=1000)]
Rounds = Annotated[int, Option("-n", at_least=1, at_most=1000)]

ALPHA, BETA, PRIOR, ROUNDS = 1000, 0.01, 0.1, 20
_PENALTY = 10
"""The paper's λ, which weights the split Bregman constraint."""
_SHRINKAGE = 1 / (2 * _PENALTY)
_CONVERGENCE_TOLERANCE = 0.1
_INITIAL_SIGMA = 1.1
_MIN_REFLECTANCE = 0.01
"""Without it, image / reflectance diverges wherever the reflectance reaches zero."""
_EPSILON = np.float32(1e-12)


@accepts_arrays
def pie(
    image: Image,
    *,
    alpha: Alpha = None,
    beta: Weight = BETA,
    prior: Weight = PRIOR,
    rounds: Rounds = ROUNDS,
) -> Illumination:
    """Estimate smooth illumination with Fu's probabilistic model in the linear domain (PIE).

    Parameters
    ----------
    image
        Image whose illumination to estimate, from its maximum channel.
    alpha
        Weight of illumination smoothness. Defaults to 1000, scaled by the square of (longer side /
        1000 pixels) for larger images.
    beta
        Weight of the reflectance's total variation.
    prior
        Weight that pulls the illumination towards the image's mean; the paper's γ.
    rounds
        Maximum number of iterations. They stop once both estimates change by at most 10%.

    Notes
    -----
    Gradients across the borders are zero, whereas the paper uses periodic borders. The reflectance
    has a floor of 0.01. The authors' solver is obfuscated, so its output was not compared.

    References
    ----------
    Fu et al., "A Probabilistic Method for Image Enhancement With Simultaneous Illumination and
    Reflectance Estimation", TIP 2015.
    """
    return decompose_plane(extract_value(image), alpha, beta, prior, rounds)[1]


def decompose_plane(
    plane: Floats, alpha: float | None, beta: float, prior: float, rounds: int
) -> tuple[Floats, Floats]:
    """Return the reflectance R and the illumination L ≥ S of the plane S.

    The objective is ‖RL - S‖² + alpha ‖DL‖² + beta ‖DR‖₁ + prior ‖L - mean(S)‖². As in the paper,
    each update divides the first term by the other estimate, so its coefficients are constant.
    """
    size_factor = compute_size_factor(plane)
    if alpha is None:  # A quadratic penalty's smoothing radius grows as the root of its weight.
        alpha = ALPHA * size_factor**2
    prior_term = prior * float(plane.mean(dtype=np.float64))
    reflectance = np.zeros_like(plane)
    light = apply_gaussian_filter(plane, _INITIAL_SIGMA * size_factor)
    bregman = np.zeros((2, *plane.shape), np.float32)
    for _ in range(rounds):
        estimate = _fit_reflectance(plane, light, reflectance, bregman, beta)
        is_stable = has_converged(estimate, reflectance, _CONVERGENCE_TOLERANCE)
        reflectance = estimate
        estimate = solve_screened_poisson(
            1 + prior, alpha, map_bands(lambda s, r: s / r + prior_term, plane, reflectance)
        )
        np.clip(estimate, plane, 1, out=estimate)
        is_stable &= has_converged(estimate, light, _CONVERGENCE_TOLERANCE)
        light = estimate
        if is_stable:
            break
    return reflectance, light


def _fit_reflectance(
    plane: Floats, light: Floats, initial: Floats, bregman: Floats, beta: float
) -> Floats:
    """Run one split Bregman iteration from the reflectance `initial`, and update `bregman`."""

    def compute_target_gradient(reflectance: Floats, bregman: Floats) -> Floats:
        gradient = compute_gradient(reflectance)
        gradient -= np.clip(gradient + bregman, -_SHRINKAGE, _SHRINKAGE)
        return gradient

    def compute_rhs(plane: Floats, light: Floats, target: Floats) -> Floats:
        return plane / (light + _EPSILON) + beta * _PENALTY * apply_gradient_adjoint(target)

    bregman[:] = map_bands(compute_target_gradient, initial, bregman, halo=1)
    fitted = solve_screened_poisson(
        1, beta * _PENALTY, map_bands(compute_rhs, plane, light, bregman, halo=1)
    )
    np.clip(fitted, _MIN_REFLECTANCE, 1, out=fitted)
    bregman[:] = map_bands(lambda r, target: compute_gradient(r) - target, fitted, bregman, halo=1)
    return fitted


@hookimpl
def lle_method() -> Method:
    return Method(pie, api=1)
