"""Run steps from the content of one image file to that of another, without file I/O."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

from lle_cli.api import Kind
from lle_cli.arrays.samples import depth_of
from lle_cli.codecs import Picture, registry
from lle_cli.codecs.builtin import PNG, TIFF
from lle_cli.errors import OmissionWarning, about
from lle_cli.files.images import ReadOptions, WriteOptions
from lle_cli.files.omissions import format_omissions
from lle_cli.jobs.runner import run_in_memory
from lle_cli.pipeline.steps import Step

_OUTPUT_NAME = "result"
"""The path for `WriteOptions`. It has no extension, so `format` selects the encoder."""


def run_on_bytes(
    steps: Sequence[Step],
    data: bytes,
    name: str,
    read_options: ReadOptions,
    write_options: WriteOptions,
) -> bytes:
    """Return the file that a batch would write for the file `data`, which errors call `name`."""
    returns_map = steps[-1].plugin.stage.output_kind is Kind.MAP
    with about(name):
        image = read_options.decode_image(data, raw=steps[0].plugin.reads_raw, is_named_file=True)
        if not write_options.format:
            needs_float = returns_map or write_options.depth == "float"
            format_name = TIFF.name if needs_float else _select_format_name(image)
            write_options = replace(write_options, format=format_name)
        default_depth = "float" if returns_map else depth_of(image.samples)
        depth = write_options.select_depth(_OUTPUT_NAME, default_depth)
        result, _ = run_in_memory(steps, image, name, depth)
        result = Picture(result.samples) if returns_map else result
        if omissions := write_options.check_omissions(result, _OUTPUT_NAME, []):
            warnings.warn(format_omissions(omissions, name), OmissionWarning, stacklevel=4)
        return b"".join(write_options.encode_image(result, _OUTPUT_NAME))


def _select_format_name(image: Picture) -> str:
    """Return the format of `image` if it has a writer, else its `batch_format`."""
    formats = (format for format in registry.iter_formats() if format.name == image.metadata.format)
    format = next(formats, PNG)
    return format.name if format.writer else format.batch_format
