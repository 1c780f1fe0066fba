"""Hash the computation of a network part, to detect a shipped graph that is out of date.

The hash covers the torch functions that the part calls, their constants and their data flow. It
does not depend on names, comments or the values of the weights.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

METADATA_KEY = "lle.fingerprint"


def compute_fingerprint(module: nn.Module, inputs: Sequence[Tensor]) -> str:
    """Return the hash of calling `module` on `inputs`."""
    with torch.no_grad():
        module(*inputs)  # Fills any caches, whose computation only a first call would record.
        with _Recorder(
            {**dict(enumerate(inputs)), **module.state_dict(keep_vars=True)}
        ) as recorder:
            module(*inputs)
    return hashlib.sha256("\n".join(recorder.calls).encode()).hexdigest()[:16]


class _Recorder(TorchFunctionMode):
    def __init__(self, named_tensors: Mapping[Any, Tensor]) -> None:
        super().__init__()
        self.calls: list[str] = []
        # Holding each tensor keeps its id from being reused.
        self._names = {id(tensor): (f"<{name}>", tensor) for name, tensor in named_tensors.items()}

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        arguments = self._describe_value([args, sorted((kwargs or {}).items())])
        result = function(*args, **kwargs or {})
        outputs = list(_find_tensors(result))
        if outputs or function.__name__ == "__setitem__":
            self.calls.append(f"{function.__name__}{arguments}")
        for index, tensor in enumerate(outputs):
            self._names[id(tensor)] = f"%{len(self.calls)}.{index}", tensor
        return result

    def _describe_value(self, value: Any) -> str:
        if isinstance(value, Tensor):
            if id(value) in self._names:
                return self._names[id(value)][0]
            return self._describe_value(
                [value.shape, value.double().abs().sum().item()]
            )  # A constant.
        if isinstance(value, list | tuple):
            return f"({', '.join(map(self._describe_value, value))})"
        return f"{value:.6g}" if isinstance(value, float) else repr(value)


def _find_tensors(value: Any) -> Iterator[Tensor]:
    for item in value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, Tensor):
            yield item
