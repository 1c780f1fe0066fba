"""Run a job as a task of a batch, and serialise it for another process or machine."""

import gc
import json
import time
from dataclasses import asdict, replace
from pathlib import Path

from lle_cli.files.directories import is_clip
from lle_cli.files.images import ReadOptions, WriteOptions
from lle_cli.jobs.job import FileDestination, FileJob, Job, Source
from lle_cli.jobs.records import Record, create_failure_record
from lle_cli.jobs.runner import measure_seconds, run_job
from lle_cli.pipeline.steps import Step
from lle_cli.video.options import VideoOptions


def run_task(job: FileJob) -> Record:
    """Call `run_job`, and return a failure record instead of raising."""
    start_time = time.monotonic()
    try:
        record = run_job(job)
    except Exception as error:
        record = create_failure_record(job, error)._replace(seconds=measure_seconds(start_time))
    if is_clip(Path(job.source.path)):
        # PyAV's containers are in reference cycles, and hold their codecs' threads and frames.
        gc.collect()
    return record


def serialise_job(job: FileJob) -> str:
    """Return `job`, whose source must be a file, as one line of JSON."""
    fields = asdict(replace(job, steps=()))
    return json.dumps(fields | {"steps": [step.to_json() for step in job.steps]})


def deserialise_job(text: str | bytes) -> FileJob:
    """Invert `serialise_job`."""
    fields = json.loads(text)
    source, destination = fields.pop("source"), fields.pop("destination")
    return Job(
        Source(options=ReadOptions(**source.pop("options")), **source),
        [Step.from_json(step) for step in fields.pop("steps")],
        FileDestination(options=WriteOptions(**destination.pop("options")), **destination),
        video_options=VideoOptions(**fields.pop("video_options")),
        **fields,
    )
