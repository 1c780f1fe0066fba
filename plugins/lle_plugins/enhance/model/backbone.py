"""MobileNetV3-Small (Howard et al., 2019), with the tensor names of timm's checkpoint."""

from collections import OrderedDict
from typing import Self

from torch import Tensor, nn
from torch.nn import functional

_STAGES = (
    ((3, 2, 16, 16, 8),),
    ((3, 2, 72, 24, 0), (3, 1, 88, 24, 0)),
    ((5, 2, 96, 40, 24), (5, 1, 240, 40, 64), (5, 1, 240, 40, 64)),
    ((5, 1, 120, 48, 32), (5, 1, 144, 48, 40)),
    ((5, 2, 288, 96, 72), (5, 1, 576, 96, 144), (5, 1, 576, 96, 144)),
)
"""For each block: kernel size, stride, and expanded, output and squeeze channel counts."""
_RELU_STAGE_COUNT, _FROZEN_STAGE_COUNT = 2, 3
MIDDLE_CHANNELS, OUTPUT_CHANNELS = 48, 576


class _SqueezeExcitation(nn.Module):
    def __init__(self, channels: int, squeezed_channels: int) -> None:
        super().__init__()
        self.conv_reduce = nn.Conv2d(channels, squeezed_channels, 1)
        self.conv_expand = nn.Conv2d(squeezed_channels, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        squeezed = self.conv_reduce(features.mean((2, 3), keepdim=True)).relu()
        return features * functional.hardsigmoid(self.conv_expand(squeezed))


class _InvertedResidual(nn.Sequential):
    def __init__(self, inputs: int, layout: tuple[int, ...], activation: type[nn.Module]) -> None:
        kernel_size, stride, expanded, outputs, squeezed = layout
        depthwise = nn.Conv2d(
            expanded, expanded, kernel_size, stride, kernel_size // 2, groups=expanded, bias=False
        )
        convolutions = [("conv_dw", depthwise)]
        if expanded != inputs:
            convolutions.insert(0, ("conv_pw", nn.Conv2d(inputs, expanded, 1, bias=False)))
        layers: OrderedDict[str, nn.Module] = OrderedDict()
        for index, (name, convolution) in enumerate(convolutions, 1):
            layers[name], layers[f"bn{index}"] = convolution, nn.BatchNorm2d(expanded)
            layers[f"act{index}"] = activation()
        if squeezed:
            layers["se"] = _SqueezeExcitation(expanded, squeezed)
        projection_name = "conv_pwl" if expanded != inputs else "conv_pw"
        layers[projection_name] = nn.Conv2d(expanded, outputs, 1, bias=False)
        layers[f"bn{len(convolutions) + 1}"] = nn.BatchNorm2d(outputs)
        super().__init__(layers)
        self.has_skip = stride == 1 and inputs == outputs

    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = super().forward(input)  # type: ignore[no-untyped-call]
        return input + output if self.has_skip else output


class Backbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        channels = 16
        self.conv_stem = nn.Conv2d(3, channels, 3, 2, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(channels)
        self.blocks = nn.Sequential()
        for index, layouts in enumerate(_STAGES):
            stage, activation = (
                nn.Sequential(),
                nn.ReLU if index < _RELU_STAGE_COUNT else nn.Hardswish,
            )
            for layout in layouts:
                stage.append(_InvertedResidual(channels, layout, activation))
                channels = layout[3]
            self.blocks.append(stage)
        expansion = OrderedDict[str, nn.Module](
            conv=nn.Conv2d(channels, OUTPUT_CHANNELS, 1, bias=False),
            bn1=nn.BatchNorm2d(OUTPUT_CHANNELS),
            act1=nn.Hardswish(),
        )
        self.blocks.append(nn.Sequential(nn.Sequential(expansion)))
        # The early stages cost the most to train, and could learn the artefacts of a simulation.
        for module in (self.conv_stem, self.bn1, self.blocks[:_FROZEN_STAGE_COUNT]):
            module.requires_grad_(False)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Return the feature maps at 1/16 and at 1/32 of the resolution of `image`."""
        middle = self.blocks[:4](functional.hardswish(self.bn1(self.conv_stem(image))))
        return middle, self.blocks[4:](middle)

    def train(self, mode: bool = True) -> Self:
        """Keep the pretrained batch statistics, which small batches would estimate badly."""
        return super().train(False)
