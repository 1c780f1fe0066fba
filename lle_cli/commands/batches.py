"""The command-line interface of a batch: input lists, the JSON records and the summary line."""

import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from lle_cli.batch.engine import process_inputs
from lle_cli.batch.manifest import read_manifest
from lle_cli.batch.options import BatchOptions
from lle_cli.batch.plan import BatchInput
from lle_cli.batch.request import BatchRequest
from lle_cli.errors import UsageError
from lle_cli.files.images import ReadOptions, WriteOptions
from lle_cli.files.streams import STDIO_PATH, read_list_file
from lle_cli.jobs.records import Record
from lle_cli.pipeline.parsing import parse_chain
from lle_cli.pipeline.steps import Step, set_tone_from
from lle_cli.pipeline.tones import TONE_FROM
from lle_cli.plugins.declaration import RawOptions, build_options
from lle_cli.system.progress import tqdm
from lle_cli.video.options import VideoOptions


def build_batch_request(steps: Sequence[Step], raw_options: RawOptions) -> BatchRequest:
    return BatchRequest(
        steps,
        build_options(BatchOptions, raw_options),
        build_options(ReadOptions, raw_options),
        build_options(WriteOptions, raw_options),
        build_options(VideoOptions, raw_options),
    )


def run_batch_command(steps: Sequence[Step], paths: Sequence[str], raw_options: RawOptions) -> int:
    """Run `steps` on the files and directories in `paths`, and return the exit status.

    With --manifest, both are empty.
    """
    request = build_batch_request(steps, raw_options)
    options = request.options
    if "output" in raw_options:
        raise UsageError("use -o or --out-dir, not both")
    manifest_path = raw_options.get("manifest")
    if STDIO_PATH in paths or not (paths or options.files_from or manifest_path):
        raise UsageError("name files or directories, or list them with --files-from")

    request.check_usage()
    run_inputs = partial(_run_and_report, list_path=manifest_path or options.files_from)
    if options.watch:
        from lle_cli.batch.watching import watch_directory

        watch_directory(request, paths, run_inputs)
        return 0
    if manifest_path:
        return run_inputs(*read_manifest(manifest_path, partial(_build_line_request, raw_options)))
    named_inputs = (BatchInput(Path(path), is_listed=False) for path in paths)
    listed_paths = _read_path_list(options.files_from) if options.files_from else ()
    return run_inputs([request], chain(named_inputs, map(BatchInput, listed_paths)))


def _run_and_report(
    requests: Sequence[BatchRequest], inputs: Iterable[BatchInput], list_path: str | None
) -> int:
    """Call `process_inputs`, print its records and its summary, and return the exit status."""
    options = requests[0].options

    def print_record(record: Record) -> None:
        if options.json or options.dry_run:
            with tqdm.external_write_mode():
                print(record.to_json(), flush=True)

    start_time = time.monotonic()
    summary = process_inputs(requests, inputs, print_record, list_path=list_path, verbose=True)
    print(
        f"{summary.written} {'to write' if options.dry_run else 'written'}, "
        f"{summary.skipped} skipped, {len(summary.failed)} failed "
        f"in {time.monotonic() - start_time:.1f} s: "
        f"{summary.enhanced} enhanced, {summary.unchanged} unchanged",
        file=sys.stderr,
    )
    return 1 if summary.failed else 0


def _build_line_request(raw_options: RawOptions, chain_text: str) -> BatchRequest:
    """Return the request for the chain of a manifest line, with the command's `raw_options`."""
    steps, io_options = parse_chain(chain_text)
    if "strip" in io_options and "strip" not in raw_options:
        raise UsageError("--strip applies to the whole batch, so pass it on the command line")
    steps = set_tone_from(steps, raw_options.get(TONE_FROM.name))
    return build_batch_request(steps, {**io_options, **raw_options})


def _read_path_list(list_path: str) -> Iterator[Path]:
    """Yield the paths in the file `list_path`, which are separated by newlines or by NULs."""
    data = read_list_file(list_path)
    has_lines = b"\0" not in data
    for entry in re.finditer(rb"[^\r\n]+" if has_lines else rb"[^\0]+", data):
        if stripped := entry[0].strip():
            # Whitespace around a path is ignored, unless a file has exactly that name.
            is_padded = has_lines and not os.path.lexists(entry[0])
            yield Path(os.fsdecode(stripped if is_padded else entry[0]))
