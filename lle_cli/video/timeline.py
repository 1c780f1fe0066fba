"""Put the packets of all streams on one continuous timeline.

Recordings that were concatenated each have their own clock. The video stream determines the offset
of each recording, and the other streams take the same offset, so they stay in sync after any
number of joins.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import av
from av.audio.stream import AudioStream
from av.stream import Stream

type Packet = av.Packet[Any]

MAX_GAP_SECONDS = 10
"""A longer gap in every stream of an MPEG file is a clock discontinuity, not a pause."""
_MAX_JOIN_GAP_SECONDS = 1
"""The same limit where the container marks the start of a recording."""
_JITTER_SECONDS = 0.5
"""Timestamp errors up to this size are not clock discontinuities."""
_MAX_OVERLAP_SECONDS = 0.1
"""Audio may overlap this much at a join; a longer overlap delays the next recording."""
_MAX_INTERLEAVE_SECONDS = 2
"""How long audio that jumped is buffered until the video jumps too."""
_MAX_PRIMING_SAMPLES = 2112
"""The encoder delay of Apple's AAC. A longer discarded lead-in is content that was cut."""


def to_fraction(ratio: av.AVRational) -> Fraction:
    """Return `ratio` as a `Fraction`, or 0 if FFmpeg does not know its value."""
    return Fraction(ratio.num, ratio.den) if ratio.den else Fraction(0)


def to_seconds(packet: Packet, ticks: int | None) -> float:
    """Convert `ticks` from the time base of `packet`. None becomes 0."""
    time_base = packet.time_base
    return (ticks or 0) * time_base.num / time_base.den


def shift_packet(packet: Packet, seconds: float) -> None:
    """Add `seconds` to the timestamps of `packet`."""
    ticks = round(seconds / to_seconds(packet, 1))
    if packet.pts is not None:
        packet.pts += ticks
    if packet.dts is not None:
        packet.dts += ticks


class FrameClock:
    """Make the timestamps of decoded frames strictly increasing, and supply missing ones."""

    def __init__(self, time_base: Fraction) -> None:
        self._jitter, self._offset = _JITTER_SECONDS / time_base, 0
        self._previous: int | None = None
        self._expected = 0

    def repair_timestamp(self, pts: int | None, duration: int) -> int:
        if pts is None:
            pts = self._expected - self._offset
        if self._previous is not None and pts + self._offset < self._previous - self._jitter:
            self._offset = self._expected - pts
        pts += self._offset
        self._previous = pts if self._previous is None else max(pts, self._previous + 1)
        self._expected = self._previous + duration
        return self._previous


@dataclass
class _AudioState:
    """The position of one audio stream. Times are in seconds."""

    offset: float = 0
    source_end: float | None = None
    """The end of the last packet, before `offset` is added."""
    end: float = -math.inf
    """The end of the last packet on the timeline."""
    excess: float = 0
    """The overlap left by earlier splices. It counts at the next one, so it cannot accumulate."""
    is_splicing: bool = False
    is_cut: bool = False
    """Whether an edit list removes the start of the stream."""
    buffered: list[Packet] = field(default_factory=list)
    """Packets that jumped before the video did."""
    deadline: float = math.inf

    def emit_packet(self, packet: Packet) -> Iterator[Packet]:
        """Yield `packet` on the timeline, unless it overlaps the audio before a splice."""
        shift_packet(packet, self.offset)
        start, duration = to_seconds(packet, packet.pts), to_seconds(packet, packet.duration)
        if self.is_splicing:
            overlap = self.end + self.excess - start
            if overlap > duration / 2:
                return
            self.is_splicing, self.excess = False, max(overlap, -duration / 2)
        self.end = start + duration
        yield packet

    def flush_buffer(self, offset: float) -> Iterator[Packet]:
        """Yield the buffered packets with `offset`."""
        packets, self.buffered, self.deadline = self.buffered, [], math.inf
        if packets:
            self.offset, self.is_splicing = offset, True
        for packet in packets:
            yield from self.emit_packet(packet)


