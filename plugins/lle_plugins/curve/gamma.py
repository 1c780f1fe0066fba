"""The `lle curve gamma` method."""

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

_CANDIDATES = np.arange(1000, 9, -1) / 1000
_MAX_EXPONENT = 88
"""exp(88) is just under the largest float32."""


@dataclass(frozen=True)
class GammaState(State):
    gamma: float

    @property
    def is_identity(self) -> bool:
        return self.gamma == 1


@analysed
def gamma(
    image: Frame,
    *,
    gamma: Annotated[float | None, Option("-g", at_least=0.001, at_most=100)] = None,
    target: Target = 0.6,
) -> Table[GammaState]:
    """Raise each sample to a power.

    Parameters
    ----------
    image
        Image to enhance.
    gamma
        Exponent: each sample becomes sample^gamma, so lower is brighter. 1 is the identity, and
        0.45 is ImageMagick's "gamma 2.2". Defaults to the value, at most 1, whose result is closest
        to --target.
    target
        Target mean brightness of each 16×16 region, used to select the default gamma.
    """
    if gamma is None:
        gamma = find_best_parameter(_apply_power, image, _CANDIDATES, target)
    return Table(
        lambda pixels, state: _apply_power(pixels, np.float32(state.gamma)), GammaState(gamma)
    )


def _apply_power(samples: Floats, power: Any) -> Floats:
    # NumPy vectorises exp and log on more CPUs than it does power.
    with np.errstate(divide="ignore"):
        exponent = np.minimum(power * np.log(abs(samples)), _MAX_EXPONENT)
    mapped: Floats = np.copysign(np.exp(exponent), samples)
    return np.where(power == 1, samples, mapped) if np.any(power == 1) else mapped


@hookimpl
def lle_method() -> Method:
    return Method(gamma, api=1)
