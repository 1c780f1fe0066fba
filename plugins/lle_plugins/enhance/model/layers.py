"""The U-Net layers of the denoisers."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.look, self.mix = nn.Conv2d(width, width, 3, padding=1), nn.Conv2d(width, width, 1)
        self.dead_relu_penalty = torch.zeros(())
        """Positive after a training pass in which a unit had mostly negative inputs."""

    def forward(self, features: Tensor) -> Tensor:
        response = self.look(features)
        if self.training:
            step = max(response.shape[2] // 16, 1)
            some = response[..., ::step, ::step].float()
            balance = some.mean((0, 2, 3)) / (some.detach().abs().mean((0, 2, 3)) + 1e-6)
            self.dead_relu_penalty = (-0.85 - balance).relu().mean()
        return torch.add(features, self.mix(response.relu()))


class Level(nn.Module):
    """A level of a U-Net, which adds what it finds at half the resolution."""

    def __init__(self, outer: int, width: int, *body: nn.Module) -> None:
        super().__init__()
        self.path = nn.Sequential(nn.Conv2d(outer, width, 2, 2), *body, nn.Conv2d(width, outer, 1))

    def forward(self, features: Tensor) -> Tensor:
        return torch.add(features, functional.interpolate(self.path(features), scale_factor=2.0))


class Shrinkage(nn.Module):
    """Subtracts a predicted fraction of each pixel's finest detail, as a Wiener filter does.

    Without it, most channels of the network would have to carry the noise that it subtracts.
    """

    def __init__(self, width: int, input_channels: int) -> None:
        super().__init__()
        self.filters = nn.Parameter(_make_high_pass_filters(input_channels))
        self.gate = nn.Conv2d(width, 12, 1)
        for parameter in self.gate.parameters():
            nn.init.zeros_(parameter)

    def forward(self, padded_image: Tensor, features: Tensor) -> Tensor:
        filters = self.filters - self.filters.mean((2, 3), keepdim=True)
        with torch.autocast("cpu", enabled=False):
            detail = functional.conv2d(padded_image, filters, stride=2)
        return detail * scale_output(self.gate, 4, features).sigmoid()


def compute_dead_relu_penalty(network: nn.Module) -> Tensor:
    """Return the penalty that prevents dead ReLUs in the low-resolution levels of `network`."""
    blocks = (module for module in network.modules() if isinstance(module, Block))
    return torch.stack([block.dead_relu_penalty for block in blocks]).sum()


def scale_output(layer: nn.Conv2d, factor: float, features: Tensor) -> Tensor:
    """Return `factor * layer(features)`, in a form that ONNX Runtime folds into the weights."""
    assert layer.bias is not None
    return functional.conv2d(features, factor * layer.weight, factor * layer.bias, 1, layer.padding)


def build_layers(levels: list[tuple[int, int]]) -> list[nn.Module]:
    """Return the blocks of the first (width, block count), with the other `levels` amid them."""
    (width, block_count), *coarser_levels = levels
    layers: list[nn.Module] = [Block(width) for _ in range(block_count)]
    if coarser_levels:
        inner_layers = build_layers(coarser_levels)
        layers.insert(block_count // 2, Level(width, coarser_levels[0][0], *inner_layers))
    return layers


def _make_high_pass_filters(input_channels: int) -> Tensor:
    """Return, for each sample of a 2×2 RGB cell, a 3×3 blur less the sample itself."""
    binomial = torch.tensor([1.0, 2.0, 1.0]) / 4
    kernel = torch.outer(binomial, binomial)
    kernel[1, 1] -= 1
    cell = [functional.pad(kernel, (x, 1 - x, y, 1 - y)) for y in (0, 1) for x in (0, 1)]
    filters = torch.einsum("oi,pyx->opiyx", torch.eye(3, input_channels), torch.stack(cell))
    return filters.reshape(12, input_channels, 4, 4)
