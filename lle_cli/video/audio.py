"""Copy or transcode an audio track."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import OutputContainer

from lle_cli.errors import DataError
from lle_cli.video.demuxing import Demuxer
from lle_cli.video.timeline import Packet, to_seconds

_VARIABLE_FORMATS = "mpeg", "mpegts"
"""Containers in which the sample rate and the channel layout may change."""
_SURVEY_INTERVAL = 8
"""One packet in this many is decoded to find such changes."""
_MAX_DRIFT_SECONDS = 0.02
"""A larger difference between timestamps and the sample count is padded or trimmed."""
_MAX_SILENCE_SECONDS = 10
"""A longer gap stays a gap in the timestamps."""
_OPUS_LAYOUTS = "mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1"
"""The layouts of RFC 7845's mapping family 1, by channel count."""
_MIX_OPTIONS = {"lfe_mix_level": "1"}
"""By default the LFE channel is dropped where the output layout has none."""


class AudioFormat(NamedTuple):
    channel_count: int
    sample_rate: int


type AudioFormats = dict[int, set[AudioFormat]]
"""The formats that occur in each audio stream, by stream index."""


def survey_formats(demuxer: Demuxer) -> AudioFormats:
    """Return the formats of audio that may change midway. If any, `demuxer` is consumed."""
    if not demuxer.is_seekable or demuxer.format_name not in _VARIABLE_FORMATS:
        return {}
    formats: AudioFormats = {stream.index: set() for stream in demuxer.container.streams.audio}
    counts, (start, end) = dict.fromkeys(formats, 0), demuxer.span
    for packet in demuxer.read_packets() if formats else ():
        if (seconds := to_seconds(packet, packet.pts)) >= end:
            break
        index, stream = packet.stream_index, packet.stream
        if isinstance(stream, AudioStream) and stream.cctx and seconds >= start:
            if counts[index] % _SURVEY_INTERVAL == 0:
                with suppress(av.FFmpegError):
                    formats[index].update(
                        AudioFormat(frame.layout.nb_channels, frame.sample_rate)
                        for frame in stream.decode(packet)
                    )
            counts[index] += 1
    return formats


def get_declared_format(stream: AudioStream) -> AudioFormat:
    return AudioFormat(stream.cctx.layout.nb_channels, stream.cctx.sample_rate)


class AudioCopier:
    """Pass the packets of `source` to a new stream of `output`."""

    def __init__(self, source: AudioStream, output: OutputContainer) -> None:
        self.stream = output.add_stream_from_template(source, opaque=True)
        # Matroska's millisecond is longer than a TrueHD packet, so its timestamps repeat.
        self._time_base = av.AVRational(1, source.cctx.sample_rate or 48000)
        self.stream.time_base = self._time_base
        self._previous_pts: int | None = None
        # Other containers declare one AAC configuration for the whole track.
        self._checks_adts = source.cctx.name == "aac" and output.format.name != "mpegts"
        self._adts_config: int | None = None

    def convert_packet(self, packet: Packet | None) -> Iterator[Packet]:
        if packet is None:
            return
        if self._checks_adts:
            self._check_adts_header(int.from_bytes(memoryview(packet)[:4]))
        packet.rescale_ts(self._time_base)
        assert packet.pts is not None
        if self._previous_pts is not None:
            packet.pts = max(packet.pts, self._previous_pts + 1)
        packet.stream = self.stream
        packet.dts = self._previous_pts = packet.pts
        yield packet

    def _check_adts_header(self, header: int) -> None:
        if header >> 20 == 0xFFF:
            config = header & 0xFDC0  # The profile, the sample rate and the channels.
            if self._adts_config not in (None, config):
                raise DataError(
                    "the audio changes its sample rate or channels midway; "
                    "name the input instead of piping it, or write ts"
                )
            self._adts_config = config


class AudioTranscoder:
    """Encode `source` as Opus or AAC in one format, with contiguous timestamps."""

    def __init__(self, source: AudioStream, output: OutputContainer, format: AudioFormat) -> None:
        channel_count = max(format.channel_count, 1)
        codec, rate, layout, options = "aac", 48000, f"{channel_count}c", {}
        if output.format.name != "webm":
            rate = 44100 if format.sample_rate == 44100 else rate
        elif channel_count <= len(_OPUS_LAYOUTS):
            codec, layout = "libopus", _OPUS_LAYOUTS[channel_count - 1]
            # With the default family, FFmpeg permutes the channels of 5.0 and 6.1.
            options = {"mapping_family": "1" if channel_count > 2 else "0"}
        else:
            codec, options = "libopus", {"mapping_family": "255"}
        stream = output.add_stream(codec, rate, options, layout=layout)
        assert isinstance(stream, AudioStream)
        stream.cctx.bit_rate = 96_000 * channel_count
        self.stream, self._source, self._rate = stream, source, rate
        self._resampler: av.AudioResampler | None = None
        self._input_format: tuple[str, str, int] | None = None
        self._position: int | None = None
        """The timestamp of the next output sample."""

    def convert_packet(self, packet: Packet | None) -> Iterator[Packet]:
        try:
            frames = self._source.decode(packet)
        except av.FFmpegError as error:
            if self._position is None:
                return  # A stream that was cut may start with an incomplete packet.
            seconds = self._position / self._rate
            raise DataError(f"the input's audio is damaged at {seconds:.1f} s") from error
        for frame in frames:
            yield from self._encode_frame(frame)
        if packet is None:
            yield from self._resample_frame(None)
            yield from self.stream.encode(None)

    def _encode_frame(self, frame: av.AudioFrame) -> Iterator[Packet]:
        input_format = frame.format.name, frame.layout.name, frame.sample_rate
        if input_format != self._input_format:
            yield from self._resample_frame(None)
            # Channels without positions, such as separate microphones, are not mixed.
            layout = self.stream.cctx.layout
            if frame.layout.name == f"{layout.nb_channels} channels":
                layout = av.AudioLayout(f"{layout.nb_channels}c")
            self._resampler = av.AudioResampler("fltp", layout, self._rate, options=_MIX_OPTIONS)
            self._input_format = input_format
        start = None if frame.time is None else round(frame.time * self._rate)
        if self._position is None:
            self._position = start or 0
        drift = 0 if start is None else start - self._position
        if drift > _MAX_SILENCE_SECONDS * self._rate:
            self._position += drift
        elif drift > _MAX_DRIFT_SECONDS * self._rate:
            channel_count = self.stream.cctx.layout.nb_channels
            yield from self._encode_samples(np.zeros((channel_count, drift), np.float32))
        frame.pts = None
        yield from self._resample_frame(
            frame, -drift if -drift > _MAX_DRIFT_SECONDS * self._rate else 0
        )

    def _resample_frame(self, frame: av.AudioFrame | None, skip_count: int = 0) -> Iterator[Packet]:
        for resampled in self._resampler.resample(frame) if self._resampler else ():
            yield from self._encode_samples(resampled.to_ndarray()[:, skip_count:])
            skip_count = max(skip_count - resampled.samples, 0)

    def _encode_samples(self, samples: np.ndarray) -> Iterator[Packet]:
        if samples.size:
            assert self._position is not None
            layout = self.stream.cctx.layout
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", layout)
            frame.sample_rate, frame.time_base = self._rate, Fraction(1, self._rate)
            frame.pts, self._position = self._position, self._position + frame.samples
            yield from self.stream.encode(frame)
