"""Export a whole method as one ONNX model, with its weights, that does not depend on lle."""

import io
import json
import math
from collections.abc import Callable
from contextlib import redirect_stderr, suppress

import numpy as np
import torch
from onnx_ir.passes import common as passes
from onnxscript import ir, optimizer
from torch import Tensor, nn

from lle_cli import __version__
from lle_cli.arrays.samples import Floats
from lle_cli.errors import DataError
from lle_cli.networks.export import strip_exporter_metadata, trace_module
from lle_cli.networks.method_module import MethodModule
from lle_cli.networks.onnx_passes import add_batch_loop, replace_opencv_incompatible_nodes
from lle_cli.networks.sessions import FULL_IMAGE_KEY, PIXEL_BYTES_KEY, open_session

_AXES = "batch", 3, "height", "width"
_MEMORY_OVERHEAD_FACTOR = 1.25
"""The ratio of ONNX Runtime's peak memory to the size of its live tensors."""
_MAX_RMS_ERROR = 0.01
"""A PSNR of 40 dB."""


def export_model(module: MethodModule, title: str) -> bytes:
    """Return the serialised ONNX model of `module`, whose description starts with `title`."""
    model = _trace_method(module)
    is_batched = not isinstance((model.graph.inputs[0].shape or [1])[0], int)
    model.metadata_props[PIXEL_BYTES_KEY] = str(_estimate_bytes_per_pixel(model.graph))
    _simplify_model(model)
    replace_opencv_incompatible_nodes(model.graph)
    strip_exporter_metadata(model.graph)
    for node in model.graph:  # Dynamic shapes are formulas in the exporter's own symbols.
        for value in node.outputs:
            if value.shape and not value.shape.is_static():
                value.shape = None
    if not is_batched:
        add_batch_loop(model)
    for value, name in ((model.graph.inputs[0], "image"), (model.graph.outputs[0], "result")):
        value.name, value.shape = name, ir.Shape(_AXES)
    model.producer_name, model.producer_version = "lle", __version__
    model.doc_string = f"{title}. Both images are RGB with the sRGB curve, from 0 to 1."
    model.metadata_props[FULL_IMAGE_KEY] = json.dumps(not module.graph.local)
    model.metadata_props["lle.options"] = json.dumps(module.options)
    return bytes(ir.to_proto(model).SerializeToString())


def check_model(model: bytes, method: Callable[[Floats], Floats]) -> None:
    """Raise `DataError` if `model` differs from `method` on a batch of two dark test images."""
    random = np.random.default_rng(0)
    blocks = random.uniform(0.02, 0.25, (5, 7, 3)).repeat(15, 0).repeat(15, 1)
    image = (blocks + random.uniform(0, 0.02, blocks.shape)).astype(np.float32)
    image[30:35, 40:45], image[50:53, 60:63] = 0, 1
    images = np.stack([image, image[::-1] / 2])
    session = open_session(model, "cpu", concurrent=False)
    (results,) = session.run(None, {"image": images.transpose(0, 3, 1, 2)})
    expected = np.stack([method(image).clip(0, 1) for image in images])
    error = np.sqrt(np.square(results.transpose(0, 2, 3, 1) - expected).mean((1, 2, 3))).max()
    if not error <= _MAX_RMS_ERROR:
        raise DataError(f"its graph differs from the method, by {255 * error:.1f} of 255 levels")


def _simplify_model(model: ir.Model) -> None:
    """Run `optimizer.optimize` without its pattern rewriter, whose time is quadratic in nodes."""
    passes.InlinePass()(model)
    optimizer.fold_constants(model, onnx_shape_inference=True)
    ir.passes.Sequential(
        passes.RemoveUnusedNodesPass(),
        passes.RemoveUnusedOpsetsPass(),
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.DeduplicateInitializersPass(),
        passes.CommonSubexpressionEliminationPass(),
        passes.NameFixPass(),
    )(model)


def _trace_method(module: MethodModule) -> ir.Model:
    """Trace `module` with a dynamic batch axis if it allows that, and else for one image."""

    def trace_batch(batch_size: int, dynamic_axes: tuple[int, ...]) -> ir.Model:
        # Sizes that occur nowhere else, or the exporter would treat them as constants.
        example = torch.zeros(batch_size, 3, 593, 659)
        axes = dict.fromkeys(dynamic_axes, torch.export.Dim.DYNAMIC)
        with redirect_stderr(io.StringIO()):  # A failed trace prints its partial graph.
            return trace_module(_GraphRunner(module).eval(), (example,), (axes,))

    if module.graph.batched:
        with suppress(torch.onnx.OnnxExporterError):  # As when `forward` calls `len` on its input.
            return trace_batch(7, (0, 2, 3))
    try:
        return trace_batch(1, (2, 3))
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise DataError(f"cannot be one graph for images of any size: {cause}") from error


def _estimate_bytes_per_pixel(graph: ir.Graph) -> int:
    """Return the peak memory per pixel of one large image, if the nodes run in their order."""
    image_size = 4096
    axes = map(str, graph.inputs[0].shape or ())
    sizes = dict(zip(axes, (1, 3, image_size, image_size), strict=True))
    last_reader = {value: node for node in graph for value in node.inputs}
    live_bytes: dict[ir.Value, int] = {}
    peak_bytes = 0
    for node in graph:
        for value in node.outputs:
            shape = value.shape.evaluate(sizes) if value.shape else ()
            live_bytes[value] = 4 * math.prod(n for n in shape if isinstance(n, int))
        peak_bytes = max(peak_bytes, sum(live_bytes.values()))
        live_bytes = {v: n for v, n in live_bytes.items() if last_reader.get(v, node) is not node}
    return round(_MEMORY_OVERHEAD_FACTOR * peak_bytes / image_size**2)


class _GraphRunner(nn.Module):
    """Exposes `MethodModule.run_graph` as `forward`, which is what the exporter traces."""

    def __init__(self, module: MethodModule) -> None:
        super().__init__()
        # As a submodule, `net` keeps the names of its weights.
        self.net, self.run_graph = module.net, module.run_graph

    def forward(self, image: Tensor) -> Tensor:
        return self.run_graph(image)
