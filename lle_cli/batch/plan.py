"""Map every input of a batch to its output, and detect conflicts before any file is processed."""

import os
import sqlite3
import stat
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice, starmap
from pathlib import Path
from typing import NamedTuple

from lle_cli.batch.naming import derive_output_name
from lle_cli.batch.request import BatchRequest
from lle_cli.errors import UsageError, about
from lle_cli.files.directories import SkipHandler, SkippedPath, SkipReason, find_images, is_clip
from lle_cli.files.streams import stat_input_file
from lle_cli.jobs.sidecars import pair_sidecar_paths
from lle_cli.system.atomic import reserve_temporary_path
from lle_cli.system.permissions import restrict_mode

_SCHEMA = """
CREATE TABLE files (
    input_path, output_path,
    resolved_path,        -- output_path with symbolic links resolved.
    folded_path,          -- resolved_path as a case-insensitive file system compares it.
    input_id, output_id,  -- Device and inode. output_id is NULL unless the output exists.
    owner,                -- For a sidecar, the output_path of its image. Otherwise NULL.
    is_listed, location,  -- As in BatchInput. A file found in a listed directory is not listed.
    request_index,        -- 0 for a sidecar.
    UNIQUE (resolved_path, input_id, request_index) ON CONFLICT IGNORE
);
CREATE INDEX sidecars ON files (owner) WHERE owner NOT NULL;
CREATE INDEX locations ON files (input_path) WHERE location NOT NULL;
"""


class BatchInput(NamedTuple):
    """A file or a directory to process."""

    path: Path
    request_index: int = 0
    """Selects the request to apply. Only a manifest has more than one."""
    location: str | None = None
    """The manifest and its line number, for messages."""
    is_listed: bool = True
    """Whether `path` comes from --files-from or a manifest, and not from an argument."""
    root: Path | None = None
    """If set, the output of the file `path` keeps its path relative to this directory."""
    name: Path | None = None
    """Replaces the file name of `path` in the output directory, or holds a directory's outputs."""

    def __str__(self) -> str:
        return f"{self.path} ({self.location})" if self.location else str(self.path)


