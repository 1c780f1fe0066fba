"""The denoiser: a residual U-Net that works in units of the measured noise."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lle_cli.colour import LUMA
from lle_plugins.enhance.model.layers import Block, Level, Shrinkage, build_layers, scale_output
from lle_plugins.enhance.network import NOISE_STRIDE

_COARSE_LEVELS = [(4, 2), (6, 2), (8, 1)]
"""From a quarter of the resolution down: channels in units of the width, and the block count."""
_MEAN_CELLS = 4
"""The local mean is taken over this many cells of the noise map, per side."""
_FEATURE_LIMIT = 3.0
"""Bounds the response to an edge, which may be hundreds of times the noise."""


class Denoiser(nn.Module):
    """Features are divided by the noise level, so one set of weights serves every level and gain.

    Half resolution has a single block, since its convolutions cost the most.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        fine = 2 * width
        levels = [(units * width, block_count) for units, block_count in _COARSE_LEVELS]
        self.stem = nn.Conv2d(3, fine, 4, 2, bias=False)
        self.context = nn.Conv2d(5, fine, 1)
        self.body = nn.Sequential(Level(fine, levels[0][0], *build_layers(levels)), Block(fine))
        self.head = nn.Conv2d(fine, 12, 1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)
        self.shrinkage = Shrinkage(fine, 3)

    def forward(self, image: Tensor, noise: Tensor) -> Tensor:
        """Return the correction of `image` as 2×2 cells, for `unpack_cells`.

        `noise` holds the RMS of the grey and of the colour noise, at `NOISE_STRIDE`.
        """
        sigma = (noise[:, :1].square() + noise[:, 1:].square()).sqrt()
        padded = functional.pad(image, (1,) * 4, "replicate")
        with torch.autocast("cpu", enabled=False):  # bfloat16 rounds by as much as faint noise.
            colour = _average_cells(image)
            # The response to flat areas is damped, so that training starts from high-pass kernels.
            kernel = self.stem.weight - 0.75 * self.stem.weight.mean((2, 3), keepdim=True)
            local_mean = functional.avg_pool2d(colour, _MEAN_CELLS)
            flat_response = functional.conv2d(local_mean, -kernel.sum((2, 3), keepdim=True))
            detail = functional.conv2d(padded, kernel, stride=2) + functional.interpolate(
                flat_response, scale_factor=2.0 * _MEAN_CELLS, mode="bilinear"
            )
            # The distance from black in units of `sigma` tells how far the noise was clipped.
            context = torch.cat([noise.log() / 2 + 2.5, (colour / sigma + 1).log() / 2 - 1], 1)
            normalised = torch.tanh(detail * spread_map(1 / (2 * _FEATURE_LIMIT * sigma), detail))
        features = _scale_channels(normalised, _FEATURE_LIMIT) + _double_size(self.context(context))
        features = self.body(
            features.contiguous(memory_format=torch.channels_last) if self.training else features
        )
        residual = scale_output(self.head, 2, features)
        residual = residual * spread_map(sigma, residual)
        correction: Tensor = residual + self.shrinkage(padded, features)
        return correction


def unpack_cells(
    cells: Tensor, grain: Tensor | float = 0.0, is_grey: Tensor | float = 0.0
) -> Tensor:
    """Return the image of 2×2 `cells` less the fraction `grain` of its luma; grey if `is_grey`.

    One transposed convolution does all three. ONNX Runtime's pixel shuffle alone is slower.
    """
    identity = torch.eye(4, device=cells.device, dtype=cells.dtype)
    mixing = (1 - is_grey) * identity[:3, :3] + (is_grey - grain) * cells.new_tensor(LUMA)[:, None]
    kernel = mixing.view(3, 1, 3, 1) * identity.view(1, 4, 1, 4)
    return functional.conv_transpose2d(cells, kernel.reshape(12, 3, 2, 2), stride=2)


def spread_map(values: Tensor, like: Tensor) -> Tensor:
    """Return a one-channel map at twice its size, with as many channels as `like`.

    Broadcasting would make ONNX Runtime leave its blocked memory layout, at two copies each time.
    """
    return _double_size(functional.conv2d(values, values.new_ones(like.shape[1], 1, 1, 1)))


def _scale_channels(features: Tensor, factor: float) -> Tensor:
    """Multiply as a depthwise convolution, into which ONNX Runtime fuses a following sum."""
    channel_count = features.shape[1]
    return functional.conv2d(
        features, features.new_full((channel_count, 1, 1, 1), factor), groups=channel_count
    )


def _average_cells(image: Tensor) -> Tensor:
    """Pool by `NOISE_STRIDE`, as a convolution: ONNX Runtime pools three channels slowly."""
    kernel = torch.eye(3, device=image.device, dtype=image.dtype)[..., None, None] / NOISE_STRIDE**2
    return functional.conv2d(
        image, kernel.repeat(1, 1, NOISE_STRIDE, NOISE_STRIDE), stride=NOISE_STRIDE
    )


def _double_size(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2.0)
