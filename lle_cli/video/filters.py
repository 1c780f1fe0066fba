"""Deinterlace, crop and orient the frames of a video, and convert them to one format."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import chain, groupby
from typing import NamedTuple

import av
import numpy as np
from av.filter import Graph
from av.sidedata.sidedata import SideDataContainer
from av.video.codeccontext import VideoCodecContext
from av.video.reformatter import ColorRange
from av.video.stream import VideoStream

from lle_cli.errors import DataError
from lle_cli.video.pixels import VideoFormat
from lle_cli.video.timeline import to_fraction

type Filter = tuple[str, str | None]

# By the signs of a, b, c and d in the display matrix.
_ORIENTATION_FILTERS: dict[tuple[int, ...], tuple[Filter, ...]] = {
    (1, 0, 0, 1): (),
    (-1, 0, 0, 1): (("hflip", None),),
    (1, 0, 0, -1): (("vflip", None), ("copy", None)),
    (-1, 0, 0, -1): (("vflip", None), ("hflip", None)),
    (0, 1, -1, 0): (("transpose", "clock"),),
    (0, -1, 1, 0): (("transpose", "cclock"),),
    (0, 1, 1, 0): (("transpose", "cclock_flip"),),
    (0, -1, -1, 0): (("transpose", "clock_flip"),),
}
_INTERLACED_FIELD_ORDERS = range(2, 6)
_SCALE_FLAGS = "flags=bicubic+accurate_rnd+full_chroma_int"


class _FrameFormat(NamedTuple):
    """The properties of a decoded frame that determine its filter graph."""

    width: int
    height: int
    pixel_format: str
    matrix: int
    range: int
    transfer: int
    aspect: Fraction
    orientation: tuple[Filter, ...]
    needs_deinterlacing: bool


class Normaliser:
    """Converts each decoded frame to `video_format`, the displayed format of the first."""

    def __init__(
        self, first: av.VideoFrame, stream: VideoStream, decoder: VideoCodecContext, rate: Fraction
    ) -> None:
        self.omissions: list[str] = []
        self._decoder, self._source_time_base = decoder, to_fraction(stream.time_base)
        crop = stream.cctx.coded_side_data.get("frame_cropping", bytes(16))
        top, bottom, left, right = struct.unpack("<4I", crop[:16])
        self._crop_origin, self._crop_size = (left, top), (left + right, top + bottom)
        self._coded_aspect = to_fraction(decoder.sample_aspect_ratio)
        self._first_aspect = self._aspect = to_fraction(stream.sample_aspect_ratio)
        self._orientation = _get_orientation_filters(first)
        self._needs_deinterlacing = stream.cctx.field_order in _INTERLACED_FIELD_ORDERS
        self._first_format = self._identify_format(first)
        self.video_format = self._get_displayed_format(first, self._first_format)
        self.rate = rate * (2 if first.interlaced_frame else 1)
        # Interlacing may start at any frame, and each field needs a timestamp of its own.
        is_coarse = self._source_time_base * rate > Fraction(1, 4)
        self.time_base = self._source_time_base / (
            2 if self._needs_deinterlacing or is_coarse else 1
        )

    def normalise_frames(self, frames: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
        """Yield `frames` in the form of `video_format`, with timestamps in `time_base`."""
        previous_pts = None
        for frame_format, group in groupby(frames, self._identify_format):
            first = next(group)
            filters = self._plan_filters(first, frame_format)
            scale = self._source_time_base / self.time_base
            scale /= 2 if frame_format.needs_deinterlacing else 1
            # Consuming `group` in two steps is safe: `groupby` is not advanced in between.
            segment = chain([first], group)  # noqa: B031
            for frame in apply_filters(segment, filters, self._source_time_base):
                assert frame.pts is not None
                pts = round(frame.pts * scale)
                frame.pts = previous_pts = (
                    pts if previous_pts is None else max(pts, previous_pts + 1)
                )
                frame.duration = round(frame.duration * scale)
                yield frame

    def _identify_format(self, frame: av.VideoFrame) -> _FrameFormat:
        if frame.key_frame:  # A bitstream declares these once for each GOP.
            self._orientation = _get_orientation_filters(frame)
            aspect = to_fraction(self._decoder.sample_aspect_ratio)
            self._aspect = self._first_aspect if aspect == self._coded_aspect else aspect
        # `bwdif` passes progressive frames through, so it stays once it was needed.
        self._needs_deinterlacing |= frame.interlaced_frame
        return _FrameFormat(
            frame.width,
            frame.height,
            frame.format.name,
            frame.colorspace,
            frame.color_range,
            frame.color_trc,
            self._aspect,
            self._orientation,
            self._needs_deinterlacing,
        )

    def _get_displayed_format(
        self, frame: av.VideoFrame, frame_format: _FrameFormat
    ) -> VideoFormat:
        coded = VideoFormat.from_frame(frame, frame_format.aspect)
        width, height = coded.width - self._crop_size[0], coded.height - self._crop_size[1]
        if width < 1 or height < 1:
            raise DataError(f"is damaged: its crop exceeds the {coded.width}x{coded.height} frame")
        video_format = replace(coded, width=width, height=height)
        if _is_transposed(frame_format):
            video_format = replace(
                video_format,
                width=height,
                height=width,
                aspect=video_format.aspect and 1 / video_format.aspect,
            )
        if (
            video_format.effective_matrix != coded.effective_matrix
        ):  # Players infer it from the size.
            video_format = replace(video_format, matrix=coded.effective_matrix)
        return video_format

    def _plan_filters(self, frame: av.VideoFrame, frame_format: _FrameFormat) -> list[Filter]:
        video_format = self._get_displayed_format(frame, frame_format)
        filters = [create_deinterlace_filter()] * frame_format.needs_deinterlacing
        if any(self._crop_size):
            (left, top), (width, height) = self._crop_origin, self._crop_size
            filters.append(("crop", f"iw-{width}:ih-{height}:{left}:{top}:exact=1"))
        if _is_transposed(frame_format) and _is_yuv(frame) and video_format.chroma == "422":
            # `transpose` needs equal subsampling on both axes.
            full_chroma = _get_full_chroma_format(frame, video_format)
            filters += [("scale", _SCALE_FLAGS), ("format", full_chroma)]
        filters += frame_format.orientation
        if frame_format._replace(needs_deinterlacing=True) != self._first_format._replace(
            needs_deinterlacing=True
        ):
            filters += self._plan_conversion(frame, video_format)
        return filters

    def _plan_conversion(self, frame: av.VideoFrame, source: VideoFormat) -> list[Filter]:
        """Return filters that fit `source` into `video_format` at the same aspect ratio."""
        target = self.video_format
        if (source.is_hdr or target.is_hdr) and source.transfer != target.transfer:
            raise DataError("changes its HDR transfer function midway; split it at that point")
        displayed_width = float(source.width * (source.aspect or 1) / (target.aspect or 1))
        zoom = min(target.width / displayed_width, target.height / source.height)
        width, height = max(round(displayed_width * zoom), 1), max(round(source.height * zoom), 1)
        if width > 0.98 * target.width and height > 0.98 * target.height:
            width, height = target.width, target.height  # Rounded aspect ratios need no bars.
        if width * height < source.width * source.height:
            self.omissions.append(
                f"the resolution of its {source.width}x{source.height} frames, "
                f"which are scaled to fit {target.width}x{target.height}"
            )
        if source.bits > target.bits:
            self.omissions.append("the 10-bit depth of its later frames")
        pixel_format = _get_full_chroma_format(frame, target)
        # An RGB source has no range of its own, and `FrameConverter` reads each frame's range.
        target_range = target.range or ColorRange.MPEG
        return [
            ("setparams", f"colorspace={source.effective_matrix}" if _is_yuv(frame) else None),
            ("scale", f"{width}:{height}:{_SCALE_FLAGS}"),
            (
                "format",
                f"pix_fmts={pixel_format}:color_spaces={target.effective_matrix}"
                f":color_ranges={int(target_range)}",
            ),
            ("pad", f"{target.width}:{target.height}:-1:-1"),
        ]


def create_deinterlace_filter(parity: str = "auto") -> Filter:
    """Return a filter that makes a frame of each field. It halves the time base."""
    frames = "interlaced" if parity == "auto" else "all"
    return "bwdif", f"mode=send_field:parity={parity}:deint={frames}"


def apply_filters(
    frames: Iterable[av.VideoFrame], filters: Sequence[Filter], time_base: Fraction
) -> Iterator[av.VideoFrame]:
    """Yield `frames`, which must all have one format, after `filters`."""
    if not filters:
        yield from frames
        return
    graph = Graph()
    for frame in chain(frames, [None]):
        if not graph.configured:
            if frame is None:
                return
            # `add_buffer` omits the matrix and the range, which any conversion needs.
            source = graph.add(
                "buffer",
                video_size=f"{frame.width}x{frame.height}",
                pix_fmt=frame.format.name,
                time_base=str(time_base),
                pixel_aspect="1",
                colorspace=str(frame.colorspace),
                range=str(frame.color_range),
            )
            nodes = (graph.add(*filter) for filter in filters)
            graph.link_nodes(source, *nodes, graph.add("buffersink")).configure()
        graph.vpush(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                yield graph.vpull()


def read_side_data(frame: av.VideoFrame) -> SideDataContainer:
    """Return the side data of `frame`. Its `side_data` property creates a reference cycle."""
    return SideDataContainer(frame)  # type: ignore[call-arg]


def _get_orientation_filters(frame: av.VideoFrame) -> tuple[Filter, ...]:
    if (matrix := read_side_data(frame).get("DISPLAYMATRIX")) is None:
        return ()
    signs = tuple(np.sign(np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]]).tolist())
    if any(signs) and signs not in _ORIENTATION_FILTERS:
        raise DataError("has a display rotation that is not a multiple of 90 degrees")
    return _ORIENTATION_FILTERS.get(signs, ())


def _is_transposed(frame_format: _FrameFormat) -> bool:
    return any(name == "transpose" for name, _ in frame_format.orientation)


def _is_yuv(frame: av.VideoFrame) -> bool:
    pixel_format = frame.format
    return not (pixel_format.is_rgb or pixel_format.has_palette or len(pixel_format.components) < 3)


def _get_full_chroma_format(frame: av.VideoFrame, video_format: VideoFormat) -> str:
    """Return the 4:4:4 pixel format with the depth of `video_format` and any alpha of `frame`."""
    has_alpha = any(component.is_alpha for component in frame.format.components)
    return replace(video_format, chroma="444", has_alpha=has_alpha).format
