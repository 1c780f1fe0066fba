"""Run a job: open its inputs, execute its steps, and write the result."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from lle_cli.arrays.samples import Depth
from lle_cli.codecs import Picture
from lle_cli.errors import DataError, UsageError
from lle_cli.files.streams import stat_input_file
from lle_cli.jobs.inputs import JobInputs, open_inputs
from lle_cli.jobs.job import Destination, FileDestination, Job, MemoryDestination, Source
from lle_cli.jobs.outputs import get_modification_time, prepare_destination, write_result
from lle_cli.jobs.records import Record, Status
from lle_cli.pipeline.decisions import list_decisions
from lle_cli.pipeline.executor import Result, analyse_steps, execute_steps
from lle_cli.pipeline.steps import Step
from lle_cli.system.workload import declare_job_size
from lle_cli.video.clip import Clip


def run_job(job: Job[Destination]) -> Record:
    """Run `job` and return its record. An error is raised, not recorded."""
    start_time = time.monotonic()
    with ExitStack() as exit_stack:
        inputs = open_inputs(job, exit_stack)
        if isinstance(inputs.source, Clip):
            record = _process_clip(job, inputs.source, inputs)
        else:
            record = _process_image(job, inputs.source, inputs.steps)
    return record._replace(seconds=measure_seconds(start_time))


def run_in_memory(
    steps: Sequence[Step], image: Picture, name: str, depth: Depth | None = None
) -> tuple[Picture, Record]:
    """Run `steps` on the decoded `image` called `name`, and return the result with its record."""
    destination = MemoryDestination(depth)
    record = run_job(Job(Source(name, image=image), steps, destination))
    return destination.images[0], record


def measure_seconds(start_time: float) -> float:
    """Return the value of `Record.seconds` for work that began at the monotonic `start_time`."""
    return round(time.monotonic() - start_time, 3)


def _process_image(job: Job[Destination], image: Picture, steps: Sequence[Step]) -> Record:
    if isinstance(destination := job.destination, FileDestination):
        destination.options.select_format(
            destination.path
        )  # Reject a video format before the work.
    with declare_job_size(math.prod(image.samples.shape[:2]) * (job.batch_size or math.inf)):
        if job.dry_run:
            result = Result(image, analyse_steps(steps, image), {})
        else:
            (result,) = execute_steps(steps, [image], destination.select_depth)
    return write_result(job, image, result)


def _is_live(source: Source) -> bool:
    return not source.frame_paths and stat_input_file(source.path) is None


def _process_clip(job: Job[Destination], clip: Clip, inputs: JobInputs) -> Record:
    """The record has the decisions for the first frame that changes, or else for the last."""
    from lle_cli.video.processing import ClipTask, analyse_clip, write_clip

    source, destination = job.source, job.destination
    if not isinstance(destination, FileDestination):
        raise DataError(f"{clip.name} is a clip, which needs an output file")
    if destination.options.max_size:
        raise UsageError(f"{clip.name} is a clip, but --max-size applies only to images")
    if job.video_options.realtime and not _is_live(source):
        raise UsageError(
            "--realtime needs a pipe; a file is read so fast that it would lose most frames"
        )
    task = ClipTask(
        clip,
        inputs.secondary_clips,
        inputs.steps,
        destination.path,
        destination.options,
        job.video_options,
    )
    if job.dry_run:
        outcome = analyse_clip(task)
    else:
        prepare_destination(source.path, destination, lambda path: Path(path).read_bytes())
        dated_path = source.frame_paths[0] if source.frame_paths else source.path
        outcome = write_clip(
            task,
            job.list_source_paths(),
            if_exists=destination.if_exists,
            modified_ns=get_modification_time(dated_path, destination),
            show_progress=job.show_progress,
        )
    status: Status = "enhanced" if outcome.is_changed else "unchanged"
    decisions = list_decisions(job.steps, outcome.states)
    return Record(
        source.path, destination.path, status, outcome.is_copy, decisions, omitted=outcome.omissions
    )
