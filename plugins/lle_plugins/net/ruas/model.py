"""RUAS with its searched cells, using the tensor names of the authors' checkpoints."""

from typing import Annotated

import torch
from torch import Tensor, nn
from torch.nn import functional

from lle_cli.api import Option
from lle_cli.networks.module import Data, Input, Net, Recipe, Tensors
from lle_plugins.nn.pixels import compute_roughness

# Each operation is (kernel size, dilation, is residual). Unlisted slots are the identity.
_SLOTS = ("c1_d", "c1_r", "c2_d", "c2_r", "c3_d", "c3_r", "c4")
_PLAIN, _POINTWISE, _DILATED = (3, 1, False), (1, 1, True), (3, 2, True)
_ILLUMINATION_CELL = {
    "c1_r": _POINTWISE,
    "c2_d": _DILATED,
    "c2_r": _PLAIN,
    "c3_d": _PLAIN,
    "c4": _PLAIN,
}
_DENOISER_CELL = {
    "c1_d": _POINTWISE,
    "c1_r": _POINTWISE,
    "c2_d": _DILATED,
    "c3_d": _POINTWISE,
    "c3_r": _POINTWISE,
}


class Operation(nn.Module):
    def __init__(self, width: int, kernel_size: int, dilation: int, residual: bool) -> None:
        super().__init__()
        self.op = nn.Conv2d(
            width, width, kernel_size, padding=kernel_size // 2 * dilation, dilation=dilation
        )
        self.residual = residual

    def forward(self, features: Tensor) -> Tensor:
        result: Tensor = self.op(features)
        return result + features if self.residual else result


class Cell(nn.Module):
    """A feature distillation cell: three distil-and-refine stages, fused by a 1×1 convolution."""

    def __init__(self, width: int, operations: dict[str, tuple[int, int, bool]]) -> None:
        super().__init__()
        for slot in _SLOTS:
            operation = operations.get(slot)
            self.add_module(slot, Operation(width, *operation) if operation else nn.Identity())
        self.c5 = nn.Conv2d(4 * width, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        *steps, last, merge = self.children()
        distilled = []
        for distil, refine in zip(steps[::2], steps[1::2], strict=True):
            distilled.append(_apply_activation(distil(features)))
            features = _apply_activation(refine(features) + features)
        result: Tensor = merge(torch.cat([*distilled, _apply_activation(last(features))], 1))
        return result


class Denoiser(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 6, 3, padding=1)
        self.nrms = nn.Sequential(*(Cell(6, _DENOISER_CELL) for _ in range(3)))
        self.activate = nn.Sequential(nn.Conv2d(6, 3, 3, padding=1))

    def forward(self, image: Tensor) -> Tensor:
        return torch.sub(image, self.activate(self.nrms(self.stem(image))))


class Ruas(Net):
    recipe = Recipe(steps=800, rate=5e-3, paired=False, decay=3e-4, clip=5)
    parts = {"forward": (Input(3),), "brighten": (Input(3),), "light": (Input(3),)}

    def __init__(
        self, *, smoothness: Annotated[float, Option(at_least=0, at_most=100)] = 0.25
    ) -> None:
        """Three unrolled illumination estimators, followed by a denoiser.

        Parameters
        ----------
        smoothness
            Weight of the smoothness loss. Lower values give brighter results.
        """
        super().__init__()
        self.smoothness = smoothness
        self.stages = nn.ModuleList(Cell(3, _ILLUMINATION_CELL) for _ in range(3))
        self.denoise_net = Denoiser()

    @classmethod
    def adapt(cls, tensors: Tensors) -> Tensors:
        return {
            name.replace("enhance_net.iems.", "stages.").replace(".cell.", "."): tensor
            for name, tensor in tensors.items()
        }

    def light(self, image: Tensor) -> Tensor:
        light = self.stages[0](_compute_local_max(image)).sigmoid().clamp(1e-3, 1.0)
        for stage in self.stages[1:]:
            brightened = (image / light).clamp(0.0, 1.0)
            light = (
                stage(_compute_local_max(brightened) - (brightened - image) / 2)
                .sigmoid()
                .clamp(1e-3, 1.0)
            )
        return torch.as_tensor(light)

    def brighten(self, image: Tensor) -> Tensor:
        return (image / self.light(image)).clamp(0.0, 1.0)

    def forward(self, image: Tensor) -> Tensor:
        return torch.clamp(self.denoise_net(self.brighten(image)), 0.0, 1.0)

    def loss(self, data: Data) -> Tensor:
        low = data.crops(8, 32).low
        # bfloat16 is no faster for three channels, and the illumination needs float32 precision.
        with torch.autocast("cpu", enabled=False):
            light = self.light(low)
            brightened = (low / light).clamp(0, 1).detach()
            denoised = self.denoise_net(brightened)
            variation = sum(denoised.diff(dim=axis).square().mean() for axis in (2, 3))
            return (
                0.5 * functional.mse_loss(light, low)
                + self.smoothness * compute_roughness(light, low, sigma=0.1)
                + functional.mse_loss(denoised, brightened)
                + 4 * variation
            )


def _apply_activation(features: Tensor) -> Tensor:
    return functional.leaky_relu(features, 0.05)


def _compute_local_max(image: Tensor) -> Tensor:
    """Return the maximum of the 2×2 window whose top left is each pixel of `image`."""
    return functional.max_pool2d(functional.pad(image, (0, 1, 0, 1)), 2, 1)
