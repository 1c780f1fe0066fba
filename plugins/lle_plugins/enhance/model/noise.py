"""Measure the noise of a photo from patches of it, as a function of brightness."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from lle_plugins.enhance.network import PATCH

_SCALES = 1, 2, 4
_FILTER_COUNT = 12
_ROUNDING_NOISE = 0.3 / 255
"""The noise that rounding to 8 bits leaves."""
_QUIETNESS_POWER = 2
_BRIGHTNESS_BANDWIDTH = 0.08
"""Patches have the same noise if the square roots of their brightness are this near."""


class Readings(NamedTuple):
    """The estimates for each patch of each image, N × patches × values."""

    levels: Tensor
    """The logarithms of the RMS grey noise and of the RMS coloured noise."""
    error: Tensor
    """The expected error of `levels`, which is larger in textured patches."""
    brightness: Tensor

    def interpolate_levels(self, image: Tensor) -> Tensor:
        """Return both levels for each pixel of a small `image`, from patches of its brightness."""
        distance = _compute_sqrt_brightness(image).flatten(1)[..., None] - self.brightness.mT
        near = torch.exp((distance / _BRIGHTNESS_BANDWIDTH).square() / -2) + 0.03
        # Texture only ever raises a reading, so the quieter patches weigh more.
        quietness = torch.exp(-_QUIETNESS_POWER * (self.levels[..., :1] + 5))
        weights = near * (quietness / self.error.square()).mT
        levels = weights @ self.levels / weights.sum(2, keepdim=True)
        return levels.mT.reshape(-1, 2, *image.shape[2:]).exp()


class NoiseEstimator(nn.Module):
    """Learned high-pass filters at three scales, and a perceptron on their responses."""

    def __init__(self) -> None:
        super().__init__()
        self.filters = nn.Parameter(torch.randn(len(_SCALES) * _FILTER_COUNT, 3, 4, 4) / 7)
        self.body = nn.Sequential(
            nn.Linear(2 * len(self.filters) + 3, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU()
        )
        self.head = nn.Linear(64, 3)

    def forward(self, image: Tensor) -> Readings:
        patches = _split_into_patches(image).flatten(0, 1)
        colour = patches.mean((2, 3), keepdim=True)
        features = [torch.log(colour.flatten(1) + 0.005) / 2 + 1]
        kernels = (self.filters - self.filters.mean((2, 3), keepdim=True)).chunk(len(_SCALES))
        for scale, kernel in zip(_SCALES, kernels, strict=True):
            reduced = functional.avg_pool2d(patches, scale)
            response = functional.conv2d(reduced, kernel, stride=2).abs() + _ROUNDING_NOISE / 2
            # An edge raises the mean far more than the geometric mean, and noise raises both.
            means = response.mean((2, 3)).log(), response.log().mean((2, 3))
            features += [mean + 5 for mean in means]
        output = self.head(self.body(torch.cat(features, 1))).view(len(image), -1, 3)
        error = 0.15 + functional.softplus(output[..., 2:])
        return Readings(
            output[..., :2] - 5, error, _compute_sqrt_brightness(colour).view(len(image), -1, 1)
        )


def compute_true_levels(noise: Tensor) -> Tensor:
    """Return the training target of `Readings.levels` for an image that contains `noise`."""
    grey = noise.mean(1, keepdim=True)
    power = [_split_into_patches(part.square()).mean((2, 3, 4)) for part in (grey, noise - grey)]
    return torch.log(torch.stack(power, 2) + _ROUNDING_NOISE**2) / 2


def _split_into_patches(image: Tensor) -> Tensor:
    count, channels, rows, columns = image.shape
    grid = image.reshape(count, channels, rows // PATCH, PATCH, columns // PATCH, PATCH)
    return grid.permute(0, 2, 4, 1, 3, 5).reshape(count, -1, channels, PATCH, PATCH)


def _compute_sqrt_brightness(image: Tensor) -> Tensor:
    return image.mean(1, keepdim=True).relu().sqrt()
