"""Derive the name of a batch output from that of its input."""

from pathlib import Path

from lle_cli.codecs import containers, registry
from lle_cli.codecs.builtin import PNG, TIFF
from lle_cli.codecs.format import Format
from lle_cli.files.images import WriteOptions


def derive_output_name(
    name: Path, options: WriteOptions, *, is_clip: bool, is_map: bool, suffix: str | None
) -> Path:
    """Return the relative output path for the input `name`, with `suffix` after its stem."""
    if suffix:
        name = name.with_name(name.stem + suffix + name.suffix)
    derive_name = _derive_clip_name if is_clip else _derive_image_name
    return derive_name(name, options.filter_format(for_clip=is_clip), is_map)


def _derive_image_name(name: Path, options: WriteOptions, is_map: bool) -> Path:
    input_format = registry.find_format_by_extension(name.suffix)
    is_writable = bool(
        input_format and input_format.writer and name.suffix.lower() in input_format.extensions
    )
    output_format: Format | None
    if options.format:
        output_format = registry.find_writable_format(options.format)
    elif is_map or options.depth == "float":
        output_format = TIFF
    elif input_format:
        output_format = (
            input_format
            if is_writable
            else registry.find_writable_format(input_format.batch_format)
        )
    else:
        output_format = PNG
    assert output_format
    if is_writable and output_format is input_format:
        return name
    stem = name.stem if options.format else name.name
    return name.with_name(stem + output_format.extensions[0])


def _derive_clip_name(name: Path, options: WriteOptions, is_map: bool) -> Path:
    if options.format:
        return name.with_suffix(f".{options.format.lower()}")
    if is_map:
        return name.with_name(name.name + TIFF.extensions[0])
    is_writable = name.suffix[1:].lower() in containers.MUXERS
    return name if is_writable else name.with_name(f"{name.name}.mp4")
