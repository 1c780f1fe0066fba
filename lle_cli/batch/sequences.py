"""Group the jobs of a batch with --sequence: the images of each directory are one clip."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from lle_cli.batch.tasks import run_task
from lle_cli.files.directories import is_clip
from lle_cli.files.frames import make_natural_sort_key, split_formats
from lle_cli.jobs.job import FileJob
from lle_cli.jobs.records import Record
from lle_cli.jobs.sequences import run_sequence


def run_as_sequences(jobs: Iterable[FileJob]) -> Iterator[Record]:
    """Yield the records of `jobs`, which include the frames that --skip-existing will not write."""
    sorted_jobs = sorted(
        jobs, key=lambda job: (_get_group(job), make_natural_sort_key(job.source.path))
    )
    for (are_videos, _), group in groupby(sorted_jobs, _get_group):
        jobs_by_path: dict[str, list[FileJob]] = {}
        for job in group:  # A file that is named in addition to its directory has two jobs.
            jobs_by_path.setdefault(job.source.path, []).append(job)
        for paths in split_formats(list(jobs_by_path), raw=False):
            frame_jobs = [job for path in paths for job in jobs_by_path[path]]
            pending_jobs = list(filter(_is_pending, frame_jobs))
            if are_videos:
                yield from map(run_task, pending_jobs)
            elif pending_jobs:
                yield from run_sequence(frame_jobs, {job.destination.path for job in pending_jobs})


def _get_group(job: FileJob) -> tuple[bool, Path]:
    return is_clip(Path(job.source.path)), Path(job.source.path).parent


def _is_pending(job: FileJob) -> bool:
    return not (job.destination.skip_existing and Path(job.destination.path).exists())
