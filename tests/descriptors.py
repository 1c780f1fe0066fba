"""The installed networks, found by their descriptors, so that a new one is tested unasked."""

from lle_cli.networks.weights import load_net
from lle_cli.plugins.discovery import get_plugin_registry
from lle_cli.plugins.plugin import load_plugin

NETWORKS = {
    plugin.name: network
    for plugin in map(load_plugin, get_plugin_registry().entries)
    if (network := plugin.method.network) and plugin.name.split()[-1] == network.name
}
"""By the method that each is named after."""
ON_PICTURES = [name for name in NETWORKS if not load_plugin(name).reads_raw]


def module(name, weights="default"):
    network = NETWORKS[name]
    return load_net(network.import_net_class(), network.name, network.locate(weights))[0]


def in_torch(name, weights="default"):
    """A model that torch runs on the whole picture: the answer that tiles and graphs must give."""
    return NETWORKS[name].wrap(module(name, weights)).with_tiling(tile=1 << 20)


def run(name, image, **options):
    return load_plugin(name).method.function(image, **options)
