"""Run a batch: plan its outputs, dispatch its jobs, and count their records."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from lle_cli.batch.cluster import run_on_cluster
from lle_cli.batch.local import run_locally
from lle_cli.batch.plan import BatchInput, BatchPlan
from lle_cli.batch.request import BatchRequest
from lle_cli.batch.sequences import run_as_sequences
from lle_cli.batch.summary import Summary
from lle_cli.batch.tasks import run_task
from lle_cli.errors import DataError, escape_controls
from lle_cli.files.directories import SkippedPath
from lle_cli.files.omissions import format_omissions
from lle_cli.jobs.records import Record, Status
from lle_cli.jobs.sidecars import describe_unstripped_sidecars
from lle_cli.system.limits import get_available_memory
from lle_cli.system.process import thread_count
from lle_cli.system.progress import tqdm


def run_batch(
    request: BatchRequest, paths: Iterable[Path], on_record: Callable[[Record], object]
) -> Summary:
    """Validate `request`, and apply it to the files and directories in `paths`."""
    request.check_usage()
    inputs = (BatchInput(path, is_listed=False) for path in paths)
    return process_inputs([request], inputs, on_record)


def process_inputs(
    requests: Sequence[BatchRequest],
    inputs: Iterable[BatchInput],
    on_record: Callable[[Record], object],
    *,
    list_path: str | None = None,
    verbose: bool = False,
) -> Summary:
    """Apply to each of `inputs` the validated request that its `request_index` selects.

    `requests` have equal batch options, video options and `strip`. `list_path` is the file that
    lists `inputs`, which no output may replace. `on_record` is called as each file finishes. With
    `verbose`, progress, failures and omissions are printed to standard error.
    """
    request = requests[0]
    options, summary = request.options, Summary()

    def print_message(message: str) -> None:
        if verbose:
            tqdm.write(message, sys.stderr)

    def handle_record(record: Record) -> None:
        if record.status == "failed" or not record.output:
            parts = ["lle", plan.find_location(record.input), record.reason]
            print_message(escape_controls(": ".join(filter(None, parts))))
        if record.omitted:
            print_message(format_omissions(record.omitted, record.input))
        is_stripped = request.write_options.strip and not options.dry_run
        if is_stripped and record.output and record.status != "failed":
            if options.overwrite:
                plan.remove_sidecars(record.output)
            for message in describe_unstripped_sidecars(record.output):
                print_message(message)
        summary.count_record(record)
        on_record(record if options.out_dir else record._replace(output=None))

    def handle_skipped_path(skipped: SkippedPath) -> None:
        status: Status = "failed" if skipped.is_failure else "skipped"
        handle_record(Record(str(skipped.path), None, status, reason=str(skipped)))
        if not skipped.is_failure:
            summary.left_out.append(str(skipped))

    with closing(BatchPlan(options.out_dir, handle_skipped_path)) as plan:
        plan.add_inputs(inputs, requests)
        if options.out_dir:
            steps = (step for request in requests for step in request.steps)
            step_paths = {path for step in steps for path in step.list_input_files()}
            plan.check_outputs(
                filter(None, [*step_paths, list_path]),
                overwrite=options.overwrite,
                skip_existing=options.skip_existing,
            )
        job_count, existing_count = plan.count_outputs()
        if not job_count:
            raise DataError("found no images")
        if not options.dry_run:
            plan.create_output_directory()
        if options.skip_existing:
            job_count -= existing_count
            for input_path, output_path in plan.iterate_existing():
                reason = f"{input_path}: {output_path} exists already"
                handle_record(Record(input_path, output_path, "skipped", reason=reason))

        records = _dispatch_jobs(requests, plan, job_count)
        is_hidden = None if verbose else True
        for record in tqdm(records, total=job_count, unit="file", leave=False, disable=is_hidden):
            handle_record(record)
    return summary


def _dispatch_jobs(
    requests: Sequence[BatchRequest], plan: BatchPlan, job_count: int
) -> Iterator[Record]:
    request = requests[0]
    options, is_sequence = request.options, request.video_options.sequence
    jobs = (
        requests[request_index].create_job(
            input_path,
            output_path,
            [] if request.write_options.strip else list(plan.iterate_sidecars(output_path)),
        )
        for input_path, output_path, request_index in plan.iterate_files(
            include_existing=is_sequence or not options.skip_existing
        )
    )
    jobs = (replace(job, batch_size=job_count) for job in jobs)
    if is_sequence:
        return run_as_sequences(jobs)
    if options.scheduler:
        return run_on_cluster(jobs, options.scheduler, plan.output_directory)
    if job_count <= 1:
        return map(run_task, jobs)
    memory_limit = None if options.jobs else get_available_memory()
    worker_count = min(options.jobs or min(map(_choose_worker_count, requests)), job_count)
    return run_locally(jobs, worker_count, memory_limit)


def _choose_worker_count(request: BatchRequest) -> int:
    """Return one worker per core, but at most two on a GPU, where each allocates its own memory."""
    uses_gpu = any(step.plugin.on_gpu(step.options) for step in request.steps)
    return min(2, thread_count()) if uses_gpu else thread_count()
