"""Run the jobs of consecutive frames, each with its own output file, in one executor pass."""

import time
from collections import deque
from collections.abc import Container, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from lle_cli.codecs import Picture
from lle_cli.errors import DataError
from lle_cli.jobs.inputs import open_inputs
from lle_cli.jobs.job import FileJob
from lle_cli.jobs.outputs import write_result
from lle_cli.jobs.records import Record, create_failure_record
from lle_cli.jobs.runner import measure_seconds
from lle_cli.pipeline.executor import execute_steps


def run_sequence(jobs: Sequence[FileJob], output_paths: Container[str]) -> Iterator[Record]:
    """Run `jobs`, which have equal steps, with states smoothed over time. Yield their records.

    Only the results for `output_paths` are written; the other frames are processed because later
    frames depend on them. A frame that fails gets a failure record, and does not stop the others.
    """
    steps = [step.load_images(jobs[0].source.options) for step in jobs[0].steps]
    frame_rate = float(jobs[0].video_options.exact_frame_rate)
    unread = deque(replace(job, steps=steps) for job in jobs)
    in_flight: deque[tuple[FileJob, Picture]] = deque()
    failures: list[Record] = []

    def read_frames() -> Iterator[Picture]:
        """Yield the readable frames, up to one with another shape, which starts a new clip."""
        shape = None
        while unread:
            try:
                image = _read_frame(unread[0])
            except Exception as error:
                failures.append(create_failure_record(unread.popleft(), error))
                continue
            if image.samples.shape != (shape := shape or image.samples.shape):
                return
            in_flight.append((unread.popleft(), image))
            yield image

    while unread:
        select_depth, start_time = unread[0].destination.select_depth, time.monotonic()
        try:
            for result in execute_steps(steps, read_frames(), select_depth, frame_rate):
                job, image = in_flight.popleft()
                if job.destination.path in output_paths:
                    try:
                        record = write_result(job, image, result)
                    except Exception as error:
                        record = create_failure_record(job, error)
                    yield record._replace(seconds=measure_seconds(start_time))
                start_time = time.monotonic()
        except Exception as error:
            # The executor cannot resume, so it restarts after the oldest unfinished frame.
            failed_job, *unfinished_jobs = [job for job, _ in in_flight] or [unread.popleft()]
            failures.append(create_failure_record(failed_job, error))
            unread.extendleft(reversed(unfinished_jobs))
            in_flight.clear()
        yield from (record for record in failures if record.output in output_paths)
        failures.clear()


def _read_frame(job: FileJob) -> Picture:
    with ExitStack() as exit_stack:
        if not isinstance(source := open_inputs(job, exit_stack).source, Picture):
            raise DataError("is a clip, but a sequence needs one image in each file")
        return source
