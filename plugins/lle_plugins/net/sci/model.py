"""SCI and its calibrator, with the tensor names of the authors' checkpoints."""

from typing import Annotated

import torch
from torch import Tensor, nn
from torch.nn import functional

from lle_cli.api import Option
from lle_cli.networks.module import Data, Input, Net, Recipe, Tensors
from lle_plugins.nn.pixels import compute_roughness

STAGE_COUNT = 3


def _build_conv(input_channels: int, output_channels: int) -> nn.Conv2d:
    convolution = nn.Conv2d(input_channels, output_channels, 3, padding=1)
    nn.init.normal_(convolution.weight, std=0.02)
    assert convolution.bias is not None
    nn.init.zeros_(convolution.bias)
    return convolution


def _build_conv_block(input_channels: int, output_channels: int) -> list[nn.Module]:
    return [
        _build_conv(input_channels, output_channels),
        nn.BatchNorm2d(output_channels),
        nn.ReLU(),
    ]


class Estimator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.in_conv = nn.Sequential(_build_conv(3, 3), nn.ReLU())
        self.conv = nn.Sequential(*_build_conv_block(3, 3))
        self.out_conv = nn.Sequential(_build_conv(3, 3), nn.Sigmoid())

    def forward(self, image: Tensor) -> Tensor:
        features = self.in_conv(image)
        return torch.clamp(self.out_conv(features + self.conv(features)) + image, 1e-4, 1.0)


class Calibrator(nn.Module):
    """Computes the next stage's input from the previous stage's result. Used only in training."""

    def __init__(self) -> None:
        super().__init__()
        width = 16
        self.in_conv = nn.Sequential(*_build_conv_block(3, width))
        self.convs = nn.Sequential(
            *_build_conv_block(width, width), *_build_conv_block(width, width)
        )
        self.out_conv = nn.Sequential(_build_conv(width, 3), nn.Sigmoid())

    def forward(self, result: Tensor) -> Tensor:
        features = self.in_conv(result)
        for _ in range(3):
            features = features + self.convs(features)
        return torch.sub(result, self.out_conv(features))


class Sci(Net):
    recipe = Recipe(steps=500, rate=6e-3, paired=False, decay=3e-4, clip=5)
    parts = {"forward": (Input(3),), "light": (Input(3),)}

    def __init__(
        self, *, smoothness: Annotated[float, Option(at_least=0, at_most=100)] = 0.12
    ) -> None:
        """An illumination estimator, and the calibrator that is trained with it.

        Parameters
        ----------
        smoothness
            Weight of the smoothness loss. Lower values give brighter results.
        """
        super().__init__()
        self.smoothness = smoothness
        self.enhance = Estimator()
        self.calibrate = Calibrator()

    @classmethod
    def adapt(cls, tensors: Tensors) -> Tensors:
        """Remove the duplicate names under which the authors' checkpoints store shared blocks."""
        return {name: tensor for name, tensor in tensors.items() if ".blocks." not in name}

    def count_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.enhance.parameters())

    def light(self, image: Tensor) -> Tensor:
        light: Tensor = self.enhance(image)
        return light

    def forward(self, image: Tensor) -> Tensor:
        return (image / self.light(image)).clamp(0, 1)

    def loss(self, data: Data) -> Tensor:
        low = calibrated = data.crops(8, 32).low
        total = low.new_zeros(())
        for stage in range(1, STAGE_COUNT + 1):
            light = self.light(calibrated)
            total += 1.5 * functional.mse_loss(light, calibrated)
            total += self.smoothness * compute_roughness(light, calibrated, sigma=10)
            if stage < STAGE_COUNT:
                calibrated = low + self.calibrate((low / light).clamp(0, 1))
        return total
