"""The `lle score mae` metric."""

from lle_cli.api import Image, Method, accepts_arrays, hookimpl
from lle_plugins.blocks.averages import compute_clipped_difference, compute_mean_error


@accepts_arrays
def mae(image: Image, reference: Image) -> float:
    """Mean absolute error; lower is better.

    Averaged over pixels and channels, with both images clipped to 0..1.
    """
    return compute_mean_error(lambda a, b: abs(compute_clipped_difference(a, b)), image, reference)


@hookimpl
def lle_method() -> Method:
    return Method(mae, api=1, pointwise=True, better="lower", decimals=3)
