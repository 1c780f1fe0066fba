"""Read the packets of a video file from --start, on one timeline, and detect damage."""

import logging
import math
import os
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from lle_cli.codecs.containers import SIGNATURE_SIZE, Container
from lle_cli.errors import DataError
from lle_cli.files.reader import PeekableReader
from lle_cli.video.mp4 import BoxScanner, GpsTrack, find_gps_track
from lle_cli.video.mpegts import TransportScanner
from lle_cli.video.options import VideoOptions
from lle_cli.video.scanning import AsfScanner, FlvScanner, RecordScanner, check_ogg_end
from lle_cli.video.timeline import MAX_GAP_SECONDS, Packet, Timeline, to_fraction, to_seconds

_SEEK_MARGIN_SECONDS = 3
"""Decoding starts this long before `--start`, for open GOPs and gradual refresh."""
_INDEXED_FORMATS = "avi", "matroska", "mov", "mxf", "nut"
"""Other formats are read from the start, because seeking misses keyframes and joins."""
_LOGGING_FORMATS = "asf", "flv", "matroska", "nut", "ogg"
"""Their demuxers skip damaged data, and report that only in the log."""
_CHUNK_SIZE = 1 << 16

av.logging.set_level(av.logging.ERROR)
av.logging.set_skip_repeated(False)
logging.getLogger("libav").addHandler(logging.NullHandler())
logging.getLogger("libav").propagate = False


class Demuxer:
    """An open video file."""

    def __init__(self, source: PeekableReader, kind: Container, options: VideoOptions) -> None:
        head = bytes(source.peek_bytes(SIGNATURE_SIZE))
        self.format_name, self.is_seekable = kind.demuxer, source.file.seekable()
        self.boxes = BoxScanner()
        self.gps_track: GpsTrack | None = None
        self._transport = TransportScanner(head) if kind.demuxer == "mpegts" else None
        self._has_logged_error, self._previous_dts = False, math.inf
        scanners = {"mov": self.boxes, "flv": FlvScanner(), "asf": AsfScanner()}
        self._records, self._descriptor = scanners.get(kind.demuxer), source.file.fileno()
        self._reader = _Reader(source, self._records or self._transport)
        if self.is_seekable:
            source.file.seek(0)
            if kind.demuxer == "ogg":
                check_ogg_end(self._descriptor)
            if kind.demuxer == "mov":
                self._check_records()
                if self.boxes.movie:
                    self.gps_track = find_gps_track(self._descriptor, self.boxes.movie)
        # Without it, a recording whose streams have other PIDs than the first one's is skipped.
        format_options = {"merge_pmt_versions": "1"} if self._transport else {}
        with self._capture_errors():
            # A file object and a named format keep FFmpeg from opening anything else.
            self.container = av.open(
                self._reader, "r", kind.demuxer, container_options=format_options
            )
        self.video = _select_video_stream(self.container)
        self.rate = _get_frame_rate(self.video)
        file_size = os.fstat(self._descriptor).st_size
        if self.is_seekable and _get_declared_size(head, self.video) > file_size:
            raise DataError("is truncated")

        self.start_time = (self.container.start_time or 0) / av.time_base
        self.span = self.start_time + options.span[0], self.start_time + options.span[1]
        """The start and end of the selected range, in seconds on the source's timeline."""
        # An MPEG stream's first timestamp is arbitrary, and other formats would play it as a delay.
        restarts = options.start is not None or kind.demuxer in ("mpeg", "mpegts")
        self.origin = self.start_time + (options.start or 0) if restarts else 0
        """The source time, in seconds, that becomes timestamp 0 of the output."""

    def read_packets(self) -> Iterator[Packet]:
        """Yield the packets of all streams. Video starts at a keyframe shortly before the span."""
        target = self.span[0] - _SEEK_MARGIN_SECONDS
        declared_count = self._get_declared_count() if target < self.start_time else 0
        if self.is_seekable and target > self.start_time and self.format_name in _INDEXED_FORMATS:
            self.container.seek(int(target / to_fraction(self.video.time_base)), stream=self.video)
        # A broadcast may start inside a GOP, so data before its first keyframe is not damage.
        has_started, packet_count = not self._transport, 0
        for packet in self._skip_video(self._read_timeline(), target):
            if packet.stream is self.video:
                if packet.is_corrupt and has_started:
                    pts = packet.dts if packet.pts is None else packet.pts
                    seconds = max(to_seconds(packet, pts) - self.start_time, 0)
                    raise DataError(f"is truncated or damaged near {seconds:.1f} s")
                has_started, packet_count = has_started or packet.is_keyframe, packet_count + 1
            yield packet
        self._check_records()
        is_truncated = self._transport and self._transport.is_truncated
        if is_truncated or self._has_logged_error or packet_count < declared_count:
            raise DataError("is truncated or damaged")

    def _get_declared_count(self) -> int:
        """Return the video packet count of formats whose demuxers skip damage without a report."""
        if self.format_name == "mxf":
            duration = (self.video.duration or 0) * to_fraction(self.video.time_base)
            return int(duration * min(self.rate, 1 / to_fraction(self.video.time_base)))
        return len(self.video.index_entries) if self.format_name == "avi" else 0

    def _check_records(self) -> None:
        """Scan the container to its end, and raise `DataError` unless it is one complete file."""
        if not self._records:
            return
        if self.is_seekable:
            self._records.scan_file(self._descriptor)
        else:
            while self._reader.read(_CHUNK_SIZE):
                pass
        self._records.check_structure()

    def _read_timeline(self) -> Iterator[Packet]:
        """Yield packets with continuous timestamps. `is_corrupt` marks video after any damage."""
        timeline = Timeline(self.format_name, self.video, float(1 / self.rate))
        packets = self.container.demux()
        while True:
            with self._capture_errors():
                packet = next(packets, None)
            if packet is None:
                break
            if not packet.size:
                continue
            if packet.stream is not self.video:
                yield from timeline.add_other(packet)
                continue
            starts_recording = False
            if self._transport:
                packet.is_corrupt, starts_recording = self._check_continuity(packet)
            elif self._has_logged_error:
                packet.is_corrupt, self._has_logged_error = True, False
            yield from timeline.add_video(packet, starts_recording=starts_recording)
        yield from timeline.flush_packets()

    def _check_continuity(self, packet: Packet) -> tuple[bool, bool]:
        """Return whether data was lost before `packet`, and whether it starts a recording."""
        assert self._transport
        step = 0.0
        if packet.dts is not None:
            dts = to_seconds(packet, packet.dts)
            step, self._previous_dts = dts - self._previous_dts, dts
        breaks = self._transport.pop_breaks(self.video.id, packet.pos or 0)
        if not breaks:
            return False, False
        is_contiguous = 0 <= step < 1.5 / self.rate
        is_other_clock = not 0 <= step < MAX_GAP_SECONDS
        starts_recording = packet.is_keyframe and (breaks[-1].is_reset or is_other_clock)
        is_aligned = all(counter_break.starts_frame for counter_break in breaks)
        return not (is_aligned and (is_contiguous or starts_recording)), starts_recording

    def _skip_video(self, packets: Iterable[Packet], target: float) -> Iterator[Packet]:
        """Drop the video before the last keyframe at or before `target` seconds."""
        gop: list[Packet] = []
        packets = iter(packets)
        for packet in packets:
            if packet.stream is not self.video:
                yield packet
                continue
            pts = packet.dts if packet.pts is None else packet.pts
            if pts is not None and to_seconds(packet, pts) > target:
                gop.append(packet)
                break
            if packet.is_keyframe and pts is not None:
                gop.clear()
                packet.is_corrupt = False  # The damage precedes it.
            gop.append(packet)
        yield from gop
        gop.clear()
        yield from packets

    @contextmanager
    def _capture_errors(self) -> Iterator[None]:
        with av.logging.Capture() as records:
            yield
        if records and self.format_name in _LOGGING_FORMATS:
            # Parsers and the decoders that probe a stream log on this thread too.
            self._has_logged_error |= any(
                name.startswith(self.format_name) for _, name, _ in records
            )


