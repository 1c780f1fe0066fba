"""Copy the audio, subtitles, chapters and tags of a video file to the output."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from fractions import Fraction
from io import BytesIO
from typing import Any, Protocol

import av
from av.audio.stream import AudioStream
from av.container import OutputContainer
from av.stream import AttachmentStream, Disposition, Stream
from av.subtitles.stream import SubtitleStream

from lle_cli.video.audio import AudioCopier, AudioFormats, AudioTranscoder, get_declared_format
from lle_cli.video.demuxing import Demuxer
from lle_cli.video.filters import read_side_data
from lle_cli.video.mp4 import GPS_TRACK
from lle_cli.video.options import VideoOptions
from lle_cli.video.tags import contains_location, select_tags, shift_timecode
from lle_cli.video.timeline import Packet, shift_packet, to_seconds

_TEXT_SUBTITLES = {"ass", "mov_text", "ssa", "subrip", "text", "webvtt"}
_SUBTITLE_CODECS = {"mp4": "mov_text", "mov": "mov_text", "matroska": "subrip", "webm": "webvtt"}
_FONT_SIGNATURES = b"\0\1\0\0", b"OTTO", b"true", b"ttcf", b"wOFF", b"wOF2"
_OMITTED_STREAM_DATA = {
    "dovi_conf": "the Dolby Vision metadata",
    "spherical": "the 360° metadata",
    "stereo_3d": "the 3D metadata",
}
_OMITTED_FRAME_DATA = {
    "A53_CC": "the closed captions",
    "DYNAMIC_HDR_PLUS": "the HDR10+ metadata",
    "DYNAMIC_HDR_VIVID": "the HDR Vivid metadata",
}


class _PacketConverter(Protocol):
    @property
    def stream(self) -> Stream:
        """The output stream."""

    def convert_packet(self, packet: Packet | None) -> Iterator[Packet]:
        """Yield the output packets for a source `packet`. None flushes the converter."""


class Tracks:
    """The non-video content of a file, queued by the decoding thread for the encoding thread."""

    def __init__(
        self, demuxer: Demuxer, options: VideoOptions, audio_formats: AudioFormats
    ) -> None:
        self.demuxer, self.is_trimmed = demuxer, options.is_trimmed
        self.hdr_metadata: dict[str, bytes] = {}
        """The static HDR metadata, by FFmpeg's frame side data names."""
        self.bit_depth = 8
        self.notes: list[str] = []
        """A message for each audio track that is transcoded."""
        self._audio_formats, self._start_seconds = audio_formats, options.start or 0
        self._queue: deque[Packet] = deque()
        self._converters: dict[int, _PacketConverter] = {}
        self._frame_omissions: list[str] = []
        self._has_camera_data = self._has_chapters = self._strip = False

    def inspect_frame(self, frame: av.VideoFrame) -> None:
        """Record the bit depth and the side data of the first `frame`."""
        self.bit_depth = max(component.bits for component in frame.format.components)
        side_data, stream_data = read_side_data(frame), self.demuxer.video.cctx.coded_side_data
        for name in ("mastering_display_metadata", "content_light_level"):
            if (data := side_data.get(name.upper(), stream_data.get(name))) is not None:
                self.hdr_metadata[name.upper()] = bytes(data)
        self._frame_omissions = [
            *(text for name, text in _OMITTED_STREAM_DATA.items() if name in stream_data),
            *(text for name, text in _OMITTED_FRAME_DATA.items() if side_data.get(name)),
        ]
        # AVCHD camcorders write their settings and position into this SEI message.
        self._has_camera_data = bytes(side_data.get("SEI_UNREGISTERED") or b"")[16:20] == b"MDPM"

    def add_packet(self, packet: Packet) -> None:
        """Queue a packet that is not video, if it lies in the span."""
        if packet.pts is None:
            return
        span, origin = self.demuxer.span, self.demuxer.origin
        start = to_seconds(packet, packet.pts)
        if start + to_seconds(packet, packet.duration) > span[0] and start < span[1]:
            shift_packet(packet, -origin)
            if packet.pts < 0 and origin:  # A negative timestamp would delay the frames.
                if isinstance(packet.stream, AudioStream):
                    return
                packet.pts, packet.duration = 0, max((packet.duration or 0) + packet.pts, 0)
            packet.dts = packet.pts
            self._queue.append(packet)

    def add_streams(
        self, output: OutputContainer, video: Stream, rate: Fraction, *, strip: bool, blu_ray: bool
    ) -> None:
        """Add each supported stream to `output`, whose `video` stream has the frame rate `rate`."""
        self._strip = strip
        output.metadata.update(self._update_tags(self.demuxer.container.metadata, rate))
        video.metadata.update(self._update_tags(self.demuxer.video.metadata, rate))
        for stream in self._list_other_streams():
            if strip and _may_hide_location(stream):
                continue
            if not (converter := self._create_converter(stream, output, blu_ray)):
                continue
            self._converters[stream.index], added = converter, converter.stream
            added.metadata.clear()
            added.metadata.update(self._update_tags(stream.metadata, rate))
            if isinstance(stream, AttachmentStream):  # The muxer requires these two.
                added.metadata["filename"] = stream.metadata.get("filename", "attachment")
                added.metadata["mimetype"] = stream.mimetype or "application/octet-stream"
            added.disposition = stream.disposition
            if isinstance(converter, AudioTranscoder):
                self.notes.append(f"{_describe_stream(stream)} becomes {_get_codec_name(added)}")
        if (chapters := list(self._trim_chapters())) and output.format.name != "mpegts":
            output.set_chapters(chapters)
            self._has_chapters = True

    def take_packets(self, *, flush: bool = False) -> Iterator[Packet]:
        """Yield the output packets for all that was queued since the previous call."""
        while self._queue:
            packet = self._queue.popleft()
            if not (converter := self._converters.get(packet.stream_index)):
                continue
            is_private = self._strip and isinstance(packet.stream, SubtitleStream)
            if not (is_private and contains_location(bytes(packet))):
                yield from converter.convert_packet(packet)
        for converter in self._converters.values() if flush else ():
            yield from converter.convert_packet(None)

    def discard_packets(self) -> None:
        """Stop queueing packets, for an output that holds only frames."""
        self._queue = deque(maxlen=0)

    def list_omissions(self, *, strip: bool) -> list[str]:
        """Return the content that `add_streams` did not copy, except what `strip` removes."""
        omissions = [
            _describe_stream(stream)
            for stream in self._list_other_streams()
            if stream.index not in self._converters and not (strip and _may_hide_location(stream))
        ]
        if not self._has_chapters and any(self._trim_chapters()):
            omissions.append("the chapters")
        if not strip:
            omissions += [GPS_TRACK] * bool(self.demuxer.gps_track)
            omissions += list(self.demuxer.boxes.omissions)
            omissions += ["the AVCHD camera data, such as GPS"] * self._has_camera_data
        return omissions + self._frame_omissions

    def _list_other_streams(self) -> list[Stream]:
        """Return every stream except the video and those that the muxer recreates from metadata."""
        chapter_count = len(self.demuxer.container.chapters())

        def is_recreated(stream: Stream) -> bool:
            holds_chapters = stream.name == "bin_data" and 0 < stream.frames == chapter_count
            return stream.type == "data" and (holds_chapters or "timecode" in stream.metadata)

        streams = self.demuxer.container.streams
        return [s for s in streams if s is not self.demuxer.video and not is_recreated(s)]

    def _update_tags(self, tags: Mapping[str, str], rate: Fraction) -> dict[str, str]:
        selected = select_tags(tags, strip=self._strip)
        frame_count = max(math.ceil((self._start_seconds - 1e-3) * rate), 0)
        for key in selected:
            if key.lower() == "timecode":
                selected[key] = shift_timecode(selected[key], frame_count, self.demuxer.rate, rate)
        return selected

    def _trim_chapters(self) -> Iterator[Any]:
        span, origin = self.demuxer.span, self.demuxer.origin
        for chapter in self.demuxer.container.chapters():
            unit = float(chapter["time_base"])
            start, end = max(chapter["start"], span[0] / unit), min(chapter["end"], span[1] / unit)
            if start <= end:
                start, end = (max(round(time - origin / unit), 0) for time in (start, end))
                tags = select_tags(chapter.get("metadata", {}), strip=self._strip)
                yield {**chapter, "start": start, "end": end, "metadata": tags}

    def _create_converter(
        self, stream: Stream, output: OutputContainer, blu_ray: bool
    ) -> _PacketConverter | None:
        muxer, codec = output.format.name, _get_codec_name(stream)
        if blu_ray and codec in ("hdmv_pgs_subtitle", "pcm_bluray"):
            return _Copier(stream, output)
        if stream.type == "attachment" and muxer == "matroska":
            return _Copier(stream, output)
        if isinstance(stream, AudioStream) and stream.cctx:
            declared = get_declared_format(stream)
            formats = self._audio_formats.get(stream.index) or {declared}
            # Only a transport stream can change its audio format midway.
            is_copyable = formats == {declared} or muxer == "mpegts"
            if is_copyable and _muxer_supports_stream(muxer, stream):
                return AudioCopier(stream, output)
            return AudioTranscoder(stream, output, max(formats))
        if isinstance(stream, SubtitleStream) and stream.cctx:
            if _muxer_supports_stream(muxer, stream):
                return _Copier(stream, output)
            if codec in _TEXT_SUBTITLES and muxer in _SUBTITLE_CODECS:
                return _SubtitleTranscoder(stream, output)
        return None


