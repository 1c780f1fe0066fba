"""EnlightenGAN's generator and training loss, with the tensor names of the authors' checkpoint."""

from typing import Annotated, Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from lle_cli.api import Option
from lle_cli.networks.module import Data, Input, Net, Recipe, Tensors
from lle_plugins.net.enlightengan.discriminators import Discriminators
from lle_plugins.nn.muon import muon_and_adam
from lle_plugins.nn.pixels import luma

_BATCH = 4, 128
_FREEZE_NORMS_PROGRESS, _WARM_START_PROGRESS = 0.03, 0.85


class EnlightenGan(Net):
    recipe = Recipe(steps=2000, rate=1.5e-3, paired=False, clip=10, adversarial=True)
    parts = {"forward": (Input(3), Input(2), Input(2, side=1))}

    def __init__(
        self,
        *,
        width: Annotated[int, Option(at_least=1, at_most=128)] = 32,
        preserve: Annotated[float, Option(at_least=0, at_most=100)] = 1.0,
        anchor: Annotated[float, Option(at_least=0, at_most=1000)] = 100.0,
    ) -> None:
        """A U-Net whose attention map is the inverse luma.

        Parameters
        ----------
        width
            Channel count of the first of five levels. The discriminators use twice as many.
        preserve
            Weight of the VGG-16 feature loss. VGG-16 is downloaded from the Hugging Face hub
            (timm/vgg16.tv_in1k, 553 MB, with the gan extra), unless the weight is 0.
        anchor
            Weight of an L1 loss on synthetically darkened well-lit images, which is not in the
            paper. It is the only loss at first, and prevents blotches in a short run. 0 gives the
            paper's training.
        """
        super().__init__()
        self.width, self.preserve, self.anchor = width, preserve, anchor
        self.critics: Discriminators | None = None
        input_channels = 4
        for level in range(1, 10):
            output_channels = width << (4 - abs(level - 5))
            if level > 5:
                self.add_module(
                    f"deconv{level - 1}", nn.Conv2d(input_channels, output_channels, 3, padding=1)
                )
            for half, channels in ((1, input_channels), (2, output_channels)):
                self.add_module(
                    f"conv{level}_{half}", nn.Conv2d(channels, output_channels, 3, padding=1)
                )
                norm = nn.Identity() if (level, half) == (9, 2) else nn.BatchNorm2d(output_channels)
                self.add_module(f"bn{level}_{half}", norm)
            input_channels = output_channels
        self.conv10 = nn.Conv2d(width, 3, 1)

    @classmethod
    def recognise(cls, tensors: Tensors) -> dict[str, Any]:
        return {"width": len(tensors["conv1_1.weight"])}

    def forward(
        self, image: Tensor, coordinates: Tensor | None = None, size: Tensor | None = None
    ) -> Tensor:
        """Enhance `image`. For a tile, `coordinates` holds each pixel's position within `size`."""

        def apply_conv_block(name: str, features: Tensor) -> Tensor:
            features = functional.leaky_relu(self.get_submodule(f"conv{name}")(features), 0.2)
            return torch.as_tensor(self.get_submodule(f"bn{name}")(features))

        signed, darkness = 2 * image - 1, 1 - luma(image)
        features, attention, skips = torch.cat([signed, darkness], 1), darkness, []
        for level in range(1, 5):
            features = apply_conv_block(f"{level}_2", apply_conv_block(f"{level}_1", features))
            skips.append(features * attention)
            features, attention = (functional.max_pool2d(t, 2) for t in (features, attention))
        features = apply_conv_block("5_2", apply_conv_block("5_1", features) * attention)
        for level in range(6, 10):
            upsampled = _upsample_twofold(features, coordinates, size, step=1 << (9 - level))
            concatenated = torch.cat(
                [self.get_submodule(f"deconv{level - 1}")(upsampled), skips.pop()], 1
            )
            features = apply_conv_block(f"{level}_2", apply_conv_block(f"{level}_1", concatenated))
        result = torch.add(image, darkness * self.conv10(features) / 2)
        return result if self.training else result.clamp(0.0, 1.0)

    def prepare_training(self) -> None:
        self.critics = Discriminators(2 * self.width, self.preserve)

    def deployed(self) -> Self:
        self.critics = None
        return self

    def loss(self, data: Data) -> Tensor:
        assert self.critics
        if data.progress > _FREEZE_NORMS_PROGRESS:
            # Freeze batch norm: a small batch's statistics leak its exposure, unlike at inference.
            for module in self.children():
                module.train(module.training and not isinstance(module, nn.BatchNorm2d))
        darkened, well_lit = data.lit(*_BATCH)
        loss = (
            self.anchor * functional.l1_loss(self(darkened), well_lit)
            if self.anchor
            else well_lit.new_zeros(())
        )
        if self.anchor and data.progress < _WARM_START_PROGRESS:
            return loss
        low = data.crops(*_BATCH).low
        # Darken half of the inputs further; the feature loss still uses the original `low`.
        factors = torch.where(torch.rand(len(low)) < 0.5, 2 + 2 * torch.rand(len(low)), 1)
        result = self(low / factors.to(low.device).view(-1, 1, 1, 1))
        return torch.add(loss, self.critics(result, low, well_lit))

    def optimisers(self, rate: float) -> list[torch.optim.Optimizer]:
        return muon_and_adam(self, rate, exclude=("conv10", "critics"))


def _upsample_twofold(
    features: Tensor, coordinates: Tensor | None, size: Tensor | None, step: int
) -> Tensor:
    """Upsample `features` to pixels `step` apart, with the full image's corners aligned."""
    if coordinates is None or size is None:
        return functional.interpolate(features, None, 2.0, "bilinear", align_corners=True)

    def compute_axis_weights(axis: int) -> Tensor:
        source_length = features.shape[2 + axis]
        pixels = torch.arange(2 * source_length, device=features.device)
        relative_positions = (coordinates[0, axis, 0, 0].round() + step * pixels) / (
            size[0, axis, 0, 0] - step
        )
        sources = ((pixels - relative_positions) / 2).clamp(min=0.0).minimum(pixels[-1] // 2)
        return (
            1 - (sources[:, None] - torch.arange(source_length, device=features.device)).abs()
        ).relu()

    return compute_axis_weights(0) @ (features @ compute_axis_weights(1).T)
