"""Edge-aware gains: fields that hold a slope and an offset on log brightness for each cell."""

from functools import partial
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from lle_plugins.enhance.model.windows import apply_separable, make_gaussian_weights
from lle_plugins.enhance.network import TONE_HALO

BLACK = 0.02
"""Added before a logarithm, so that noise in the darkest pixels does not dominate the gain."""
_EDGE_VARIANCE = 0.05
"""The variance of log brightness from which a window counts as an edge."""
_TEXTURE_RADIUS, _TEXTURE_CONTRAST = TONE_HALO // 2, 0.4
"""Within this many pixels, changes of log brightness that are smaller than this are texture."""
_CEILING_SLOPE, _MIN_GAIN_LIMIT = 0.27, 1.1
"""The ceiling rises with the base layer, so that a brighter surface always stays brighter."""
_MIN_RESIDUAL = 0.01
_MAX_LOG_GAIN = 5.0
_BASE_EDGE_VARIANCE, _MAX_BASE_DETAIL = 0.3, 0.5
"""The same variance for the base layer, and how far in log brightness a pixel may be from it."""


def compute_log_brightness(image: Tensor) -> Tensor:
    """Return the log of the average of the mean and maximum channel, which counts colours fully."""
    red, green, blue = image.chunk(3, 1)
    maximum = red.maximum(green).maximum(blue)
    return torch.log((red + green + blue + 3 * maximum) / 6 + BLACK)


def remove_texture(guide: Tensor) -> Tensor:
    """Return `guide` smoothed except at edges. A gain that followed texture would flatten it."""
    smooth = functional.pad(guide, (_TEXTURE_RADIUS,) * 4, "replicate")
    # Sums of shifted copies, since a convolution of one channel wastes its vectors.
    for axis, shift in product((2, 3), (1, 1, _TEXTURE_RADIUS)):
        length = smooth.shape[axis] - shift
        smooth = smooth.narrow(axis, 0, length) + smooth.narrow(axis, shift, length)
    detail = guide - smooth / 64
    return guide - detail / (1 + detail * detail / _TEXTURE_CONTRAST**2)


def fit_field(
    guide: Tensor, log_gain: Tensor, sigma: float, flat_slope: Tensor | float = 0
) -> Tensor:
    """Return the slope and the offset of a guided filter of `log_gain`, with Gaussian `sigma`."""
    mean = partial(
        apply_separable, weights=make_gaussian_weights(guide.shape[2], sigma, like=guide)
    )
    products = guide, log_gain, guide * guide, guide * log_gain, log_gain * log_gain
    x, y, xx, xy, yy = mean(torch.cat(products, 1)).chunk(5, 1)
    variance, covariance = xx - x * x, xy - x * y
    slope = (covariance + _EDGE_VARIANCE * flat_slope) / (variance + _EDGE_VARIANCE)
    # A line that fits its window badly, as across a lamp's rim, would spread a glow.
    residual = yy - y * y + slope * (slope * variance - 2 * covariance)
    weight = 1 / (residual.detach().relu() + _MIN_RESIDUAL)
    return mean(weight * torch.cat([slope, y - slope * x], 1)) / mean(weight)


def compute_log_gain(guide: Tensor, field: Tensor) -> Tensor:
    slope, offset = field.chunk(2, 1)
    return (slope * guide + offset).clamp(0.0, _MAX_LOG_GAIN)


def limit_gain(gain: Tensor, base: Tensor, ceiling: Tensor, max_gain: Tensor) -> Tensor:
    """Return `gain`, limited so that shadows reach about `ceiling`, and lit areas barely change."""
    return gain.minimum(max_gain).minimum(
        (ceiling / (base + 1e-4) + _CEILING_SLOPE).clamp(min=_MIN_GAIN_LIMIT)
    )


def fit_base_field(view: Tensor, grid_size: int) -> Tensor:
    """Return a self-guided filter of log brightness, as a field of `grid_size` cells per axis."""
    guide = compute_log_brightness(view)
    weights = make_gaussian_weights(grid_size, 1.0, like=view)
    moments = functional.avg_pool2d(
        torch.cat([guide, guide * guide], 1), view.shape[2] // grid_size
    )
    mean, square = apply_separable(moments, weights).chunk(2, 1)
    variance = (square - mean * mean).relu()
    slope = variance / (variance + _BASE_EDGE_VARIANCE)
    return apply_separable(torch.cat([slope, (1 - slope) * mean], 1), weights)


def compute_base_layer(guide: Tensor, field: Tensor) -> Tensor:
    """Return the brightness of each surface without its texture."""
    slope, offset = field.chunk(2, 1)
    # Without the bound, a sky would glow beside a dark roof.
    detail = _MAX_BASE_DETAIL * torch.tanh(
        (guide - slope * guide - offset) * (1 / _MAX_BASE_DETAIL)
    )
    return (torch.exp(guide - detail) - BLACK).relu()
