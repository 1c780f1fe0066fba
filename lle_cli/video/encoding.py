"""Write a video file."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO, NamedTuple

import av
import numpy as np
from av.stream import Stream
from av.video.frame import PictureType
from av.video.stream import VideoStream

from lle_cli.codecs import Picture
from lle_cli.codecs.containers import MUXERS
from lle_cli.errors import DataError, UsageError
from lle_cli.files.images import WriteOptions
from lle_cli.system.process import thread_count
from lle_cli.video.clip import Clip, ClipFrame
from lle_cli.video.mastering import HdrMetadata
from lle_cli.video.mp4 import GPS_TRACK, append_gps_track
from lle_cli.video.options import Codec
from lle_cli.video.pixels import FrameConverter, VideoFormat, has_transparency

DEFAULT_QUALITY = 80

_BLU_RAY_EXTENSIONS = "mts", "m2ts"
"""The extensions of M2TS, the transport stream variant that camcorders write."""
_MP4_TAGS = {"album", "artist", "comment", "copyright", "creation_time", "date", "title"}


class _Encoder(NamedTuple):
    name: str
    options: Mapping[str, str]
    muxers: tuple[str, ...]
    crf: tuple[int, int, int] | None = None
    """The CRF values for --quality 1, 80 and 100."""
    parameters_option: str | None = None
    """The option that takes the library's own parameters, including HDR metadata."""


_COMMON_MUXERS = "mp4", "mov", "matroska", "mpegts", "nut"
_ENCODERS: dict[Codec, _Encoder] = {
    "h264": _Encoder("libx264", {"preset": "veryfast"}, _COMMON_MUXERS, (45, 18, 4), "x264-params"),
    "hevc": _Encoder("libx265", {"preset": "veryfast"}, _COMMON_MUXERS, (45, 20, 4), "x265-params"),
    "av1": _Encoder(
        "libsvtav1", {"preset": "10"}, ("mp4", "matroska", "webm"), (63, 28, 4), "svtav1-params"
    ),
    "vp9": _Encoder(
        "libvpx-vp9",
        {"b": "0", "cpu-used": "4", "row-mt": "1"},
        ("mp4", "matroska", "webm", "nut"),
        (63, 28, 4),
    ),
    "ffv1": _Encoder("ffv1", {"level": "3"}, ("matroska", "nut")),
}


