"""Carry XMP sidecars, in which editors store ratings, keywords and edits, to the output."""

from collections.abc import Iterator
from pathlib import Path

from lle_cli.codecs import Picture, xmp
from lle_cli.codecs.builtin import RAW
from lle_cli.codecs.metadata_updates import update_xmp
from lle_cli.errors import about, escape_controls
from lle_cli.files.sidecars import find_sidecars


def pair_sidecar_paths(input_path: Path, output_path: Path) -> Iterator[tuple[Path, Path]]:
    """Yield each sidecar of `input_path` (a.xmp, a.jpg.xmp) with its path beside `output_path`."""
    for path in find_sidecars(input_path):
        stem = output_path.name if path.stem == input_path.name else output_path.stem
        yield path, output_path.with_name(stem + path.suffix)


def read_updated_sidecar(path: str, result: Picture, *, is_copy: bool) -> bytes:
    """Return the XMP packet in `path`, updated for `result` unless the output `is_copy`."""
    with about(path):
        packet = Path(path).read_bytes()
        if is_copy:
            return packet
        if result.metadata.format == RAW.name:
            packet = xmp.remove_camera_raw_settings(packet)
        return update_xmp(packet, result.metadata.orientation, result.samples.shape)


def describe_unstripped_sidecars(output_path: str) -> list[str]:
    """Return a message for each sidecar beside the stripped file `output_path`."""
    return [
        escape_controls(f"lle: {sidecar}: remains beside {output_path}, and is not stripped")
        for sidecar in find_sidecars(Path(output_path))
    ]
