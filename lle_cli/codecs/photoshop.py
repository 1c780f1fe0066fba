"""Photoshop image resources, which JPEG stores in APP13 and TIFF in a tag."""

from collections.abc import Iterator

IPTC_HEADER = b"8BIM\x04\x04"
_IPTC_ID = 0x0404
_PATH_IDS = range(2000, 2998)


def find_iptc(resources: bytes) -> bytes | None:
    """Return the IPTC-IIM records in `resources`, or None if there are none."""
    return next((body for number, body in _iter_resources(resources) if number == _IPTC_ID), None)


def list_omissions(resources: bytes | None) -> tuple[str, ...]:
    """Return the user's content in `resources`. The others are previews and editor settings."""
    has_paths = any(number in _PATH_IDS for number, _ in _iter_resources(resources or b""))
    return ("Photoshop paths",) * has_paths


def _iter_resources(resources: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the ID and body of each resource."""
    offset = 0
    while offset + 12 <= len(resources):
        # The resource name is a Pascal string, padded to an even length.
        start = offset + 12 + resources[offset + 6] // 2 * 2
        size = int.from_bytes(resources[start - 4 : start])
        if resources.startswith(b"8BIM", offset):
            yield (
                int.from_bytes(resources[offset + 4 : offset + 6]),
                resources[start : start + size],
            )
        offset = start + size + size % 2
