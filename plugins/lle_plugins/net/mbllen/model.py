"""The multi-branch low-light enhancement network."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from lle_cli.api import Option
from lle_cli.networks.module import Data, Net, Recipe, Tensors
from lle_plugins.enhance.model.losses import compute_ssim_loss
from lle_plugins.nn.muon import muon_and_adam
from lle_plugins.nn.pixels import luma

_STAGES = 10
_LEAST_SIDE = 13
"""A branch's three unpadded convolutions leave one pixel of this many."""
_DARK_SHARE, _DARK_WEIGHT = 0.4, 4
_TINT_WEIGHT = 4

# Keras numbers the layers of each kind in the order in which they were made.
_KERAS_LAYERS = {
    "conv2d": [
        *(
            name
            for stage in range(_STAGES)
            for name in (f"features.{stage}", *(f"branches.{stage}.{n}" for n in range(4)))
        ),
        "fusion",
    ],
    "conv2d_transpose": [f"branches.{stage}.{n}" for stage in range(_STAGES) for n in (4, 5, 6)],
}


class Branch(nn.ModuleList):
    """From the features of one depth to a picture."""

    def __init__(self, width: int) -> None:
        half, quarter = width // 2, width // 4
        super().__init__(
            [
                nn.Conv2d(width, quarter, 3, padding=1),
                nn.Conv2d(quarter, quarter, 5),
                nn.Conv2d(quarter, half, 5),
                nn.Conv2d(half, width, 5),
                nn.ConvTranspose2d(width, half, 5),
                nn.ConvTranspose2d(half, quarter, 5),
                nn.ConvTranspose2d(quarter, 3, 5),
            ]
        )

    def forward(self, features: Tensor) -> Tensor:
        for layer in self:
            features = layer(features).relu()
        return features


class Mbllen(Net):
    recipe = Recipe(steps=2000, rate=7e-4, clip=1)
    published = {"margin": 0}

    def __init__(
        self,
        *,
        width: Annotated[int, Option(at_least=4, at_most=256)] = 32,
        margin: Annotated[int, Option(at_least=0, at_most=32)] = 6,
    ) -> None:
        """A stack of ten convolutions, with an encoder and a decoder branching off each.

        Parameters
        ----------
        width
            Channels of the stack. The branches narrow to a quarter of that.
        margin
            Pixels by which the picture's border is repeated. With none, as the authors have it,
            the branches must learn to rebuild what their unpadded layers cut off.
        """
        super().__init__()
        self.margin = margin
        self.features = nn.ModuleList(
            nn.Conv2d(width if stage else 3, width, 3, padding=1) for stage in range(_STAGES)
        )
        self.branches = nn.ModuleList(Branch(width) for _ in range(_STAGES))
        self.fusion = nn.Conv2d(3 * _STAGES, 3, 1)
        self._initialise()

    @torch.no_grad()
    def _initialise(self) -> None:
        """Start each layer near the identity. Random ones blur for thousands of steps."""
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) and layer.bias is not None:
                layer.weight *= 0.1
                layer.bias.fill_(0.01)  # A channel that starts below zero would never learn.
                layer.weight += nn.init.dirac_(torch.empty_like(layer.weight))
        # The mean of the branches, with the gain that a dark photo roughly needs.
        self.fusion.weight.copy_(torch.eye(3).tile(_STAGES)[..., None, None] * 3 / _STAGES)

    @classmethod
    def adapt(cls, tensors: Tensors) -> Tensors:
        names: dict[str, str] = {}
        for kind, layers in _KERAS_LAYERS.items():
            for theirs, ours in (("kernel", "weight"), ("bias", "bias")):
                found = [name for name in tensors if re.fullmatch(rf"{kind}(_\d+)?/{theirs}", name)]
                found.sort(key=lambda name: (len(name), name))
                if len(found) == len(layers):
                    names |= {old: f"{new}.{ours}" for old, new in zip(found, layers, strict=True)}
        return {names.get(name, name): tensor for name, tensor in tensors.items()}

    @classmethod
    def recognise(cls, tensors: Tensors) -> dict[str, Any]:
        return {"width": len(tensors["features.0.weight"])}

    def forward(self, image: Tensor) -> Tensor:
        margin = self.margin
        sides = (torch.sym_max(_LEAST_SIDE - margin - n, margin) for n in image.shape[2:])
        bottom, right = cast(Iterator[int], sides)  # Symbolic while a graph is exported.
        features, pictures = functional.pad(image, (margin, right, margin, bottom), "replicate"), []
        for layer, branch in zip(self.features, self.branches, strict=True):
            features = layer(features).relu()
            pictures.append(branch(features))
        fused: Tensor = self.fusion(torch.cat(pictures, 1)).relu()
        return functional.pad(fused, (-margin, -right, -margin, -bottom))

    def loss(self, data: Data) -> Tensor:
        low, high = data.crops(5, 36)
        result, grey = self(low).float(), luma(high).flatten(1)
        dark = grey <= grey.quantile(_DARK_SHARE, 1, keepdim=True)
        weights = torch.where(dark, _DARK_WEIGHT, 1.0)
        error: Tensor = (result - high).abs().mean(1).flatten(1)
        # Without the authors' VGG term, a short run drops the axis from green to magenta.
        tint: Tensor = (result - high).diff(dim=1).abs().mean()
        with torch.autocast("cpu", enabled=False):
            return (weights * error).mean() + compute_ssim_loss(result, high) + _TINT_WEIGHT * tint

    def optimisers(self, rate: float) -> list[torch.optim.Optimizer]:
        return muon_and_adam(self, rate, exclude=("fusion",))
