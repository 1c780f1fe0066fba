"""Run jobs on a Dask cluster whose workers have shared storage."""

import logging
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from lle_cli.batch.tasks import deserialise_job, run_task, serialise_job
from lle_cli.errors import DataError, UsageError, about, describe_missing_extra
from lle_cli.jobs.job import FileJob
from lle_cli.jobs.records import Record, create_failure_record
from lle_cli.pipeline.steps import Step
from lle_cli.system.atomic import before_commit, reserve_temporary_path

_MAX_SUBMITTED_JOBS = 2000
"""Enough to saturate a large cluster, without exhausting the scheduler's memory."""
_WORKER_CHECK_SECONDS = 2
"""If no job finishes within this time, the scheduler is asked whether it has workers."""


def run_on_cluster(
    jobs: Iterator[FileJob], address: str, output_directory: Path
) -> Iterator[Record]:
    """Yield each job's record as it finishes. Dask reruns the jobs of a lost worker."""
    try:
        import distributed
    except ImportError as error:
        raise UsageError(f"--scheduler {describe_missing_extra('distributed')}") from error
    dask: Any = distributed  # Its type annotations are incomplete.

    with about(address):
        try:
            client = dask.Client(address, timeout=10, set_as_default=False)
        except ValueError as error:
            raise UsageError(str(error)) from error
    # Dask logs tracebacks for errors that it also reports through the futures.
    with (
        dask.utils.silence_logging_cmgr(logging.CRITICAL),
        reserve_temporary_path(output_directory) as marker,
        client,
    ):
        with about(output_directory):
            marker.touch()
        jobs_by_future = {}
        finished_futures: SimpleQueue[Any] = SimpleQueue()

        def submit_jobs(count: int) -> None:
            for job in map(_make_paths_absolute, islice(jobs, count)):
                arguments = serialise_job(job), str(marker.absolute())
                future = client.submit(_run_on_worker, *arguments, pure=False)
                jobs_by_future[future] = job
                future.add_done_callback(finished_futures.put)

        submit_jobs(_MAX_SUBMITTED_JOBS)
        while jobs_by_future:
            future = _wait_for_future(finished_futures, client, address)
            if future.cancelled():
                raise DataError(f"{address}: lost the scheduler; --skip-existing resumes the batch")
            job = jobs_by_future.pop(future)
            try:
                record = future.result()
            except Exception as error:
                record = create_failure_record(job, error)
            if record is None:
                raise DataError(
                    f"{address}: has a worker that does not share the directory {output_directory}"
                )
            submit_jobs(1)
            yield record


def _run_on_worker(serialised_job: str, marker_path: str) -> Record | None:
    """Run the job, or return None if this worker has another file system, without `marker_path`."""
    if not Path(marker_path).exists():
        return None
    import distributed

    dask: Any = distributed
    worker = dask.get_worker()
    task_state = worker.state.tasks[worker.get_current_task()]

    def check_batch_is_running() -> None:
        # Dask cannot interrupt a task. A signal removes the marker, and SIGKILL cancels the task.
        if task_state.state == "cancelled" or not Path(marker_path).exists():
            raise DataError("its batch has ended")

    with before_commit.set(check_batch_is_running):
        return run_task(deserialise_job(serialised_job))


def _wait_for_future(finished_futures: SimpleQueue[Any], client: Any, address: str) -> Any:
    """Return the next finished future. With no workers, warn and wait: they may start on demand."""
    has_warned = False
    while True:
        with suppress(Empty):
            return finished_futures.get(timeout=_WORKER_CHECK_SECONDS)
        with suppress(OSError):  # The futures report a lost scheduler.
            if not has_warned and client.status == "running" and not client.nthreads():
                print(f"lle: {address}: has no workers; waiting for one to join", file=sys.stderr)
                has_warned = True


def _make_paths_absolute(job: FileJob) -> FileJob:
    """Return `job` with absolute paths, because Dask workers have another working directory."""
    source, destination = job.source, job.destination
    sidecars = [(_to_absolute(old), _to_absolute(new)) for old, new in destination.sidecars]
    return replace(
        job,
        source=replace(source, path=_to_absolute(source.path)),
        steps=list(map(_make_step_paths_absolute, job.steps)),
        destination=replace(destination, path=_to_absolute(destination.path), sidecars=sidecars),
    )


def _make_step_paths_absolute(step: Step) -> Step:
    """Convert `step.files`, and each free-text option whose value is an existing path."""
    network = step.plugin.method.network
    weight_sets = network.list_shipped_sets() if network else {}
    options = dict(step.options)
    for option in step.plugin.declaration.options:
        value = options.get(option.name)
        is_text = isinstance(value, str | Path) and not option.choices
        if is_text and value not in ("", *weight_sets) and Path(str(value)).exists():
            options[option.name] = _to_absolute(str(value))
    files = {name: _to_absolute(path) for name, path in step.files.items()}
    tone_from = step.tone_from and _to_absolute(step.tone_from)
    return replace(step, options=options, files=files, tone_from=tone_from)


def _to_absolute(path: str) -> str:
    return str(Path(path).absolute())