class _Copier:
    def __init__(self, source: Stream, output: OutputContainer) -> None:
        self.stream = output.add_stream_from_template(source, opaque=True)

    def convert_packet(self, packet: Packet | None) -> Iterator[Packet]:
        if packet is not None:
            packet.stream = self.stream
            yield packet


class _SubtitleTranscoder:
    def __init__(self, source: SubtitleStream, output: OutputContainer) -> None:
        codec = _SUBTITLE_CODECS[output.format.name]
        stream = output.add_stream(codec, time_base=Fraction(1, 1000))
        assert isinstance(stream, SubtitleStream)
        source.cctx.open(strict=False)
        stream.cctx.subtitle_header = source.cctx.subtitle_header
        self.stream, self._decoder = stream, source.cctx

    def convert_packet(self, packet: Packet | None) -> Iterator[Packet]:
        if packet is not None and (text := self._decoder.decode2(packet)):
            encoded = self.stream.cctx.encode_subtitle(text)
            encoded.stream, encoded.time_base = self.stream, packet.time_base
            encoded.pts, encoded.dts, encoded.duration = packet.pts, packet.pts, packet.duration
            yield encoded


def _describe_stream(stream: Stream) -> str:
    if isinstance(stream, AttachmentStream):
        return f"attachment {stream.metadata.get('filename', stream.index)!r}"
    if stream.disposition & Disposition.attached_pic:
        return "the cover image"
    detail = _get_codec_name(stream) or "GPS or other telemetry"
    return f"{stream.type} track {stream.index} ({detail})"


