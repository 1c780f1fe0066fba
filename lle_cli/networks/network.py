"""`Network`: the public descriptor of a network, and the selection of its backend."""

from pathlib import Path
from typing import TYPE_CHECKING

from lle_cli.networks.descriptor import NetworkDescriptor
from lle_cli.networks.devices import RUNTIMES, Device, DeviceHandle, is_gpu_start_amortised, load_on
from lle_cli.networks.model import Backend, Model

if TYPE_CHECKING:
    from lle_cli.networks.module import Net

Weights = str | Path | Model
"""The name of a shipped set, a file, or a model that is loaded already."""


class Network(NetworkDescriptor):
    """A descriptor that also loads its network, in the backend for a device."""

    def load(self, weights: Weights, device: Device = "auto") -> Model:
        """Return the model for `weights` on `device`. A file is cached until it changes."""
        if isinstance(weights, Model):
            return weights
        if device == "auto" and not is_gpu_start_amortised(self.seconds_per_megapixel):
            device = "cpu"
        return Model(load_on(device, self._open_backend, self.locate(weights)), self.tiling)

    def wrap(self, net: Net, device: str = "cpu") -> Model:
        """Return the model for an existing `net`, which torch runs even on the CPU."""
        from lle_cli.networks.torch_backend import TorchBackend

        return Model(
            DeviceHandle(lambda device_name: TorchBackend(net, device_name), device), self.tiling
        )

    def _open_backend(self, path: Path, device: str) -> Backend:
        if RUNTIMES[device].engine == "onnx":
            from lle_cli.networks.onnx_backend import OnnxBackend

            return OnnxBackend(self, path, device)
        from lle_cli.networks.torch_backend import TorchBackend
        from lle_cli.networks.weights import load_net

        return TorchBackend(load_net(self.import_net_class(), self.name, path)[0], device)
