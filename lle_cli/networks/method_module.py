"""A whole method as a `torch.nn.Module`, for `chains.load_module` and `lle export`."""

import inspect
import math
import pkgutil
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from lle_cli.errors import DataError, UsageError
from lle_cli.networks.descriptor import NetworkDescriptor
from lle_cli.networks.module import Input, Net
from lle_cli.networks.whole import Graph, in_multiples


def list_graph_options(builder_name: str | None) -> list[str]:
    """Return the names of the method's options that its `Method.graph` function takes."""
    if not builder_name:
        return []
    return list(inspect.signature(pkgutil.resolve_name(builder_name)).parameters)[1:]


class MethodModule(nn.Module):
    """Maps N × 3 × H × W floats from 0 to 1 to the same. Each image is analysed independently."""

    def __init__(
        self,
        network: NetworkDescriptor,
        net: Net,
        builder_name: str | None,
        options: Mapping[str, Any],
    ) -> None:
        """`builder_name` is the `Method.graph`, and `options` are the values of its options."""
        super().__init__()
        self.net, self.options = net, dict(options)
        self._builder_name = builder_name
        self._size_multiple = math.lcm(network.tiling.multiple, net.multiple)
        self.graph = self._build_graph()
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        if images.ndim != 4 or images.shape[1] != 3 or not images.numel():
            raise DataError(f"images: has shape {tuple(images.shape)}; expected (N, 3, H, W)")
        if not images.is_floating_point():
            raise DataError(f"images: holds {images.dtype}; expected floats with white at 1")
        # The statistics of a dark image need more precision than 16-bit floats have.
        has_autocast = torch.amp.is_autocast_available(images.device.type)
        full_precision = torch.autocast(images.device.type, enabled=False) if has_autocast else None
        # As the default device, it also receives the constants that a plugin's graph creates.
        with images.device, full_precision or nullcontext():
            batches = [images] if self.graph.batched else torch.split(images, 1)
            return torch.cat([self.run_graph(batch.float()) for batch in batches]).to(images.dtype)

    def run_graph(self, images: Tensor) -> Tensor:
        """Run the graph once, with its input and its result clipped to 0..1."""
        return self.graph.run(images.clamp(0.0, 1.0)).clamp(0.0, 1.0)

    def train(self, mode: bool = True) -> Self:
        """Keep `net` in evaluation mode, so that a parent's `train` does not change the result."""
        self.training = mode
        self.net.eval()
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Omit the graph, a closure that would still refer to the original `net` in a copy."""
        return {name: value for name, value in vars(self).items() if name != "graph"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        device = next(self.net.parameters()).device
        self.graph = self._build_graph()
        self.net.to(device)  # A builder that calls `Network.wrap` moves it to the CPU.

    def _build_graph(self) -> Graph:
        if self._builder_name:
            graph: Graph = pkgutil.resolve_name(self._builder_name)(self.net, **self.options)
            return graph
        if self.net.parts.get("forward") != (Input(3),):
            raise UsageError("cannot be one graph: it runs in several parts, and declares no graph")
        return Graph(partial(in_multiples, self.net, self._size_multiple), local=True, batched=True)
