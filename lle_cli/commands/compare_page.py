"""The web page of `lle compare`: the results for one image or a whole directory."""

import os
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from lle_cli.commands.compare_job import CompareJob
from lle_cli.errors import DataError, UsageError, about, escape_controls
from lle_cli.files.directories import SkippedPath, index_images_by_stem, list_images_with_stems
from lle_cli.files.images import WriteOptions, check_output_file
from lle_cli.files.pairs import ReferenceIndex
from lle_cli.files.streams import (
    check_standard_output,
    is_standard_output,
    stat_sources,
    write_standard_output,
)
from lle_cli.reports import gallery, manifest
from lle_cli.reports.full_size import FullSizeDirectory
from lle_cli.system.atomic import write_atomically
from lle_cli.system.progress import tqdm

PAGE_SUFFIXES = (".html", ".htm")


def check_page_output(output: str, output_path: Path, write_options: WriteOptions) -> None:
    """Raise an error unless a page can be written to `output`, which refers to `output_path`."""
    if write_options.format or write_options.depth:
        raise UsageError("a web page has no --format or --depth")
    if write_options.max_size:
        raise UsageError("a web page has no --max-size; --width limits the size of its images")
    if not is_standard_output(output):
        check_output_file(output)
    elif sys.stdout.isatty():
        raise UsageError("will not send a web page to a terminal; use -o gallery.html")
    else:
        check_standard_output()
    if output_path.suffix.lower() not in (*PAGE_SUFFIXES, ""):
        raise UsageError(f"a directory gives a web page, so {output_path.name} must end in .html")


def write_page(job: CompareJob, input_path: str, output: str) -> int:
    """Write the page for `input_path` to `output`. Return 1 if any photo failed, else 0.

    A photo that fails is reported on standard error, and the others are still processed.
    """
    if job.has_full_size and is_standard_output(output):
        raise UsageError("--full-size writes a directory beside the page, so it needs -o FILE")
    full_size_directory = FullSizeDirectory(Path(output))
    failures = []

    def report_error(error: SkippedPath | DataError) -> None:
        tqdm.write(escape_controls(f"lle compare: {error}"), sys.stderr)
        if isinstance(error, DataError) or error.is_failure:
            failures.append(error)

    root = Path(input_path)
    reference_root = Path(job.reference_path or root)
    reference_directory = reference_root if job.reference_path and reference_root.is_dir() else None
    photos = (
        [
            (stem, path)
            for stem, path in list_images_with_stems(root, report_error, reference_directory)
            if not full_size_directory.contains_file(path)
        ]
        if root.is_dir()
        else [(root.stem, root)]
    )
    references = reference_directory and ReferenceIndex(
        reference_directory, index_images_by_stem(reference_directory, report_error)
    )
    photo_paths = [str(path) for _, path in photos]
    image_paths = [*photo_paths, *map(str, references.paths.values() if references else ())]
    job.protect_inputs(output, image_paths)
    comparison = job.create_comparison()
    max_size = job.max_width or gallery.select_max_size(
        len(photos) * (1 + len(job.chains) + len(job.file_paths))
    )
    source_paths = [*image_paths, *job.auxiliary_image_paths]
    source_stats = _stat_with_directories(source_paths, [root, reference_root], output)
    write_image = partial(full_size_directory.write_image, sources=source_stats)
    builder = gallery.Gallery(
        max_size, job.crop, job.write_options.quality, write_image if job.has_full_size else None
    )

    def create_record(stem: str, path: Path, name: str) -> gallery.Record:
        source = job.read_options.read(str(path))
        with about(path):
            paired_path = (
                str(references.find_path(stem, path)) if references else job.reference_path
            )
            reference = job.read_reference(paired_path, source)
            return builder.create_record(
                str(path), name, comparison.generate_variants(str(path), source, reference)
            )

    def generate_records() -> Iterator[gallery.Record]:
        for stem, path in tqdm(photos, unit="photo", leave=False, disable=None):
            name = stem + path.suffix
            try:
                yield create_record(stem, path, name)
            except DataError as error:
                if len(photos) == 1:
                    raise
                report_error(error)
                yield gallery.create_failure_record(str(path), name, str(error))

    page_data = gallery.PageData(
        title=root.resolve().name,
        file_paths=job.file_paths,
        chains=list(job.chains),
        notes=comparison.list_labels(),
        photo_paths=photo_paths,
        run_arguments=manifest.build_run_arguments(root, photo_paths, job.raw_options),
        has_full_size=job.has_full_size,
    )
    try:
        chunks = gallery.generate_page(page_data, _prefetch_first_success(generate_records()))
        if is_standard_output(output):
            write_standard_output(chunks, source_stats)
        else:
            write_atomically(Path(output), chunks, sources=source_stats)
    except BaseException:
        if job.has_full_size:
            full_size_directory.remove_new_images()
        raise
    if job.has_full_size and not any(
        map(full_size_directory.contains_file, map(Path, source_paths))
    ):
        full_size_directory.remove_previous_images()
    return 1 if failures else 0


def _prefetch_first_success(records: Iterator[gallery.Record]) -> Iterator[gallery.Record]:
    """Return all `records`, after evaluating them up to the first that is not a failure.

    An invalid option then raises before any output is written.
    """
    prefetched = []
    for record in records:
        prefetched.append(record)
        if "failure" not in record:
            return chain(prefetched, records)
    raise DataError("no photo could be shown")


def _stat_with_directories(
    paths: Sequence[str], roots: Sequence[Path], output: str
) -> list[os.stat_result]:
    """Stat `paths` and their parents below `roots`, so that a private directory limits the page."""
    parents = {parent for path in paths for parent in Path(path).parents}
    directories = (parent for parent in parents if any(map(parent.is_relative_to, roots)))
    return [*stat_sources(paths, output), *(directory.stat() for directory in directories)]
