"""The `lle curve log` method."""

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

_CANDIDATES = np.geomspace(1e-3, 1e6, 20001)


@dataclass(frozen=True)
class GainState(State):
    gain: float


@analysed
def log(
    image: Frame,
    *,
    gain: Annotated[float | None, Option("-k", at_least=1e-6, at_most=1e9)] = None,
    target: Target = 0.6,
) -> Table[GainState]:
    """Map each sample x to log(1 + gain x) / log(1 + gain).

    Parameters
    ----------
    image
        Image to enhance.
    gain
        Curve strength; higher is brighter. Defaults to the value whose result is closest to
        --target.
    target
        Target mean brightness of each 16×16 region, used to select the default gain.
    """
    if gain is None:
        gain = find_best_parameter(_apply_log_curve, image, _CANDIDATES, target)
    return Table(
        lambda pixels, state: _apply_log_curve(pixels, np.float32(state.gain)), GainState(gain)
    )


def _apply_log_curve(samples: Floats, gain: Any) -> Floats:
    mapped: Floats = np.log1p(gain * np.maximum(samples, 0)) / np.log1p(gain)
    return mapped


@hookimpl
def lle_method() -> Method:
    return Method(log, api=1)
