"""Read and write image file directories (IFDs), the tag structure of TIFF and EXIF.

Values are copied between formats byte for byte. tifffile cannot do that: it converts EXIF to Python
values, and does not write it.
"""

import math
import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from lle_cli.errors import DataError

BYTE, SHORT, LONG, RATIONAL, UNDEFINED = 1, 3, 4, 5, 7
SUBFILE_TYPE, SUB_DIRECTORIES, XMP, IPTC = 254, 330, 700, 33723
PHOTOSHOP, C2PA = 34377, 52545
EXIF, GPS, INTEROPERABILITY, MAKER_NOTE = 34665, 34853, 40965, 37500

# The `struct` codes of one value, by field type.
_STRUCT_CODES = {1: "B", 2: "B", 3: "H", 4: "I", 5: "II", 6: "b", 7: "B", 8: "h", 9: "i", 10: "ii"}
_STRUCT_CODES |= {11: "f", 12: "d", 13: "I", 16: "Q", 17: "q", 18: "Q", 129: "B"}
_CHILDREN = {None: (EXIF, GPS), EXIF: (INTEROPERABILITY,)}
_OFFSET_TAGS = {273, 279, 324, 325, SUB_DIRECTORIES, 513, 514}
"""The offsets and sizes of strips, tiles, nested images and thumbnails."""
_MAX_ENTRY_COUNT = 4096
"""The limit per directory, as in libtiff."""
_OVERLAP_ALLOWANCE = 1 << 20


class Field(NamedTuple):
    type: int
    data: bytes | memoryview
    offset: int = 0
    """The offset of `data` in the source structure."""

    @property
    def length(self) -> int:
        return len(self.data) // struct.calcsize("=" + _STRUCT_CODES[self.type])


class Directory:
    """The fields of one directory, and the EXIF directories under it."""

    def __init__(self, order: str = "<", offset: int = 0) -> None:
        self.order, self.offset = order, offset
        self.fields: dict[int, Field] = {}
        self.children: dict[int, Directory] = {}
        self.end = 0
        """The end offset of the directory, its values and its children in the source."""

    def get_integers(self, tag: int) -> tuple[int, ...]:
        """Return the integers of `tag`, two for each rational, or () if it is absent."""
        field = self.fields.get(tag)
        if field is None or (code := _STRUCT_CODES[field.type]) in "fd":
            return ()
        return struct.unpack(f"{self.order}{field.length * len(code)}{code[0]}", field.data)

    def get_integer(self, tag: int, default: int = 0) -> int:
        field = self.fields.get(tag)
        if field is None or not field.data or (code := _STRUCT_CODES[field.type]) in "fd":
            return default
        return int(struct.unpack_from(self.order + code[0], field.data)[0])

    def get_reals(self, tag: int) -> tuple[float, ...]:
        """Return the numbers of `tag`. The rational 0/0, which means unknown, becomes 0."""
        field = self.fields.get(tag)
        if field and (code := _STRUCT_CODES[field.type]) in "fd":  # As Pillow writes floats.
            reals = struct.unpack(f"{self.order}{field.length}{code}", field.data)
            return tuple(real if math.isfinite(real) else 0 for real in reals)
        numbers = self.get_integers(tag)
        if not numbers or len(_STRUCT_CODES[self.fields[tag].type]) == 1:
            return numbers
        return tuple(a / b if b else 0 for a, b in zip(numbers[::2], numbers[1::2], strict=True))

    def get_bytes(self, tag: int) -> bytes | None:
        return bytes(self.fields[tag].data) if tag in self.fields else None

    def set_integers(self, tag: int, type: int, *numbers: int) -> None:
        layout = f"{self.order}{len(numbers)}{_STRUCT_CODES[type][0]}"
        self.fields[tag] = Field(type, struct.pack(layout, *numbers))

    def select_fields(self, tags: Collection[int]) -> Directory:
        """Return a directory with only the fields in `tags`, and the same children."""
        selected = Directory(self.order)
        selected.fields = {tag: field for tag, field in self.fields.items() if tag in tags}
        selected.children = self.children
        return selected