class Timeline:
    """Rewrite packet timestamps, given the packets in file order."""

    def __init__(self, format_name: str, video: Stream, frame_seconds: float) -> None:
        self._format_name, self._frame_seconds = format_name, frame_seconds
        self._is_mpeg = format_name in ("mpeg", "mpegts")
        self._audio = {stream.index: _AudioState() for stream in video.container.streams.audio}
        self._offset, self._join_position = 0.0, 0
        self._max_pts = self._previous_dts = self._video_end = -math.inf

    def add_video(self, packet: Packet, *, starts_recording: bool) -> Iterator[Packet]:
        """Yield the video `packet`, and any audio that was buffered for it."""
        if (pts := packet.pts) is not None and self._format_name != "mov":
            if self._is_discontinuity(packet, starts_recording):
                self._offset = self._compute_offset(to_seconds(packet, pts))
                self._join_position = packet.pos or 0
                for audio in self._audio.values():
                    yield from audio.flush_buffer(self._offset)
            shift_packet(packet, self._offset)
            start = to_seconds(packet, packet.pts)
            duration = to_seconds(packet, packet.duration) or self._frame_seconds
            if start > self._max_pts:
                self._max_pts, self._video_end = start, start + duration
            self._previous_dts = -math.inf if packet.dts is None else to_seconds(packet, packet.dts)
            for audio in self._audio.values():
                if self._video_end > audio.deadline:
                    yield from self._flush_unmatched(audio)
        else:
            shift_packet(packet, self._offset)
        yield packet

    def add_other(self, packet: Packet) -> Iterator[Packet]:
        """Yield `packet`, now or in a later call, unless an edit list or a join removes it."""
        if audio := self._audio.get(packet.stream_index):
            if packet.pts is None:
                packet.pts = round((audio.source_end or 0) / to_seconds(packet, 1))
            if self._format_name == "mov":
                yield from _apply_edit_list(audio, packet)
            else:
                yield from self._add_audio(audio, packet)
        elif not packet.is_discard:
            shift_packet(packet, self._offset)
            yield packet

    def flush_packets(self) -> Iterator[Packet]:
        """Yield the audio that is still buffered at the end of the file."""
        for audio in self._audio.values():
            yield from self._flush_unmatched(audio)

    def _is_discontinuity(self, packet: Packet, starts_recording: bool) -> bool:
        if self._max_pts == -math.inf:
            return False
        pts = to_seconds(packet, packet.pts) + self._offset
        if packet.is_keyframe:
            # A keyframe is displayed after every frame that precedes it in the file.
            tolerance = -1e-4 if self._format_name == "mpegts" else _JITTER_SECONDS
            if pts < self._max_pts - tolerance:
                return True
        if not self._is_mpeg:
            return False
        dts = to_seconds(packet, packet.dts) + self._offset
        if packet.dts is not None and dts < self._previous_dts - _JITTER_SECONDS:
            return True
        end = max([self._video_end, *(audio.end for audio in self._audio.values())])
        max_gap = _MAX_JOIN_GAP_SECONDS if starts_recording else MAX_GAP_SECONDS
        return pts - end > max_gap + 8 * self._frame_seconds  # Reordering advances `pts` too.

    def _compute_offset(self, first_pts: float) -> float:
        """Return the offset of a recording whose video starts at `first_pts`."""
        offset = self._video_end - first_pts
        for audio in self._audio.values():
            start = first_pts
            if audio.buffered:
                start = to_seconds(audio.buffered[0], audio.buffered[0].pts)
            if _MAX_OVERLAP_SECONDS < (overlap := audio.end - start - offset) < MAX_GAP_SECONDS:
                offset += overlap
        return offset

    def _add_audio(self, audio: _AudioState, packet: Packet) -> Iterator[Packet]:
        start, duration = to_seconds(packet, packet.pts), to_seconds(packet, packet.duration)
        is_first = audio.source_end is None
        step = 0 if audio.source_end is None else start - audio.source_end
        audio.source_end = start + duration
        is_ahead = start + audio.offset > self._video_end + _JITTER_SECONDS
        has_jumped = step < -_MAX_OVERLAP_SECONDS or (step > _JITTER_SECONDS and is_ahead)
        if has_jumped:
            yield from self._flush_unmatched(audio)
        if audio.offset != self._offset and self._join_position:
            is_small = abs(audio.offset - self._offset) < _JITTER_SECONDS
            is_after_join = (packet.pos or 0) > self._join_position
            if is_first or has_jumped or (is_after_join and (is_small or step > _JITTER_SECONDS)):
                audio.offset, audio.is_splicing, has_jumped = self._offset, True, False
        if has_jumped:
            audio.deadline = self._video_end + _MAX_INTERLEAVE_SECONDS
        if has_jumped or audio.buffered:
            audio.buffered.append(packet)
        else:
            yield from audio.emit_packet(packet)

    def _flush_unmatched(self, audio: _AudioState) -> Iterator[Packet]:
        """Yield audio that jumped while the video did not. Only a plausible gap is kept."""
        if audio.buffered:
            first = audio.buffered[0]
            start = to_seconds(first, first.pts) + audio.offset
            is_reset = start < audio.end - _JITTER_SECONDS or (
                self._is_mpeg and start > self._video_end + MAX_GAP_SECONDS
            )
            yield from audio.flush_buffer(audio.offset + (audio.end - start if is_reset else 0))


def _apply_edit_list(audio: _AudioState, packet: Packet) -> Iterator[Packet]:
    """Yield `packet` unless the edit list cuts it. The encoder's priming samples are kept."""
    start = to_seconds(packet, packet.pts)
    if audio.source_end is None and isinstance(packet.stream, AudioStream) and packet.stream.cctx:
        audio.is_cut = -start * packet.stream.cctx.sample_rate > _MAX_PRIMING_SAMPLES + 0.5
    audio.source_end = start + to_seconds(packet, packet.duration)
    if start < 0 and audio.end <= 0:
        if not audio.is_cut:
            yield from audio.emit_packet(packet)
    elif packet.is_discard:
        audio.is_splicing = True
    else:
        yield from audio.emit_packet(packet)
