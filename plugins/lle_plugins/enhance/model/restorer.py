"""The denoisers in the weight files of lle 0.1 and 0.2, which work on a brightened image."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from lle_plugins.enhance.model.layers import Shrinkage, build_layers, scale_output

_LEVELS = {"deep": [(2, 4), (4, 2), (6, 2), (8, 1)], "wide": [(4, 2), (6, 2), (8, 2)]}
"""From half the resolution down: channels in units of the width, and the block count."""
_DETAIL_GAIN = 8
_NOISE_GAIN = 10


class Restorer(nn.Module):
    def __init__(self, width: int, shape: Literal["deep", "wide"]) -> None:
        super().__init__()
        levels = [(units * width, block_count) for units, block_count in _LEVELS[shape]]
        fine = levels[0][0]
        self.stem = nn.Conv2d(4, fine, 4, 2)
        self.body = nn.Sequential(*build_layers(levels))
        self.head = nn.Conv2d(fine, 12, 3, padding=1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)
        self.noise = nn.Conv2d(2, fine, 1, bias=False)
        self.shrinkage = Shrinkage(fine, 4) if shape == "deep" else None

    def forward(self, image: Tensor, log_gain: Tensor, noise: Tensor) -> Tensor:
        """Return the correction of an `image` that was brightened by `log_gain`.

        `noise` holds the RMS of its grey and colour noise before that, at half the resolution.
        """
        inputs = torch.cat([image - 0.5, (log_gain - 1.6) / 4], 1)
        inputs = functional.pad(inputs, (1,) * 4, "replicate")
        mean = self.stem.weight.mean((2, 3), keepdim=True)
        kernel = 2 * (mean + _DETAIL_GAIN * (self.stem.weight - mean))
        with torch.autocast("cpu", enabled=False):  # bfloat16 rounds by as much as faint noise.
            features = functional.conv2d(inputs, kernel, self.stem.bias, stride=2)
            features = features + _NOISE_GAIN * self.noise(noise * log_gain[..., ::2, ::2].exp())
        features = self.body(features)
        cells = scale_output(self.head, 1 / 4, features)
        if self.shrinkage:
            cells = cells + self.shrinkage(inputs, features)
        return functional.pixel_shuffle(cells, 2)
