"""Read and patch the ISO media boxes of AVIF and HEIC that the codec libraries do not expose."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from lle_cli.codecs.orientation import compose_orientations
from lle_cli.codecs.picture import HdrCoding, Metadata
from lle_cli.codecs.reading import (
    CONTENT_CREDENTIALS,
    UNREADABLE_GAIN_MAP,
    Damaged,
    apply_cicp,
    refuse_trailing_image,
)

_UNSPECIFIED = 2
_C2PA_UUID = bytes.fromhex("d8fec3d61b0e483c92975828877ec481")
_TRANSFORM_ORIENTATIONS = {b"irot": (1, 8, 3, 6), b"imir": (4, 2)}


class Description(NamedTuple):
    primaries: int = _UNSPECIFIED
    transfer: int = _UNSPECIFIED
    """This and `primaries` are code points of ITU-T H.273."""
    limited_range: bool = False
    grey: bool = False
    premultiplied: bool = False
    sequence: bool = False
    companion_count: int = 0
    """The number of stereo views and alternative renditions beside the primary image."""
    orientation: int = 1
    """The EXIF orientation that equals the rotation and mirror properties."""
    has_iso_gain_map: bool = False
    motion_clip: bytes | None = None
    has_credentials: bool = False


def build_metadata(metadata: Metadata, description: Description, *, grey: bool) -> Metadata:
    """Return the decoder's `metadata` with the fields of `description` added."""
    omissions = metadata.omissions + (CONTENT_CREDENTIALS,) * description.has_credentials
    if description.has_iso_gain_map and not metadata.attachments.gain_map:
        omissions = *omissions, UNREADABLE_GAIN_MAP
    return replace(
        apply_cicp(metadata, description.primaries, description.transfer, grey=grey),
        attachments=replace(metadata.attachments, trailer=description.motion_clip),
        omissions=omissions,
    )


def read_description(data: memoryview) -> Description:
    top_level, has_credentials = {}, False
    for kind, body, remaining in _iter_boxes_with_remainder(data):
        top_level[kind] = body
        has_credentials |= kind == b"uuid" and body[:16] == _C2PA_UUID
        refuse_trailing_image(remaining)
    description = Description(sequence=b"moov" in top_level, has_credentials=has_credentials)
    if clip := top_level.get(b"mpvd"):
        # Samsung nests its own records after the clip. They hold offsets into this file.
        ends = (
            len(box) + 8 + len(remaining)
            for kind, box, remaining in _iter_boxes_with_remainder(clip)
            if kind == b"sefd"
        )
        description = description._replace(motion_clip=bytes(clip[: len(clip) - next(ends, 0)]))
    if b"meta" not in top_level:
        return description
    meta = dict(iter_boxes(top_level[b"meta"][4:]))
    properties = _get_item_properties(meta)
    description = description._replace(
        orientation=_get_orientation(properties), has_iso_gain_map=bool(_find_tone_maps(meta))
    )
    if b"grpl" in meta:
        description = description._replace(companion_count=len(_find_companions(meta)))
    if b"iref" in meta:
        description = description._replace(
            premultiplied=b"prem" in dict(iter_boxes(meta[b"iref"][4:]))
        )
    for kind, body in properties:
        if kind == b"colr" and bytes(body[:4]) == b"nclx":
            primaries, transfer, flags = struct.unpack_from(">HH2xB", body, 4)
            description = description._replace(
                primaries=primaries, transfer=transfer, limited_range=flags < 128
            )
        elif kind == b"pixi":
            description = description._replace(grey=bytes(body[4:5]) == b"\1")
    return description


def get_item_orientation(data: memoryview, item_id: int) -> int:
    """Return the EXIF orientation that the decoder applies to the item `item_id`."""
    meta = dict(iter_boxes(dict(iter_boxes(data))[b"meta"][4:]))
    return _get_orientation(_get_item_properties(meta, item_id))


def _get_orientation(properties: list[tuple[bytes, memoryview]]) -> int:
    orientation = 1
    for kind, body in properties:
        if kind in _TRANSFORM_ORIENTATIONS and body:
            choices = _TRANSFORM_ORIENTATIONS[kind]
            orientation = compose_orientations(orientation, choices[body[0] % len(choices)])
    return orientation


def replace_profile(file: bytes | memoryview, coding: HdrCoding) -> memoryview:
    """Return a file from libvips with `coding` in place of its ICC profile, which it cannot write.

    A final unused property takes up the remaining bytes, so that no offset in the file changes.
    """
    result = memoryview(bytearray(file))
    meta = dict(iter_boxes(dict(iter_boxes(result))[b"meta"][4:]))
    container = dict(iter_boxes(meta[b"iprp"]))[b"ipco"]
    # libheif's default conversion to YCbCr is BT.601 (matrix 6) in full range.
    colour = struct.pack(">4s3HB", b"nclx", *coding, 6, 0x80)
    properties = b"".join(
        _pack_box(kind, colour if kind == b"colr" else bytes(body))
        for kind, body in iter_boxes(container)
    )
    container[:] = properties + _pack_box(b"free", bytes(len(container) - len(properties) - 8))
    return result


