"""Convert between YUV video frames and the RGB images that methods process."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np
from av import VideoFrame
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from lle_cli.arrays.samples import Depth, Samples, depth_of, to_depth
from lle_cli.codecs import Picture, hdr, spaces
from lle_cli.errors import DataError

RGB, BT709, UNSPECIFIED, BT601 = 0, 1, 2, 6
"""Code points of ITU-T H.273."""

# FFmpeg's default conversion is one 8-bit level too dark, an error that any gain amplifies.
_ACCURATE_SCALER_FLAGS = (
    Interpolation.BILINEAR
    | Interpolation.ACCURATE_RND
    | Interpolation.FULL_CHR_H_INT
    | Interpolation.FULL_CHR_H_INP
)


@dataclass(frozen=True)
class VideoFormat:
    """The size, chroma subsampling, bit depth and colour tags of a video's frames."""

    width: int
    height: int
    chroma: str = "420"
    bits: int = 8
    range: int = ColorRange.MPEG
    primaries: int = UNSPECIFIED
    transfer: int = UNSPECIFIED
    matrix: int = UNSPECIFIED
    siting: int = 0
    aspect: Fraction = Fraction(0)
    """The sample aspect ratio, or 0 if it is unknown."""
    has_alpha: bool = False
    """Whether frames are written with an alpha plane."""

    @classmethod
    def from_frame(cls, frame: VideoFrame, aspect: Fraction) -> Self:
        format = frame.format
        bits = 8 if max(component.bits for component in format.components) <= 8 else 10
        video_format = cls(frame.width, frame.height, bits=bits, aspect=aspect)
        video_format = replace(
            video_format, primaries=frame.color_primaries, transfer=frame.color_trc
        )
        if format.is_rgb or format.has_palette or len(format.components) < 3:
            return replace(video_format, matrix=video_format.effective_matrix)
        subsampling = 4 // format.chroma_width(4), 4 // format.chroma_height(4)
        return replace(
            video_format,
            chroma={(1, 1): "444", (1, 2): "444", (2, 2): "420"}.get(subsampling, "422"),
            range=frame.color_range,
            matrix=frame.colorspace,
            siting=frame.chroma_location,
        )

    @classmethod
    def from_image(cls, image: Picture) -> Self:
        height, width = image.samples.shape[:2]
        video_format = cls(width, height, primaries=BT709, transfer=BT709, aspect=Fraction(1))
        return replace(video_format, matrix=video_format.effective_matrix)

    @property
    def format(self) -> str:
        depth = f"{self.bits}le" if self.bits > 8 else ""
        return f"yuv{'a' * self.has_alpha}{self.chroma}p{depth}"

    @property
    def effective_matrix(self) -> int:
        """`matrix` if it is a YUV matrix, or else the one that players infer from the size."""
        if self.matrix not in (RGB, UNSPECIFIED):
            return self.matrix
        return BT709 if self.width >= 1280 or self.height > 576 else BT601

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (hdr.PQ, hdr.HLG)

    def set_colour_tags(self, frame: VideoFrame) -> VideoFrame:
        frame.color_range, frame.colorspace = self.range, self.matrix
        frame.color_primaries, frame.color_trc = self.primaries, self.transfer
        frame.chroma_location = self.siting
        return frame


def has_transparency(image: Picture) -> bool:
    """Return whether any pixel of `image` is not opaque at 8 bits."""
    return image.alpha is not None and bool(to_depth(image.alpha, "8").min() < 255)


class FrameConverter:
    """Converts frames of one `VideoFormat`. Not thread-safe, because it caches FFmpeg's scalers."""

    def __init__(self, video_format: VideoFormat) -> None:
        self._video_format = video_format
        self._to_rgb, self._from_rgb, self._yuv_to_yuv = (VideoReformatter() for _ in range(3))

    def convert_to_image(self, frame: VideoFrame) -> Picture:
        video_format = self._video_format
        pixels = self._convert_to_rgb(
            frame, "16" if video_format.bits > 8 or video_format.is_hdr else "8"
        )
        samples = np.ascontiguousarray(pixels[..., :3])
        if video_format.is_hdr:
            samples = hdr.to_working(samples, video_format.transfer)
        return Picture(samples, pixels[..., 3].copy() if pixels.shape[2] == 4 else None)

    def convert_to_frame(
        self, result: Picture, source: Picture, yuv_frame: VideoFrame | None
    ) -> VideoFrame:
        """Return `result` as a frame. If it is the unchanged `source`, reuse `yuv_frame`."""
        video_format = self._video_format
        if not video_format.has_alpha and has_transparency(result):
            raise DataError(
                "cannot hold transparency; write webm, mkv with --codec ffv1, or --format png"
            )
        if yuv_frame and result.samples is source.samples:
            return self._convert_to_yuv(self._yuv_to_yuv, yuv_frame)
        samples = spaces.to_srgb(result).as_rgb().samples
        if yuv_frame and video_format.is_hdr:
            original_rgb = self._convert_to_rgb(yuv_frame, "16")[..., :3]
            samples = hdr.to_signal(to_depth(samples, "16"), original_rgb, video_format.transfer)
        format = "rgb24" if depth_of(samples) == "8" else "rgb48le"
        if video_format.has_alpha and result.alpha is not None:
            samples = np.dstack([samples, to_depth(result.alpha, depth_of(samples))])
            format = "rgba" if format == "rgb24" else "rgba64le"
        return self._convert_to_yuv(self._from_rgb, VideoFrame.from_numpy_buffer(samples, format))

    def _convert_to_rgb(self, frame: VideoFrame, depth: Depth) -> Samples:
        has_alpha = any(component.is_alpha for component in frame.format.components)
        # Planar formats, because FFmpeg corrupts the colours when it interpolates chroma to rgb48.
        formats = ("rgb24", "rgba") if depth == "8" else ("gbrp16le", "gbrap16le")
        return self._reformat_frame(
            self._to_rgb, frame, formats[has_alpha], ColorRange.JPEG
        ).to_ndarray()

    def _convert_to_yuv(self, scaler: VideoReformatter, frame: VideoFrame) -> VideoFrame:
        video_format = self._video_format
        if (frame.format.name, frame.width, frame.height) != (
            video_format.format,
            video_format.width,
            video_format.height,
        ):
            frame = self._reformat_frame(
                scaler, frame, video_format.format, video_format.range or ColorRange.MPEG
            )
        return video_format.set_colour_tags(frame)

    def _reformat_frame(
        self, scaler: VideoReformatter, frame: VideoFrame, format: str, range: int
    ) -> VideoFrame:
        video_format = self._video_format
        return scaler.reformat(
            frame,
            video_format.width,
            video_format.height,
            format,
            src_colorspace=video_format.effective_matrix,
            dst_colorspace=video_format.effective_matrix,
            src_color_range=ColorRange.JPEG if frame.format.is_rgb else frame.color_range,
            dst_color_range=range,
            interpolation=_ACCURATE_SCALER_FLAGS,
            threads=1,
        )
