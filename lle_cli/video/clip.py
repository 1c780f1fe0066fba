"""The types that every clip reader returns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

from lle_cli.codecs import Picture
from lle_cli.video.options import VideoOptions

if TYPE_CHECKING:
    from av import VideoFrame

    from lle_cli.video.pixels import VideoFormat
    from lle_cli.video.tracks import Tracks


class ClipFrame(NamedTuple):
    image: Picture
    pts: int
    """The presentation timestamp, in the clip's `time_base`."""
    duration: int = 1
    yuv_frame: VideoFrame | None = None
    """The decoded and oriented video frame, before its conversion to RGB."""


@dataclass
class Clip:
    name: str
    """The input's name in messages."""
    frames: Iterator[ClipFrame]
    rate: Fraction
    """The average frame rate, in frames per second."""
    time_base: Fraction
    frame_count: int | None = None
    """An estimate, for the progress bar."""
    video_format: VideoFormat | None = None
    """The pixel format of a video, or None for a clip of images."""
    tracks: Tracks | None = None
    """The audio, subtitles, chapters and tags of a video file."""
    omissions: list[str] = field(default_factory=list)
    """The content that the reader drops; see `files.omissions`. Complete after the last frame."""


def trim_frames[T](frames: Iterable[T], rate: Fraction, options: VideoOptions) -> Iterator[T]:
    """Yield those of `frames`, which have the constant `rate`, that lie in `options.span`."""
    start, end = options.span
    for index, frame in enumerate(frames):
        if index / rate >= end:
            return
        if index / rate >= start:
            yield frame
