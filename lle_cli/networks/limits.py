"""Bound the memory and the time that a weight file can demand."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from lle_cli.errors import DataError

MAX_EXPANSION = 16
_MIN_BUDGET_BYTES = 1 << 20
_MIN_PARAMETER_LIMIT = 1 << 24
_MIN_PARAMETER_COST = 1024
"""The element count charged for a smaller parameter, which bounds the number of layers too."""


class ExpansionBudget:
    """The number of bytes to which the content of a file of `file_size` bytes may expand."""

    def __init__(self, file_size: int) -> None:
        self._remaining_bytes = max(MAX_EXPANSION * file_size, _MIN_BUDGET_BYTES)

    def consume_bytes(self, byte_count: int, subject: str) -> None:
        """Charge `byte_count` before allocating it. `subject` names the data in the error."""
        self._remaining_bytes -= max(byte_count, 0)
        if self._remaining_bytes < 0:
            raise DataError(f"{subject} expand to more than {MAX_EXPANSION} times the file size")


@contextmanager
def limit_parameter_count(tensors: Mapping[str, object]) -> Iterator[None]:
    """Raise `DataError` once this thread builds a network far larger than `tensors`.

    Widths come from a few shapes or recorded options, so a small file can describe any size.
    Torch registers a parameter before it initialises it, which is when memory is committed.
    """
    element_count = sum(item.numel() for item in tensors.values() if isinstance(item, Tensor))
    remaining_count = max(MAX_EXPANSION * element_count, _MIN_PARAMETER_LIMIT)
    thread_id = threading.get_ident()

    def count_parameter(_module: nn.Module, _name: str, parameter: nn.Parameter) -> None:
        nonlocal remaining_count
        if threading.get_ident() == thread_id and not nn.parameter.is_lazy(parameter):
            remaining_count -= max(parameter.numel(), _MIN_PARAMETER_COST)
            if remaining_count < 0:
                raise DataError(
                    f"describes a network with more than {MAX_EXPANSION} times the "
                    f"{element_count} values that it contains"
                )

    with register_module_parameter_registration_hook(count_parameter):
        yield
