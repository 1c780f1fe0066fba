from lle_cli.api import Image, Method, hookimpl
from lle_cli.networks import Device, Network, Weights

NETWORK = Network("tiny", module="lle_tiny_net:Tiny")


def tiny(image: Image, *, weights: Weights, device: Device = "auto") -> Image:
    """Multiply by a gain that two convolutions estimate."""
    return NETWORK.load(weights, device).image("forward", image, halo=1)


@hookimpl
def lle_method() -> Method:
    return Method(tiny, api=1, network=NETWORK)
