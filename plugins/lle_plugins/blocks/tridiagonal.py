"""Solve a tridiagonal weighted least-squares system for each column of a plane."""

from itertools import pairwise

import cv2
import numpy as np

from lle_cli.api import Floats

type TridiagonalSolver = _ThomasSolver | _CyclicReductionSolver


def factorise_tridiagonal(
    data_weight: Floats, edge_weights: Floats, strength: float = 1, *, overwrite: bool = False
) -> TridiagonalSolver:
    """Factorise diag(data_weight) + strength Dᵀ diag(edge_weights) D.

    D is the forward difference between rows. With `overwrite`, `data_weight` is not preserved.
    """
    rows, columns = data_weight.shape
    # The Thomas solver loops over rows in Python, which is slow for a tall, narrow plane.
    if rows > max(16 * columns, 16):
        return _CyclicReductionSolver(data_weight, edge_weights[: rows - 1] * np.float32(strength))
    pivots = np.array(data_weight, np.float32, order="C", copy=None if overwrite else True)
    return _ThomasSolver(pivots, edge_weights, strength)


class _ThomasSolver:
    """The Thomas algorithm: forward elimination, then back substitution."""

    def __init__(self, pivots: Floats, edge_weights: Floats, strength: float) -> None:
        """`pivots` holds the data weights, and is overwritten."""
        # Each pivot is stored without the edge weight below it. This avoids subtraction, so float32
        # preserves a small data weight next to large edge weights.
        self._multipliers = np.multiply(
            edge_weights[: len(pivots) - 1], strength, dtype=np.float32, order="C"
        )
        for (pivot, below), edge_weight in zip(pairwise(pivots), self._multipliers, strict=True):
            total = pivot + edge_weight
            edge_weight /= total
            cv2.accumulateProduct(edge_weight, pivot, below)
            pivot[:] = total
        self._pivots = pivots

    def solve_in_place(self, b: Floats) -> Floats:
        """Overwrite `b` with the solution, and return it."""
        for (row, below), multiplier in zip(pairwise(b), self._multipliers, strict=True):
            cv2.accumulateProduct(multiplier, row, below)
        b /= self._pivots
        for (row, above), multiplier in zip(
            pairwise(b[::-1]), self._multipliers[::-1], strict=True
        ):
            cv2.accumulateProduct(multiplier, row, above)
        return b


class _CyclicReductionSolver:
    """Cyclic reduction: eliminate all odd rows at once, then solve for the even rows."""

    def __init__(self, data_weight: Floats, edge_weights: Floats) -> None:
        above, below = edge_weights[::2], edge_weights[1::2]
        self._pivots = data_weight[1::2] + above
        self._pivots[: len(below)] += below
        self._upper_multipliers, self._lower_multipliers = (
            above / self._pivots,
            below / self._pivots[: len(below)],
        )
        self._even_solver = factorise_tridiagonal(
            self._reduce_rows(data_weight), above[: len(below)] * self._lower_multipliers
        )

    def solve_in_place(self, b: Floats) -> Floats:
        """Overwrite `b` with the solution, and return it."""
        b[::2] = even = self._even_solver.solve_in_place(self._reduce_rows(b))
        odd = b[1::2]
        odd /= self._pivots
        odd += self._upper_multipliers * even[: len(odd)]
        odd[: len(self._lower_multipliers)] += self._lower_multipliers * even[1:]
        return b

    def _reduce_rows(self, plane: Floats) -> Floats:
        """Return the even rows of `plane` plus the weighted adjacent odd rows."""
        even, odd = plane[::2].copy(), plane[1::2]
        even[: len(odd)] += self._upper_multipliers * odd
        even[1:] += self._lower_multipliers * odd[: len(self._lower_multipliers)]
        return even


def transpose_plane(plane: Floats) -> Floats:
    """Return a contiguous transpose of `plane`. OpenCV is several times faster than NumPy."""
    return np.asarray(cv2.transpose(plane), np.float32)
