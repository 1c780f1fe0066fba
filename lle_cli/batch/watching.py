"""--watch: run a batch for each group of files that appear in a directory."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from lle_cli.batch.plan import BatchInput
from lle_cli.batch.request import BatchRequest
from lle_cli.errors import UsageError, escape_controls
from lle_cli.files.watching import DirectoryWatcher

BatchRunner = Callable[[Sequence[BatchRequest], Iterable[BatchInput]], object]


def watch_directory(request: BatchRequest, paths: Sequence[str], run_inputs: BatchRunner) -> None:
    """Call `run_inputs` on the files of the one directory in `paths`, until a signal arrives."""
    options = request.options
    if len(paths) != 1 or not Path(paths[0]).is_dir() or not options.out_dir:
        raise UsageError("--watch needs one input directory and --out-dir DIR")
    if options.files_from or request.video_options.sequence:
        raise UsageError("--watch cannot be combined with --files-from or --sequence")
    directory = Path(paths[0])
    if directory.resolve().is_relative_to(options.out_dir.resolve()):
        raise UsageError("--watch needs an --out-dir that does not contain the input directory")
    if options.overwrite and options.out_dir.resolve().is_relative_to(directory.resolve()):
        raise UsageError("--watch --overwrite needs an --out-dir outside the input directory")
    requests = [replace(request, options=replace(options, skip_existing=not options.overwrite))]

    def run_files(files: Iterable[Path]) -> None:
        run_inputs(requests, (BatchInput(file, is_listed=False, root=directory) for file in files))

    groups = DirectoryWatcher(directory, options.out_dir, _print_message).iterate_groups()
    existing_files = next(groups)
    if first_file := next(existing_files, None):
        run_files(chain([first_file], existing_files))
    _print_message(f"watching {directory}; press Ctrl-C to stop")
    for files in map(list, groups):
        try:
            run_files(files)
        except UsageError:  # A conflict between outputs must not stop the other files.
            for file in files:
                try:
                    run_files([file])
                except UsageError as error:
                    _print_message(error)


def _print_message(message: object) -> None:
    print(escape_controls(f"lle: {message}"), file=sys.stderr)
