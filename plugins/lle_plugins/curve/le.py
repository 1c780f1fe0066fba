"""The `lle curve le` method."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from lle_cli.api import (
    Floats,
    Frame,
    Method,
    Option,
    State,
    Table,
    analysed,
    hookimpl,
)
from lle_plugins.blocks.exposure import Target, find_best_parameter

_CANDIDATES = np.arange(1001) / 1000


@dataclass(frozen=True)
class AlphaState(State):
    alpha: float

    @property
    def is_identity(self) -> bool:
        return self.alpha == 0


@analysed
def le(
    image: Frame,
    *,
    alpha: Annotated[float | None, Option("-a", at_least=-1, at_most=1)] = None,
    steps: Annotated[int, Option("-n", at_least=1, at_most=100)] = 8,
    target: Target = 0.6,
) -> Table[AlphaState]:
    """Repeat the light-enhancement curve x + alpha x (1 - x).

    Parameters
    ----------
    image
        Image to enhance.
    alpha
        Curve strength; positive values brighten. Defaults to the non-negative value whose result is
        closest to --target.
    steps
        Number of times to apply the curve.
    target
        Target mean brightness of each 16×16 region, used to select the default alpha.

    Notes
    -----
    Float samples outside 0..1 are unchanged, because the curve is not monotonic there.

    References
    ----------
    Guo et al., "Zero-Reference Deep Curve Estimation for Low-Light Image Enhancement", CVPR 2020.
    """

    def apply_curve(samples: Floats, alpha: Any) -> Floats:
        mapped = clipped = np.clip(samples, 0, 1)
        for _ in range(steps):
            mapped = mapped + alpha * mapped * (1 - mapped)
        return mapped + (samples - clipped)

    if alpha is None:
        alpha = find_best_parameter(apply_curve, image, _CANDIDATES, target)
    return Table(
        lambda pixels, state: apply_curve(pixels, np.float32(state.alpha)), AlphaState(alpha)
    )


@hookimpl
def lle_method() -> Method:
    return Method(le, api=1)
