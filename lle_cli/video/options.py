"""The command-line options for clips."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Literal

from lle_cli.api import Option
from lle_cli.errors import UsageError

Codec = Literal["h264", "hevc", "av1", "vp9", "ffv1"]


@dataclass(frozen=True, kw_only=True)
class VideoOptions:
    """How to read and write clips.

    Parameters
    ----------
    codec
        The video codec. The default is h264, or hevc for 10 bits; in WebM, vp9, or av1 for 10 bits.
    start
        The time in seconds at which to start reading a clip.
    duration
        The maximum number of seconds to read from a clip.
    sequence
        Treat the named images, or those of a directory, as the frames of one clip, in the order of
        their numbers.
    frame_rate
        Frames per second, for a sequence or a stream of images.
    realtime
        For a live stream from a pipe: drop the frames that arrive while another is processed, so
        that latency stays bounded, and report their number.
    """

    codec: Codec | None = None
    start: Annotated[float | None, Option(at_least=0)] = None
    duration: Annotated[float | None, Option(at_least=0)] = None
    sequence: bool = False
    frame_rate: Annotated[float, Option(at_least=0.01, at_most=1000)] = 25
    realtime: bool = False

    @property
    def is_trimmed(self) -> bool:
        return self.start is not None or self.duration is not None

    @property
    def exact_frame_rate(self) -> Fraction:
        return Fraction(self.frame_rate).limit_denominator(1001)

    def reject_clip_options(self) -> None:
        if self.is_trimmed or self.codec:
            raise UsageError(
                "--start, --duration and --codec are for clips, but the input is a single image"
            )

    @property
    def span(self) -> tuple[float, float]:
        """The start (inclusive) and end (exclusive) of the frames to read, in seconds."""
        start = self.start or 0
        end = math.inf if self.duration is None else start + self.duration
        # Subtract 1 ms, because times rounded to milliseconds can fall just after a frame's.
        return -math.inf if self.start is None else start - 1e-3, end - 1e-3
