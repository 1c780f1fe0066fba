"""Write files atomically: after any failure, the previous content is intact."""

import filecmp
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal

from lle_cli.errors import DataError, OutputExists, UsageError, about
from lle_cli.system import posix
from lle_cli.system.permissions import Sources, restrict_file, restrict_mode

IfExists = Literal["replace", "refuse", "match"]
"""The policy for an existing output file. "match" accepts it only if its content is identical."""

_temporary_paths: set[Path] = set()
before_commit: ContextVar[Callable[[], None] | None] = ContextVar("before_commit", default=None)
"""Called before a complete file is renamed to its output path. It can raise to discard the file."""


def write_atomically(
    path: Path,
    chunks: Iterable[bytes | memoryview],
    *,
    sources: Sources = (),
    if_exists: IfExists = "replace",
    modified_ns: int | None = None,
) -> None:
    """Write `chunks` to `path`, with permissions no wider than those of `sources`.

    A replaced file keeps its permissions within that limit, and symbolic links to it stay valid.
    `modified_ns` sets the modification time; the default is the current time.
    """
    with about(path), open_atomically(path, sources, if_exists, modified_ns) as file:
        file.writelines(chunks)


@contextmanager
def open_atomically(
    path: Path, sources: Sources, if_exists: IfExists, modified_ns: int | None = None
) -> Iterator[BinaryIO]:
    """Open a temporary file that is renamed to `path` if the block exits without an exception.

    The parameters are those of `write_atomically`.
    """
    old_stat = None
    if if_exists == "replace":
        if stream := _open_stream(path):
            with stream:
                restrict_file(stream.fileno(), sources)
                yield stream
            return
        path, old_stat = path.resolve(), _stat_replaceable_file(path)
    with reserve_temporary_path(path.parent) as temporary_path:
        with _create_file(
            temporary_path, restrict_mode(old_stat.st_mode if old_stat else 0o666, sources)
        ) as file:
            restrict_file(file.fileno(), sources, replaced_stat=old_stat)
            yield file
        if modified_ns is not None:
            os.utime(temporary_path, ns=(modified_ns, modified_ns))
        if check_commit := before_commit.get():
            check_commit()
        if if_exists == "replace":
            temporary_path.replace(path)
            return
        try:
            _rename_exclusively(temporary_path, path)
        except FileExistsError as error:
            if if_exists == "refuse" or not filecmp.cmp(temporary_path, path, shallow=False):
                raise OutputExists("was created by another process, and is not replaced") from error


def check_writable(path: Path) -> None:
    """Raise an error if `path` cannot be written, so that a command fails before it does work."""
    descriptor = posix.resolve_descriptor(path)
    if str(path) == "-" or descriptor == 1:
        raise UsageError("-o must name a file")
    with about(path):
        if descriptor is not None:
            os.fstat(descriptor)
        elif path.is_dir():
            raise DataError("cannot be written: it is a directory")
        elif _stat_replaceable_file(path) is None or path.is_file():
            if not (directory := path.resolve().parent).is_dir():
                raise DataError("cannot be written: its directory does not exist")
            if not os.access(directory, os.W_OK):
                raise DataError("cannot be written: its directory is read-only")


def _open_stream(path: Path) -> BinaryIO | None:
    """Open `path` if it is a descriptor, a device or a named pipe, which cannot be replaced."""
    if (descriptor := posix.resolve_descriptor(path)) is not None:
        return open(descriptor, "wb", closefd=False)
    path_stat = _stat_replaceable_file(path)
    return path.open("wb") if path_stat and not stat.S_ISREG(path_stat.st_mode) else None


def _stat_replaceable_file(path: Path) -> os.stat_result | None:
    """Return the stat of `path`, or None if it does not exist. Raise `DataError` if read-only."""
    try:
        path_stat = path.stat()
    except FileNotFoundError:
        return None
    # A rename checks only the directory's permissions, and `os.access` is always true for root.
    if not (path_stat.st_mode & 0o222 and os.access(path, os.W_OK)):
        raise DataError("is read-only")
    return path_stat


@contextmanager
def _create_file(path: Path, mode: int) -> Iterator[BinaryIO]:
    """Create `path`. On Linux it is linked when complete, so SIGKILL leaves no partial file."""
    if (descriptor := posix.open_unnamed(path.parent, mode)) is None:
        with open(path, "x+b", opener=partial(os.open, mode=mode)) as file:
            yield file
        return
    with os.fdopen(descriptor, "wb") as file:
        yield file
        file.flush()
        posix.link_unnamed(descriptor, path)


def _rename_exclusively(temporary_path: Path, path: Path) -> None:
    """Move `temporary_path` to `path`, or raise `FileExistsError` if that exists."""
    try:
        path.hardlink_to(temporary_path)
    except FileExistsError:
        raise
    except OSError:  # FAT has no hard links, so reserve the name with an empty file.
        path.touch(exist_ok=False)
        temporary_path.replace(path)


@contextmanager
def reserve_temporary_path(directory: Path) -> Iterator[Path]:
    """Yield an unused hidden path in `directory`. Its file is removed on exit, and on a signal."""
    temporary_path = directory / f".lle-{os.urandom(6).hex()}.part"
    _temporary_paths.add(temporary_path)
    try:
        yield temporary_path
    finally:
        _remove_temporary_file(temporary_path)


def _remove_temporary_file(temporary_path: Path) -> None:
    with suppress(OSError):
        temporary_path.unlink()
    _temporary_paths.discard(temporary_path)


def remove_temporary_files() -> None:
    """Remove all temporary files of this process. The signal handler calls this."""
    for temporary_path in _temporary_paths.copy():
        _remove_temporary_file(temporary_path)