class Reader:
    """The directories of a TIFF or BigTIFF structure.

    Tags can point at the same bytes many times, so a small file could describe gigabytes. The
    data's size limits the values of each directory, and the entries and offset tables of all.
    """

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._order = ">" if bytes(data[:2]) == b"MM" else "<"
        is_bigtiff = self._unpack_at("H", 2) == (43,)
        self._count_code, self._pointer_code = ("Q", "Q") if is_bigtiff else ("H", "I")
        self._pointer_size = 8 if is_bigtiff else 4
        self._max_size = 2 * len(data) + _OVERLAP_ALLOWANCE
        self._structure_size = 0

    def iter_directories(self) -> Iterator[Directory]:
        """Yield the top-level directories: TIFF pages, or EXIF's main image and thumbnail."""
        visited_offsets = set()
        link = self._pointer_size
        while (
            offset := self._unpack_at(self._pointer_code, link)[0]
        ) and offset not in visited_offsets:
            visited_offsets.add(offset)
            yield self.read_directory(offset)
            link = self._get_entry_offsets(offset).stop

    def read_subifds(self, page: Directory) -> list[Directory]:
        """Return the SubIFDs of `page`: its previews, or the image of which it is a preview."""
        return [self.read_directory(offset) for offset in page.get_integers(SUB_DIRECTORIES)]

    def read_directory(self, offset: int, parent_tag: int | None = None) -> Directory:
        """Return the directory at `offset`, skipping tags whose values are out of bounds."""
        directory = Directory(self._order, offset)
        entries = self._get_entry_offsets(offset)
        if entries.stop > len(self._data):
            raise struct.error("the directory is truncated")
        if len(entries) > _MAX_ENTRY_COUNT:
            raise DataError(
                f"a TIFF or EXIF directory exceeds the limit of {_MAX_ENTRY_COUNT} tags"
            )
        for entry in entries:
            tag, type, length, pointer = self._unpack_at(f"HH2{self._pointer_code}", entry)
            if type in _STRUCT_CODES:
                size = length * struct.calcsize("=" + _STRUCT_CODES[type])
                start = pointer if size > self._pointer_size else entry + 4 + self._pointer_size
                if start + size <= len(self._data):
                    directory.fields[tag] = Field(type, self._data[start : start + size], start)
        self._check_overlap(directory, (len(entries) + 1) * entries.step)
        for tag in _CHILDREN.get(parent_tag, ()):
            if child := directory.get_integer(tag):
                with suppress(struct.error):
                    directory.children[tag] = self.read_directory(child, tag)
            directory.fields.pop(tag, None)
        directory.end = max(
            [entries.stop + self._pointer_size]
            + [field.offset + len(field.data) for field in directory.fields.values()]
            + [child.end for child in directory.children.values()]
        )
        return directory

    def _check_overlap(self, directory: Directory, table_size: int) -> None:
        sizes = {tag: len(field.data) for tag, field in directory.fields.items()}
        # Other values are not added up across directories, since pages may share a large profile.
        self._structure_size += table_size + sum(sizes.get(tag, 0) for tag in _OFFSET_TAGS)
        if max(self._structure_size, sum(sizes.values())) > self._max_size:
            raise DataError(
                "overlapping TIFF or EXIF tags exceed the limit of twice the data size plus 1 MiB"
            )

    def _get_entry_offsets(self, offset: int) -> range:
        (count,) = self._unpack_at(self._count_code, offset)
        start, step = offset + struct.calcsize(self._count_code), 4 + 2 * self._pointer_size
        return range(start, start + count * step, step)

    def _unpack_at(self, layout: str, offset: int) -> tuple[int, ...]:
        return struct.unpack(
            self._order + layout, self._data[offset : offset + struct.calcsize("=" + layout)]
        )


def serialise_directory(root: Directory) -> bytes:
    """Return a TIFF structure with `root` as its only top-level directory."""
    order = root.order
    result = bytearray(8)
    gap = range(0)

    # Many maker notes contain absolute offsets, so the note keeps its source offset.
    note = root.children[EXIF].fields.get(MAKER_NOTE) if EXIF in root.children else None
    fixed_note = note if note and 8 <= note.offset < 2**16 else None
    if fixed_note:
        gap = range(8, fixed_note.offset)
        result.extend(bytes(len(gap)) + fixed_note.data)

    def append_value(data: bytes) -> int:
        nonlocal gap
        if len(data) <= len(gap):  # Fill the gap, or the block could exceed JPEG's 64 KB.
            start, gap = gap.start, gap[len(data) + len(data) % 2 :]
        else:
            result.extend(bytes(len(result) % 2))
            start = len(result)
        result[start : start + len(data)] = data
        return start

    def append_directory(directory: Directory) -> int:
        fields = directory.fields | {
            tag: Field(LONG, struct.pack(f"{order}I", append_directory(child)))
            for tag, child in directory.children.items()
        }
        table = struct.pack(f"{order}H", len(fields))
        for tag, field in sorted(fields.items()):
            value = bytes(field.data)
            if len(value) > 4:
                value = struct.pack(
                    f"{order}I", field.offset if field is fixed_note else append_value(value)
                )
            table += struct.pack(f"{order}HHI4s", tag, field.type, field.length, value)
        return append_value(table + bytes(4))

    first = append_directory(root)
    result[:8] = struct.pack(f"{order}2sHI", b"II" if order == "<" else b"MM", 42, first)
    return bytes(result)
