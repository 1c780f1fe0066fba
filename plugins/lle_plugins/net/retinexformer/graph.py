"""`lle net retinexformer` as one graph, for `lle export`."""

from functools import partial

from lle_cli.networks.whole import Graph, in_multiples
from lle_plugins.net.retinexformer import NETWORK
from lle_plugins.net.retinexformer.model import Retinexformer


def graph(net: Retinexformer) -> Graph:
    """Attention spans all pixels, however many."""
    return Graph(partial(in_multiples, net, NETWORK.tiling.multiple))
