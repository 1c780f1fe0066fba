"""The MP4 clip of a motion photo, which Google and Samsung append to the image."""

import re
import struct
from collections.abc import Iterator

from lle_cli.codecs import boxes
from lle_cli.codecs.orientation import get_transform

_ONE = 1 << 16
"""In the fixed-point format of a track header."""
_TRACK_GEOMETRY = struct.Struct(">2i4x2i4x2i4x2I")
"""The end of a track header: the matrix entries a, b, c, d, x and y, the width and the height."""


def find_clip(trailer: bytes | memoryview | None) -> int | None:
    """Return the offset of the clip in `trailer`, or None if it has none."""
    match = re.search(rb"(?s)\0\0\0.ftyp(?!hei|mif|avi)", trailer or b"")
    return match.start() if match else None


def orient_clip(trailer: bytes, orientation: int) -> bytes:
    """Return `trailer` with `orientation` added to the display matrix of its clip."""
    transform, result = get_transform(orientation), bytearray(trailer)
    for geometry in _find_video_geometries(memoryview(result)):
        a, b, c, d, _, _, width, height = _TRACK_GEOMETRY.unpack(geometry)
        if max(map(abs, (a, b, c, d))) > _ONE or max(width, height) >= 2**30:
            continue
        if transform.transposes:
            a, b, c, d = b, a, d, c
        a, c = (-a, -c) if transform.flips_x else (a, c)
        b, d = (-b, -d) if transform.flips_y else (b, d)
        # The translation moves the transformed frame back to positive coordinates.
        x = -(min(a, 0) * width + min(c, 0) * height) // _ONE
        y = -(min(b, 0) * width + min(d, 0) * height) // _ONE
        for offset, pair in ((0, (a, b)), (12, (c, d)), (24, (x, y))):
            struct.pack_into(">2i", geometry, offset, *pair)
    return bytes(result)


def is_sideways(trailer: bytes, width: int, height: int) -> bool:
    """Return whether the clip has no rotation, and is landscape for a portrait photo or vice versa.

    Such a clip depends on the photo's orientation tag. Others are already displayed upright.
    """
    for geometry in _find_video_geometries(memoryview(trailer)):
        *matrix, _, _, clip_width, clip_height = _TRACK_GEOMETRY.unpack(geometry)
        return matrix == [_ONE, 0, 0, _ONE] and (clip_width - clip_height) * (width - height) < 0
    return False


def _find_video_geometries(trailer: memoryview) -> Iterator[memoryview]:
    if (offset := find_clip(trailer)) is None:
        return
    movie = next(
        (body for kind, body in boxes.iter_boxes(trailer[offset:]) if kind == b"moov"), None
    )
    for kind, track in boxes.iter_boxes(movie or memoryview(b"")):
        header = dict(boxes.iter_boxes(track)).get(b"tkhd") if kind == b"trak" else None
        # Tracks other than video have no width and height.
        if header and len(header) >= _TRACK_GEOMETRY.size and any(header[-8:]):
            yield header[-_TRACK_GEOMETRY.size :]
