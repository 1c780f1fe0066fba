"""Detect the layout, value range and stride of an arbitrary image-to-image ONNX model."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from lle_cli.api import DataError, Floats
from lle_cli.errors import one_line
from lle_cli.networks import open_session

_DTYPES = {"float": np.float32, "float16": np.float16, "double": np.float64, "uint8": np.uint8}
_RANGES = {"unit": (0, 1), "signed": (-1, 1), "byte": (0, 255)}


class Layout(NamedTuple):
    channels_last: bool
    channels: int
    size: tuple[int | None, int | None]
    """The row and column counts, each None if dynamic."""


class Adapter:
    def __init__(self, path: Path, device: str) -> None:
        try:
            self.session = open_session(path, device, concurrent=False)
        except DataError:
            raise
        except Exception as error:  # ONNX Runtime's exceptions have no narrower base class.
            raise DataError(f"cannot load the ONNX model: {one_line(error)}") from error
        inputs = self.session.get_inputs()
        element_type = inputs[0].type.removeprefix("tensor(").removesuffix(")") if inputs else ""
        layouts = _list_candidate_layouts(inputs[0].shape) if len(inputs) == 1 else []
        if not layouts or element_type not in _DTYPES:
            description = ", ".join(f"{item.type} {item.shape}" for item in inputs)
            raise DataError(f"model inputs are {description}; expected one image tensor")
        self.name, self.dtype = inputs[0].name, _DTYPES[element_type]
        self.batched = len(inputs[0].shape) == 4
        self._find_layout(layouts)
        self.range = "signed" if _ends_in_tanh(path) else "unit"
        """The value range of the model's float input or output."""
        self.has_uint8_output = self.session.get_outputs()[0].type == "tensor(uint8)"

    def apply(self, pixels: Floats, range_: str) -> Floats:
        """Run the model on `pixels` in 0..1, converted to and from `range_`."""
        black, white = _RANGES["byte" if self.dtype is np.uint8 else range_]
        output = self._run_padded(pixels * np.float32(white - black) + np.float32(black))
        black, white = _RANGES["byte" if self.has_uint8_output else range_]
        return (output - np.float32(black)) / np.float32(white - black)

    def _run_padded(self, pixels: Floats) -> Floats:
        """Pad `pixels` to a valid size and run. A single-channel model runs once per channel."""
        rows, columns, channels = pixels.shape
        if channels > self.channels:
            return np.dstack([self._run_padded(plane) for plane in np.dsplit(pixels, channels)])
        padding = [
            (0, fixed_length - length if fixed_length else -length % self.multiple)
            for fixed_length, length in zip(self.size, pixels.shape, strict=False)
        ]
        return self._run_session(np.pad(pixels, [*padding, (0, 0)], "symmetric"))[:rows, :columns]

    def _run_session(self, pixels: Floats) -> Floats:
        input_tensor = pixels if self.channels_last else pixels.transpose(2, 0, 1)
        input_tensor = input_tensor.clip(0, 255).round() if self.dtype is np.uint8 else input_tensor
        input_tensor = np.ascontiguousarray(
            input_tensor[None] if self.batched else input_tensor, self.dtype
        )
        try:
            output = np.asarray(self.session.run(None, {self.name: input_tensor})[0], np.float32)
        except Exception as error:
            raise DataError(
                f"inference failed for shape {list(input_tensor.shape)}: {one_line(error)}"
            ) from error
        if output.shape != input_tensor.shape:
            raise DataError(
                f"output shape {list(output.shape)} does not match "
                f"input shape {list(input_tensor.shape)}"
            )
        output = output[0] if self.batched else output
        return output if self.channels_last else output.transpose(1, 2, 0)

    def _find_layout(self, layouts: Sequence[Layout]) -> None:
        """Select the first of `layouts` for which inference succeeds."""
        failures = []
        for layout in layouts:
            self.channels_last, self.channels, self.size = layout
            try:
                is_fixed = len(layouts) == 1 and all(self.size)
                self.multiple = 1 if is_fixed else self._find_multiple()
                return
            except DataError as error:
                failures.append(error)
        raise failures[0]

    def _find_multiple(self) -> int:
        """Return the stride that input sizes must be a multiple of, found by trial inference."""
        for multiple in (1, 2, 4, 8, 16, 32):
            with suppress(DataError):
                self._run_session(self._make_black_image(64 + multiple))
                return multiple
        self._run_session(self._make_black_image(64))
        return 64

    def _make_black_image(self, length: int) -> Floats:
        return np.zeros(
            [*(fixed_length or length for fixed_length in self.size), self.channels], np.float32
        )


def _list_candidate_layouts(shape: Sequence[int | str | None]) -> list[Layout]:
    """Return the image layouts that are compatible with `shape`, the most likely first."""
    if len(shape) not in (3, 4):
        return []
    first, middle, last = (n if isinstance(n, int) else None for n in shape[-3:])
    candidates = [(False, first, (middle, last)), (True, last, (first, middle))]
    if first in (1, 3) or last in (1, 3):
        candidates = [candidates[first not in (1, 3)]]
    elif str(shape[-1]).lower() in ("c", "ch", "channel", "channels"):
        candidates.reverse()
    return [
        Layout(is_last, channels, size)
        for is_last, declared_channels, size in candidates
        for channels in (3, 1)
        if declared_channels in (None, channels)
    ]


def _ends_in_tanh(path: Path) -> bool:
    graph = onnx.load(path, "protobuf", load_external_data=False).graph
    producers = {name: node for node in graph.node for name in node.output}
    node = producers.get(graph.output[0].name)
    while node and node.op_type in ("Cast", "Identity", "Reshape", "Squeeze", "Transpose"):
        node = producers.get(node.input[0])
    return node is not None and node.op_type == "Tanh"