class BatchPlan:
    """The input and output paths of a batch, in a temporary database to keep memory constant."""

    def __init__(self, output_directory: Path | None, on_skip: SkipHandler) -> None:
        """Without an `output_directory`, as in a dry run, output paths are relative names."""
        self.output_directory = output_directory or Path()
        self._excluded_directory, self._on_skip = output_directory, on_skip
        self._is_output_inside_input = False
        self._writes_sidecars = True
        self._directory_mode = 0o777
        self._resolve_directory = lru_cache(os.path.realpath)
        self._database = sqlite3.connect("")
        self._database.executescript(_SCHEMA)

    def close(self) -> None:
        self._database.close()

    def add_inputs(self, inputs: Iterable[BatchInput], requests: Sequence[BatchRequest]) -> None:
        """Add the files and directories in `inputs`.

        Named files are written directly into the output directory. If two outputs would collide,
        the listed files keep their relative directories instead. With --strip, the planned
        sidecars are those that an earlier run wrote, which are to be removed.
        """
        self._writes_sidecars = not requests[0].write_options.strip

        def generate_rows(file: BatchInput, name: Path) -> Iterator[tuple[object, ...]]:
            path, request = file.path, requests[file.request_index]
            output_path = self.output_directory / derive_output_name(
                name,
                request.write_options,
                is_clip=is_clip(path),
                is_map=request.produces_maps,
                suffix=request.options.suffix,
            )
            source = file.is_listed, file.location and os.fsencode(file.location)
            yield *self._create_row(path, output_path), None, *source, file.request_index
            if not request.produces_maps:
                for pair in pair_sidecar_paths(path, output_path):
                    yield *self._create_row(*pair), os.fsencode(output_path), *source, 0

        def insert_files(files: Iterable[tuple[BatchInput, Path]]) -> None:
            query = "INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
            self._database.executemany(query, chain.from_iterable(starmap(generate_rows, files)))

        insert_files(
            (item._replace(path=path, is_listed=False), item.name / path.relative_to(item.path))
            if item.name
            else (item._replace(path=path, is_listed=item.is_listed and path == item.path), name)
            for item in inputs
            for path, name in self._expand_path(item.path, item.root)
        )
        if self._excluded_directory and self._describe_collision():
            files = [file for file, _ in self._select_files("is_listed AND owner IS NULL")]
            self._database.execute("DELETE FROM files WHERE is_listed")
            names = _list_relative_paths([file.path for file in files])
            insert_files(zip(files, names, strict=True))
        # If outputs are written beside their inputs, an output sidecar may be an input sidecar.
        self._database.execute(
            "DELETE FROM files WHERE owner NOT NULL AND output_id IN (SELECT input_id FROM files)"
        )
        if not self._writes_sidecars:
            self._database.execute("DELETE FROM files WHERE owner NOT NULL AND output_id IS NULL")

    def check_outputs(
        self, other_inputs: Iterable[str], *, overwrite: bool, skip_existing: bool
    ) -> None:
        """Raise `UsageError` if a file would be lost. The batch also reads `other_inputs`."""
        if message := self._describe_collision():
            raise UsageError(message)
        file_ids = [_get_file_id(status) for status in map(stat_input_file, other_inputs) if status]
        placeholders = ", ".join("?" * len(file_ids))
        is_input = f"output_id IN (SELECT input_id FROM files) OR output_id IN ({placeholders})"
        if path := self._find_output(is_input, file_ids):
            raise UsageError(f"{path} is an input too; choose another --out-dir")
        if skip_existing or not (path := self._find_output("output_id NOT NULL")):
            return
        if self._is_output_inside_input:  # An earlier result is indistinguishable from an original.
            raise UsageError(
                f"{path} exists inside an input directory, so it may be an original; "
                "use --skip-existing, or choose another --out-dir"
            )
        if not overwrite:
            raise UsageError(f"{path} exists already; use --overwrite or --skip-existing")

    def count_outputs(self) -> tuple[int, int]:
        """Return the number of outputs other than sidecars, and how many of them already exist."""
        total_count, existing_count = self._database.execute(
            "SELECT count(), count(output_id) FROM files WHERE owner IS NULL"
        ).fetchone()
        return total_count, existing_count

    def iterate_files(self, *, include_existing: bool) -> Iterator[tuple[str, str, int]]:
        """Yield each input path with its output path and its request index, in order."""
        condition = "owner IS NULL AND (? OR output_id IS NULL)"
        for file, output_path in self._select_files(condition, include_existing):
            yield str(file.path), output_path, file.request_index

    def find_location(self, input_path: str) -> str | None:
        """Return the `BatchInput.location` of `input_path`, if a manifest lists it."""
        rows = self._select_files("input_path = ? AND location NOT NULL", os.fsencode(input_path))
        return next((file.location for file, _ in rows), None)

    def iterate_existing(self) -> Iterator[tuple[str, str]]:
        """Yield the input path and the output path of each output that already exists."""
        return self._select_paths("owner IS NULL AND output_id NOT NULL")

    def iterate_sidecars(self, output_path: str) -> Iterator[tuple[str, str]]:
        """Yield the input path and the output path of each sidecar of `output_path`."""
        return self._select_paths("owner = ?", os.fsencode(output_path))

    def remove_sidecars(self, output_path: str) -> None:
        """Remove the sidecars of `output_path`, which may be absolute, from an earlier run."""
        name = Path(output_path).absolute().relative_to(self.output_directory.absolute())
        for _, sidecar_path in self.iterate_sidecars(str(self.output_directory / name)):
            with suppress(OSError):  # The batch reports each sidecar that remains.
                Path(sidecar_path).unlink()

    def create_output_directory(self) -> None:
        """Create the output directory, no more readable than the input directories."""
        with about(self.output_directory):
            self.output_directory.mkdir(self._directory_mode, parents=True, exist_ok=True)

    def _expand_path(self, path: Path, root: Path | None) -> Iterator[tuple[Path, Path]]:
        """Yield each input file that `path` denotes, with its name relative to `path`."""
        status = _stat_path(path)
        if root:
            self._directory_mode = restrict_mode(self._directory_mode, [root.stat()])
            yield path, path.relative_to(root)
        elif not status or stat.S_ISREG(status.st_mode):  # The job reports a missing file.
            yield path, Path(path.name)
        elif stat.S_ISDIR(status.st_mode):
            self._directory_mode = restrict_mode(self._directory_mode, [status])
            # The output directory is excluded, so that earlier results do not become inputs.
            for file in find_images(
                path, self._handle_skip, self._excluded_directory, include_clips=True
            ):
                yield file, file.relative_to(path)
        else:
            self._on_skip(SkippedPath(path, SkipReason.SPECIAL))

    def _handle_skip(self, skipped: SkippedPath) -> None:
        if skipped.reason is SkipReason.EXCLUDED:
            self._is_output_inside_input = True
        else:
            self._on_skip(skipped)

    def _create_row(self, input_path: Path, output_path: Path) -> tuple[bytes | None, ...]:
        input_stat, output_stat = _stat_path(input_path), _stat_path(output_path, follow=False)
        resolved_path = f"{self._resolve_directory(output_path.parent)}/{output_path.name}"
        if output_stat and stat.S_ISLNK(output_stat.st_mode):
            resolved_path = os.path.realpath(output_path)
            output_stat = _stat_path(output_path) or output_stat
        folded_path = unicodedata.normalize("NFD", resolved_path).casefold()
        return (
            *map(os.fsencode, (str(input_path), str(output_path), resolved_path, folded_path)),
            _get_file_id(input_stat) if input_stat else os.fsencode(input_path.absolute()),
            _get_file_id(output_stat) if output_stat else None,
        )

    def _select_files(self, condition: str, *values: object) -> Iterator[tuple[BatchInput, str]]:
        """Yield the input and the output path of each row that satisfies the SQL `condition`."""
        query = f"""
            SELECT input_path, request_index, location, output_path
            FROM files WHERE {condition} ORDER BY rowid
        """
        for path, index, location, output_path in self._database.execute(query, values):
            file = BatchInput(Path(os.fsdecode(path)), index, location and os.fsdecode(location))
            yield file, os.fsdecode(output_path)

    def _select_paths(self, condition: str, *values: object) -> Iterator[tuple[str, str]]:
        return ((str(file.path), path) for file, path in self._select_files(condition, *values))

    def _find_output(self, condition: str, values: Iterable[bytes] = ()) -> str | None:
        """Return the first output path that satisfies `condition`, after any manifest line."""
        for file, path in self._select_files(condition, *values):
            return f"{file.location}: {path}" if file.location else path
        return None

    def _describe_collision(self) -> str | None:
        """Return an error message if two inputs or two chains have the same output."""
        is_written = "TRUE" if self._writes_sidecars else "owner IS NULL"
        for column in ("resolved_path", "folded_path"):
            condition = f"""
                {column} = (
                    SELECT {column} FROM files WHERE {is_written} GROUP BY {column}
                    HAVING min(input_id) != max(input_id)
                        OR min(request_index) != max(request_index)
                )
                GROUP BY input_id, request_index
            """
            rows = list(islice(self._select_files(condition), 2))
            if rows and (column == "resolved_path" or _is_case_insensitive(self.output_directory)):
                (first_file, output_path), (second_file, _) = rows
                return f"{first_file} and {second_file} would both be written to {output_path}"
        return None


def _list_relative_paths(files: list[Path]) -> Iterator[Path]:
    """Yield the path of each of `files` relative to their deepest common directory."""
    # Unlike `Path.resolve`, `abspath` does not follow symbolic links.
    absolute_paths = [Path(os.path.abspath(file)) for file in files]  # noqa: PTH100
    if absolute_paths:
        root = os.path.commonpath([path.parent for path in absolute_paths])
        yield from (path.relative_to(root) for path in absolute_paths)


def _is_case_insensitive(directory: Path) -> bool:
    """Probe the file system of `directory`, or of its nearest existing parent."""
    existing_directory = next(path for path in (directory, *directory.parents) if path.exists())
    with about(directory), reserve_temporary_path(existing_directory) as probe:
        probe.touch()
        return probe.with_name(probe.name.upper()).exists()


def _stat_path(path: Path, *, follow: bool = True) -> os.stat_result | None:
    try:
        return path.stat(follow_symlinks=follow)
    except OSError:
        return None


def _get_file_id(status: os.stat_result) -> bytes:
    """Return the device and inode, which are equal for all paths of one file."""
    return b"%d:%d" % (status.st_dev, status.st_ino)
