"""Read and write YUV4MPEG2, which is a header line followed by uncompressed frames.

FFmpeg's demuxer does not report truncation, and its muxer writes no colour tags. This writer stores
them in an XCICP field, which other programs ignore.
"""

import re
from collections.abc import Iterator
from fractions import Fraction
from typing import BinaryIO

import numpy as np
from av import VideoFrame
from av.video.reformatter import ChromaLocation, ColorRange

from lle_cli.arrays.samples import Samples
from lle_cli.codecs import Picture
from lle_cli.codecs.reading import Damaged, Request
from lle_cli.errors import DataError
from lle_cli.files.reader import PeekableReader
from lle_cli.video.clip import Clip, ClipFrame, trim_frames
from lle_cli.video.filters import apply_filters, create_deinterlace_filter
from lle_cli.video.options import VideoOptions
from lle_cli.video.pixels import FrameConverter, VideoFormat

_SITINGS: dict[str, int] = {
    "jpeg": ChromaLocation.CENTER,
    "mpeg2": ChromaLocation.LEFT,
    "paldv": ChromaLocation.TOPLEFT,
}
_RANGES: dict[str, int] = {"LIMITED": ColorRange.MPEG, "FULL": ColorRange.JPEG}
_MAX_FRAME_ERROR = 0.6
"""In frame periods. It exceeds a half, so that jitter does not alternate drops and repeats."""
_MAX_VIDEO_DELAY_SECONDS = 0.1
"""If the audio starts longer than this before the video, the first frame fills that time."""


def read_clip(name: str, source: PeekableReader, max_pixels: int, options: VideoOptions) -> Clip:
    tokens = _read_line(source).split()[1:]
    fields = dict(w.partition("=")[::2] if w[0] == "X" else (w[0], w[1:]) for w in tokens)
    try:
        video_format, format = _parse_video_format(fields)
        Request(None, max_pixels, False, False).check_size(video_format.width, video_format.height)
        rate = _parse_ratio(fields.get("F", "0:0")) or Fraction(25)
        video_format.set_colour_tags(VideoFrame(2, 2, format))
    except DataError:
        raise
    except (Damaged, KeyError, ValueError, OverflowError) as error:
        raise DataError("has a Y4M header with an invalid or unsupported field") from error
    parity = {"t": "tff", "b": "bff"}.get(fields.get("I", "p"))
    yuv_frames = _read_frames(source, video_format, format)
    frames = apply_filters(
        yuv_frames, [create_deinterlace_filter(parity)] if parity else [], 1 / rate
    )
    rate *= 2 if parity else 1
    convert_to_image = FrameConverter(video_format).convert_to_image
    selected_frames = enumerate(trim_frames(frames, rate, options))
    clip_frames = (
        ClipFrame(convert_to_image(frame), index, 1, frame) for index, frame in selected_frames
    )
    return Clip(name, clip_frames, rate, 1 / rate, video_format=video_format)


def _parse_video_format(fields: dict[str, str]) -> tuple[VideoFormat, str]:
    """Return the `VideoFormat` for the header `fields`, and the stream's own pixel format.

    The latter may be greyscale, or have more bits than the `VideoFormat`.
    """
    match = re.fullmatch(
        r"(mono|411|420|422|444)(jpeg|mpeg2|paldv)?p?(\d*)", fields.get("C", "420")
    )
    if not match:
        raise ValueError
    chroma, siting, bits = match.groups()
    primaries, transfer, matrix = map(int, fields.get("XCICP", "2,2,2").split(","))
    video_format = VideoFormat(
        int(fields["W"]),
        int(fields["H"]),
        {"mono": "420", "411": "422"}.get(chroma, chroma),
        10 if bits else 8,
        _RANGES.get(fields.get("XCOLORRANGE", ""), ColorRange.JPEG if chroma == "mono" else 0),
        primaries,
        transfer,
        matrix,
        _SITINGS.get(siting, 0),
        _parse_ratio(fields.get("A", "0:0")),
    )
    return video_format, ("gray" if chroma == "mono" else f"yuv{chroma}p") + (bits and f"{bits}le")


def _parse_ratio(text: str) -> Fraction:
    numerator, denominator = map(int, text.split(":"))
    return Fraction(numerator, denominator) if numerator > 0 < denominator else Fraction(0)


