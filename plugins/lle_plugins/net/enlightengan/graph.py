"""`lle net enlightengan` as one graph, for `lle export`."""

from torch import Tensor

from lle_cli.networks.whole import Graph, crop, mirror, round_up
from lle_plugins.net.enlightengan import NETWORK
from lle_plugins.net.enlightengan.model import EnlightenGan


def build_graph(net: EnlightenGan) -> Graph:
    """Return a non-local graph: corner-aligned upsampling depends on each pixel's position."""

    def run_network(image: Tensor) -> Tensor:
        rows, columns = image.shape[2:]
        size = round_up(rows, NETWORK.tiling.multiple), round_up(columns, NETWORK.tiling.multiple)
        # Half of the padding, computed without dividing a negative term, which ONNX rounds up.
        leading_padding = size[0] // 2 - (rows + 1) // 2, size[1] // 2 - (columns + 1) // 2
        return crop(net(mirror(image, size, leading_padding)), (rows, columns), leading_padding)

    return Graph(run_network)
