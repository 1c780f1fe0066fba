"""The `lle score log-rmse` metric."""

import math
from typing import Annotated

import numpy as np

from lle_cli.api import Floats, Image, Method, Option, accepts_arrays, hookimpl
from lle_plugins.blocks.averages import compute_mean_error


@accepts_arrays
def log_rmse(
    image: Image,
    reference: Image,
    *,
    floor: Annotated[float, Option(at_least=1e-12, at_most=1)] = 1e-4,
) -> float:
    """Scale-invariant RMSE of log brightness; lower is better.

    The standard deviation of log(image) - log(reference) over pixels and channels, in natural
    logarithms. Samples above 1 are not clipped.

    Parameters
    ----------
    floor
        Minimum sample value. Lower values are clamped to it.
    """

    def compute_log_ratio(a: Floats, b: Floats) -> Floats:
        logarithm: Floats = np.log(np.maximum(a, floor) / np.maximum(b, floor))
        return logarithm

    log_gain = compute_mean_error(compute_log_ratio, image, reference)
    return math.sqrt(
        compute_mean_error(lambda a, b: (compute_log_ratio(a, b) - log_gain) ** 2, image, reference)
    )


@hookimpl
def lle_method() -> Method:
    return Method(log_rmse, api=1, pointwise=True, better="lower", decimals=3)
