"""Decode the frames of a video file."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

import av
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from lle_cli.codecs.containers import Container
from lle_cli.codecs.reading import Request
from lle_cli.errors import DataError
from lle_cli.files.reader import PeekableReader
from lle_cli.system.process import thread_count
from lle_cli.video.audio import survey_formats
from lle_cli.video.clip import Clip, ClipFrame
from lle_cli.video.demuxing import Demuxer
from lle_cli.video.filters import Normaliser
from lle_cli.video.options import VideoOptions
from lle_cli.video.pixels import FrameConverter
from lle_cli.video.timeline import FrameClock, to_fraction
from lle_cli.video.tracks import Tracks

_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
"""FFmpeg's own decoders for these codecs ignore the alpha plane."""
_DECODER_MIN_PIXEL_LIMIT = 1 << 26
"""A decoder reports its own limit as damage, so that limit only guards against huge frames."""


def read_clip(
    name: str, source: PeekableReader, container: Container, max_pixels: int, options: VideoOptions
) -> Clip:
    """Open the video in `source` and decode its first frame."""
    is_piped_mp4 = container.demuxer == "mov" and not source.file.seekable()
    hint = "; MP4 and MOV may need a file path instead of a pipe" * is_piped_mp4
    with _wrap_ffmpeg_errors(hint):
        demuxer = Demuxer(source, container, options)
        stream, limits = demuxer.video, Request(None, max_pixels, False, False)
        limits.check_size(stream.cctx.width or 1, stream.cctx.height or 1)
        if audio_formats := survey_formats(demuxer):
            demuxer.container.close()
            demuxer = Demuxer(source, container, options)
        stream, tracks = demuxer.video, Tracks(demuxer, options, audio_formats)
        decoder = _create_decoder(stream, max_pixels)
        decoded = _decode_frames(demuxer, decoder, tracks, limits)
        if (first_frame := next(decoded, None)) is None:
            raise DataError(f"has no frames{hint}")

    normaliser = Normaliser(first_frame, stream, decoder, demuxer.rate)
    video_format, rate, time_base = normaliser.video_format, normaliser.rate, normaliser.time_base

    def convert_frames() -> Iterator[ClipFrame]:
        convert_to_image, (start, end) = FrameConverter(video_format).convert_to_image, demuxer.span
        origin = round(demuxer.origin / time_base)
        default_duration = max(round(1 / rate / time_base), 1)
        with _wrap_ffmpeg_errors():
            for frame in normaliser.normalise_frames(chain([first_frame], decoded)):
                assert frame.pts is not None
                if start <= frame.pts * time_base < end:
                    duration = frame.duration or default_duration
                    yield ClipFrame(convert_to_image(frame), frame.pts - origin, duration, frame)

    seconds = (demuxer.container.duration or 0) / av.time_base - (options.start or 0)
    seconds = min(seconds, math.inf if options.duration is None else options.duration)
    frame_count = round(seconds * rate) if seconds > 0 else None
    tracks.inspect_frame(first_frame)
    return Clip(
        name,
        convert_frames(),
        rate,
        time_base,
        frame_count,
        video_format,
        tracks,
        normaliser.omissions,
    )


@contextmanager
def _wrap_ffmpeg_errors(hint: str = "") -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise DataError(f"is truncated or damaged{hint}") from error


def _create_decoder(stream: VideoStream, max_pixels: int) -> VideoCodecContext:
    decoder = stream.cctx
    tags = {key.lower(): value for key, value in stream.metadata.items()}
    has_alpha = tags.get("alpha_mode") == "1" and "p1" not in (decoder.pix_fmt or "")
    if has_alpha and (name := _ALPHA_DECODERS.get(decoder.name)):
        context = av.CodecContext.create(name, "r")
        assert isinstance(context, VideoCodecContext)
        for tag in ("color_primaries", "color_trc", "color_range", "colorspace"):
            setattr(context, tag, getattr(decoder, tag))
        decoder = context
    decoder.thread_type, decoder.thread_count = "AUTO", min(thread_count(), 4)
    decoder.options = {
        "max_pixels": str(min(max(2 * max_pixels, _DECODER_MIN_PIXEL_LIMIT), 2**31 - 1)),
        # PyAV's log callback takes the GIL, which can deadlock a decoder's threads.
        "log_level_offset": str(av.logging.TRACE),
    }
    if decoder.name == "hevc":  # By default it skips invalid NAL units without a flag.
        decoder.options["err_detect"] = "explode"
    return decoder


def _decode_frames(
    demuxer: Demuxer, decoder: VideoCodecContext, tracks: Tracks, limits: Request
) -> Iterator[av.VideoFrame]:
    """Yield frames with increasing timestamps, and pass all other packets to `tracks`."""
    time_base = to_fraction(demuxer.video.time_base)
    clock, default_duration = FrameClock(time_base), round(1 / demuxer.rate / time_base)
    has_started = False
    for packet in chain(demuxer.read_packets(), [None]):
        if packet is not None and packet.stream is not demuxer.video:
            tracks.add_packet(packet)
            continue
        try:
            frames = decoder.decode(packet)
        except av.InvalidDataError:
            if has_started or demuxer.format_name != "mpegts":
                raise
            continue  # A broadcast starts anywhere, and has no image until its first keyframe.
        for frame in frames:
            limits.check_size(frame.width, frame.height)
            duration = frame.duration or default_duration
            frame.pts = clock.repair_timestamp(frame.best_effort_timestamp, duration)
            seconds, has_started = float(frame.pts * time_base), True
            if frame.is_corrupt or frame.decode_error_flags:
                raise DataError(f"is damaged at {seconds - demuxer.start_time:.1f} s")
            yield frame
            if seconds >= demuxer.span[1] + 1:  # Interleaved audio may lag by up to 1 s.
                return
