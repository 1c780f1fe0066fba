"""The analysis results of a chain for one image, as JSON-compatible values."""

import math
from collections.abc import Sequence

import numpy as np

from lle_cli.api import State
from lle_cli.pipeline.steps import Step

Decision = dict[str, str | bool | float | None]
"""A step's name as `stage`, `State.is_identity` as `left_alone`, and `State.summary()`."""


def list_decisions(steps: Sequence[Step], states: Sequence[State | None]) -> list[Decision]:
    """Return a decision for each of `steps` whose entry in `states` is not None."""
    decisions: list[Decision] = []
    for step, state in zip(steps, states, strict=True):
        if state:
            with step.plugin.guard_call():
                values = {"left_alone": bool(state.is_identity), **state.summary()}
                decision = {key: _to_json_value(value) for key, value in values.items()}
                decisions.append({"stage": step.name} | decision)
    return decisions


def _to_json_value(value: float | str) -> bool | float | str | None:
    """Convert NumPy scalars, round to four significant digits, and map NaN and infinity to None."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return bool(value)
    return float(f"{value:.4g}") if math.isfinite(value) else None
