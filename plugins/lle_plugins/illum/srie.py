"""The `lle illum srie` method."""

import math
from typing import Annotated

import cv2
import numpy as np

from lle_cli.api import Floats, Illumination, Image, Method, Option, accepts_arrays, hookimpl
from lle_cli.arrays.resize import shrink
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

Weight = Annotated[float, Option(at_least=0, at_most=1000)]
Smoothness = Annotated[float | None, Option(at_least=0, at_most=1000)]
Rounds = Annotated[int, Option("-n", at_least=1, at_most=1000)]

C1, C2, ROUNDS = 0.01, 0.1, 10
_WHITE_LEVEL = 255
"""The weights assume this scale. On a 0..1 scale the model reduces to a gamma curve."""
_SHRINKAGE = 0.5
_CONVERGENCE_TOLERANCE = 1e-3
_SOLVER_TOLERANCE = 0.1
"""A loose tolerance suffices, because each solve is warm-started from the previous iteration."""
_MAX_SEPARABLE_C1 = 0.03
"""Up to this `c1`, smoothing the reflectance has a negligible effect on the illumination."""
_REFLECTANCE_ROUNDS, _HALO = 4, 4


@accepts_arrays
def srie(
    image: Image, *, c1: Weight = C1, c2: Smoothness = None, rounds: Rounds = ROUNDS
) -> Illumination:
    """Estimate smooth illumination with Fu's weighted variational model (SRIE).

    Parameters
    ----------
    image
        Image whose illumination to estimate, from its maximum channel.
    c1
        Weight of the reflectance's total variation.
    c2
        Weight of illumination smoothness. Defaults to 0.1, scaled by the square of (longer side /
        1000 pixels) for larger images.
    rounds
        Maximum number of iterations. Each smooths the illumination further.

    Notes
    -----
    The paper divides by its weight maps in the frequency domain, which is not valid; each iteration
    here solves the sparse system instead. Initialising the illumination to the image, the floor of
    1/255 and the iteration limit are specific to this implementation.

    Above one megapixel the illumination is smoothed at reduced resolution, and the reflectance is
    fitted afterwards. With c1 over 0.03 or c2 under 0.1, the much slower full solve is used.

    References
    ----------
    Fu et al., "A Weighted Variational Model for Simultaneous Reflectance and Illumination
    Estimation", CVPR 2016.
    """
    return decompose_plane(extract_value(image), c1, c2, rounds)[1]


def decompose_plane(
    plane: Floats, c1: float, c2: float | None, rounds: int
) -> tuple[Floats, Floats]:
    """Return the reflectance and illumination of `plane`, estimated in the log domain."""
    if c2 is None:  # A quadratic penalty's smoothing radius grows as the square root of its weight.
        c2 = C2 * compute_size_factor(plane) ** 2
    log_image = map_bands(lambda band: np.log(np.maximum(_WHITE_LEVEL * band, 1)), plane)
    if is_large(plane) and c1 <= _MAX_SEPARABLE_C1 and c2 >= C2:
        reflectance, light = _fit_light_first(log_image, c1, c2, rounds)
    else:
        reflectance, light = _minimise_alternately(log_image, c1, c2, rounds)
    # Below 1/255 the reflectance absorbs the remaining factor, so that black stays black.
    reflectance = map_bands(
        lambda r, v: np.exp(r) * np.minimum(_WHITE_LEVEL * v, 1), reflectance, plane
    )
    return reflectance, map_bands(lambda band: np.exp(band) / _WHITE_LEVEL, light)


def _minimise_alternately(
    log_image: Floats, c1: float, c2: float, rounds: int
) -> tuple[Floats, Floats]:
    """Fit the log reflectance and the log illumination in turn, as in the paper."""
    reflectance, light = np.zeros_like(log_image), log_image
    bregman = np.zeros((2, *log_image.shape), np.float32)
    for _ in range(rounds):
        previous = reflectance, light
        reflectance, bregman = _fit_reflectance(log_image - light, reflectance, bregman, c1)
        weights = map_bands(lambda band: c2 * np.exp(band), light)
        light = solve_multigrid(
            1, weights, log_image - reflectance, light, tolerance=_SOLVER_TOLERANCE
        )
        np.maximum(light, log_image, out=light)
        if has_converged(reflectance, previous[0], _CONVERGENCE_TOLERANCE) and has_converged(
            light, previous[1], _CONVERGENCE_TOLERANCE
        ):
            break
    return reflectance, light


def _fit_light_first(log_image: Floats, c1: float, c2: float, rounds: int) -> tuple[Floats, Floats]:
    """Approximate `_minimise_alternately`: fit illumination first, then reflectance in tiles."""

    def fit_tile(target_reflectance: Floats) -> Floats:
        reflectance, bregman = (
            target_reflectance,
            np.zeros((2, *target_reflectance.shape), np.float32),
        )
        for _ in range(min(rounds, _REFLECTANCE_ROUNDS)):
            reflectance, bregman = _fit_reflectance(target_reflectance, reflectance, bregman, c1)
        return reflectance

    previous = light = log_image
    for _ in range(rounds):
        previous, light = light, _smooth_downsampled(light, c2)
        # Apply the constraint at full resolution, so that highlights and edges stay localised.
        np.maximum(light, log_image, out=light)
        if has_converged(light, previous, _CONVERGENCE_TOLERANCE):
            break
    return map_blocks(fit_tile, log_image - previous, _HALO), light


def _smooth_downsampled(light: Floats, c2: float) -> Floats:
    """Run one illumination update on a grid downsampled according to the smoothing weight `c2`."""
    factor = max(math.sqrt(c2 / C2) / 2, 2)
    downsampled = shrink(light, *(math.ceil(length / factor) for length in light.shape))
    scales = np.divide(downsampled.shape, light.shape, dtype=np.float32)[:, None, None]
    smoothed = solve_multigrid(
        1,
        c2 * scales**2 * np.exp(downsampled),
        downsampled,
        downsampled,
        tolerance=_SOLVER_TOLERANCE,
    )
    return np.asarray(cv2.resize(smoothed, light.shape[::-1]), np.float32)


def _fit_reflectance(
    target_reflectance: Floats, initial: Floats, bregman: Floats, c1: float
) -> tuple[Floats, Floats]:
    """Run one split Bregman iteration for the log reflectance r ≤ 0.

    The objective is ‖r - target_reflectance‖² + c1 ‖exp(initial) · Dr‖₁.
    """

    def compute_target_gradient(weight: Floats, r: Floats, bregman: Floats) -> Floats:
        gradient: Floats = weight * compute_gradient(r)
        gradient -= np.clip(gradient + bregman, -_SHRINKAGE, _SHRINKAGE)
        return gradient

    weight = map_bands(np.exp, initial)
    target = map_bands(compute_target_gradient, weight, initial, bregman, halo=1)
    b = map_bands(
        lambda v, w, t: v + c1 * apply_gradient_adjoint(w * t),
        target_reflectance,
        weight,
        target,
        halo=1,
    )
    fitted = solve_multigrid(
        1, map_bands(lambda w: c1 * w * w, weight), b, initial, tolerance=_SOLVER_TOLERANCE
    )
    np.minimum(fitted, 0, out=fitted)
    return fitted, map_bands(
        lambda w, r, t: w * compute_gradient(r) - t, weight, fitted, target, halo=1
    )


@hookimpl
def lle_method() -> Method:
    return Method(srie, api=1)
