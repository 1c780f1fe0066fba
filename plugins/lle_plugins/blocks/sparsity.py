"""An L1 penalty on the gradient of a plane, by the alternating direction method of multipliers."""

import numpy as np

from lle_cli.api import Floats
from lle_plugins.blocks.gradients import apply_gradient_adjoint, compute_gradient, map_bands


class SparseGradient:
    """ADMM state for minimising f(x) + ‖bounds · Dx‖₁.

    In each iteration, solve (∇f + penalty DᵀD) x = rhs_term, then call `update_multipliers` with x.
    """

    def __init__(
        self, shape: tuple[int, ...], bounds: Floats | float, penalty: float, growth: float
    ) -> None:
        self.penalty = penalty
        self.rhs_term = np.zeros(shape, np.float32)
        self._growth = growth
        self._bounds = np.broadcast_to(np.float32(bounds), (2, *shape))
        self._multipliers = np.zeros((2, *shape), np.float32)

    def update_multipliers(self, x: Floats) -> None:
        # The soft-thresholded gradient equals the amount clipped from the multipliers, so it is not
        # stored.
        def compute_multipliers(x: Floats, old: Floats, bounds: Floats) -> Floats:
            return np.clip(old + self.penalty * compute_gradient(x), -bounds, bounds)

        def compute_rhs_term(x: Floats, old: Floats, new: Floats) -> Floats:
            return apply_gradient_adjoint(
                self._growth * (old + self.penalty * compute_gradient(x) - new) - new
            )

        new = map_bands(compute_multipliers, x, self._multipliers, self._bounds, halo=1)
        self.rhs_term = map_bands(compute_rhs_term, x, self._multipliers, new, halo=1)
        self._multipliers = new
        self.penalty *= self._growth
