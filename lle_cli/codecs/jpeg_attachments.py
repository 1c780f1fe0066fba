"""Read and write the attachments of a JPEG file: gain map, motion clip and trailer."""

import re
from collections.abc import Iterator
from contextlib import suppress
from math import prod
from typing import NamedTuple

from lle_cli.codecs import exif, gain_maps, motion_clips, mpf, xmp
from lle_cli.codecs.jpeg_segments import APP1, APP2, JpegImage, pack_segment
from lle_cli.codecs.jpeg_vendor import read_vendor_segments
from lle_cli.codecs.picture import Attachments
from lle_cli.codecs.reading import Request, refuse_trailing_image, skip_padding

_EXTENDED_XMP_PREFIX = b"http://ns.adobe.com/xmp/extension/\0"
_DEPTH_PROPERTIES = rb"GDepth:|GImage:"
_MOTION_PROPERTIES = {b"GCamera:MotionPhoto": b"1", b"GCamera:MotionPhotoVersion": b"1"}
_DIRECTORY_XML = b"<Container:Directory><rdf:Seq>%s</rdf:Seq></Container:Directory>"
_ITEM_XML = (
    b'<rdf:li rdf:parseType="Resource"><Container:Item Item:Mime="%s" Item:Semantic="%s"'
    b' Item:Length="%d" Item:Padding="%d"/></rdf:li>'
)


class _Item(NamedTuple):
    """An entry of Google's container directory."""

    mime_type: bytes
    semantic: bytes
    length: int = 0
    padding: int = 0
    """The number of bytes between this item and the next."""


def count_declared_images(primary: JpegImage) -> int:
    """Return how many further images the multi-picture index or Google's XMP declares."""
    packets = b"".join(primary.get_bodies(APP1, b"http://ns.adobe.com/"))
    item_count = len(re.findall(rb"Item:Mime\W++image/", packets))
    return max(len(mpf.read_index(primary)), item_count - 1)


def read_attachments(
    data: memoryview, primary: JpegImage, request: Request
) -> tuple[Attachments, list[str]]:
    """Return the attachments of the file `data`, and the omissions that no output can avoid."""
    index = mpf.read_index(primary)
    declared_count = count_declared_images(primary)
    vendor_segments, omissions = read_vendor_segments(primary)
    gain_map, trailer = None, primary.remaining
    has_clip = False
    preview_limit = prod(primary.get_size()) if primary.find_segments(APP1, exif.PREFIX) else 0
    for number, (offset, image) in enumerate(_find_images(data, primary, index), 1):
        # An image after the clip must not cut the clip off the trailer.
        gap = data[len(data) - len(trailer) : offset]
        if not (has_clip := has_clip or motion_clips.find_clip(gap) is not None):
            trailer = image.remaining
        is_declared = number <= declared_count
        if gain_map is None and gain_maps.is_gain_map(image):
            if not (gain_map := _read_gain_map(image, request)):
                omissions.append("a damaged HDR gain map")
        elif index.get(offset) or (not is_declared and _is_preview(image, preview_limit)):
            continue
        elif not (is_declared or request.is_named_file):
            refuse_trailing_image(image.data)
        elif image.data != primary.data:
            omissions.append("further images in the file")
    refuse_trailing_image(trailer)

    extended_xmp = tuple(primary.get_bodies(APP1, _EXTENDED_XMP_PREFIX))
    if re.search(_DEPTH_PROPERTIES, b"".join(primary.get_bodies(APP1, b"http://ns.adobe.com/"))):
        # It is Base64 inside the XMP, and would not be rotated with the photo.
        extended_xmp = ()
        omissions.append("the depth map and any extended XMP")
    has_trailer = bool(re.search(rb"[^\0\s\xff]", trailer))
    attachments = Attachments(
        gain_map or None, bytes(trailer) if has_trailer else None, extended_xmp, vendor_segments
    )
    return attachments, omissions


def _find_images(
    data: memoryview, primary: JpegImage, index: dict[int, bool]
) -> Iterator[tuple[int, JpegImage]]:
    """Yield the offset and content of each further image, whether adjacent or indexed."""
    end, indexed_offsets = len(primary.data), sorted(index)
    while True:
        adjacent = len(data) - len(skip_padding(data[end:]))
        for offset in (adjacent, *(offset for offset in indexed_offsets if offset > adjacent)):
            if bytes(data[offset : offset + 3]) == b"\xff\xd8\xff":
                break
        else:
            return
        image = JpegImage.parse(data[offset:])
        yield offset, image
        end = offset + len(image.data)


def _is_preview(image: JpegImage, pixel_limit: int) -> bool:
    """Return whether `image` is a preview that only an older camera's maker note refers to."""
    return not image.find_segments(APP1, exif.PREFIX) and prod(image.get_size()) < pixel_limit


def _read_gain_map(image: JpegImage, request: Request) -> bytes:
    """Return the gain map in `image`, or b"" if it is damaged."""
    if not (image.is_complete and 0 < prod(image.get_size()) <= request.max_pixels):
        return b""
    with suppress(ValueError):
        gain_map = gain_maps.extract_gain_map(image)
        gain_maps.decode_gain_map(JpegImage.parse(memoryview(gain_map)))
        return gain_map
    return b""


def declare_attachments(packet: bytes | None, attachments: Attachments) -> bytes | None:
    """Return the photo's XMP `packet` with the properties by which viewers find `attachments`."""
    properties: dict[bytes, bytes] = {}
    items = [_Item(b"image/jpeg", b"Primary")]
    if attachments.extended_xmp:
        # Each part starts with the digest of the whole, in hexadecimal.
        properties[xmp.EXTENSION_PROPERTY] = re.sub(rb"\W", b"", attachments.extended_xmp[0][:32])
    if gain_map := attachments.gain_map:
        properties |= attachments.gain_map_properties
        if b"hdrgm:" in gain_map:
            properties.setdefault(b"hdrgm:Version", b"1.0")
        items.append(_Item(b"image/jpeg", b"GainMap", len(gain_map)))
    trailer = attachments.trailer or b""
    if (clip_offset := motion_clips.find_clip(trailer)) is not None:
        properties |= attachments.motion_properties or _MOTION_PROPERTIES
        is_quicktime = trailer[clip_offset + 8 : clip_offset + 10] == b"qt"
        mime_type = b"video/quicktime" if is_quicktime else b"video/mp4"
        items[-1] = items[-1]._replace(padding=clip_offset)
        # Viewers count back from the end of the file, so this includes Samsung's directory.
        items.append(_Item(mime_type, b"MotionPhoto", len(trailer) - clip_offset))
    directory = b""
    if clip_offset is not None or b"hdrgm:Version" in properties:
        directory = _DIRECTORY_XML % b"".join(_ITEM_XML % item for item in items)
    return xmp.add_properties(packet, properties, directory) if properties else packet


def build_segments(attachments: Attachments) -> list[bytes]:
    """Return the segments that the photo needs for `attachments`, except for the index."""
    segments = [
        pack_segment(APP1, _EXTENDED_XMP_PREFIX + part) for part in attachments.extended_xmp
    ]
    if attachments.gain_map:
        image = JpegImage.parse(memoryview(attachments.gain_map))
        # The photo's segment has only the two version numbers that start the map's.
        if parameters := image.get_body(APP2, gain_maps.ISO_PREFIX):
            segments.append(pack_segment(APP2, gain_maps.ISO_PREFIX + parameters[:4]))
    return segments
