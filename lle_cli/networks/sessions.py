"""Open an ONNX graph in ONNX Runtime."""

from pathlib import Path
from typing import TYPE_CHECKING

from lle_cli.errors import DataError
from lle_cli.networks.devices import RUNTIMES
from lle_cli.networks.model import Arrays
from lle_cli.system.limits import get_available_memory
from lle_cli.system.process import thread_count

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

FULL_IMAGE_KEY, PIXEL_BYTES_KEY = "lle.whole_picture", "lle.bytes_per_pixel"
"""Metadata keys of an exported model: "true" if tiling changes the result; bytes per pixel."""


def open_session(
    graph: bytes | Path,
    device: str,
    tensors: Arrays | None = None,
    *,
    concurrent: bool = True,
    optimise: bool = True,
) -> InferenceSession:
    """Return a session for `graph` on `device`. `tensors` are its external data, by location.

    A `concurrent` session is single-threaded and is called from one thread per tile, which is
    faster than threads within each layer. Any other session uses all threads.
    """
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # A caller may have imported it before lle.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1 if concurrent else thread_count()
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # A memory pattern is kept for each input size, so memory would grow over a batch of photos.
    options.enable_mem_pattern = False
    options.enable_mem_reuse = False  # Reuse keeps buffers live, which exceeds the cache.
    onnxruntime.set_default_logger_severity(4)  # Errors are raised as exceptions too.
    options.log_severity_level = 4
    if tensors:
        buffers = [tensor.reshape(-1).view("u1") for tensor in tensors.values()]
        options.add_external_initializers_from_files_in_memory(
            list(tensors), buffers, [len(buffer) for buffer in buffers]
        )
    if device != "cpu":  # Pip installs CUDA's libraries where the system's loader does not look.
        onnxruntime.preload_dlls()
    provider = RUNTIMES[device].provider
    session = onnxruntime.InferenceSession(graph, options, [provider])
    if provider not in session.get_providers():  # It falls back to the CPU silently.
        raise DataError(f"ONNX Runtime could not start {provider}")
    return session


def requires_full_image(session: InferenceSession, pixel_count: int) -> bool:
    """Return whether the model must not be tiled; if so, check the memory for `pixel_count`."""
    metadata = session.get_modelmeta().custom_metadata_map
    if metadata.get(FULL_IMAGE_KEY) != "true":
        return False
    required_bytes, available_bytes = (
        pixel_count * int(metadata.get(PIXEL_BYTES_KEY, 0)),
        get_available_memory(),
    )
    if required_bytes > available_bytes:
        raise DataError(
            f"analyses the full image, which needs about {required_bytes / 1e9:.1f} GB of the "
            f"{available_bytes / 1e9:.1f} GB that are free; run the method itself, or set --tile"
        )
    return True
