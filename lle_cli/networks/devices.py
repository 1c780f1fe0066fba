"""The table of devices that run networks, device selection, and the fallback to the CPU."""

import ctypes
import os
import runpy
import sys
import threading
from collections.abc import Callable
from functools import cache, lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, NamedTuple

from lle_cli.errors import DataError, UsageError
from lle_cli.networks.files import list_weight_files
from lle_cli.system.workload import get_job_size

Device = Literal["auto", "cpu", "cuda"]
Engine = Literal["onnx", "torch"]


class Runtime(NamedTuple):
    engine: Engine
    """The engine for a `Network` on this device. A standalone ONNX file always uses ONNX Runtime.
    """
    provider: str
    """ONNX Runtime's execution provider."""
    is_present: Callable[[], bool] = lambda: True
    """Returns whether the hardware exists. It is called before an engine is imported."""
    min_tile_size: int = 0
    """The minimum tile size, for a device that small tiles would underuse."""
    concurrent_tiles: int = sys.maxsize


def _has_nvidia_gpu() -> bool:
    """Return whether the NVIDIA driver is installed and CUDA_VISIBLE_DEVICES allows a GPU."""
    if os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip()[:1] in ("", "-"):
        return False
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True


RUNTIMES = {
    "cuda": Runtime(
        "torch", "CUDAExecutionProvider", _has_nvidia_gpu, min_tile_size=1024, concurrent_tiles=1
    ),
    "cpu": Runtime("onnx", "CPUExecutionProvider"),
}
"""Each `Device`, in the order that "auto" tries them."""


_GPU_START_SECONDS = 5.0
"""The time to import torch and create a CUDA context, as `bench/gpu.py` measures it."""


def is_gpu_start_amortised(seconds_per_megapixel: float) -> bool:
    """Return whether the CPU would take longer for the job than a GPU takes to start."""
    return get_job_size() / 1e6 * seconds_per_megapixel > _GPU_START_SECONDS


@cache
def resolve_device(device: Device, engine: Engine | None = None) -> str:
    """Return the key of `RUNTIMES` for `device`. `engine` overrides each device's own engine."""
    for name, runtime in RUNTIMES.items():
        if name == "cpu" or device not in ("auto", name):
            continue
        library, is_usable = _ENGINES[engine or runtime.engine]
        try:
            if runtime.is_present() and is_usable(name):
                return name
        except RuntimeError as error:  # Includes torch's memory, kernel and cuDNN errors.
            if device == name:
                raise UsageError(
                    f"--device {name}: the GPU failed: {_get_first_line(error)}"
                ) from error
            _report_fallback(error)
        if device == name:
            raise UsageError(f"--device {name}: found no GPU that this build of {library} can use")
    return "cpu"


class DeviceHandle[T]:
    """Holds the result of `open_(device)`.

    With `fallback`, it reopens on the CPU once the device fails, as when it runs out of memory.
    """

    def __init__(self, open_: Callable[[str], T], device: str, *, fallback: bool = False) -> None:
        self.device, self._fallback = device, fallback
        self._open = cache(open_)
        self._slots = threading.Semaphore(RUNTIMES[device].concurrent_tiles)
        self.run_on_device(lambda _: None)  # Fail early on a bad file, before threads start.

    def run_on_device[R](self, work: Callable[[T], R]) -> R:
        with self._slots:
            if self.device != "cpu":
                try:
                    return work(self._open(self.device))
                except (RuntimeError, DataError) as error:
                    if not self._fallback:
                        raise
                    result = work(self._open("cpu"))  # If this fails too, the GPU is not at fault.
                    _report_fallback(error)
                    self.device = "cpu"
                    return result
        return work(self._open("cpu"))


def load_on[T](
    device: Device, open_: Callable[[Path, str], T], path: Path, engine: Engine | None = None
) -> DeviceHandle[T]:
    """Return a handle to `open_(path, device)`, cached until the file at `path` changes."""
    modified_ns = max(file.stat().st_mtime_ns for file in list_weight_files(path))
    return _load_cached(
        open_, path.absolute(), modified_ns, resolve_device(device, engine), device == "auto"
    )


@lru_cache(maxsize=16)
def _load_cached(
    open_: Callable[[Path, str], Any], path: Path, modified_ns: int, device: str, fallback: bool
) -> DeviceHandle[Any]:
    return DeviceHandle(partial(open_, path), device, fallback=fallback)


def _can_torch_use(device: str) -> bool:
    spec = find_spec("torch")
    assert spec and spec.origin
    # Importing torch takes seconds, so the kind of build is read from its version file first.
    if not runpy.run_path(str(Path(spec.origin).with_name("version.py"))).get(device):
        return False
    import torch

    if not torch.get_device_module(device).is_available():
        return False
    # `is_available` is true even if the GPU has no free memory, or the build has no kernels for it.
    ones = torch.ones(1, 3, 8, 8, device=device)
    return bool(torch.conv2d(ones, ones).item())


def _can_onnx_use(device: str) -> bool:
    import onnxruntime

    return RUNTIMES[device].provider in onnxruntime.get_available_providers()


_ENGINES = {"torch": ("torch", _can_torch_use), "onnx": ("ONNX Runtime", _can_onnx_use)}


def _report_fallback(error: Exception) -> None:
    print(f"lle: using the CPU, since the GPU failed: {_get_first_line(error)}", file=sys.stderr)


def _get_first_line(error: Exception) -> str:
    """Return the first line of `error`, without the debugging advice that CUDA appends."""
    return str(error).strip().partition("\n")[0]
