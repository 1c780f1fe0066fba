"""The parts of an MP4 or MOV file that FFmpeg ignores: further movies, vendor boxes and GPS data.

Dash cameras with Novatek chips store each GPS fix in a `free` box that starts with "GPS ". A
`gps ` box in `moov` lists the offset and size of each one.
"""

import os
import struct
from collections import Counter
from itertools import takewhile
from typing import BinaryIO, NamedTuple, override

from lle_cli.codecs import boxes
from lle_cli.errors import DataError
from lle_cli.video.scanning import RecordScanner, check_single_file, read_range

_MAX_METADATA_SIZE = 1 << 28
_STANDARD_BOXES = {
    *(b"ftyp", b"styp", b"moov", b"mdat", b"moof", b"mfra", b"sidx", b"ssix", b"prft", b"emsg"),
    *(b"free", b"skip", b"wide", b"pdin", b"meta", b"pnot", b"PICT", b"junk"),
}
_GPS_BOXES = {b"gps ", b"GPS ", b"gps0", b"gpsa", b"gsen", b"udat"}
_BLACKVUE_BOXES = {b"cprt", b"sttm", b"ptnm", b"ptrh", b"thum", b"gps ", b"3gf "}
"""One of these comes first in the `free` box in which BlackVue cameras nest their GPS log."""
_GPS_BLOCK = b"freeGPS "
_GARMIN_GPS_UUID = bytes.fromhex("9b630f8d637440ec8204bc5ff5091728")
GPS_TRACK = "the GPS track"


class Box(NamedTuple):
    offset: int
    size: int


class BoxScanner(RecordScanner):
    """Find the movie and the vendor data among the top-level boxes."""

    header_size = 16

    def __init__(self) -> None:
        super().__init__()
        self.movie: Box | None = None
        self.omissions: dict[str, None] = {}
        """An ordered set."""
        self._counts: Counter[bytes] = Counter()
        self._last_type, self._has_trailer = b"", False

    @override
    def scan_chunk(self, offset: int, data: bytes) -> None:
        if _GPS_BLOCK in data:  # Some cameras put these between the frames, without an index.
            self.omissions[GPS_TRACK] = None
        super().scan_chunk(offset, data)

    @override
    def check_structure(self) -> None:
        counts = self._counts
        check_single_file(max(counts[b"ftyp"], min(counts[b"moov"], counts[b"mdat"])))
        if self._offset > self._data_size and self._last_type in (b"mdat", b"moof"):
            raise DataError("is truncated")
        if self._has_trailer and counts[b"moof"] and not counts[b"mfra"]:
            raise DataError("is damaged: its fragments end before the file does")

    @override
    def _parse_header(self, header: bytes) -> int:
        size, box_type = int.from_bytes(header[:4]), header[4:8]
        if size == 1:
            size = int.from_bytes(header[8:16])
        if size < 8 or not all(32 <= byte < 127 for byte in box_type):
            if box_type != b"mdat":  # Its size is 0 if it extends to the end of the file.
                self._has_trailer = True
                if any(header):
                    self.omissions["the data after the movie, such as GPS or telemetry"] = None
            return 0
        if box_type == b"moov":
            self.movie = self.movie or Box(self._offset, size)
        if box_type in _GPS_BOXES or (box_type == b"free" and header[12:16] in _BLACKVUE_BOXES):
            self.omissions[GPS_TRACK] = None
        elif box_type not in _STANDARD_BOXES:
            self.omissions[f"the vendor box '{box_type.decode()}'"] = None
        self._counts[box_type] += 1
        self._last_type = box_type
        return size


class GpsTrack(NamedTuple):
    """The GPS data in the `moov` box of a file."""

    descriptor: int
    version: bytes = b""
    blocks: list[Box] = []
    """Empty if the layout is not Novatek's, so that it cannot be copied."""


def find_gps_track(descriptor: int, movie: Box) -> GpsTrack | None:
    """Return the GPS track that the `moov` box `movie` holds or indexes, if any."""
    if movie.size > _MAX_METADATA_SIZE:
        return None
    file_size = os.fstat(descriptor).st_size
    try:
        _, body = next(boxes.iter_boxes(memoryview(read_range(descriptor, *movie))))
        children = dict(boxes.iter_boxes(body))
        user_data = dict(boxes.iter_boxes(children.get(b"udta", memoryview(b""))))
    except struct.error:
        return None
    if len(index := children.get(b"gps ", b"")) >= 16:
        entries = struct.iter_unpack(">II", index[8 : len(index) // 8 * 8])
        blocks = [Box(*entry) for entry in entries]
        is_valid = sum(block.size for block in blocks) <= file_size and all(
            8 <= block.size <= file_size - block.offset
            and read_range(descriptor, block.offset + 4, 8) == _GPS_BLOCK
            for block in blocks
            if all(block)  # An empty entry stands for a second without a fix.
        )
        return GpsTrack(descriptor, bytes(index[:4]), blocks if is_valid else [])
    has_garmin_log = bytes(children.get(b"uuid", b"")[:16]) == _GARMIN_GPS_UUID
    return GpsTrack(descriptor) if has_garmin_log or _GPS_BOXES & user_data.keys() else None


def append_gps_track(file: BinaryIO, track: GpsTrack) -> bool:
    """Copy `track` into the finished MP4 `file`. Return False if `file` cannot take it."""
    file.flush()
    scanner = BoxScanner()
    try:
        scanner.scan_file(file.fileno())
    except OSError:  # A shell opens redirected output for writing only.
        return False
    end = os.fstat(file.fileno()).st_size
    index_size = 16 + 8 * len(track.blocks)
    final_size = end + index_size + sum(block.size for block in track.blocks)
    movie = scanner.movie
    if not movie or movie.offset + movie.size != end or final_size >= 1 << 32:
        return False
    index = bytearray(struct.pack(">I4s4sI", index_size, b"gps ", track.version, len(track.blocks)))
    offset = end + index_size
    for block in track.blocks:
        index += struct.pack(">II", offset, block.size) if all(block) else bytes(8)
        offset += block.size if all(block) else 0
    body = read_range(file.fileno(), *movie)[8:]
    # ExifTool finds the index only before `udta`, which FFmpeg writes last.
    children = boxes.iter_boxes(memoryview(body))
    split = sum(8 + len(child) for _, child in takewhile(lambda box: box[0] != b"udta", children))
    file.seek(movie.offset)
    file.write(struct.pack(">I4s", movie.size + index_size, b"moov"))
    file.writelines([body[:split], index, body[split:]])
    for block in filter(all, track.blocks):
        file.write(block.size.to_bytes(4) + read_range(track.descriptor, *block)[4:])
    return True
