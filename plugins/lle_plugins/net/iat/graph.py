"""`lle net iat` as one graph, for `lle export`."""

from lle_cli.networks.whole import Graph
from lle_plugins.net.iat import NETWORK, Range, is_signed
from lle_plugins.net.iat.model import Iat


def build_graph(net: Iat, *, range_: Range) -> Graph:
    signed = is_signed(NETWORK.wrap(net), range_)
    return Graph(lambda image: net(2 * image - 1 if signed else image))
