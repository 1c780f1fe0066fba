"""The network runtime, for built-in and third-party methods alike.

It imports torch only to use a GPU, or to read or export weights that are not cached.
"""

from lle_cli.networks.devices import Device, DeviceHandle, load_on, resolve_device
from lle_cli.networks.enlarged import Enlarged
from lle_cli.networks.model import Context, Model, Tiling, pad_to_multiple
from lle_cli.networks.network import Network, Weights
from lle_cli.networks.sessions import open_session, requires_full_image

__all__ = [
    "Context",
    "Device",
    "DeviceHandle",
    "Enlarged",
    "Model",
    "Network",
    "Tiling",
    "Weights",
    "load_on",
    "open_session",
    "pad_to_multiple",
    "requires_full_image",
    "resolve_device",
]