def _get_codec_name(stream: Stream) -> str:
    return stream.cctx.codec.canonical_name if stream.cctx else ""


def _may_hide_location(stream: Stream) -> bool:
    """Return whether `stream` is metadata whose content cannot be checked for coordinates."""
    if isinstance(stream, AttachmentStream):
        name = stream.metadata.get("filename", "")
        return not stream.data.startswith(_FONT_SIGNATURES) or contains_location(name.encode())
    if stream.type == "subtitle":
        return _get_codec_name(stream) not in _TEXT_SUBTITLES
    return stream.type in ("data", "unknown") or bool(stream.disposition & Disposition.attached_pic)


def _muxer_supports_stream(muxer: str, stream: Stream) -> bool:
    """Return whether `muxer` accepts the codec of `stream`.

    Writes a header to an in-memory container, because FFmpeg's codec lists are unreliable.
    """
    codec = _get_codec_name(stream)
    if muxer == "mpegts":  # It accepts any codec, as private data that no player decodes.
        return codec in ("aac", "ac3", "dts", "dvb_subtitle", "eac3", "mp2", "mp3", "opus")
    if muxer == "mp4" and codec.startswith("pcm"):  # Few players support it there.
        return False
    try:
        with av.open(BytesIO(), "w", muxer) as trial:
            trial.add_stream_from_template(stream, opaque=True)
            trial.start_encoding()
    except av.FFmpegError, ValueError:
        return False
    return True
