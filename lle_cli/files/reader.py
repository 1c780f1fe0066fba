"""A reader with unlimited lookahead, for files and pipes."""

import os
import re
import stat
import sys
from io import FileIO

import numpy as np

from lle_cli.codecs import containers, registry
from lle_cli.errors import DataError

STDIO_PATH = "-"
"""The path that denotes standard input or standard output."""

_BLOCK_SIZE = 1 << 16
_MAX_STREAM_BYTES = 4 << 30
"""For one image from a pipe or a device. Float RGBA at the default --max-pixels fits."""


class PeekableReader:
    """A buffered reader that blocks only for the requested bytes, so it adds no stream latency."""

    def __init__(self, path: str) -> None:
        is_stdin = path == STDIO_PATH
        self.file = FileIO(sys.stdin.fileno(), closefd=False) if is_stdin else FileIO(path)
        # NumPy requests huge pages, which halves the time to read a map. Untouched pages are free.
        self._buffer, self._size = np.empty(1 << 27, np.uint8), 0
        self.is_regular_file = stat.S_ISREG(os.fstat(self.file.fileno()).st_mode)

    def peek_bytes(self, count: int) -> memoryview:
        """Return at least the next `count` bytes, or all that remain, without consuming them."""
        while self._size < count:
            if self._size == len(self._buffer):
                capacity = 2 * self._size
                if not self.is_regular_file:
                    if self._size >= _MAX_STREAM_BYTES:
                        raise DataError(
                            f"exceeds the limit of {_MAX_STREAM_BYTES >> 30} GiB for one image "
                            "in a stream; save it to a file"
                        )
                    capacity = min(capacity, _MAX_STREAM_BYTES)
                self._reallocate_buffer(0, capacity)
            free_space = self._buffer[self._size : count + _BLOCK_SIZE].data
            if not (byte_count := self.file.readinto(free_space)):
                break
            self._size += byte_count
        return self._buffer[: self._size].data

    def search_pattern(self, pattern: re.Pattern[bytes], start: int) -> re.Match[bytes] | None:
        """Return the first match from offset `start`. `pattern` must match one or two bytes."""
        while not (match := pattern.search(data := self.peek_bytes(start + 1), start)):
            if len(self.peek_bytes(len(data) + 1)) == len(data):
                return None
            start = max(start, len(data) - 1)
        return match

    def consume_bytes(self, count: int) -> memoryview:
        """Consume and return the next `count` bytes, or all that remain, without copying them."""
        data = self.peek_bytes(count)[:count]
        self._reallocate_buffer(len(data), self._size + 2 * _BLOCK_SIZE)
        return data

    def read_all(self) -> memoryview:
        """Return all remaining bytes, which must start with the signature of a known format.

        The signature is checked first, because an unrecognised stream may never end.
        """
        signature = self.peek_bytes(containers.SIGNATURE_SIZE)
        if signature and not containers.detect_container(signature):
            registry.require_format(signature)
        return self.peek_bytes(sys.maxsize - _BLOCK_SIZE)

    def read(self, count: int) -> bytes:
        """Implement the `read` of a binary file, for PyAV."""
        if self._size:
            return bytes(self.consume_bytes(min(count, self._size)))
        return self.file.read(count)

    def _reallocate_buffer(self, start: int, capacity: int) -> None:
        """Copy the bytes from offset `start` to a new buffer. Views of the old one stay valid."""
        remaining = self._buffer[start : self._size]
        self._buffer, self._size = np.empty(capacity, np.uint8), len(remaining)
        self._buffer[: len(remaining)] = remaining