class _Reader:
    """The file object that FFmpeg reads. It passes the data to `scanner` too."""

    def __init__(
        self, source: PeekableReader, scanner: RecordScanner | TransportScanner | None
    ) -> None:
        self._file, self._scanner, self._offset = source.file, scanner, 0
        self._read = source.file.read if source.file.seekable() else source.read

    def read(self, size: int) -> bytes:
        data = self._read(size)
        if self._scanner and data:
            self._scanner.scan_chunk(self._offset, data)
        self._offset += len(data)
        return data

    def seekable(self) -> bool:
        return self._file.seekable()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = self._file.seek(offset, whence)
        return self._offset

    def tell(self) -> int:
        return self._offset


def _select_video_stream(container: InputContainer) -> VideoStream:
    streams = (s for s in container.streams.video if not s.disposition & Disposition.attached_pic)
    if (stream := next(streams, None)) is None:
        raise DataError("has no video")
    if stream.cctx is None:
        raise DataError("is truncated, or has video in a codec that lle cannot decode")
    return stream


def _get_declared_size(head: bytes, stream: VideoStream) -> float:
    """Return the minimum size of the complete file. FFmpeg does not report an early end."""
    if head.startswith(b"RIFF"):
        size = int.from_bytes(head[4:8], "little")
        return 0 if size == 2**32 - 1 else size
    if segment := re.match(rb"(?s)\x1aE\xdf\xa3.{,64}?\x18S\x80g\x01(?!\xff{7})(.{7})", head):
        return segment.end() + int.from_bytes(segment[1])
    if file_size := re.match(rb"(?s)FLV.{,1024}?\0\x08filesize\0(.{8})", head):
        return float(struct.unpack(">d", file_size[1])[0])
    entries = stream.index_entries
    return entries[-1].pos + entries[-1].size if len(entries) else 0


def _get_frame_rate(stream: VideoStream) -> Fraction:
    """Return the nominal rate if the frames keep to it, and otherwise their average rate."""
    nominal, average = to_fraction(stream.guessed_rate), to_fraction(stream.average_rate)
    rate = nominal if not average or abs(nominal / average - 1) < 0.001 else average
    return rate if 0 < rate < 1000 else Fraction(30)  # 1000 is Matroska's time base.
