"""Run a network in ONNX Runtime, without importing torch."""

import json
import threading
from pathlib import Path

import safetensors.numpy
from onnxruntime import InferenceSession

from lle_cli.arrays.samples import Floats
from lle_cli.errors import about
from lle_cli.networks.cache import get_or_create
from lle_cli.networks.descriptor import NetworkDescriptor
from lle_cli.networks.files import list_weight_files
from lle_cli.networks.graphs import Parameters, compute_signature, get_graph_name, read_directly
from lle_cli.networks.sessions import open_session


class OnnxBackend:
    def __init__(self, network: NetworkDescriptor, path: Path, device: str) -> None:
        self._network, self._device = network, device
        self._parameters = read_parameters(network, path)
        self.tensors = self._parameters.tensors
        self._sessions: dict[str, InferenceSession] = {}
        self._lock = threading.Lock()

    def run(self, part: str, *arrays: Floats) -> Floats:
        session = self._get_session(part)
        names = (argument.name for argument in session.get_inputs())
        result: Floats = session.run(None, dict(zip(names, arrays, strict=True)))[0]
        return result

    def _get_session(self, part: str) -> InferenceSession:
        with self._lock:
            if part not in self._sessions:
                graph = find_graph(self._network, self._parameters, part)
                self._sessions[part] = open_session(
                    graph,
                    self._device,
                    self.tensors,
                    optimise=part not in self._network.small_parts,
                )
        return self._sessions[part]


def read_parameters(network: NetworkDescriptor, path: Path) -> Parameters:
    """Read `path` directly if it matches shipped graphs, else convert and cache it."""
    parameters = read_directly(network, path)
    if (
        parameters
        and network.shipped
        and any(network.shipped.glob(f"*.{compute_signature(network, parameters)}.*"))
    ):
        return parameters

    def convert_weights() -> bytes:
        from lle_cli.networks.torch_backend import get_state_arrays
        from lle_cli.networks.weights import load_net

        net, options = load_net(network.import_net_class(), network.name, path)
        return (
            json.dumps(options).encode()
            + b"\n"
            + safetensors.numpy.save(dict(get_state_arrays(net)))
        )

    key = [network.name.encode()]
    for file in list_weight_files(path):
        with about(file):
            key.append(file.read_bytes())
    content = get_or_create(network.module, key, ".weights", convert_weights)
    options, _, tensors = content.partition(b"\n")
    return Parameters(safetensors.numpy.load(tensors), json.loads(options))


def find_graph(network: NetworkDescriptor, parameters: Parameters, part: str) -> bytes:
    """Return the shipped graph of `part`, or else export it once and cache it."""
    name = get_graph_name(network, parameters, part)
    if network.shipped and (network.shipped / name).is_file():
        return (network.shipped / name).read_bytes()

    def export_graph() -> bytes:
        from lle_cli.networks.export import export_part

        return export_part(network, parameters.options, part)

    return get_or_create(network.module, [name.encode()], ".graph", export_graph)
