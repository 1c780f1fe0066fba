"""Run third-party torch modules with the same precision settings as a `Net`."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from lle_cli.api import Floats
from lle_cli.tiles import thread_count


@contextmanager
def configure_inference() -> Iterator[None]:
    """Enable inference mode with lle's thread count, and disable TF32 to match CPU results."""
    torch.set_num_threads(thread_count())
    cudnn_flags = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
    with torch.inference_mode(), cudnn_flags:
        yield


def as_tensor(pixels: Floats, device: str) -> torch.Tensor:
    """Convert rows × columns × channels `pixels` to a batch of one on `device`, clipped to 0..1."""
    return torch.from_numpy(pixels.clip(0, 1)).to(device).permute(2, 0, 1)[None]
