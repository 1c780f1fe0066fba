"""`lle net ruas` as one graph, for `lle export`."""

from lle_cli.networks.whole import Graph
from lle_plugins.net.ruas import NETWORK, Denoise, select_part
from lle_plugins.net.ruas.model import Ruas


def build_graph(net: Ruas, *, denoise: Denoise) -> Graph:
    return Graph(getattr(net, select_part(NETWORK.wrap(net), denoise)), local=True)
