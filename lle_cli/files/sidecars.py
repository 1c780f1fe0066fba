"""Find the XMP sidecars of an image, and apply a rotation that only they record."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from lle_cli.codecs import Picture, xmp
from lle_cli.codecs.metadata_updates import orient_image
from lle_cli.codecs.orientation import compute_remaining_orientation
from lle_cli.errors import about
from lle_cli.files.streams import (
    STDIO_PATH,
    is_same_file,
    is_standard_output,
    stat_input_file,
    stat_output_file,
)


def find_sidecars(source: Path) -> Iterator[Path]:
    """Yield the sidecars of `source`, the more specific one first: a.jpg.xmp, then a.xmp."""
    for name in dict.fromkeys([source.name, source.stem]):
        paths = (source.parent / (name + extension) for extension in (".xmp", ".XMP"))
        if path := next(filter(os.path.isfile, paths), None):
            yield path


def apply_sidecar_orientation(result: Picture, source: str, output: str) -> Picture:
    """Return `result` in the orientation in a sidecar of `source`, which overrides EXIF.

    Standard output is not rotated, so that a later stage can combine it with `source`.
    """
    if source == STDIO_PATH or is_standard_output(output):
        return result
    for path in find_sidecars(Path(source)):
        with about(path):
            packet = path.read_bytes()
        if _describes_file(packet, source) and (orientation := xmp.get_orientation(packet)):
            break
    else:
        return result
    metadata = result.metadata
    if is_same_file(stat_input_file(source), stat_output_file(output)):
        # The sidecar is not rewritten, so it is valid only if the stored pixels do not rotate.
        if metadata.orientation == 1:
            return result
        omissions = *metadata.omissions, f"the orientation in {path.name}"
        return replace(result, metadata=replace(metadata, omissions=omissions))
    remaining = compute_remaining_orientation(metadata.orientation, orientation)
    return result if remaining == 1 else orient_image(result, remaining)


def _describes_file(packet: bytes, source: str) -> bool:
    """Return False for the sidecar of a raw file that has the same stem as `source`."""
    owner = xmp.get_property(packet, b"photoshop:SidecarForExtension|crs:RawFileName")
    return not owner or owner.rpartition(b".")[2].lower() == os.fsencode(
        Path(source).suffix[1:].lower()
    )
