"""Read and edit XMP packets.

A packet is edited as text, by the customary prefixes, so that all else in it stays as it was, even
if it is not well-formed. Name parameters are regular expressions. Operations take linear time.
"""

import re
from collections.abc import Callable, Iterator, Mapping

from lle_cli.errors import DataError

GAIN_MAP_PROPERTIES = rb"(?:hdrgm|HDRGainMap|apdi):[\w.-]+"
MOTION_PROPERTIES = rb"G?Camera:(?:MotionPhoto|MicroVideo)\w*"
EXTENSION_PROPERTY = rb"xmpNote:HasExtendedXMP"

MAX_UNCLOSED_ELEMENTS = 16
MAX_EDITED_ELEMENTS = 10_000

_NAMESPACES = {
    b"hdrgm": b"http://ns.adobe.com/hdr-gain-map/1.0/",
    b"HDRGainMap": b"http://ns.apple.com/HDRGainMap/1.0/",
    b"apdi": b"http://ns.apple.com/pixeldatainfo/1.0/",
    b"Camera": b"http://ns.google.com/photos/1.0/camera/",
    b"GCamera": b"http://ns.google.com/photos/1.0/camera/",
    b"Container": b"http://ns.google.com/photos/1.0/container/",
    b"Item": b"http://ns.google.com/photos/1.0/container/item/",
    b"xmpNote": b"http://ns.adobe.com/xmp/note/",
}
_EMPTY_PACKET = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    b'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description rdf:about=""/></rdf:RDF></x:xmpmeta>'
)
# The prefixes of gain maps, depth maps and the directory of files appended to a JPEG.
_ATTACHMENT_PREFIXES = rb"hdrgm|HDRGainMap|apdi|G?Container|GDepth|GImage"
_STALE_PROPERTIES = rb"(?:%s):[\w.-]+|xmlns:(?:%s)|%s|%s|x[am]p:Thumbnails" % (
    _ATTACHMENT_PREFIXES,
    _ATTACHMENT_PREFIXES,
    MOTION_PROPERTIES,
    EXTENSION_PROPERTY,
)
# Neither pattern can cross a "<", which bounds the cost of a failed match.
_START_TAG = rb"""<(%s)(?=[\s/>])(?:[^<>"']++|"[^"<]*+"|'[^'<]*+')*+>"""
_ATTRIBUTE = rb"""\s(?:%s)\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+')"""
_SIMPLE_PROPERTY = (
    rb"""(?<=[\s<])(?P<name>%s)\s*+(?:=\s*+["']|>)\s*+(?P<value>[^<>"']++)(?=["']|</)"""
)


def get_properties(packet: bytes | None, names: bytes) -> dict[bytes, bytes]:
    """Return the text of each matching property, whether it is an attribute or an element."""
    properties: dict[bytes, bytes] = {}
    for match in re.finditer(_SIMPLE_PROPERTY % names, packet or b""):
        properties.setdefault(match["name"], match["value"].strip())
    return properties


def get_property(packet: bytes | None, name: bytes) -> bytes:
    """Return the text of the first matching property, or b"" if there is none."""
    match = re.search(_SIMPLE_PROPERTY % name, packet or b"")
    return match["value"].strip() if match else b""


def set_property(packet: bytes, name: bytes, value: bytes) -> bytes:
    """Return `packet` with `value` as the text of each matching property that it has."""
    return re.sub(
        _SIMPLE_PROPERTY % name, lambda match: match[0][: -len(match["value"])] + value, packet
    )


def add_properties(
    packet: bytes | None, properties: Mapping[bytes, bytes], elements: bytes = b""
) -> bytes:
    """Return `packet`, or a new one, with `properties` and `elements` in its first description.

    Android looks for motion photo properties in no other description.
    """
    match = re.search(_START_TAG % b"rdf:Description", packet or b"")
    if not (packet and match):
        return add_properties(_EMPTY_PACKET, properties, elements)
    attributes = b"".join(b' %s="%s"' % item for item in properties.items())
    declarations = b"".join(
        b' xmlns:%s="%s"' % (prefix, uri)
        for prefix, uri in _NAMESPACES.items()
        if re.search(rb"[\s<]%s:" % prefix, attributes + elements)
        and not re.search(_ATTRIBUTE % (b"xmlns:" + prefix), match[0])
    )
    end_tag = b"</rdf:Description>" if match[0].endswith(b"/>") else b""
    start_tag = match[0][:-1].removesuffix(b"/") + declarations + attributes + b">"
    return packet[: match.start()] + start_tag + elements + end_tag + packet[match.end() :]


def extract_properties(packet: bytes, names: bytes) -> bytes:
    """Return a new packet with only the matching properties of `packet`, arrays included."""
    elements = b"".join(packet[start:end] for start, end in _find_elements(packet, names))
    attributes = get_properties(edit_elements(packet, names, lambda _: b""), names)
    return add_properties(None, attributes, elements)


def edit_elements(packet: bytes, names: bytes, edit: Callable[[bytes], bytes]) -> bytes:
    """Return `packet` with each outermost matching element replaced by `edit(element)`."""
    parts, offset = [], 0
    for start, end in _find_elements(packet, names):
        parts += [packet[offset:start], edit(packet[start:end])]
        offset = end
    return b"".join([*parts, packet[offset:]])


def _find_elements(packet: bytes, names: bytes) -> Iterator[tuple[int, int]]:
    """Yield the span of each outermost matching element that is closed."""
    start_tag = re.compile(_START_TAG % names)
    offset = element_count = unclosed_count = 0
    while match := start_tag.search(packet, offset):
        offset = match.end()
        if (element_count := element_count + 1) > MAX_EDITED_ELEMENTS:
            raise DataError(f"XMP exceeds the limit of {MAX_EDITED_ELEMENTS} elements to update")
        if match[0].endswith(b"/>"):
            yield match.span()
        elif end_tag := re.compile(rb"</%s\s*+>" % re.escape(match[1])).search(packet, offset):
            yield match.start(), (offset := end_tag.end())
        elif (unclosed_count := unclosed_count + 1) > MAX_UNCLOSED_ELEMENTS:
            raise DataError(f"XMP exceeds the limit of {MAX_UNCLOSED_ELEMENTS} unclosed elements")


def _remove_properties(packet: bytes, names: bytes) -> bytes:
    return re.sub(_ATTRIBUTE % names, b"", edit_elements(packet, names, lambda _: b""))


def get_orientation(packet: bytes | None) -> int:
    """Return the orientation, 1 to 8, or 0 if `packet` has none."""
    value = get_property(packet, b"tiff:Orientation")
    return int(value) if re.fullmatch(rb"[1-8]", value) else 0


def remove_stale_properties(packet: bytes) -> bytes:
    """Return `packet` with orientation 1, and without thumbnails and references to attachments."""
    packet = _remove_properties(packet.rstrip(b"\0"), _STALE_PROPERTIES)
    return set_property(packet, b"tiff:Orientation", b"1")


def remove_camera_raw_settings(packet: bytes) -> bytes:
    """Return `packet` without Camera Raw's settings, which editors would apply a second time."""
    return _remove_properties(packet, rb"crs:[\w.-]+")


def find_packet(data: bytes) -> bytes | None:
    """Return the first packet in a file of any structure."""
    start = data.find(b"<x:xmpmeta")
    body, end, _ = data[start:].partition(b"</x:xmpmeta>")
    return body + end if start >= 0 and end else None
