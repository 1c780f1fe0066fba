"""The Illumination-Adaptive Transformer, with the tensor names of the authors' checkpoints."""

from collections import OrderedDict
from typing import Annotated, Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lle_cli.api import Option
from lle_cli.networks.module import Data, Input, Net, Recipe, Tensors
from lle_plugins.nn.muon import muon_and_adam

_TOKEN_WIDTH, _QUERY_COUNT, _HEAD_COUNT = 64, 10, 4
_PATCH_SIZE = 24


def _build_depthwise_conv(width: int, kernel_size: int) -> nn.Conv2d:
    return nn.Conv2d(width, width, kernel_size, padding=kernel_size // 2, groups=width)


def _build_mlp(first: nn.Module, second: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(fc1=first, act=nn.GELU(), fc2=second))


class Affine(nn.Module):
    """The paper's normalisation, which uses no statistics and is folded into the next layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.ones(1, 1, width))
        self.beta = nn.Parameter(torch.zeros(1, 1, width))
        self.color = nn.Parameter(torch.eye(width))

    def forward(self, features: Tensor, next_layer: Any) -> Tensor:
        weight = next_layer.weight.flatten(1)
        kernel = (weight * self.alpha.flatten()) @ self.color
        bias = weight @ self.beta.flatten() + next_layer.bias
        return functional.conv2d(features, kernel[..., None, None], bias)


def _apply_scaled_layer(features: Tensor, layer: Any, gain: Tensor) -> Tensor:
    """Return `gain * layer(features)`, with `gain` folded into the layer's weights."""
    kernel = layer.weight * gain.view(-1, 1, 1, 1)
    return functional.conv2d(features, kernel, layer.bias * gain.flatten())


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.pos_embed, self.attn = _build_depthwise_conv(width, 3), _build_depthwise_conv(width, 5)
        self.norm1, self.norm2 = Affine(width), Affine(width)
        self.conv1, self.conv2 = nn.Conv2d(width, width, 1), nn.Conv2d(width, width, 1)
        self.mlp = _build_mlp(nn.Conv2d(width, 4 * width, 1), nn.Conv2d(4 * width, width, 1))
        self.gamma_1 = nn.Parameter(torch.full((1, width, 1, 1), 0.1))
        self.gamma_2 = nn.Parameter(torch.full((1, width, 1, 1), 0.1))

    def forward(self, features: Tensor) -> Tensor:
        features = features + self.pos_embed(features)
        local_features = self.attn(self.norm1(features, self.conv1))
        features = features + _apply_scaled_layer(local_features, self.conv2, self.gamma_1)
        hidden = functional.gelu(self.norm2(features, self.mlp.fc1))
        return torch.add(features, _apply_scaled_layer(hidden, self.mlp.fc2, self.gamma_2))


class Local(nn.Module):
    """The local branch: a gain and an offset for each pixel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, width, 3, padding=1)
        self.mul_blocks = nn.Sequential(*(Block(width) for _ in range(3)))
        self.add_blocks = nn.Sequential(*(Block(width) for _ in range(3)))
        gain = nn.Conv2d(width, 3, 3, padding=1)
        assert gain.bias is not None
        nn.init.constant_(gain.bias, 3)  # A channel that starts negative is a dead ReLU.
        self.mul_end = nn.Sequential(gain, nn.ReLU())
        self.add_end = nn.Sequential(nn.Conv2d(width, 3, 3, padding=1), nn.Tanh())

    def forward(self, image: Tensor) -> Tensor:
        features = functional.leaky_relu(self.conv1(image), 0.2)
        gain = self.mul_end(features + self.mul_blocks(features))
        return torch.add(image * gain, self.add_end(features + self.add_blocks(features)))


class Queries(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q = nn.Parameter(
            torch.ones(1, _QUERY_COUNT, _TOKEN_WIDTH) + torch.randn(_QUERY_COUNT, _TOKEN_WIDTH)
        )
        self.k, self.v = (nn.Linear(_TOKEN_WIDTH, _TOKEN_WIDTH, bias=False) for _ in range(2))
        self.proj = nn.Linear(_TOKEN_WIDTH, _TOKEN_WIDTH)

    def compute_attention(self, tokens: Tensor, token_mask: Tensor) -> Tensor:
        """Return each head and query's attention output and log-sum-exp, over unmasked tokens."""
        query, key, value = (
            t.unflatten(2, (_HEAD_COUNT, -1)).transpose(1, 2)
            for t in (self.q, self.k(tokens), self.v(tokens))
        )
        scores = (query @ key.mT / 4).float() + token_mask.log()
        max_score = scores.amax(3, keepdim=True)
        weights = (scores - max_score).exp()
        weight_sum = weights.sum(3, keepdim=True)
        return torch.cat([weights @ value / weight_sum, max_score + weight_sum.log()], 3).flatten(1)

    def forward(self, attended: Tensor) -> Tensor:
        """Combine the per-tile attention outputs along the last axis of `attended`."""
        tiles = attended.view(
            len(attended), _HEAD_COUNT, _QUERY_COUNT, _TOKEN_WIDTH // _HEAD_COUNT + 1, -1
        )
        outputs = (tiles[..., :-1, :] * tiles[..., -1:, :].softmax(4)).sum(4)
        result: Tensor = self.proj(outputs.transpose(1, 2).flatten(2))
        return result


class Generator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.pos_embed, self.attn = _build_depthwise_conv(_TOKEN_WIDTH, 3), Queries()
        self.norm1, self.norm2 = nn.LayerNorm(_TOKEN_WIDTH), nn.LayerNorm(_TOKEN_WIDTH)
        self.mlp = _build_mlp(
            nn.Linear(_TOKEN_WIDTH, 4 * _TOKEN_WIDTH), nn.Linear(4 * _TOKEN_WIDTH, _TOKEN_WIDTH)
        )

    def compute_attention(self, features: Tensor, token_mask: Tensor) -> Tensor:
        tokens = self.norm1((features + self.pos_embed(features)).flatten(2).mT)
        return self.attn.compute_attention(tokens, token_mask.flatten(2)[:, None])

    def forward(self, attended: Tensor) -> Tensor:
        outputs = self.attn(attended)
        return torch.add(outputs, self.mlp(self.norm2(outputs)))


class Global(nn.Module):
    """The global branch: one gamma and one 3×3 colour matrix per image, as ten channels."""

    def __init__(self) -> None:
        super().__init__()
        self.conv_large = nn.Sequential(
            nn.Conv2d(3, _TOKEN_WIDTH // 2, 3, 2, 1),
            nn.BatchNorm2d(_TOKEN_WIDTH // 2),
            nn.GELU(),
            nn.Conv2d(_TOKEN_WIDTH // 2, _TOKEN_WIDTH, 3, 2, 1),
            nn.BatchNorm2d(_TOKEN_WIDTH),
        )
        self.generator = Generator()
        self.gamma_base, self.color_base = nn.Parameter(torch.ones(1)), nn.Parameter(torch.eye(3))
        self.gamma_linear, self.color_linear = (
            nn.Linear(_TOKEN_WIDTH, 1),
            nn.Linear(_TOKEN_WIDTH, 1),
        )
        for parameter in (*self.gamma_linear.parameters(), *self.color_linear.parameters()):
            nn.init.zeros_(parameter)

    def compute_attention(self, image: Tensor, core: Tensor) -> Tensor:
        token_mask = functional.max_pool2d(functional.max_pool2d(core, 1, 2), 1, 2)
        return self.generator.compute_attention(self.conv_large(image), token_mask)[..., None, None]

    def forward(self, attended: Tensor) -> Tensor:
        outputs = self.generator(attended.flatten(2))
        gamma = self.gamma_linear(outputs[:, :1]) + self.gamma_base
        colour = self.color_linear(outputs[:, 1:]) + self.color_base.view(9, 1)
        return torch.cat([gamma, colour], 1)[..., None]


class Iat(Net):
    recipe = Recipe(steps=10_000, rate=3e-3, decay=0.02, clip=0.2)
    parts = {
        "attend": (Input(3), Input(1)),
        "adjustment": (Input(_QUERY_COUNT * (_TOKEN_WIDTH + _HEAD_COUNT)),),
        "render": (Input(3), Input(_QUERY_COUNT, side=1)),
    }

    def __init__(self, *, width: Annotated[int, Option(at_least=1, at_most=256)] = 16) -> None:
        """A local branch that corrects each pixel, and a global branch for colour and gamma.

        Parameters
        ----------
        width
            Channel count of the local branch.
        """
        super().__init__()
        self.local_net, self.global_net = Local(width), Global()

    @classmethod
    def adapt(cls, tensors: Tensors) -> Tensors:
        return {name.replace("conv_large.proj.", "conv_large."): t for name, t in tensors.items()}

    @classmethod
    def recognise(cls, tensors: Tensors) -> dict[str, Any]:
        return {"width": len(tensors["local_net.conv1.weight"])}

    def attend(self, image: Tensor, core: Tensor) -> Tensor:
        """Return the global branch's attention over the pixels of `image` where `core` is 1."""
        return self.global_net.compute_attention(image, core)

    def adjustment(self, attended: Tensor) -> Tensor:
        """Return the gamma and colour matrix, from the outputs of `attend` for all tiles."""
        adjustment: Tensor = self.global_net(attended)
        return adjustment

    def run_global_branch(self, image: Tensor) -> Tensor:
        return self.adjustment(self.attend(image, torch.ones_like(image[:, :1])))

    def render(self, image: Tensor, adjustment: Tensor) -> Tensor:
        gamma, colour = adjustment[:, :1], adjustment[:, 1:]
        local = self.local_net(image)
        with torch.autocast("cpu", enabled=False):
            mixed = (colour.view(-1, 3, 3) @ local.flatten(2)).view_as(local)
        result: Tensor = (mixed.clamp(1e-8, 1.0).log() * gamma).exp()
        # Pass gradients through the clamp, or clipped values would stay clipped.
        return result + (mixed - mixed.clamp(0.0, 1.0)) if self.training else result

    def forward(self, image: Tensor) -> Tensor:
        return self.render(image, self.run_global_branch(image))

    def loss(self, data: Data) -> Tensor:
        low, high = data.samples(8, 5 * _PATCH_SIZE, _PATCH_SIZE)
        # Add a white square to one sample. The pairs have too little white to constrain its tint.
        window = 0, ..., slice(8, 40), slice(8, 40)
        low[window] = high[window] = min(0.7 + 0.5 * torch.rand(()).item(), 1)
        # The cheap global branch gets the full crop; the local branch trains on one corner of it.
        corner = ..., slice(2 * _PATCH_SIZE), slice(2 * _PATCH_SIZE)
        return functional.l1_loss(
            self.render(low[corner], self.run_global_branch(low)), high[corner]
        )

    def optimisers(self, rate: float) -> list[torch.optim.Optimizer]:
        return muon_and_adam(self, rate, exclude=("norm", "gamma", "color", "_end", "attn.q"))