def _read_line(source: PeekableReader) -> str:
    end = source.search_pattern(re.compile(b"\n"), 0)
    return str(source.consume_bytes(end.end() if end else len(source.read_all())), "latin-1")


def _read_frames(
    source: PeekableReader, video_format: VideoFormat, format: str
) -> Iterator[VideoFrame]:
    index = 0
    while line := _read_line(source):
        frame = video_format.set_colour_tags(
            VideoFrame(video_format.width, video_format.height, format)
        )
        for plane in _get_plane_bytes(frame):
            if (
                not line.startswith("FRAME")
                or len(data := source.consume_bytes(plane.size)) < plane.size
            ):
                raise DataError(f"is truncated or damaged in frame {index + 1}")
            plane[:] = np.frombuffer(data, np.uint8).reshape(plane.shape)
        frame.pts, index = index, index + 1
        yield frame


def _get_plane_bytes(frame: VideoFrame) -> list[Samples]:
    """Return a uint8 view of each plane of `frame`, without row padding."""
    sample_size = 1 if frame.format.components[0].bits == 8 else 2
    return [
        np.frombuffer(memoryview(p), np.uint8).reshape(p.height, -1)[:, : p.width * sample_size]
        for p in frame.planes
    ]


class Writer:
    """Y4M has no timestamps, so `retime` repeats or drops frames to keep each at its time."""

    def __init__(
        self, file: BinaryIO, clip: Clip, video_format: VideoFormat, *, retime: bool
    ) -> None:
        self._file, self._converter = file, FrameConverter(video_format)
        self._clip, self._retime = clip, retime
        self._periods_per_tick = float(clip.time_base * clip.rate)
        self._origin = self._end = 0.0
        """The first and the last time, in frame periods."""
        self._previous: VideoFrame | None = None
        self._frame_count = self._dropped_count = 0
        siting = next(
            (name for name, location in _SITINGS.items() if location == video_format.siting), "jpeg"
        )
        variant = "p10" if video_format.bits > 8 else siting if video_format.chroma == "420" else ""
        rate, aspect = clip.rate.limit_denominator(100_000), video_format.aspect
        tokens = [
            f"YUV4MPEG2 W{video_format.width} H{video_format.height}",
            f"F{rate.numerator}:{rate.denominator} Ip",
            f"A{aspect.numerator}:{aspect.denominator if aspect else 0}",
            f"C{video_format.chroma}{variant}",
            *(
                f"XCOLORRANGE={name}"
                for name, range in _RANGES.items()
                if range == video_format.range
            ),
            f"XCICP={video_format.primaries},{video_format.transfer},{video_format.matrix}\n",
        ]
        file.write(" ".join(tokens).encode())

    def write(self, result: Picture, source: ClipFrame) -> None:
        frame = self._converter.convert_to_frame(result, source.image, source.yuv_frame)
        time = source.pts * self._periods_per_tick
        if self._previous is None:
            self._previous, self._origin = frame, self._find_origin(time)
        self._repeat_until(time)
        self._previous, self._end = frame, time + source.duration * self._periods_per_tick
        if self._retime and self._origin + self._frame_count - time > _MAX_FRAME_ERROR:
            self._dropped_count += 1
        else:
            self._write_frame(frame)

    def finish_output(self) -> None:
        self._repeat_until(self._end)

    def list_omissions(self) -> list[str]:
        count = self._dropped_count
        return [f"{count} of its frames, to fit Y4M's constant frame rate"] * bool(count)

    def _find_origin(self, first_time: float) -> float:
        if self._clip.tracks and (demuxer := self._clip.tracks.demuxer).container.streams.audio:
            start = max(demuxer.start_time - demuxer.origin, 0) * self._clip.rate
            if first_time - start > _MAX_VIDEO_DELAY_SECONDS * self._clip.rate:
                return float(start)
        return first_time

    def _repeat_until(self, time: float) -> None:
        while self._retime and time - self._origin - self._frame_count > _MAX_FRAME_ERROR:
            assert self._previous
            self._write_frame(self._previous)

    def _write_frame(self, frame: VideoFrame) -> None:
        self._file.write(b"FRAME\n")
        for plane in _get_plane_bytes(frame):
            self._file.write(np.ascontiguousarray(plane).data)
        self._frame_count += 1
