"""`lle net sclm` as one graph, for `lle export`."""

import torch
from torch import Tensor
from torch.nn import functional

from lle_cli.networks.whole import Graph
from lle_plugins.net.sclm.model import Sclm
from lle_plugins.nn.pixels import luma

_GRID_SIZE = 501
"""The median is computed on a square grid of this size, which is odd to give one middle value."""


def build_graph(net: Sclm) -> Graph:
    def run_network(image: Tensor) -> Tensor:
        grey = luma(image)
        grid = functional.interpolate(grey, (_GRID_SIZE, _GRID_SIZE)).flatten().sort().values
        levels = torch.stack([grey.min(), grid[len(grid) // 2], grey.max()])
        return net.forward(image, levels.view(1, 3, 1, 1))

    return Graph(run_network)