def _pack_box(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I4s", len(body) + 8, kind) + body


def replace_exif(file: bytes | memoryview, block: bytes) -> list[bytes | memoryview]:
    """Return the chunks of the newly encoded `file` with `block` as its EXIF item.

    Pillow and libvips both re-serialise EXIF, which breaks the offsets in maker notes.
    """
    result = memoryview(bytearray(file))
    meta = dict(iter_boxes(dict(iter_boxes(result))[b"meta"][4:]))
    entries = (bytes(entry) for _, entry in iter_boxes(meta[b"iinf"][6:]))
    item = next(entry[4:6] for entry in entries if entry[8:12] == b"Exif")
    table, offset = meta[b"iloc"], 8
    (offset_size, length_size), base_size = divmod(table[4], 16), table[5] >> 4
    prefix_size = 6 if table[0] else 4  # The item ID, construction method and data reference.
    while bytes(table[offset : offset + 2]) != item:
        offset += prefix_size + base_size + 2
        offset += int.from_bytes(table[offset - 2 : offset]) * (offset_size + length_size)
    body = bytes(4) + block  # The offset of the TIFF header comes first.
    table[
        offset + prefix_size : offset + prefix_size + base_size + 2 + offset_size + length_size
    ] = (
        bytes(base_size)
        + (1).to_bytes(2)
        + (len(result) + 8).to_bytes(offset_size)
        + len(body).to_bytes(length_size)
    )
    return [result, _pack_box(b"mdat", body)]


def iter_boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """Yield the type and body of each box in `data`."""
    return ((kind, body) for kind, body, _ in _iter_boxes_with_remainder(data))


def _iter_boxes_with_remainder(data: memoryview) -> Iterator[tuple[bytes, memoryview, memoryview]]:
    while len(data) >= 8:
        size, kind = struct.unpack_from(">I4s", data)
        start = 8
        if size == 1:
            (size,), start = struct.unpack_from(">Q", data, 8), 16
        end = max(size or len(data), start)
        yield kind, data[start:end], data[end:]
        data = data[end:]


def _find_companions(meta: dict[bytes, memoryview]) -> set[int]:
    grouped = {
        item
        for kind, body in iter_boxes(meta[b"grpl"])
        if kind in (b"ster", b"altr")
        for item in struct.unpack_from(f">{int.from_bytes(body[8:12])}I", body, 12)
    }
    # A tone-mapped rendition is in a group too, but the decoder does not count it as an image.
    return grouped - _find_tone_maps(meta) - {_get_primary_id(meta)}


def _find_tone_maps(meta: dict[bytes, memoryview]) -> set[int]:
    """Return the IDs of the items that apply an ISO 21496-1 gain map."""
    return {item_id for item_id, text in _list_items(meta) if text.startswith("tmap")}


def _list_items(meta: dict[bytes, memoryview]) -> Iterator[tuple[int, str]]:
    """Yield the ID of each item, and its type, name and MIME type as one string."""
    table = meta.get(b"iinf", memoryview(bytes(6)))
    for _, entry in iter_boxes(table[8 if any(table[:1]) else 6 :]):
        id_end = 8 if bytes(entry[:1]) == b"\3" else 6
        try:
            yield int.from_bytes(entry[4:id_end]), str(entry[id_end + 2 :], "utf-8")
        except UnicodeDecodeError as error:  # It would crash pi-heif with a segmentation fault.
            raise Damaged("an item type is not valid UTF-8") from error


def _get_primary_id(meta: dict[bytes, memoryview]) -> int:
    return int.from_bytes(meta.get(b"pitm", b"")[4:])


def _get_item_properties(
    meta: dict[bytes, memoryview], item_id: int | None = None
) -> list[tuple[bytes, memoryview]]:
    """Return the properties of the item `item_id`, by default of the primary item."""
    nothing = memoryview(b"")
    item_id = item_id or _get_primary_id(meta)
    container = dict(iter_boxes(meta.get(b"iprp", nothing)))
    properties = dict(enumerate(iter_boxes(container.get(b"ipco", nothing)), 1))
    table = container.get(b"ipma", nothing)
    version, flags, items = struct.unpack_from(">B2xBI", table)
    entry = struct.Struct(">IB" if version else ">HB")
    # The top bit of an index marks the property as essential.
    code, mask = ("H", 0x7FFF) if flags & 1 else ("B", 0x7F)
    offset = 8
    for _ in range(items):
        item, count = entry.unpack_from(table, offset)
        indices = struct.unpack_from(f">{count}{code}", table, offset + entry.size)
        if item == item_id:
            return [properties[i & mask] for i in indices if i & mask in properties]
        offset += entry.size + count * struct.calcsize(code)
    return []
