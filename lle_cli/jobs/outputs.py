"""Deliver the result of a job to its destination, with any sidecars, and create the record."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from lle_cli.api import Kind
from lle_cli.arrays.samples import same_samples
from lle_cli.codecs import Picture
from lle_cli.errors import DataError, OutputExists
from lle_cli.files.images import WriteOptions
from lle_cli.files.sidecars import apply_sidecar_orientation
from lle_cli.files.streams import stat_sources
from lle_cli.jobs.job import Destination, FileDestination, Job, MemoryDestination
from lle_cli.jobs.records import Record
from lle_cli.jobs.sidecars import read_updated_sidecar
from lle_cli.pipeline.decisions import list_decisions
from lle_cli.pipeline.executor import Result
from lle_cli.system.atomic import write_atomically
from lle_cli.system.permissions import restrict_mode


def write_result(job: Job[Destination], source_image: Picture, result: Result) -> Record:
    """Write the `result` of `source_image`, unless `job` is a dry run, and return its record."""
    is_unchanged = all(state and state.is_identity for state in result.states) or (
        not job.dry_run and same_samples(result.image.samples, source_image.samples)
    )
    decisions = list_decisions(job.steps, result.states)
    record = Record(
        job.source.path, None, "unchanged" if is_unchanged else "enhanced", steps=decisions
    )
    if isinstance(destination := job.destination, MemoryDestination):
        destination.images.append(result.image)
        return record

    image, options, path = result.image, destination.options, destination.path
    is_copy = is_unchanged and options.can_copy(image, path)
    if job.steps[-1].plugin.stage.output_kind is Kind.MAP:
        # A map stays aligned with its source. In a dry run, `image` has the source's metadata.
        image = Picture(image.samples)
    elif not (is_copy and destination.sidecars):  # Copied sidecars remain valid for a copy.
        image = apply_sidecar_orientation(image, job.source.path, path)
        is_copy = is_copy and options.can_copy(image, path)
    source_paths = job.list_source_paths()
    # In a dry run `image` is the source; without its `file` it is not mistaken for a copy.
    omissions = options.check_omissions(
        image if is_copy else replace(image, file=None), path, source_paths
    )
    if not job.dry_run:
        for name, maps in result.by_products.items():
            WriteOptions().write(Picture(maps), job.steps[0].sinks[name], source_paths)
        read_sidecar = partial(read_updated_sidecar, result=image, is_copy=is_copy)
        prepare_destination(job.source.path, destination, read_sidecar)
        modified_ns = get_modification_time(job.source.path, destination)
        options.write(image, path, source_paths, destination.if_exists, modified_ns)
    return record._replace(output=path, copied=is_copy, omitted=omissions)


def prepare_destination(
    source_path: str, destination: FileDestination, read_sidecar: Callable[[str], bytes]
) -> None:
    """Create the output directory and the sidecars, whose content `read_sidecar` returns.

    Sidecars are written before the output, so a resumed batch never skips an output without them.
    """
    if destination.regular_file_only:
        for path in [destination.path, *(output for _, output in destination.sidecars)]:
            if Path(path).exists() and not Path(path).is_file():
                raise DataError(f"{path}: is not a regular file")
    _create_directories(Path(source_path).parent, Path(destination.path).parent)
    for input_path, output_path in destination.sidecars:
        with suppress(OutputExists):  # An existing sidecar may be from an interrupted run.
            write_atomically(
                Path(output_path),
                [read_sidecar(input_path)],
                sources=stat_sources([input_path], output_path),
                if_exists=destination.if_exists,
                modified_ns=get_modification_time(input_path, destination),
            )


def get_modification_time(input_path: str, destination: FileDestination) -> int | None:
    """Return the `st_mtime_ns` to set on the output of `input_path`, or None for the default."""
    return Path(input_path).stat().st_mtime_ns if destination.keep_dates else None


def _create_directories(input_directory: Path, output_directory: Path) -> None:
    """Create `output_directory` and its parents, each no more readable than the matching input."""
    if not output_directory.is_dir():
        _create_directories(input_directory.parent, output_directory.parent)
        output_directory.mkdir(restrict_mode(0o777, [input_directory.stat()]), exist_ok=True)
