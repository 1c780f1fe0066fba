"""Signatures and extensions of the video containers, which FFmpeg reads and writes."""

import re
from typing import NamedTuple

from lle_cli.codecs import registry

SIGNATURE_SIZE = 512
"""The number of leading bytes that format detection needs."""


class Container(NamedTuple):
    demuxer: str
    signature: bytes
    muxers: dict[str, str] = {}
    """FFmpeg's muxer name for each output extension, without the dot."""


Y4M = Container("yuv4mpegpipe", rb"YUV4MPEG2 ", {"y4m": "yuv4mpegpipe"})
MJPEG = Container("mjpeg", rb"(?!)", {"mjpeg": "mjpeg", "mjpg": "mjpeg"})
"""Concatenated JPEG images. Only the extension distinguishes them from a JPEG file."""
_CONTAINERS = (
    Y4M,
    MJPEG,
    Container(
        "mov", rb".{4}(ftyp|moov|mdat|wide|free|skip)", {"mp4": "mp4", "m4v": "mp4", "mov": "mov"}
    ),
    Container("matroska", rb"\x1aE\xdf\xa3", {"mkv": "matroska", "webm": "webm"}),
    Container(
        "mpegts", rb"(G.{187}){2}G|(.{4}G.{187}){2}", dict.fromkeys(("ts", "mts", "m2ts"), "mpegts")
    ),
    Container("avi", rb"RIFF.{4}AVI "),
    Container("nut", rb"nut/multimedia", {"nut": "nut"}),
    Container("mpeg", rb"\0\0\x01\xba"),
    Container("flv", rb"FLV\x01"),
    Container("asf", rb"0&\xb2u\x8ef\xcf\x11"),
    Container("ogg", rb"OggS"),
    Container("mxf", rb"\x06\x0e\+4\x02\x05\x01\x01"),
)
MUXERS = {extension: muxer for c in _CONTAINERS for extension, muxer in c.muxers.items()}
EXTENSIONS = frozenset(f".{extension}" for extension in MUXERS).union(
    (".3g2", ".3gp", ".avi", ".flv", ".mpeg", ".mpg", ".mxf", ".ogv", ".vob", ".wmv")
)


def detect_container(head: bytes | memoryview) -> Container | None:
    """Return the container whose signature matches `head`, or None for an image or other data.

    HEIC, AVIF and CR3 match MP4's signature, but are images.
    """
    if any(format.matches(memoryview(head)) for format in registry.BUILT_IN):
        return None  # Avoid compiling the container signatures for an image.
    container = next((c for c in _CONTAINERS if re.match(c.signature, head, re.DOTALL)), None)
    return None if container and registry.detect_format(memoryview(head)) else container
