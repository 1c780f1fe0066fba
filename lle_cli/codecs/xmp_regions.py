"""Apply an orientation to the regions of an XMP packet, such as tagged faces.

The schemas are those of the Metadata Working Group (MWG), ACDSee, Microsoft and IPTC. Properties
are matched under any prefix.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import isfinite
from typing import NamedTuple

from lle_cli.codecs import xmp
from lle_cli.codecs.orientation import Transform, get_transform
from lle_cli.errors import DataError

Size = tuple[float, float]
_PREFIX = rb"[\w.-]++:"
_MAX_REGIONS_SIZE = 1 << 20


class _Frame(NamedTuple):
    transform: Transform
    size: Size
    """The width and height after the transform, in the unit of the coordinates."""

    def map_corner(self, x: float, y: float, width: float = 0, height: float = 0) -> list[float]:
        """Return the new top left corner of a rectangle, or the new position of a point."""
        if self.transform.transposes:
            x, y, width, height = y, x, height, width
        return [
            self.size[0] - x - width if self.transform.flips_x else x,
            self.size[1] - y - height if self.transform.flips_y else y,
        ]

    def select_unit(self, unit: bytes) -> _Frame:
        return self if unit == b"pixel" else self._replace(size=(1, 1))


def orient_regions(packet: bytes, orientation: int, size: Size) -> bytes:
    """Return `packet` for an image that has the width and height `size` after `orientation`."""
    frame = _Frame(get_transform(orientation), size)
    if not any(frame.transform):
        return packet
    available_bytes = _MAX_REGIONS_SIZE

    def edit_within_limit(orient: Callable[[_Frame, bytes], bytes], element: bytes) -> bytes:
        nonlocal available_bytes
        if (available_bytes := available_bytes - len(element)) < 0:
            raise DataError(f"XMP regions exceed the limit of {_MAX_REGIONS_SIZE >> 20} MiB")
        return orient(frame, element)

    for name, orient in [
        (b"Regions", _orient_mwg_regions),
        (b"RegionInfo", _orient_microsoft_regions),
        (b"RegionBoundary", _orient_iptc_boundary),
    ]:
        packet = xmp.edit_elements(packet, _PREFIX + name, partial(edit_within_limit, orient))
    return packet


def _orient_mwg_regions(frame: _Frame, regions: bytes) -> bytes:
    # Some programs ignore the standard and describe the upright image, as their dimensions show.
    is_upright = False

    def swap_dimensions(element: bytes) -> bytes:
        nonlocal is_upright
        size = _get_numbers(element, b"w", b"h")
        if size and size[0] != size[1]:
            is_upright = (size[0] > size[1]) == (frame.size[0] > frame.size[1])
        return _set_numbers(element, [b"h", b"w"], size)

    def orient_area(area: bytes) -> bytes:
        if centre := _get_numbers(area, b"x", b"y"):
            unit = xmp.get_property(area, _PREFIX + b"unit")
            area = _set_numbers(area, [b"x", b"y"], frame.select_unit(unit).map_corner(*centre))
        if frame.transform.transposes:
            area = _set_numbers(area, [b"h", b"w"], _get_numbers(area, b"w", b"h"))
        return area

    if frame.transform.transposes:
        swapped = xmp.edit_elements(regions, _PREFIX + b"AppliedToDimensions", swap_dimensions)
        if is_upright:
            return regions
        regions = swapped
    return xmp.edit_elements(regions, _PREFIX + rb"(?:DLY|ALG)?Area", orient_area)


def _orient_microsoft_regions(frame: _Frame, regions: bytes) -> bytes:
    def orient_region(region: bytes) -> bytes:
        match _parse_numbers(xmp.get_property(region, _PREFIX + b"Rectangle").split(b",", 4)):
            case [x, y, width, height]:
                size = (height, width) if frame.transform.transposes else (width, height)
                corner = frame.select_unit(b"relative").map_corner(x, y, width, height)
                text = b", ".join(map(_format_number, [*corner, *size]))
                return xmp.set_property(region, _PREFIX + b"Rectangle", text)
        return region

    return xmp.edit_elements(regions, b"rdf:li", orient_region)


def _orient_iptc_boundary(frame: _Frame, boundary: bytes) -> bytes:
    unit = xmp.get_property(boundary, _PREFIX + b"rbUnit")

    def orient_shape(shape: bytes) -> bytes:
        size = _get_numbers(shape, b"rbW", b"rbH")
        if corner := _get_numbers(shape, b"rbX", b"rbY"):
            corner = frame.select_unit(unit).map_corner(*corner, *size)
            shape = _set_numbers(shape, [b"rbX", b"rbY"], corner)
        if not frame.transform.transposes:
            return shape
        # A circle's relative radius is a fraction of the image width.
        scale = 1 if unit == b"pixel" else frame.size[1] / frame.size[0]
        radius = [scale * value for value in _get_numbers(shape, b"rbRx")]
        return _set_numbers(_set_numbers(shape, [b"rbRx"], radius), [b"rbH", b"rbW"], size)

    if b":rbVertices" in boundary:
        return xmp.edit_elements(boundary, b"rdf:li", orient_shape)
    return orient_shape(boundary)


def _get_numbers(element: bytes, *names: bytes) -> list[float]:
    return _parse_numbers([xmp.get_property(element, _PREFIX + name) for name in names])


def _parse_numbers(texts: list[bytes]) -> list[float]:
    """Return the numbers in `texts`, or an empty list unless all are valid and finite."""
    with suppress(ValueError):
        if all(map(isfinite, numbers := [float(text) for text in texts])):
            return numbers
    return []


def _set_numbers(element: bytes, names: list[bytes], numbers: list[float]) -> bytes:
    for name, number in zip(names, numbers, strict=False):
        element = xmp.set_property(element, _PREFIX + name, _format_number(number))
    return element


def _format_number(number: float) -> bytes:
    return (b"%.8f" % number).rstrip(b"0").rstrip(b".")
