"""Read a TensorFlow checkpoint, for which the only library is TensorFlow itself.

Its index is an uncompressed LevelDB table from names to `BundleEntryProto` messages.
"""

import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lle_cli.arrays.samples import Floats
from lle_cli.errors import DataError, about
from lle_cli.networks.files import get_tensorflow_data_path
from lle_cli.networks.limits import ExpansionBudget

_MAGIC = bytes.fromhex("57fb808b247547db")
_FLOAT32 = 1
_OPTIMISER_NAME_PATTERN = re.compile(r"/Adam(_\d+)?$|^beta\d_power")


def read_tensorflow(index: Path) -> dict[str, Tensor]:
    """Return the float variables except Adam's, with kernels in torch's axis order."""
    table = index.read_bytes()
    if not table.endswith(_MAGIC):
        raise DataError("is not the complete index of a TensorFlow checkpoint")
    with about(get_tensorflow_data_path(index)):
        data = get_tensorflow_data_path(index).read_bytes()
    # Handles, key prefixes and tensors may all overlap, so each is charged when it is copied.
    index_budget, data_budget = ExpansionBudget(len(table)), ExpansionBudget(len(data))
    try:
        footer = BytesIO(table[-48:])
        # The first handle is of a block that checkpoints leave empty.
        _, handles = (_read_block(table, footer, index_budget) for _ in range(2))
        blocks = (_read_block(table, BytesIO(handle), index_budget) for _, handle in handles)
        entries = {
            key.decode(): dict(_iter_fields(value)) for block in blocks for key, value in block
        }
        return {
            name: _read_tensor(entry, data, data_budget)
            for name, entry in entries.items()
            if name and entry.get(1) == _FLOAT32 and not _OPTIMISER_NAME_PATTERN.search(name)
        }
    except DataError:
        raise
    except (IndexError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise DataError("is a damaged TensorFlow checkpoint") from error


def _read_tensor(entry: dict[int, Any], data: bytes, budget: ExpansionBudget) -> Tensor:
    shape = [dict(_iter_fields(axis))[1] for _, axis in _iter_fields(entry.get(2, b""))]
    values = np.frombuffer(data, "<f4", entry[5] // 4, entry.get(4, 0)).reshape(shape)
    budget.consume_bytes(values.nbytes, "its tensors")
    return to_torch_order(values)


def to_torch_order(values: Floats) -> Tensor:
    """Return `values` in torch's axis order, which also suits transposed convolutions."""
    return torch.tensor(values.transpose(3, 2, 0, 1) if values.ndim == 4 else values)


def _read_block(
    table: bytes, handle: BytesIO, budget: ExpansionBudget
) -> list[tuple[bytes, bytes]]:
    start = _read_varint(handle)
    content = table[start : start + _read_varint(handle)]
    budget.consume_bytes(len(content), "its index entries")
    restart_count = int.from_bytes(content[-4:], "little")
    stream, end = BytesIO(content), len(content) - 4 * (restart_count + 1)
    entries, key = [], b""
    while stream.tell() < end:
        shared_length, unshared_length, size = (_read_varint(stream) for _ in range(3))
        key = key[:shared_length] + stream.read(unshared_length)
        budget.consume_bytes(len(key), "its index entries")
        entries.append((key, stream.read(size)))
    return entries


def _iter_fields(message: bytes) -> Iterator[tuple[int, Any]]:
    stream = BytesIO(message)
    while stream.tell() < len(message):
        field, wire = divmod(_read_varint(stream), 8)
        yield (
            field,
            stream.read(_read_varint(stream) if wire == 2 else 4) if wire else _read_varint(stream),
        )


def _read_varint(stream: BytesIO) -> int:
    value = 0
    for shift in range(0, 64, 7):
        byte = stream.read(1)[0]
        value |= (byte & 127) << shift
        if byte < 128:
            break
    return value