class Writer:
    """Encodes frames like `first_image` into a container, with the other tracks of `clip`."""

    def __init__(
        self,
        file: BinaryIO,
        clip: Clip,
        video_format: VideoFormat,
        first_image: Picture,
        extension: str,
        codec: Codec | None,
        write_options: WriteOptions,
    ) -> None:
        muxer = MUXERS[extension]
        codec = codec or _select_codec(muxer, video_format, first_image)
        if muxer not in _ENCODERS[codec].muxers:
            raise UsageError(f"{extension} cannot hold {codec}; write mkv, or use another --codec")
        self._file, self._clip, self._strip = file, clip, write_options.strip
        self._omissions: list[str] = []
        video_format = self._fit_video_format(video_format, codec, muxer, first_image)
        self._converter = FrameConverter(video_format)
        self._output = av.open(file, "w", muxer)
        self._stream = self._add_video_stream(
            video_format, codec, write_options.quality or DEFAULT_QUALITY
        )
        self._gps_track = None
        if tracks := clip.tracks:
            blu_ray = extension in _BLU_RAY_EXTENSIONS
            tracks.add_streams(
                self._output, self._stream, clip.rate, strip=write_options.strip, blu_ray=blu_ray
            )
            gps_track = tracks.demuxer.gps_track
            # Its fixes are matched to the frames only by their order, so it cannot be trimmed.
            is_copyable = muxer in ("mp4", "mov") and file.seekable() and not tracks.is_trimmed
            if gps_track and gps_track.blocks and is_copyable and not write_options.strip:
                self._gps_track = gps_track
        self._output.container_options.update(self._build_muxer_options(extension, file.seekable()))

    def write(self, result: Picture, source: ClipFrame) -> None:
        frame = self._converter.convert_to_frame(result, source.image, source.yuv_frame)
        frame.time_base, frame.pict_type = self._clip.time_base, PictureType.NONE
        frame.pts, frame.duration = source.pts, source.duration
        self._encode_and_mux(frame)

    def finish_output(self) -> None:
        self._encode_and_mux(None)
        self._output.close()
        if self._gps_track and not append_gps_track(self._file, self._gps_track):
            self._gps_track = None

    def list_omissions(self) -> list[str]:
        tracks = self._clip.tracks
        omissions = self._omissions + (tracks.list_omissions(strip=self._strip) if tracks else [])
        return [text for text in omissions if not (self._gps_track and text == GPS_TRACK)]

    def abort_output(self) -> None:
        """Close the container now, because PyAV would write to the file when garbage-collected."""
        with suppress(av.FFmpegError, OSError):
            self._output.close()

    def _encode_and_mux(self, frame: av.VideoFrame | None) -> None:
        tracks = self._clip.tracks
        try:
            self._output.mux(self._stream.encode(frame))
            self._output.mux(list(tracks.take_packets(flush=frame is None)) if tracks else [])
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise
            raise DataError(f"cannot be encoded: {error.strerror}") from error

    def _fit_video_format(
        self, video_format: VideoFormat, codec: Codec, muxer: str, first_image: Picture
    ) -> VideoFormat:
        """Return `video_format` with a pixel format that `codec` supports at its size."""
        if codec == "av1" and video_format.chroma != "420":
            self._omissions.append(f"the {':'.join(video_format.chroma)} chroma resolution, in AV1")
            video_format = replace(video_format, chroma="420")
        if codec == "vp9" and video_format.bits > 8:
            self._omissions.append("the 10-bit depth, in VP9")
            video_format = replace(video_format, bits=8)
        if codec in ("h264", "hevc") and (video_format.width % 2 or video_format.height % 2):
            video_format = replace(video_format, chroma="444")
        if first_image.alpha is not None and codec == "ffv1":
            video_format = replace(video_format, has_alpha=True)
        if first_image.alpha is not None and codec == "vp9" and muxer in ("matroska", "webm"):
            # Decoders support VP9's alpha only with 4:2:0.
            if video_format.chroma != "420" and has_transparency(first_image):
                self._omissions.append(
                    f"the {':'.join(video_format.chroma)} chroma resolution, in VP9"
                )
                video_format = replace(video_format, chroma="420")
            video_format = replace(video_format, has_alpha=video_format.chroma == "420")
        return video_format

    def _add_video_stream(
        self, video_format: VideoFormat, codec: Codec, quality: int
    ) -> VideoStream:
        encoder, clip = _ENCODERS[codec], self._clip
        options = dict(encoder.options)
        if encoder.crf:
            options["crf"] = str(round(np.interp(quality, [1, DEFAULT_QUALITY, 100], encoder.crf)))
        hdr = HdrMetadata.parse_side_data(clip.tracks.hdr_metadata if clip.tracks else {})
        if encoder.parameters_option:
            parameters = hdr.format_parameters(codec)
            if codec == "hevc":
                parameters += ["log-level=none", f"pools={thread_count()}"]
            if parameters:
                options[encoder.parameters_option] = ":".join(parameters)
        os.environ.setdefault("SVT_LOG", "0")
        stream: Stream
        if hdr and not encoder.parameters_option:
            stream = hdr.add_stream(self._output, codec)
            stream.cctx.framerate = clip.rate
            stream.cctx.options.update(options)
            if self._output.format.name == "nut":
                self._omissions.append("the HDR mastering metadata")
        else:
            stream = self._output.add_stream(encoder.name, clip.rate, options)
        assert isinstance(stream, VideoStream)
        context = stream.cctx
        context.width, context.height, context.pix_fmt = (
            video_format.width,
            video_format.height,
            video_format.format,
        )
        context.color_range, context.colorspace = video_format.range, video_format.matrix
        context.color_primaries, context.color_trc = video_format.primaries, video_format.transfer
        context.chroma_sample_location = video_format.siting
        stream.time_base = context.time_base = clip.time_base
        context.thread_type, context.thread_count = "AUTO", min(thread_count(), 16)
        # PyAV's log callback takes the GIL, which can deadlock an encoder's threads.
        context.options["log_level_offset"] = str(av.logging.TRACE)
        if video_format.aspect:
            context.sample_aspect_ratio = video_format.aspect
        if codec == "hevc" and self._output.format.name in ("mp4", "mov"):
            context.codec_tag = "hvc1"  # Apple's players reject the default, hev1.
        return stream

    def _build_muxer_options(self, extension: str, seekable: bool) -> dict[str, str]:
        options = {"fflags": "+bitexact" + "+flush_packets" * (not seekable)}
        if MUXERS[extension] in ("mp4", "mov"):
            # Vendor tags, such as com.apple.quicktime.creationdate, need the `mdta` key format.
            flags = "+use_metadata_tags" * any(
                key.lower() not in _MP4_TAGS for key in self._output.metadata
            )
            flags += "+frag_keyframe+delay_moov+default_base_moof" * (not seekable)
            options["movflags"] = flags or "0"
        if extension in _BLU_RAY_EXTENSIONS:
            options["mpegts_m2ts_mode"] = "1"
        return options


def _select_codec(muxer: str, video_format: VideoFormat, first_image: Picture) -> Codec:
    """Return the default codec for frames like `first_image`."""
    if muxer in ("matroska", "webm") and has_transparency(first_image):
        return "vp9"
    if muxer == "webm":
        return "av1" if video_format.bits > 8 else "vp9"  # PyAV's VP9 encoder has only 8 bits.
    return "hevc" if video_format.bits > 8 else "h264"
