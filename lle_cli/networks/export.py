"""Export the parts of a network as weightless ONNX graphs, for any size of image."""

import logging
import math
import sys
import warnings
from collections.abc import Collection, Mapping
from typing import Any

import torch
from onnxscript import ir, optimizer

from lle_cli.networks.descriptor import NetworkDescriptor
from lle_cli.networks.fingerprint import METADATA_KEY, compute_fingerprint
from lle_cli.networks.graphs import Parameters, compute_signature, get_graph_name, read_directly
from lle_cli.networks.torch_backend import Part, get_state_arrays
from lle_cli.networks.weights import load_net, read_tensors, write_tensors


def export_part(network: NetworkDescriptor, options: Mapping[str, Any], part: str) -> bytes:
    """Return the graph of `part`. Each weight is external data, located by its tensor name."""
    net = network.import_net_class()(**options)
    module = Part(net, part).eval()
    print(
        f"lle: exporting {network.name}'s {part} graph, once for weights of this shape",
        file=sys.stderr,
    )
    examples, dynamic_axes = _make_examples(network, module, 37, 41)
    model = trace_module(module, examples, (dynamic_axes,))
    model.metadata_props[METADATA_KEY] = fingerprint_part(network, module)
    return _serialise_weightless(model, net.state_dict().keys())


def fingerprint_part(network: NetworkDescriptor, module: Part) -> str:
    """Return the hash of the computation of `module`, as its exported graph records it."""
    return compute_fingerprint(module, _make_examples(network, module, 16, 24)[0])


def ship(network: NetworkDescriptor, name: str) -> None:
    """Write the graphs of the shipped set `name`, and delete those that no set uses any more.

    Weights under other names than the module's, or with options missing, are rewritten first.
    """
    weights = network.list_shipped_sets()[name]
    net, options = load_net(network.import_net_class(), network.name, weights)
    parameters, stored = Parameters(get_state_arrays(net), options), read_directly(network, weights)
    if not stored or compute_signature(network, stored) != compute_signature(network, parameters):
        record = read_tensors(weights).record | {"method": network.name, "options": options}
        write_tensors(weights, net.state_dict(), **record)
    for part in net.parts:
        graph = export_part(network, options, part)
        weights.with_name(get_graph_name(network, parameters, part)).write_bytes(graph)

    sets = filter(
        None, (read_directly(network, path) for path in network.list_shipped_sets().values())
    )
    used_signatures = {compute_signature(network, stored_set) for stored_set in sets}
    for file in weights.parent.glob(f"*.{'[0-9a-f]' * len(min(used_signatures))}.onnx"):
        if file.name.split(".")[-2] not in used_signatures:
            file.unlink()


def _make_examples(
    network: NetworkDescriptor, module: Part, row_count: int, column_count: int
) -> tuple[tuple[torch.Tensor, ...], tuple[Any, ...]]:
    """Return inputs of these counts of the network's stride, and their dynamic axes.

    For a trace, the counts must occur nowhere else, or the exporter takes them for constants.
    """
    multiple = math.lcm(network.tiling.multiple, module.net.multiple)
    rows, columns = (torch.export.Dim(name) for name in ("rows", "columns"))
    examples, dynamic_axes = [], []
    for argument in module.inputs:
        step = 1 if argument.any_size else multiple // argument.stride
        size = (argument.side,) * 2 if argument.side else (row_count * step, column_count * step)
        examples.append(torch.zeros(*size, argument.channels))
        axes = {0: rows, 1: columns} if step == 1 else {0: step * rows, 1: step * columns}
        dynamic_axes.append(None if argument.side else axes)
    return tuple(examples), tuple(dynamic_axes)


def trace_module(
    module: torch.nn.Module, examples: tuple[torch.Tensor, ...], dynamic_shapes: Any
) -> ir.Model:
    """Return the unoptimised ONNX model of `module`, with `dynamic_shapes` as in torch.export."""
    for library in ("torch.onnx", "torch.fx.experimental.symbolic_shapes", "onnxscript", "onnx_ir"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            examples,
            dynamic_shapes=dynamic_shapes,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    return program.model


def _serialise_weightless(model: ir.Model, names: Collection[str]) -> bytes:
    """Optimise `model`, and leave out the values of the tensors with these `names`."""
    graph = model.graph
    keys = (f"net.{name}" for name in names)
    weights = [graph.initializers.pop(key) for key in keys if key in graph.initializers]
    # As inputs, they cannot be folded into constants. ONNX Runtime folds them as it loads.
    for weight in weights:
        weight.const_value = None
        graph.inputs.append(weight)
    optimizer.optimize(model)
    for weight in weights:
        graph.inputs.remove(weight)
        if weight.uses():
            assert weight.name and weight.dtype and weight.shape is not None
            location = weight.name.removeprefix("net.")
            weight.const_value = ir.ExternalTensor(
                location, None, None, weight.dtype, shape=weight.shape, name=weight.name
            )
            graph.register_initializer(weight)
    strip_exporter_metadata(graph)
    return bytes(ir.to_proto(model).SerializeToString())


def strip_exporter_metadata(graph: ir.Graph) -> None:
    """Remove the exporter's metadata, whose stack traces contain local file paths."""
    for item in (graph, *graph, *graph.inputs, *graph.initializers.values()):
        item.metadata_props.clear()
    for node in graph:
        for value in node.outputs:
            value.metadata_props.clear()
