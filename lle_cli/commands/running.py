"""Turn the arguments of a stage or of `lle run` into one job or a batch, and run it."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lle_cli.api import Kind
from lle_cli.batch.options import BatchOptions
from lle_cli.commands.outputs import is_input_file, protect_inputs
from lle_cli.commands.terminal import DEFAULT_SUFFIX, choose_output_path, format_report
from lle_cli.errors import UsageError
from lle_cli.files.frames import list_frames
from lle_cli.files.images import ReadOptions, WriteOptions
from lle_cli.files.omissions import print_omissions
from lle_cli.files.streams import (
    STDIO_PATH,
    check_standard_input,
    is_same_file,
    is_standard_output,
    stat_input_file,
    stat_output_file,
)
from lle_cli.jobs.job import FileDestination, FileJob, Job, Source
from lle_cli.jobs.records import create_failure_record
from lle_cli.jobs.runner import run_job
from lle_cli.jobs.sidecars import describe_unstripped_sidecars
from lle_cli.pipeline.steps import Step
from lle_cli.plugins.declaration import RawOptions, build_options, list_options
from lle_cli.system import posix
from lle_cli.video.options import VideoOptions

_NAMED_FILE_OPTIONS = {"json", "dry_run", "keep_dates"}
"""The batch options that also apply to one named input with -o."""


def run_steps(steps: Sequence[Step], paths: Sequence[str], raw_options: RawOptions) -> int:
    """Run a command that has the batch options on its input `paths`. Return the exit status."""
    if "out_dir" in raw_options or ("dry_run" in raw_options and "output" not in raw_options):
        from lle_cli.commands.batches import run_batch_command

        return run_batch_command(steps, paths, raw_options)
    if "watch" in raw_options:
        raise UsageError("--watch needs --out-dir DIR")
    batch_names = raw_options.keys() & {o.name for o in list_options(BatchOptions)}
    batch_names -= {"overwrite", "suffix"}
    has_many_inputs = len(paths) > 1 or any(map(os.path.isdir, paths))
    if (has_many_inputs and "sequence" not in raw_options) or batch_names - _NAMED_FILE_OPTIONS:
        raise UsageError(
            "several files or a directory need --out-dir DIR; one result needs -o FILE"
        )
    path, *more_paths = paths or [STDIO_PATH]
    options = build_options(BatchOptions, raw_options)
    is_default_output = (
        bool(options.suffix or sys.stdout.isatty())
        and not raw_options.keys() & {"output", "sequence"}
        and path != STDIO_PATH
        and _is_named_file(path)
        and steps[-1].plugin.stage.output_kind is Kind.IMAGE
    )
    if is_default_output:
        write_options = build_options(WriteOptions, raw_options)
        output_path = choose_output_path(
            Path(path), write_options, options.suffix or DEFAULT_SUFFIX
        )
        raw_options = {**raw_options, "output": output_path}
    elif options.suffix:
        raise UsageError("--suffix needs --out-dir DIR, or one named input and no -o")
    if batch_names and (
        path == STDIO_PATH or is_standard_output(raw_options.get("output", STDIO_PATH))
    ):
        flag = "--" + min(batch_names).replace("_", "-")
        raise UsageError(f"{flag} needs a named input, and -o FILE or --out-dir DIR")
    return run_single(
        steps, path, raw_options, more_paths, options, is_default_output=is_default_output
    )


def _is_named_file(path: str) -> bool:
    """Return whether `path` is not a pipe, device or descriptor. The job reports a missing file."""
    is_descriptor = posix.resolve_descriptor(Path(path)) is not None
    return not is_descriptor and (bool(stat_input_file(path)) or not Path(path).exists())


def run_single(
    steps: Sequence[Step],
    path: str,
    raw_options: RawOptions,
    more_paths: Sequence[str] = (),
    batch_options: BatchOptions | None = None,
    *,
    is_default_output: bool = False,
) -> int:
    """Run `steps` from `path` to -o or standard output. Only --sequence takes `more_paths`."""
    options = batch_options or BatchOptions()
    job = _create_job(steps, [path, *more_paths], options, raw_options)
    if is_default_output:  # Another process may take the name while this one runs.
        job = replace(job, destination=replace(job.destination, if_exists="refuse"))
    _check_paths(job, raw_options)
    prints_record = options.json or options.dry_run
    try:
        record = run_job(job)
    except Exception as error:
        if prints_record:
            print(create_failure_record(job, error).to_json(), flush=True)
        raise
    print_omissions(record.omitted, job.source.path)
    if prints_record:
        print(record.to_json())
    elif is_default_output or (record.steps and sys.stderr.isatty()):
        print(format_report(record, job.steps), file=sys.stderr)
    if job.destination.options.strip and "output" in raw_options and not job.dry_run:
        for message in describe_unstripped_sidecars(job.destination.path):
            print(message, file=sys.stderr)
    return 0


def _create_job(
    steps: Sequence[Step], paths: Sequence[str], options: BatchOptions, raw_options: RawOptions
) -> FileJob:
    first_step, *later_steps = steps
    path, *more_paths = paths
    main_name, piped_name = (first_step.plugin.declaration.data[index].name for index in (0, -1))
    if main_name in first_step.files:  # `lle divide IMAGE [LIGHT]`: the source is IMAGE.
        files, links = {**first_step.files, piped_name: path}, dict(first_step.links)
        path, links[main_name] = files.pop(main_name), links.pop(piped_name)
        first_step = replace(first_step, files=files, links=links)
    video_options = build_options(VideoOptions, raw_options)
    frame_paths = []
    if video_options.sequence and path != STDIO_PATH:
        frame_paths = list_frames([path, *more_paths], raw=first_step.plugin.reads_raw)
    return Job(
        Source(path, build_options(ReadOptions, raw_options), frame_paths=frame_paths),
        [first_step, *later_steps],
        FileDestination(
            raw_options.get("output", STDIO_PATH),
            build_options(WriteOptions, raw_options),
            keep_dates=options.keep_dates,
        ),
        video_options=video_options,
        dry_run=options.dry_run,
        batch_size=1,
        show_progress=True,
    )


def _check_paths(job: FileJob, raw_options: RawOptions) -> None:
    """Raise an error if an output of `job` is not writable, or would replace an input."""
    first_step, output_path = job.steps[0], job.destination.path
    check_standard_input([job.source.path, *first_step.files.values()])
    job.destination.options.check_output(output_path, allow_video=True)
    step_paths = (path for step in job.steps for path in step.list_input_files())
    input_paths = [job.source.path, *job.source.frame_paths, *step_paths]
    protect_inputs(output_path, input_paths, raw_options)
    output_paths = [output_path]
    for option in first_step.plugin.declaration.options:
        if path := first_step.sinks.get(option.name):
            is_duplicate = any(_is_same_output(path, other) for other in output_paths)
            if path == STDIO_PATH or is_duplicate or is_input_file(path, input_paths):
                raise UsageError(f"{option.flag} needs a file of its own, not {path!r}")
            WriteOptions().check_output(path)
            output_paths.append(path)


def _is_same_output(first_path: str, second_path: str) -> bool:
    # Paths that differ only in case are the same file on macOS.
    resolved_paths = {
        STDIO_PATH if is_standard_output(path) else os.path.realpath(path).casefold()
        for path in (first_path, second_path)
    }
    return len(resolved_paths) == 1 or is_same_file(
        stat_output_file(first_path), stat_output_file(second_path)
    )
