"""`lle compare PHOTOS 'CHAIN'...`: its parameters, and the choice of a web page or a sheet."""

import os
import re
import sys
from itertools import count
from pathlib import Path

from lle_cli.commands.compare_job import CompareJob, CompareOptions
from lle_cli.commands.compare_page import PAGE_SUFFIXES, check_page_output, write_page
from lle_cli.commands.compare_sheet import write_sheet
from lle_cli.commands.outputs import OVERWRITE
from lle_cli.errors import UsageError, escape_controls
from lle_cli.files.images import ReadOptions, WriteOptions
from lle_cli.files.streams import STDIO_PATH, check_standard_input, is_standard_output
from lle_cli.pipeline.parsing import parse_chain
from lle_cli.pipeline.steps import OUTPUT, Step
from lle_cli.plugins.command import Command, OptionGroup
from lle_cli.plugins.declaration import (
    REQUIRED,
    Parameter,
    RawOptions,
    list_options,
    read_declaration,
)
from lle_cli.plugins.discovery import load_selection
from lle_cli.plugins.typer_command import suggest_output_option
from lle_cli.system import posix


def build_command() -> Command:
    arguments = [
        Parameter("image", default=REQUIRED, help="An image or a directory; - is standard input."),
        Parameter(
            "chains",
            is_multiple=True,
            help="Chains as for lle run. The default is a recommended list, or for a directory "
            "its first chain. An existing image file is shown in place of a chain's result.",
        ),
    ]
    examples = [
        "lle compare photos/ -o gallery.html",
        "lle compare photos/ enhance 'enhance -s 1.5' --full-size -o gallery.html",
        "lle compare a.jpg b.jpg -o comparison.html",
        "lle compare in.jpg enhance 'net sci' 'curve le | denoise nlm' --crop center -o sheet.png",
    ]
    option_groups = {
        OptionGroup.COMMAND: list_options(CompareOptions),
        OptionGroup.INPUT: list_options(ReadOptions),
        OptionGroup.OUTPUT: [OUTPUT, *list_options(WriteOptions), OVERWRITE],
    }
    declaration = read_declaration(_compare_chains)
    return Command(declaration, arguments, option_groups, examples, _compare_chains)


def _compare_chains(raw_options: RawOptions) -> int:
    """Show photos before and after, on a web page or a contact sheet.

    A directory, or an output that ends in .html, gives one page that needs no server. It has a
    divider, zoom, an exposure control and the estimated parameters of each photo, and saves your
    picks as a manifest for lle run. A single image otherwise gives a sheet with all results side by
    side. On a terminal, lle compare a.jpg b.jpg writes the page a-vs-b.html.

    Notes
    -----
    The time beside a result includes loading a network. A page contains the photos' paths and
    downscaled copies, and none of their metadata.
    """
    input_path, output = raw_options["image"], raw_options.get(OUTPUT.name, STDIO_PATH)
    check_standard_input([input_path, raw_options.get("ref")])
    is_directory = input_path != STDIO_PATH and Path(input_path).is_dir()
    default_chains = load_selection("chains")[: 1 if is_directory else None]
    arguments = raw_options.get("chains", default_chains)
    file_paths = [text for text in dict.fromkeys(arguments) if _is_file_argument(text)]
    if file_paths and is_directory:
        raise UsageError(f"cannot compare the directory {input_path} with {file_paths[0]}")
    chains = {text: _parse_chain_argument(text) for text in arguments if text not in file_paths}
    job = CompareJob.from_options(raw_options, chains, file_paths)
    if file_paths and OUTPUT.name not in raw_options and sys.stdout.isatty():
        output = _find_unused_page_name(input_path, file_paths[0])
        exit_status = write_page(job, input_path, output)
        print(escape_controls(f"lle compare: wrote {output}"), file=sys.stderr)
        return exit_status
    output_path = Path(
        posix.get_descriptor_path(sys.stdout.fileno()) if is_standard_output(output) else output
    )
    if is_directory or output_path.suffix.lower() in PAGE_SUFFIXES:
        check_page_output(output, output_path, job.write_options)
        return write_page(job, input_path, output)
    if job.has_full_size:
        raise UsageError("--full-size needs a web page; use -o gallery.html")
    job.write_options.check_output(output)
    write_sheet(job, input_path, output)
    return 0


def _is_file_argument(text: str) -> bool:
    return bool(Path(text).suffix) and os.path.isfile(text)  # noqa: PTH113 (false for a long chain)


def _find_unused_page_name(first_path: str, second_path: str) -> str:
    stem = f"{Path(first_path).stem}-vs-{Path(second_path).stem}"
    names = (f"{stem}-{number}.html" if number > 1 else f"{stem}.html" for number in count(1))
    return next(name for name in names if not os.path.lexists(name))


def _parse_chain_argument(text: str) -> list[Step]:
    if re.fullmatch(r"[^\s|]+\.\w+", text):
        hint = suggest_output_option(text)
        raise UsageError(f"{text!r} is neither a valid CHAIN nor an existing file; {hint}")
    return parse_chain(text).steps
