"""Run a network in torch: on CUDA, and inside the trainer."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lle_cli.arrays.samples import DTYPES, Depth, Floats, Samples
from lle_cli.networks.model import Arrays
from lle_cli.networks.module import Net


class TorchBackend:
    def __init__(self, net: Net, device: str) -> None:
        self.net, self.device = net.to(device).eval(), device
        # Torch parallelises each tile itself, and its cuDNN flags are global.
        self._lock = threading.Lock()

    @cached_property
    def tensors(self) -> Arrays:
        return get_state_arrays(self.net)

    def run(self, part: str, *arrays: Floats) -> Floats:
        with self._enter_inference():
            result: Floats = (
                Part(self.net, part)(*map(self._upload_array, arrays)).contiguous().cpu().numpy()
            )
        return result

    def render_samples(self, name: str, samples: Samples, depth: Depth, *arrays: Floats) -> Samples:
        with self._enter_inference():
            image, *context = (
                self._upload_array(np.atleast_3d(array)).permute(2, 0, 1)[None]
                for array in (samples, *arrays)
            )
            image = image.float().contiguous() / _get_white_level(samples.dtype)
            clipped = image.clamp(0, 1)
            result = getattr(self.net, name)(clipped.expand(-1, 3, -1, -1), *context)
            # Float values outside 0..1 pass through.
            result = (result if samples.ndim == 3 else result.mean(1, keepdim=True)) + (
                image - clipped
            )
            dtype = np.dtype(DTYPES[depth])
            if depth != "float":
                result = (result.clamp(0, 1) * _get_white_level(dtype)).round()
            result = result[0].permute(1, 2, 0).contiguous().to(getattr(torch, dtype.name))
            output: Samples = result.cpu().numpy()
        return output.reshape(samples.shape)

    @contextmanager
    def _enter_inference(self) -> Iterator[None]:
        # TF32 keeps three digits, too few to agree with the CPU.
        exact_flags = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
        with self._lock, torch.inference_mode(), exact_flags:
            yield

    def _upload_array(self, array: Samples) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), device=self.device)


def _get_white_level(dtype: np.dtype[Any]) -> int:
    return 1 if dtype.kind == "f" else int(np.iinfo(dtype).max)


def get_state_arrays(net: Net) -> Arrays:
    return {name: tensor.cpu().contiguous().numpy() for name, tensor in net.state_dict().items()}


class Part(nn.Module):
    """Wraps the method `name` of `net` to take and return arrays of rows × columns × channels."""

    def __init__(self, net: Net, name: str) -> None:
        super().__init__()
        self.net, self.name, self.inputs = net, name, net.inputs(name)

    def forward(self, *arrays: Tensor) -> Tensor:
        # Transposing a matrix, because ONNX Runtime moves a plain permute past the arithmetic that
        # follows it, which is ten times slower with the channels last.
        planes = (a.flatten(0, 1).T.reshape(1, a.shape[2], *a.shape[:2]) for a in arrays)
        result: Tensor = getattr(self.net, self.name)(*planes)
        return result.flatten(0, 1).flatten(1).T.reshape(*result.shape[2:], result.shape[1])
