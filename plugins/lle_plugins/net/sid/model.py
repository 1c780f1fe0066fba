"""The U-Net of "Learning to See in the Dark", from a raw mosaic to sRGB."""

import re
from typing import Annotated, Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from lle_cli.api import Option
from lle_cli.mosaic import Pattern
from lle_cli.networks.module import Data, Input, Net, Recipe, Tensors
from lle_plugins.net.sid import NETWORK, SENSORS
from lle_plugins.nn.muon import muon_and_adam

# For each packed plane, the row and column of its pixels within one period of the pattern.
_PLANES = {
    "bayer": [[(0, 0)], [(0, 1)], [(1, 1)], [(1, 0)]],
    "x_trans": [
        [(0, 0), (0, 4), (3, 1), (3, 3)],
        [(0, 2), (0, 5), (3, 2), (3, 5)],
        [(0, 1), (0, 3), (3, 0), (3, 4)],
        [(1, 2), (2, 5), (5, 2), (4, 5)],
        [(2, 2), (1, 5), (4, 2), (5, 5)],
        *(
            [
                (row + row_offset, column + column_offset)
                for row_offset in (0, 3)
                for column_offset in (0, 3)
            ]
            for row, column in ((1, 0), (1, 1), (2, 0), (2, 1))
        ),
    ],
}
_INPUT_RANGE = NETWORK.tiling.span
"""Negative noise is preserved, because clipping it would turn shadows purple."""
_RENAMES = (
    (r"^g_(conv\w+)/weights$", r"\1.weight"),
    (r"^g_(conv\w+)/biases$", r"\1.bias"),
    (r"^Variable$", "up6.weight"),
    *((rf"^Variable_{level_index}$", f"up{6 + level_index}.weight") for level_index in (1, 2, 3)),
)


