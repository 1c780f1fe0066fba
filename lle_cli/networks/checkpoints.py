"""Identify the format of a weight file and read it, without running any code that it contains."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import safetensors

from lle_cli.errors import DataError
from lle_cli.networks import keras
from lle_cli.networks.limits import limit_parameter_count
from lle_cli.networks.pytorch import read_pytorch
from lle_cli.networks.tensorflow import read_tensorflow

__all__ = ["limit_parameter_count", "read_checkpoint"]

_EXPECTED = "expected safetensors, or plain tensors from PyTorch or Keras"


class WeightFile(NamedTuple):
    tensors: dict[str, Any]
    """By name. A PyTorch file may nest them, beside other plain data."""
    record: dict[str, Any]
    """The metadata of a file that lle wrote, and else empty."""


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Return the content of `path`, on the CPU.

    Raises `DataError` for anything but tensors and plain data.
    """
    return read_weight_file(path).tensors


def read_weight_file(path: Path) -> WeightFile:
    """Read `path` in the format that its signature, or the suffix `.index`, indicates."""
    if path.suffix == ".index":
        return WeightFile(read_tensorflow(path), {})
    with path.open("rb") as file:
        header = file.read(9)
    cause = "is not a weight file" if header else "is empty"
    try:
        if header.startswith(keras.SIGNATURE):
            cause = "is an HDF5 file that is damaged or does not hold its own values"
            return WeightFile(keras.read_keras(path), {})
        if header[8:] == b"{":
            cause = "is a damaged safetensors file"
            return _read_safetensors(path)
        if header.startswith((b"PK", b"\x80")):
            cause = "is a PyTorch file that is damaged, or is not a dict of tensors"
            return WeightFile({**read_pytorch(path.read_bytes())}, {})
    except DataError, MemoryError:
        raise
    except Exception as error:  # Damaged files raise every kind of exception in each reader.
        raise DataError(f"{cause}; {_EXPECTED}") from error
    raise DataError(f"{cause}; {_EXPECTED}")


def _read_safetensors(path: Path) -> WeightFile:
    with safetensors.safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return WeightFile(tensors, dict(json.loads((file.metadata() or {}).get("lle", "{}"))))
