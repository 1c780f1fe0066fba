"""Zero-DCE, with the tensor names of the authors' checkpoint."""

from typing import Annotated, Any

import torch
from torch import Tensor, nn

from lle_cli.api import Option
from lle_cli.networks.module import Data, Input, Net, Parts, Recipe, Tensors
from lle_plugins.blocks import losses

ITERATION_COUNT = 8
_VIEW_SIZE = 64


class ZeroDce(Net):
    recipe = Recipe(steps=400, rate=1e-3, paired=False, decay=1e-4, clip=0.1)
    parts: Parts = {"forward": (Input(3),), "curves": (Input(3),)}
    maps = 3 * ITERATION_COUNT
    smoothness = 200 / 8
    """The authors' weight, reduced for 4× smaller views, whose squared gradients grow 4-16×."""

    def __init__(
        self,
        *,
        width: Annotated[int, Option(at_least=1, at_most=512)] = 32,
        target: Annotated[float, Option(at_least=0, at_most=1)] = 0.6,
    ) -> None:
        """Seven convolutions with three skip connections.

        Parameters
        ----------
        width
            Channel count of each hidden layer.
        target
            Target mean brightness of every region in the exposure loss.
        """
        super().__init__()
        self.target = target
        input_widths = [3, *[width] * 3, *[2 * width] * 3]
        for layer_number, channels in enumerate(input_widths, 1):
            self.add_module(
                f"e_conv{layer_number}",
                self.build_layer(channels, width if layer_number < 7 else self.maps),
            )

    @staticmethod
    def build_layer(input_channels: int, output_channels: int) -> nn.Module:
        convolution = nn.Conv2d(input_channels, output_channels, 3, padding=1)
        nn.init.normal_(convolution.weight, std=0.02)
        return convolution

    @classmethod
    def recognise(cls, tensors: Tensors) -> dict[str, Any]:
        return {"width": len(tensors["e_conv1.weight"])}

    def curves(self, image: Tensor) -> Tensor:
        layers = list(self.children())
        skips = []
        for layer in layers[:3]:
            skips.append(image := layer(image).relu())
        for layer in layers[3:6]:
            image = torch.cat([skips.pop(), layer(image).relu()], 1)
        return torch.tanh(layers[6](image))

    def bend(self, image: Tensor, curves: Tensor) -> Tensor:
        """Apply `curves` to `image` in eight iterations. Negative parameters brighten."""
        maps = curves.chunk(ITERATION_COUNT, 1) if self.maps > 3 else (curves,) * ITERATION_COUNT
        for curve in maps:
            image = image + curve * (image * image - image)
        return image

    def forward(self, image: Tensor) -> Tensor:
        return self.bend(image, self.curves(image))

    def compute_colour_loss(self, result: Tensor, curves: Tensor) -> Tensor:
        loss: Tensor = 5 * losses.compute_colour_loss(result)
        return loss

    def loss(self, data: Data) -> Tensor:
        low = data.views(8, _VIEW_SIZE).low
        curves = self.curves(low).float()
        result = self.bend(low, curves)
        total: Tensor = (
            losses.compute_spatial_loss(result, low)
            + 10 * losses.compute_exposure_error(result, self.target).square().mean()
            + self.compute_colour_loss(result, curves)
            + self.smoothness * losses.compute_smoothness_loss(curves)
        )
        return total
