"""Estimate the memory that a worker needs for a file, without decoding it."""

import sys
import warnings
from contextlib import suppress
from pathlib import Path

from lle_cli.codecs import registry
from lle_cli.codecs.builtin import RAW
from lle_cli.codecs.format import Format
from lle_cli.files.directories import is_clip

# Upper bounds over the shipped methods, from `bench/everything.py`.
_WORKER_BYTES = 400 << 20
_BYTES_PER_PIXEL = 120
_CLIP_BYTES = 2 << 30
"""For a clip of any length. 1080p needs less than half of this."""


def estimate_memory(path: str) -> int:
    """Return an upper bound, in bytes, on the memory of a worker that processes `path`."""
    if is_clip(Path(path)):
        return _CLIP_BYTES
    return _WORKER_BYTES + _BYTES_PER_PIXEL * _estimate_pixel_count(Path(path))


def _estimate_pixel_count(path: Path) -> int:
    from PIL import Image

    extension = path.suffix.lower()
    if extension not in RAW.extensions:  # Pillow would return the size of the thumbnail.
        # A damaged header can raise any exception, and the worker will report it.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            try:
                with Image.open(path) as image:
                    return image.width * image.height
            except Image.DecompressionBombError:
                return sys.maxsize
    format = registry.find_format_by_extension(extension)
    with suppress(OSError):
        return int(path.stat().st_size * (format or Format).pixels_per_byte)
    return 0
