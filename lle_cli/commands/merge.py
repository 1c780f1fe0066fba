"""`lle merge`, which combines a burst of frames into one image."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

from lle_cli.api import Floats
from lle_cli.arrays.alpha import fill_hidden
from lle_cli.arrays.samples import Depth, depth_of, read_only, to_depth
from lle_cli.codecs import Picture
from lle_cli.commands.outputs import OVERWRITE, protect_inputs
from lle_cli.errors import SkippedFrameWarning, about
from lle_cli.files.images import ReadOptions, WriteOptions
from lle_cli.files.omissions import check_omissions, print_omissions
from lle_cli.files.streams import STDIO_PATH, check_standard_input, get_input_name
from lle_cli.pipeline.operands import check_size
from lle_cli.pipeline.steps import OUTPUT
from lle_cli.plugins.command import Command, OptionGroup
from lle_cli.plugins.declaration import RawOptions, build_options, list_options, parse_options
from lle_cli.plugins.plugin import load_plugin


def build_command() -> Command:
    declaration = load_plugin("merge").declaration
    return Command(
        declaration,
        [replace(declaration.data[0], type=str, is_multiple=True)],
        {
            OptionGroup.COMMAND: declaration.options,
            OptionGroup.INPUT: list_options(ReadOptions),
            OptionGroup.OUTPUT: [OUTPUT, *list_options(WriteOptions), OVERWRITE],
        },
        ["lle merge IMG_00*.jpg -o merged.png", "lle merge IMG_00*.jpg | lle enhance > out.png"],
        _merge_frames,
    )


def _merge_frames(raw_options: RawOptions) -> None:
    plugin = load_plugin("merge")
    paths = raw_options[plugin.declaration.data[0].name]
    output_path = raw_options.get(OUTPUT.name, STDIO_PATH)
    method_options = parse_options(plugin.declaration.options, raw_options)
    read_options = build_options(ReadOptions, raw_options)
    write_options = build_options(WriteOptions, raw_options)
    check_standard_input(paths)
    write_options.check_output(output_path)
    protect_inputs(output_path, paths, raw_options)
    first_image = read_options.read(paths[0])

    def read_frames() -> Iterator[Floats]:
        yield _extract_visible(first_image)
        for path in paths[1:]:
            image = read_options.read(path)
            check_size(image.samples.shape, first_image.samples.shape, get_input_name(path))
            yield _extract_visible(image)

    # The mean has more precision than 8-bit frames, and brightening would expose its quantisation.
    default_depth: Depth = "float" if depth_of(first_image.samples) == "float" else "16"
    with warnings.catch_warnings(
        record=True, action="always", category=SkippedFrameWarning
    ) as caught_warnings:
        merged = plugin.call_method(read_frames(), **method_options)
    samples = to_depth(merged, write_options.select_depth(output_path, default_depth))
    skipped_frames = []
    for item in caught_warnings:
        if isinstance(warning := item.message, SkippedFrameWarning):
            path = paths[warning.number - 1]
            omission = f"the frame {get_input_name(path)}, which {warning.reason}"
            with about(output_path):
                skipped_frames += check_omissions([omission], path, output_path)
        else:
            warnings.showwarning(warning, item.category, item.filename, item.lineno)
    result = replace(first_image, samples=samples, file=None)
    omissions = write_options.write(result, output_path, paths)
    print_omissions([*omissions, *skipped_frames], paths[0])


def _extract_visible(image: Picture) -> Floats:
    """Return the samples of `image` as read-only floats, with transparent pixels filled in."""
    return read_only(fill_hidden(image.samples, image.alpha))
