"""Retinexformer, under the names of its authors' checkpoints."""

from collections.abc import Callable
from typing import Annotated, Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lle_cli.api import Option, UsageError
from lle_cli.networks.module import Data, Input, Net, Recipe, Tensors
from lle_plugins.nn.muon import muon_and_adam

Mixing = Callable[["Attention", Tensor], Tensor]
"""Gives an attention layer its matrix, from its input or as computed for the whole image."""


def _convolution(inputs: int, outputs: int, side: int, **options: Any) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, side, padding=(side - 1) // 2, bias=False, **options)


class Attention(nn.Module):
    """Attention between channels, with the values weighted by the light."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.to_q, self.to_k, self.to_v = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.proj = nn.Linear(width, width)
        for layer in (self.to_q, self.to_k, self.to_v, self.proj):
            nn.init.trunc_normal_(layer.weight, std=0.02)
        self.rescale = nn.Parameter(torch.ones(heads, 1, 1))
        first, second = (_convolution(width, width, 3, groups=width) for _ in range(2))
        self.pos_emb = nn.Sequential(first, nn.GELU(), second)

    def matrix(self, features: Tensor) -> Tensor:
        """Attention and projection as one N × C × C matrix, which is all that spans the image."""
        heads, width = len(self.rescale), features.shape[1]
        flat = features.flatten(2)
        # Queries and keys are linear in the features, so their products follow from this one.
        gram = (flat @ flat.mT).float()[:, None]
        with torch.autocast("cpu", enabled=False):
            query, key = (layer.weight.view(heads, -1, width) for layer in (self.to_q, self.to_k))
            lengths = [((w @ gram) * w).sum(3, True).clamp(min=1e-24).sqrt() for w in (key, query)]
            similarity = key @ gram @ query.mT / (lengths[0] * lengths[1].mT)
            projection = self.proj.weight.view(width, heads, -1).transpose(0, 1)
            return (projection @ (self.rescale * similarity).softmax(3)).transpose(1, 2).flatten(2)

    def forward(self, features: Tensor, light: Tensor, mixing: Mixing) -> Tensor:
        values = functional.conv2d(features, self.to_v.weight[..., None, None])
        matrix, lit = mixing(self, features), values * light
        if len(lit) == 1:  # As a convolution, it needs no change of layout.
            mixed = functional.conv2d(lit, matrix[0, ..., None, None], self.proj.bias)
        else:
            mixed = (lit.flatten(2).mT @ matrix.mT + self.proj.bias).mT.reshape(lit.shape)
        return torch.add(mixed, self.pos_emb(values))


class FeedForward(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.net = nn.Sequential(
            _convolution(width, 4 * width, 1),
            nn.GELU(),
            _convolution(4 * width, 4 * width, 3, groups=4 * width),
            nn.GELU(),
            _convolution(4 * width, width, 1),
        )

    def forward(self, features: Tensor) -> Tensor:
        return torch.add(features, self.net(self.norm(features.movedim(1, 3)).movedim(3, 1)))


class Stage(nn.Module):
    def __init__(self, width: int, heads: int, blocks: int) -> None:
        super().__init__()
        self.blocks: Any = nn.ModuleList(
            nn.ModuleList([Attention(width * heads, heads), FeedForward(width * heads)])
            for _ in range(blocks)
        )

    def forward(self, features: Tensor, light: Tensor, mixing: Mixing) -> Tensor:
        for attention, feed_forward in self.blocks:
            features = feed_forward(features + attention(features, light, mixing))
        return features


class Denoiser(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.embedding = _convolution(3, width, 3)
        self.encoder_layers: Any = nn.ModuleList()
        self.decoder_layers: Any = nn.ModuleList()
        for heads in (1, 2):
            wide = width * heads
            down = [_convolution(wide, 2 * wide, 4, stride=2) for _ in range(2)]
            up = nn.ConvTranspose2d(2 * wide, wide, 2, 2), _convolution(2 * wide, wide, 1)
            self.encoder_layers.append(nn.ModuleList([Stage(width, heads, heads), *down]))
            self.decoder_layers.insert(0, nn.ModuleList([*up, Stage(width, heads, heads)]))
        self.bottleneck = Stage(width, 4, 2)
        self.mapping = _convolution(width, 3, 3)

    def forward(self, image: Tensor, light: Tensor, mixing: Mixing) -> Tensor:
        features, skips = self.embedding(image), []
        for stage, reduce, reduce_light in self.encoder_layers:
            features = stage(features, light, mixing)
            skips.append((features, light))
            features, light = reduce(features), reduce_light(light)
        features = self.bottleneck(features, light, mixing)
        for enlarge, fuse, stage in self.decoder_layers:
            skip, light = skips.pop()
            features = stage(fuse(torch.cat([enlarge(features), skip], 1)), light, mixing)
        return torch.add(image, self.mapping(features))


class Estimator(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(4, width, 1), nn.Conv2d(width, 3, 1)
        self.depth_conv = nn.Conv2d(width, width, 5, padding=2, groups=4)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The features of the light, and the gain."""
        light = self.depth_conv(self.conv1(torch.cat([image, image.mean(1, keepdim=True)], 1)))
        return light, self.conv2(light) + 1


