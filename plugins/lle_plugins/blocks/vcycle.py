"""Approximately solve (diag(data_weight) + weight DᵀD) x = b for a uniform edge weight.

With a uniform weight, 2×2 aggregation gives good coarse grids, so a V-cycle is a few OpenCV
filters. It is several times as fast as an iteration of `solve_multigrid`, and has no per-row loop
that holds the GIL.
"""

import cv2
import numpy as np

from lle_cli.api import Floats
from lle_cli.arrays.resize import shrink
from lle_plugins.blocks.gradients import has_converged

_STENCIL = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]], np.float32)
"""Counting the centre as a fifth neighbour damps a Jacobi sweep by 4/5, the optimal factor."""
_TOLERANCE, _MAX_CYCLES = 0.02, 5


def run_v_cycles(data_weight: Floats, weight: float, b: Floats, initial: Floats) -> Floats:
    """Run V-cycles from `initial` until convergence. Most tiles of a photo need one or two."""
    x = initial
    for _ in range(_MAX_CYCLES):
        previous, x = x, _run_cycle(data_weight, weight, b, x)
        if has_converged(x, previous, _TOLERANCE):
            break
    return x


def _run_cycle(data_weight: Floats, weight: float, b: Floats, initial: Floats) -> Floats:
    """Run two Jacobi sweeps, a correction from a half-size grid, and two more sweeps."""
    edge_weight_sum = np.float32(5 * weight)
    diagonal = data_weight + edge_weight_sum

    def sum_neighbours_and_rhs(x: Floats) -> Floats:
        neighbour_sum = cv2.filter2D(x, -1, weight * _STENCIL, borderType=cv2.BORDER_REPLICATE)
        sums = np.asarray(neighbour_sum, np.float32)
        sums += b
        return sums

    def run_jacobi_sweep(x: Floats) -> Floats:
        x = sum_neighbours_and_rhs(x)
        x /= diagonal
        return x

    x = run_jacobi_sweep(run_jacobi_sweep(initial))
    # Where the data weight dominates, coupling is local and Jacobi sweeps suffice.
    if x.size > 1 and 2 * weight > data_weight.min():
        # Scale by `edge_weight_sum / diagonal`, so that one pixel with a large data weight cannot
        # dominate its coarse-grid cell.
        coarse_factor = edge_weight_sum / diagonal
        coarse_shape = [(length + 1) // 2 for length in x.shape]
        residual = shrink(
            coarse_factor * sum_neighbours_and_rhs(x) - edge_weight_sum * x, *coarse_shape
        )
        correction = _run_cycle(
            shrink(coarse_factor * data_weight, *coarse_shape),
            weight / 4,
            residual,
            np.zeros_like(residual),
        )
        x += cv2.resize(correction, x.shape[::-1])
    return run_jacobi_sweep(run_jacobi_sweep(x))
