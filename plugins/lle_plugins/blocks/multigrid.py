"""Solve (diag(data_weight) + Dᵀ diag(weights) D) x = b on a pixel grid in linear time and memory.

D is `compute_gradient`. The solver is conjugate gradients with a multigrid preconditioner. Each
coarser grid eliminates the odd columns and is then transposed. Those columns are solved exactly
from their neighbours, so corrections do not cross small edge weights. Edge-aware weights span five
orders of magnitude, for which 2×2 aggregation needs ten times as many iterations.
"""

import math
from collections.abc import Callable

import cv2
import numpy as np

from lle_cli.api import Floats
from lle_plugins.blocks.gradients import apply_gradient_adjoint, compute_gradient, map_bands
from lle_plugins.blocks.tridiagonal import TridiagonalSolver, factorise_tridiagonal, transpose_plane

_DAMPING = 0.85
_MAX_ITERATIONS = 200


def solve_multigrid(
    data_weight: Floats | float,
    weights: Floats | float,
    b: Floats,
    initial: Floats | None = None,
    *,
    tolerance: float,
    conserve_memory: bool = False,
) -> Floats:
    """Iterate from `initial` until an update's Euclidean norm is at most `tolerance` · ‖x‖.

    With `conserve_memory`, `b` is overwritten, and each cycle recomputes the preconditioner's
    diagonals and factorisations. The result is the same.
    """
    grid = _Grid(
        np.broadcast_to(np.float32(data_weight), b.shape),
        np.broadcast_to(np.float32(weights), (2, *b.shape)),
        conserve_memory,
    )
    x = np.zeros(b.shape, np.float32) if initial is None else initial.copy()
    residual = b if conserve_memory else b.copy()
    if initial is not None:
        residual -= grid.apply_matrix(x)
    direction, previous_energy = np.zeros_like(x), math.inf
    for _ in range(_MAX_ITERATIONS):
        preconditioned = grid.run_cycle(residual)
        if (energy := _dot_product(residual, preconditioned)) <= 0:
            break
        direction = _add_scaled(preconditioned, direction, energy / previous_energy)
        product = grid.apply_matrix(direction)
        step_size = energy / _dot_product(direction, product)
        _add_scaled(x, direction, step_size)
        if step_size**2 * _dot_product(direction, direction) <= tolerance**2 * _dot_product(x, x):
            break
        _add_scaled(residual, product, -step_size)
        del product  # Memory use peaks in the next cycle.
        previous_energy = energy
    return x


class _Grid:
    """The linear system at one resolution, linked to its next coarser grid."""

    def __init__(self, data_weight: Floats, weights: Floats, conserve_memory: bool) -> None:
        self.data_weight, self.weights, self.conserve_memory = data_weight, weights, conserve_memory
        self.horizontal_weights = weights[1, :, :-1:2], weights[1, :, 1:-1:2]
        self._relaxation: Floats | None = None
        self._odd_solver: TridiagonalSolver | None = None
        if not conserve_memory:
            self._relaxation = map_bands(_compute_relaxation, data_weight, weights, halo=1)
        self.coarse: _Grid | None = None
        # Where the data weight dominates, coupling is local and Jacobi sweeps suffice.
        if data_weight.size > 1 and weights.max() > data_weight.min():
            self._build_coarse_grid()

    def apply_matrix(self, x: Floats) -> Floats:
        return map_bands(_apply_matrix, x, self.data_weight, self.weights, halo=1)

    def run_cycle(self, b: Floats) -> Floats:
        """Return an approximate solution for `b`: Jacobi sweep, coarse correction, Jacobi sweep."""
        if not self.coarse:
            return self._run_sweep(_correct_and_smooth, b)
        residual = self._run_sweep(_compute_smoothed_residual, b)
        even, odd = residual[:, ::2].copy(), residual[:, 1::2].copy()
        del residual
        self._get_odd_solver().solve_in_place(odd)
        even = transpose_plane(map_bands(_restrict_columns, even, odd, *self.horizontal_weights))
        even = transpose_plane(self.coarse.run_cycle(even))
        odd += self._get_odd_solver().solve_in_place(
            map_bands(_prolong_columns, even, *self.horizontal_weights)
        )
        return self._run_sweep(_correct_and_smooth, b, even, odd)

    def _run_sweep(self, sweep: Callable[..., Floats], b: Floats, *corrections: Floats) -> Floats:
        """Return `sweep(b, relaxation, data_weight, weights, *corrections)`, computed in bands."""
        system = self.data_weight, self.weights, *corrections
        if self._relaxation is not None:
            return map_bands(sweep, b, self._relaxation, *system, halo=1)
        return map_bands(
            lambda b, *system: sweep(b, _compute_relaxation(*system[:2]), *system),
            b,
            *system,
            halo=2,
        )

    def _get_odd_solver(self) -> TridiagonalSolver:
        """Return the solver of the odd columns, which is cached unless `conserve_memory` is set."""
        if self._odd_solver:
            return self._odd_solver
        left, right = self.horizontal_weights
        diagonal = self.data_weight[:, 1::2] + left
        diagonal[:, : right.shape[1]] += right
        solver = factorise_tridiagonal(diagonal, self.weights[0, :, 1::2], overwrite=True)
        self._odd_solver = None if self.conserve_memory else solver
        return solver

    def _build_coarse_grid(self) -> None:
        """Eliminate the odd columns, and lump the result into a five-point stencil."""
        data_weight, vertical = self.data_weight, self.weights[0]
        left, right = self.horizontal_weights
        odd_solver = self._get_odd_solver()

        # Interpolation weights of each odd-column pixel from its left and right neighbours.
        padding = (0, 0), (0, left.shape[1] - right.shape[1])
        interpolation_weights = (
            odd_solver.solve_in_place(left.copy()),
            odd_solver.solve_in_place(np.pad(right, padding))[:, : right.shape[1]],
        )

        coarse_data_weight = transpose_plane(
            map_bands(
                _restrict_columns, data_weight[:, ::2], data_weight[:, 1::2], *interpolation_weights
            )
        )
        coarse_weights = np.zeros((2, *coarse_data_weight.shape), np.float32)
        cv2.transpose(
            map_bands(
                _coarsen_horizontal_weights, *self.horizontal_weights, *interpolation_weights
            ),
            coarse_weights[0],
        )
        cv2.transpose(
            map_bands(_coarsen_vertical_weights, vertical, *interpolation_weights, halo=1),
            coarse_weights[1],
        )
        del odd_solver, interpolation_weights
        self.coarse = _Grid(coarse_data_weight, coarse_weights, self.conserve_memory)


