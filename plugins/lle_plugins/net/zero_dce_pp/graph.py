"""`lle net zero-dce-pp` as one graph, for `lle export`."""

import torch
from torch import Tensor
from torch.nn import functional

from lle_cli.networks.whole import Graph, round_up
from lle_plugins.net.zero_dce_pp.model import ZeroDcePlusPlus


def build_graph(net: ZeroDcePlusPlus, *, scale: int) -> Graph:
    def run_network(image: Tensor) -> Tensor:
        downsampled = image
        for axis in (2, 3):  # The mean of each cell's central pixels.
            starts = scale * torch.arange(round_up(image.shape[axis], scale) // scale)
            last = torch.scalar_tensor(image.shape[axis] - 1, dtype=torch.int64)
            central = ((starts + (scale - i) // 2).minimum(last) for i in (1, 0))
            downsampled = (
                torch.add(*(downsampled.index_select(axis, indices) for indices in central)) / 2
            )
        curves = net.curves(downsampled)
        curves = functional.interpolate(
            curves, image.shape[2:], None, "bilinear", align_corners=True
        )
        return net.bend(image, curves)

    return Graph(run_network)