class Retinexformer(Net):
    recipe = Recipe(steps=10_000, rate=4e-3, decay=0.02, clip=0.1)

    def __init__(self, *, width: Annotated[int, Option(at_least=4, at_most=256)] = 40) -> None:
        """An estimator of the light, and a transformer that the light guides.

        Parameters
        ----------
        width
            Channels at full size, in fours.
        """
        super().__init__()
        if width % 4:
            raise UsageError("--width must be a multiple of 4")
        self.estimator, self.denoiser = Estimator(width), Denoiser(width)
        layers = (module for module in self.modules() if isinstance(module, Attention))
        entries = sum(layer.proj.weight.numel() for layer in layers)
        self.parts = {
            **dict.fromkeys(("forward", "gain", "attention"), (Input(3),)),
            "render": (Input(3), Input(entries, side=1)),
        }

    @classmethod
    def adapt(cls, tensors: Tensors) -> Tensors:
        return {name.removeprefix("body.0.").replace(".fn.", "."): t for name, t in tensors.items()}

    @classmethod
    def recognise(cls, tensors: Tensors) -> dict[str, Any]:
        return {"width": len(tensors["estimator.conv1.weight"])}

    def gain(self, image: Tensor) -> Tensor:
        gain: Tensor = self.estimator(image)[1]
        return gain

    def forward(self, image: Tensor, mixing: Mixing = Attention.matrix) -> Tensor:
        light, gain = self.estimator(image)
        result: Tensor = self.denoiser(image * gain, light, mixing)
        return result if self.training else result.clamp(0, 1)

    def attention(self, image: Tensor) -> Tensor:
        """The matrices of all attention layers, as the channels of one pixel."""
        matrices = []

        def record(layer: Attention, features: Tensor) -> Tensor:
            matrices.append(layer.matrix(features))
            return matrices[-1]

        self(image, record)
        return torch.cat([matrix.flatten() for matrix in matrices]).view(1, -1, 1, 1)

    def render(self, image: Tensor, matrices: Tensor) -> Tensor:
        """A tile of a picture, with the attention of the whole."""
        rest = matrices.flatten()

        def replay(layer: Attention, features: Tensor) -> Tensor:
            nonlocal rest
            size = layer.proj.weight.numel()
            matrix, rest = rest[:size], rest[size:]
            return matrix.view(1, *layer.proj.weight.shape)

        return self.forward(image, replay)

    def loss(self, data: Data) -> Tensor:
        low, high = data.samples(4, 48, patch=16)
        return functional.l1_loss(self(low), high)

    def optimisers(self, rate: float) -> list[torch.optim.Optimizer]:
        return muon_and_adam(self, rate, exclude=("estimator", "mapping", "rescale"))