def _apply_matrix(x: Floats, data_weight: Floats, weights: Floats) -> Floats:
    # Take differences first: in float32, a diagonal of large weights would absorb `data_weight`.
    flux = compute_gradient(x)
    flux *= weights
    product = apply_gradient_adjoint(flux)
    product += data_weight * x
    return product


def _compute_relaxation(data_weight: Floats, weights: Floats) -> Floats:
    vertical, horizontal = weights[0, :-1], weights[1, :, :-1]
    diagonal = data_weight.copy()
    diagonal[:-1] += vertical
    diagonal[1:] += vertical
    diagonal[:, :-1] += horizontal
    diagonal[:, 1:] += horizontal
    return _DAMPING / diagonal


def _compute_smoothed_residual(
    b: Floats, relaxation: Floats, data_weight: Floats, weights: Floats
) -> Floats:
    return b - _apply_matrix(relaxation * b, data_weight, weights)


def _correct_and_smooth(
    b: Floats, relaxation: Floats, data_weight: Floats, weights: Floats, *corrections: Floats
) -> Floats:
    """Recompute the first sweep, add `corrections` to the even and odd columns, and sweep again."""
    x = relaxation * b
    for parity, correction in enumerate(corrections):
        x[:, parity::2] += correction
    x += relaxation * (b - _apply_matrix(x, data_weight, weights))
    return x


def _restrict_columns(even: Floats, odd: Floats, left: Floats, right: Floats) -> Floats:
    """Return the `even` columns plus the adjacent `odd` ones, weighted by `left` and `right`."""
    sums = even.copy()
    sums[:, : left.shape[1]] += left * odd
    sums[:, 1:] += right * odd[:, : right.shape[1]]
    return sums


def _prolong_columns(even: Floats, left: Floats, right: Floats) -> Floats:
    """Return, for each odd column, the adjacent `even` columns weighted by `left` and `right`."""
    sums = left * even[:, : left.shape[1]]
    sums[:, : right.shape[1]] += right * even[:, 1:]
    return sums


def _coarsen_horizontal_weights(
    left: Floats, right: Floats, left_interpolation: Floats, right_interpolation: Floats
) -> Floats:
    """Return the series combination of the two edge weights of each eliminated pixel."""
    interior_count = right.shape[1]
    edge_weights = np.zeros((len(left), interior_count + 1), np.float32)
    edge_weights[:, :interior_count] = (
        left_interpolation[:, :interior_count] * right
        + right_interpolation * left[:, :interior_count]
    ) / 2
    return edge_weights


def _coarsen_vertical_weights(vertical: Floats, *interpolation_weights: Floats) -> Floats:
    """Return the even columns' `vertical` weights plus the interpolated odd columns' weights."""
    edge_interpolation = (
        (weight + np.vstack([weight[1:], weight[-1:]])) * np.float32(0.5)
        for weight in interpolation_weights
    )
    return _restrict_columns(vertical[:, ::2], vertical[:, 1::2], *edge_interpolation)


def _dot_product(first: Floats, second: Floats) -> float:
    return float(np.vecdot(first, second).sum(dtype=np.float64))


def _add_scaled(x: Floats, second: Floats, factor: float) -> Floats:
    cv2.scaleAdd(second, factor, x, dst=x)
    return x
