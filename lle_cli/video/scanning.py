"""Walk the size-prefixed records of a container, which FFmpeg's demuxers skip without a report."""

import os
from abc import ABC, abstractmethod
from typing import override

from lle_cli.errors import DataError

_MAX_OGG_PAGE_SIZE = 65307


class RecordScanner(ABC):
    """Visit each record header of a file, or of a pipe while the demuxer reads it."""

    header_size: int

    def __init__(self) -> None:
        self._offset = self._data_size = 0
        """The start of the next record, and the end of the data."""
        self._header, self._is_done = b"", False

    def scan_file(self, descriptor: int) -> None:
        """Scan the rest of a seekable file without reading the bodies of its records."""
        file_size = os.fstat(descriptor).st_size
        while not self._is_done and (offset := self._offset + len(self._header)) < file_size:
            self.scan_chunk(offset, read_range(descriptor, offset, self.header_size))
        self._data_size = file_size

    def scan_chunk(self, offset: int, data: bytes) -> None:
        """Scan `data`, read at `offset`. Only what continues the scanned range is used."""
        self._data_size = max(self._data_size, offset + len(data))
        while not self._is_done and (index := self._offset + len(self._header) - offset) >= 0:
            self._header += data[index : index + self.header_size - len(self._header)]
            if len(self._header) < self.header_size:
                return
            if size := self._parse_header(self._header):
                self._header, self._offset = self._header[size:], self._offset + size
            else:
                self._is_done = True

    @abstractmethod
    def check_structure(self) -> None:
        """Raise `DataError` if the data, scanned to its end, is not one complete file."""

    @abstractmethod
    def _parse_header(self, header: bytes) -> int:
        """Return the size of the record that starts with `header`, or 0 to stop."""


class FlvScanner(RecordScanner):
    """Check that the tags of an FLV file form an unbroken chain up to its end."""

    header_size = 11
    _TAG_TYPES = 8, 9, 18  # Audio, video and script data.

    @override
    def check_structure(self) -> None:
        if self._offset != self._data_size:
            raise DataError("is truncated or damaged")

    @override
    def _parse_header(self, header: bytes) -> int:
        # The file header and each tag are followed by the size of the previous tag, in 4 bytes.
        if not self._offset:
            return int.from_bytes(header[5:9]) + 4
        if header[0] not in self._TAG_TYPES:
            return 0
        return self.header_size + int.from_bytes(header[1:4]) + 4


class AsfScanner(RecordScanner):
    """Check the top-level objects of a WMV file, each a GUID and a size."""

    header_size = 24
    _HEADER_GUID = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
    _DATA_GUID = bytes.fromhex("3626b2758e66cf11a6d900aa0062ce6c")
    _file_count = _data_end = 0

    @override
    def check_structure(self) -> None:
        check_single_file(self._file_count)
        if self._data_end > self._data_size:
            raise DataError("is truncated")

    @override
    def _parse_header(self, header: bytes) -> int:
        size = int.from_bytes(header[16:], "little")
        self._file_count += header.startswith(self._HEADER_GUID)
        if header.startswith(self._DATA_GUID):
            self._data_end = self._offset + size
        return size if size >= self.header_size else 0


def check_ogg_end(descriptor: int) -> None:
    """Raise `DataError` unless the last page of an Ogg file is complete and ends its stream."""
    offset = max(os.fstat(descriptor).st_size - _MAX_OGG_PAGE_SIZE, 0)
    page = read_range(descriptor, offset, _MAX_OGG_PAGE_SIZE).rpartition(b"OggS\0")[2]
    # After that prefix come the flags, 20 further bytes, and the table of segment sizes.
    table_end = 22 + sum(page[21:22])
    if len(page) < table_end + sum(page[22:table_end]) or not page[0] & 0x04:
        raise DataError("is truncated")


def check_single_file(file_count: int) -> None:
    """Raise `DataError` if `file_count` files were concatenated."""
    if file_count > 1:
        raise DataError(
            f"is {file_count} files concatenated, of which only the first is readable; "
            "join them with FFmpeg's concat demuxer"
        )


def read_range(descriptor: int, offset: int, size: int) -> bytes:
    """Read `size` bytes at `offset`, and restore the file position for the file's other users."""
    position = os.lseek(descriptor, 0, os.SEEK_CUR)
    try:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, size)
    finally:
        os.lseek(descriptor, position, os.SEEK_SET)
