"""Rewrite a traced ONNX model, so that it takes batches and also runs in OpenCV's `dnn`."""

import math
from typing import Any

import numpy as np
from onnxscript import ir


class _NodeList(list[ir.Node]):
    """New nodes, whose values are named after `prefix`."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def add_node(self, op_type: str, *inputs: ir.Value | None, **attributes: Any) -> ir.Value:
        output = ir.Value(name=f"{self._prefix}_{op_type}_{len(self)}")
        self.append(ir.node(op_type, inputs, attributes, outputs=[output], name=output.name))
        return output

    def add_constant(self, value: object, dtype: type[np.generic] = np.float32) -> ir.Value:
        return self.add_node("Constant", value=ir.tensor(np.array(value, dtype)))


def add_batch_loop(model: ir.Model) -> None:
    """Make a `model` for one image take a batch, by running its graph as the body of a Loop."""
    body, float_type = model.graph, ir.TensorType(ir.DataType.FLOAT)
    images = ir.Value(name="batch_images", type=float_type)
    index = ir.val("batch_index", ir.DataType.INT64, [])
    condition = ir.val("batch_condition", ir.DataType.BOOL, [])

    prologue = _NodeList("item")
    indices = prologue.add_node("Reshape", index, prologue.add_constant([1], np.int64))
    body.inputs[0].replace_all_uses_with(prologue.add_node("Gather", images, indices, axis=0))
    next_condition = prologue.add_node("Identity", condition)
    next_condition.type = condition.type
    body.insert_before(body[0], prologue)
    body.inputs[:] = [index, condition]
    body.outputs.insert(0, next_condition)

    nodes = _NodeList("batch")
    shape = nodes.add_node("Shape", images)
    size = nodes.add_node("Gather", shape, nodes.add_constant(0, np.int64), axis=0)
    stacked = nodes.add_node("Loop", size, nodes.add_constant(True, np.bool_), body=body)
    results = nodes.add_node("Reshape", stacked, shape)
    results.type = float_type
    opsets = dict(body.opset_imports)
    model.graph = ir.Graph([images], [results], nodes=nodes, opset_imports=opsets, name="batch")


def replace_opencv_incompatible_nodes(graph: ir.Graph) -> None:
    """Replace the operators that OpenCV 5.1 rejects or miscomputes with equivalent ones."""
    for node in list(graph):
        nodes = _NodeList(str(node.outputs[0].name))
        if (result := _build_replacement(node, nodes)) is not None:
            graph.insert_before(node, nodes)
            result.type = node.outputs[0].type
            node.outputs[0].replace_all_uses_with(result, replace_graph_outputs=True)
            graph.remove(node, safe=True)


def _build_replacement(node: ir.Node, nodes: _NodeList) -> ir.Value | None:
    add, constant, inputs = nodes.add_node, nodes.add_constant, node.inputs
    if (
        node.op_type == "Pow"
        and inputs[0] is not None
        and (base := ir.convenience.get_const_tensor(inputs[0])) is not None
    ):
        # OpenCV assumes that the constant operand is the exponent.
        if base.size == 1 and (number := base.numpy().item()) > 0:
            return add("Exp", add("Mul", inputs[1], constant(math.log(number))))
    elif node.op_type == "HardSigmoid":
        # OpenCV fuses `x * HardSigmoid(y)` into `HardSwish(y)`.
        slope = constant(node.attributes.get_float("alpha", 0.2))
        offset = constant(node.attributes.get_float("beta", 0.5))
        linear = add("Add", add("Mul", inputs[0], slope), offset)
        return add("Clip", linear, constant(0), constant(1))
    elif node.op_type == "Equal" and inputs[0] is not None and inputs[0].dtype == ir.DataType.BOOL:
        # Part of each integer floor division. OpenCV cannot compare booleans.
        return add("Equal", *(add("Cast", value, to=ir.DataType.INT32) for value in inputs))
    return None
