"""The names of weightless ONNX graphs, and the tensors that initialise them.

A graph contains a network's operations and only the names of its weights. So it applies to every
file with the same *signature*: the same options, and tensors of the same names, types and shapes.
"""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from lle_cli.networks.descriptor import NetworkDescriptor
from lle_cli.networks.files import FORMAT
from lle_cli.networks.model import Arrays


class Parameters(NamedTuple):
    """A network's tensors, under its module's names, and the options that build that module."""

    tensors: Arrays
    options: dict[str, Any]


def compute_signature(network: NetworkDescriptor, parameters: Parameters) -> str:
    options = {k: v for k, v in parameters.options.items() if k not in network.training_options}
    layout = {name: [tensor.dtype.str, tensor.shape] for name, tensor in parameters.tensors.items()}
    return hashlib.sha256(json.dumps([options, layout], sort_keys=True).encode()).hexdigest()[:12]


def read_directly(network: NetworkDescriptor, path: Path) -> Parameters | None:
    """Return the content of `path` if it holds valid weights that lle wrote for `network`."""
    # Damaged files raise many exception types; `load_net` reports them with a specific message.
    with suppress(Exception), safetensors.safe_open(path, "np") as file:
        record = json.loads(file.metadata()["lle"])
        if (record["format"], record["method"]) == (FORMAT, network.name):
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if all(np.isfinite(tensor).all() for tensor in tensors.values()):
                return Parameters(tensors, dict(record["options"]))
    return None


def get_graph_name(network: NetworkDescriptor, parameters: Parameters, part: str) -> str:
    return f"{part}.{compute_signature(network, parameters)}.onnx"
