"""Read the files of `torch.save`, with bounded memory and without running their code.

`torch.load(weights_only=True)` has no such bound: it lets a pickle call `bytearray(2**34)`.
"""

import math
import pickle
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import torch

from lle_cli.errors import DataError
from lle_cli.networks.limits import ExpansionBudget
from lle_cli.networks.pickles import check_pickle

_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGE_DTYPES = {
    "UntypedStorage": torch.uint8,
    "BoolStorage": torch.bool,
    "ByteStorage": torch.uint8,
    "CharStorage": torch.int8,
    "ShortStorage": torch.int16,
    "IntStorage": torch.int32,
    "LongStorage": torch.int64,
    "BFloat16Storage": torch.bfloat16,
    "HalfStorage": torch.float16,
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "ComplexFloatStorage": torch.complex64,
    "ComplexDoubleStorage": torch.complex128,
}


@dataclass(frozen=True, slots=True)
class _TensorView:
    """A tensor whose storage has not been read yet."""

    storage_key: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype | None = None
    """Where it differs from that of the storage."""


_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "collections.OrderedDict": OrderedDict,
    "collections.Counter": Counter,
    "builtins.set": set,
    "builtins.complex": complex,
    "builtins.bytearray": lambda data=b"": bytearray(memoryview(data)),
    "_codecs.encode": lambda text, _encoding: str.encode(text, "latin-1"),
    "torch.Size": torch.Size,
    "torch.device": torch.device,
    "torch._utils._rebuild_tensor": _TensorView,
    "torch._utils._rebuild_tensor_v2": lambda *values: _TensorView(*values[:4]),
    "torch._utils._rebuild_tensor_v3": lambda *values: _TensorView(*(*values[:4], values[6])),
    "torch._utils._rebuild_parameter": lambda view, *_: view,
    "torch._utils._rebuild_parameter_with_state": lambda view, *_: view,
    "torch._utils._rebuild_device_tensor_from_cpu_tensor": lambda view, *_: view,
    "torch._tensor._rebuild_from_type_v2": lambda rebuild, _type, values, _: rebuild(*values),
}


class _Unpickler(pickle.Unpickler):
    """Builds plain data and `_TensorView`s, and records the dtype of each storage."""

    def __init__(self, stream: BytesIO, budget: ExpansionBudget) -> None:
        check_pickle(stream, budget)
        super().__init__(stream, encoding="utf-8")
        self.storage_dtypes: dict[str, torch.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        qualified_name = f"{'builtins' if module == '__builtin__' else module}.{name}"
        if constructor := _CONSTRUCTORS.get(qualified_name):
            # A new function, because the BUILD opcode can set attributes on what is returned.
            return lambda *arguments: constructor(*arguments)
        if module in ("torch", "torch.cuda", "torch.storage") and name in _STORAGE_DTYPES:
            return _STORAGE_DTYPES[name]
        if module == "torch" and isinstance(dtype := vars(torch).get(name), torch.dtype):
            return dtype
        if qualified_name == "torch.Tensor":  # Only an argument of `_rebuild_from_type_v2`.
            return None
        raise DataError(
            f"is a PyTorch file that holds more than tensors ({qualified_name[:100]}); "
            "expected plain tensors, as torch.save(model.state_dict(), path) writes"
        )

    def persistent_load(self, identity: Any) -> Any:
        kind, dtype, key, _device, _count, *view = identity
        if kind != "storage" or any(view):
            raise pickle.UnpicklingError("persistent ID is not that of a whole storage")
        self.storage_dtypes[key] = dtype
        return key


def read_pytorch(data: bytes) -> Any:
    """Return the object saved in the file content `data`, with its tensors on the CPU."""
    read_container = _read_zip if data.startswith(b"PK") else _read_legacy
    content, storages = read_container(BytesIO(data), ExpansionBudget(len(data)))
    tensor_budget = ExpansionBudget(len(data))

    def resolve_views(item: Any) -> Any:
        if isinstance(item, _TensorView):
            storage = storages[item.storage_key]
            tensor = storage.view(item.dtype or storage.dtype).as_strided(
                item.shape, item.strides, item.offset
            )
            # Zero strides and overlapping views make tensors larger than their storage.
            tensor_budget.consume_bytes(math.prod(tensor.shape) * tensor.itemsize, "its tensors")
            return tensor
        if isinstance(item, dict):
            return {key: resolve_views(value) for key, value in dict.items(item)}
        return type(item)(map(resolve_views, item)) if type(item) in (list, tuple) else item

    return resolve_views(content)


def _read_zip(stream: BytesIO, budget: ExpansionBudget) -> tuple[Any, dict[str, torch.Tensor]]:
    """Read the format of PyTorch 1.6 and later: `data.pkl`, and a member for each storage."""
    with zipfile.ZipFile(stream) as archive:
        members = {member.filename.partition("/")[2]: member for member in archive.infolist()}

        def read_member(name: str) -> bytes:
            member = members[name]
            # `zipfile` does not bound the output of its other decompressors.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile(f"{name} is neither stored nor deflated")
            budget.consume_bytes(member.file_size, "its compressed members")
            if not member.CRC:  # After `torch.serialization.set_crc32_options(False)`.
                del member.CRC
            with archive.open(member) as file:
                return file.read(member.file_size)

        if "constants.pkl" in members:
            raise DataError("is a TorchScript program; expected plain tensors")
        if "byteorder" in members and read_member("byteorder") != b"little":
            raise DataError("is not a little-endian PyTorch file")
        unpickler = _Unpickler(BytesIO(read_member("data.pkl")), budget)
        content = unpickler.load()
        return content, {
            key: _make_storage(read_member(f"data/{key}"), dtype)
            for key, dtype in unpickler.storage_dtypes.items()
        }


def _read_legacy(stream: BytesIO, budget: ExpansionBudget) -> tuple[Any, dict[str, torch.Tensor]]:
    """Read the format before PyTorch 1.6: five pickles, then each storage's length and values."""
    magic, _version, machine = (_Unpickler(stream, budget).load() for _ in range(3))
    if magic != _MAGIC or not machine["little_endian"]:
        raise DataError("is not a little-endian PyTorch file")
    unpickler, storages = _Unpickler(stream, budget), {}
    content = unpickler.load()
    for key in _Unpickler(stream, budget).load():
        dtype = unpickler.storage_dtypes[key]
        byte_count = int.from_bytes(header := stream.read(8), "little") * dtype.itemsize
        if len(header) < 8 or len(values := stream.read(byte_count)) < byte_count:
            raise EOFError
        storages[key] = _make_storage(values, dtype)
    return content, storages


def _make_storage(values: bytes, dtype: torch.dtype) -> torch.Tensor:
    if not values:
        return torch.empty(0, dtype=dtype)
    return torch.frombuffer(bytearray(values), dtype=dtype)