class Sid(Net):
    recipe = Recipe(steps=10_000, rate=5e-3, decay=0.02, clip=1, raw=True)
    published = {"colour": "learnt"}

    def __init__(
        self,
        *,
        sensor: Literal["bayer", "x-trans"] = "bayer",
        colour: Literal["developed", "file", "learnt"] = "developed",
        width: Annotated[int, Option(at_least=1, at_most=256)] = 32,
        widest: Annotated[int, Option(at_least=1, at_most=4096)] = 512,
    ) -> None:
        """A five-level U-Net on the packed mosaic.

        Parameters
        ----------
        sensor
            Colour filter pattern.
        colour
            developed corrects a bilinear development of each file. file processes the mosaic and
            then applies the file's colour matrix. learnt learns one camera's colours, as the
            authors do. The first two work for any camera, and developed learns sharp edges much
            sooner.
        width
            Channel count of the first level. It doubles at each further level.
        widest
            Maximum channel count of a level.
        """
        super().__init__()
        name = sensor.replace("-", "_")
        self.sensor, self.colour = SENSORS[name], colour
        self.parts = {name: (Input(1), Input(3, side=1), Input(9, side=1))}
        self.multiple = self.sensor.multiple
        planes, pattern = _PLANES[name], self.sensor.pattern
        self.cells = [row * len(pattern) + column for plane in planes for row, column in plane]
        self.colours = [pattern[row][column] for (row, column), *_ in planes]

        def add_level(level_index: int, inputs: int, outputs: int) -> None:
            self.add_module(f"conv{level_index}_1", nn.Conv2d(inputs, outputs, 3, padding=1))
            self.add_module(f"conv{level_index}_2", nn.Conv2d(outputs, outputs, 3, padding=1))

        # "developed" adds an RGB development to the input, and its blend weight to the output.
        inputs, outputs = (4, 4) if colour == "developed" else (1, 3)
        widths = [inputs * len(planes), *(min(width << shift, widest) for shift in range(5))]
        for level_index in range(1, 6):
            add_level(level_index, widths[level_index - 1], widths[level_index])
        for level_index in range(6, 10):
            deep_width, shallow_width = widths[11 - level_index], widths[10 - level_index]
            self.add_module(
                f"up{level_index}", nn.ConvTranspose2d(deep_width, shallow_width, 2, 2, bias=False)
            )
            add_level(level_index, 2 * shallow_width, shallow_width)
        self.conv10 = nn.Conv2d(widths[1], outputs * len(planes), 1)

    @classmethod
    def adapt(cls, tensors: Tensors) -> Tensors:
        for pattern, name in _RENAMES:
            tensors = {re.sub(pattern, name, old): tensor for old, tensor in tensors.items()}
        return tensors

    @classmethod
    def recognise(cls, tensors: Tensors) -> dict[str, Any]:
        width, planes = tensors["conv1_1.weight"].shape[:2]
        sensor = "bayer" if planes % 9 else "x-trans"
        return {"sensor": sensor, "width": width, "widest": len(tensors["conv5_1.weight"])}

    def pack_mosaic(self, mosaic: Tensor) -> Tensor:
        period = len(self.sensor.pattern)
        cells = functional.pixel_unshuffle(mosaic, period)[:, self.cells]
        return functional.pixel_shuffle(cells, period // self.sensor.packing)

    def run_unet(self, planes: Tensor) -> Tensor:
        """Run the U-Net on packed `planes`, and return its channels at full resolution."""

        def apply_level(level_index: int, features: Tensor) -> Tensor:
            for layer in (self.get_submodule(f"conv{level_index}_{half}") for half in (1, 2)):
                features = functional.leaky_relu(layer(features), 0.2)
            return features

        skips = [apply_level(1, planes)]
        for level_index in range(2, 6):
            skips.append(apply_level(level_index, functional.max_pool2d(skips[-1], 2)))
        features = skips.pop()
        for level_index in range(6, 10):
            upsampled = self.get_submodule(f"up{level_index}")(features)
            features = apply_level(level_index, torch.cat([upsampled, skips.pop()], 1))
        # Checkpoints use TensorFlow's channel order, in which colour varies fastest.
        order = torch.arange(self.conv10.out_channels).view(self.sensor.packing**2, -1).T.flatten()
        assert self.conv10.bias is not None
        result = functional.conv2d(features, self.conv10.weight[order], self.conv10.bias[order])
        return functional.pixel_shuffle(result.float(), self.sensor.packing)

    def forward(self, mosaic: Tensor, balance: Tensor, matrix: Tensor) -> Tensor:
        if self.colour == "developed":
            return self._correct_development(mosaic, balance, matrix)
        planes = self.pack_mosaic(mosaic)
        if self.colour == "learnt":
            return self.run_unet(planes.clamp(0.0, 1.0))
        planes = (planes * balance[:, self.colours]).clamp(*_INPUT_RANGE)
        root = 0.4 + self.run_unet(3 * _signed_root(planes, 0.04) - 1) / 2
        linear = _apply_colour_matrix(matrix, root * root.abs())
        encoded = 1.055 * (linear.clamp(min=0.0031308).log() / 2.4).exp() - 0.055
        return encoded + 12.92 * (linear - 0.0031308).clamp(max=0.0)

    bayer = x_trans = forward

    def _correct_development(self, mosaic: Tensor, balance: Tensor, matrix: Tensor) -> Tensor:
        """Correct a bilinear development of `mosaic`, with sRGB input and output.

        A colour matrix applied after the network would amplify its errors. Each packed channel also
        has a fixed offset within its cell, unlike the X-Trans planes.
        """
        masks = _build_filter_masks(self.sensor.pattern, mosaic)
        samples = (mosaic * balance * masks).clamp(*_INPUT_RANGE)
        developed = _signed_root(
            _apply_colour_matrix(matrix, _demosaic_bilinear(samples, masks)), 0.02
        )
        stacked = torch.cat([developed, _signed_root(samples.sum(1, keepdim=True), 0.02)], 1)
        planes = 3 * functional.pixel_unshuffle(stacked, self.sensor.packing) - 1
        outputs = self.run_unet(planes.contiguous(memory_format=torch.channels_last))
        # The fourth output is the blend weight of the development, which is low where it is noisy.
        return 0.4 + outputs[:, :3] / 2 + outputs[:, 3:].sigmoid() * (developed - 0.4)

    def loss(self, data: Data) -> Tensor:
        *raw, high = data.raws(6, 96, self.sensor.pattern)
        error: Tensor = self(*raw) - high
        if self.colour != "developed":
            return error.abs().mean()
        # L2 emphasises the few edge pixels. The per-crop root stops noisy crops from dominating.
        return error.square().mean((1, 2, 3)).sqrt().mean()

    def optimisers(self, rate: float) -> list[torch.optim.Optimizer]:
        return muon_and_adam(self, rate, exclude=("conv10",))


def _signed_root(light: Tensor, knee: float) -> Tensor:
    """Stabilise the variance of shot noise. Linear below `knee`, where read noise dominates."""
    return light / torch.sqrt(light.abs() + knee)


def _apply_colour_matrix(matrix: Tensor, colours: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return (matrix.view(-1, 3, 3) @ colours.flatten(2)).view_as(colours)


def _build_filter_masks(pattern: Pattern, mosaic: Tensor) -> Tensor:
    """Return a red, a green and a blue mask, each 1 where `mosaic` has that colour filter."""
    cell = [
        filter_colour == colour for colour in range(3) for row in pattern for filter_colour in row
    ]
    cells = torch.ones_like(mosaic[:1, :, :: len(pattern), :: len(pattern)])
    return functional.pixel_shuffle(cells * mosaic.new_tensor(cell).view(-1, 1, 1), len(pattern))


def _demosaic_bilinear(samples: Tensor, masks: Tensor) -> Tensor:
    """Interpolate each missing colour of `samples` from the neighbours that `masks` selects."""
    tent = samples.new_tensor([[1, 2, 1], [2, 4, 2], [1, 2, 1]]).repeat(3, 1, 1, 1)
    with torch.autocast("cpu", enabled=False):
        total, weight = (functional.conv2d(x, tent, padding=1, groups=3) for x in (samples, masks))
    # At the border, X-Trans leaves a few pixels with no neighbour of one colour.
    return samples + (1 - masks) * total / weight.clamp(min=1.0)
