"""Standard input and output, and the identity of the file that a path denotes."""

import os
import re
import stat
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from lle_cli.errors import DataError, UsageError, about
from lle_cli.files.reader import STDIO_PATH as STDIO_PATH
from lle_cli.files.reader import PeekableReader
from lle_cli.system import posix
from lle_cli.system.permissions import Sources, restrict_file, stat_enclosing_directories

EMPTY_INPUT_MESSAGE = "is empty; the stage before probably failed"
# A UTF-16 list that is split at its NULs would name "." and "/". It is recognised by a byte order
# mark, by a line ending between NULs, or by a dot or separator next to another single character.
_UTF16_PATTERN = re.compile(
    rb"\A(\xff\xfe|\0*\xfe\xff)|\0[\r\n]\0"
    rb"|(\A|\0)([./\\]\0{1,3}[^\0]|[^\0]\0{1,3}[./\\])(\0|\Z)"
)


def get_input_name(path: str) -> str:
    """Return the name of the input `path` for use in messages."""
    return "standard input" if path == STDIO_PATH else path


def is_standard_output(path: str) -> bool:
    """Return whether `path` is "-", /dev/stdout or another name of descriptor 1.

    Such a path must not be opened, because `initialise_process` redirects descriptor 1 to stderr.
    """
    return path == STDIO_PATH or posix.resolve_descriptor(Path(path)) == 1


def stat_input_file(path: str) -> os.stat_result | None:
    """Return the `os.stat_result` of the input `path`, or None if it is not a regular file."""
    return _stat_regular_file(0 if path == STDIO_PATH else path)


def stat_output_file(path: str) -> os.stat_result | None:
    """Return the `os.stat_result` of the output `path`, or None if it is not a regular file."""
    return _stat_regular_file(sys.stdout.fileno() if is_standard_output(path) else path)


def stat_sources(input_paths: Iterable[str], output: str) -> list[os.stat_result]:
    """Return the files and directories whose permissions limit those of `output`."""
    statuses = {path: status for path in input_paths if (status := stat_input_file(path))}
    paths = (posix.get_descriptor_path(0) if path == STDIO_PATH else path for path in statuses)
    output_path = (
        posix.get_descriptor_path(sys.stdout.fileno()) if is_standard_output(output) else output
    )
    directories = stat_enclosing_directories(
        map(Path, filter(None, paths)), Path(output_path) if output_path else None
    )
    return [*statuses.values(), *directories]


def is_same_file(first_stat: os.stat_result | None, second_stat: os.stat_result | None) -> bool:
    return bool(first_stat and second_stat and os.path.samestat(first_stat, second_stat))


def _stat_regular_file(file: str | int) -> os.stat_result | None:
    try:
        status = os.stat(file)  # noqa: PTH116 (it may be a descriptor)
    except OSError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def check_standard_output() -> None:
    if posix.is_read_only(sys.stdout.fileno()):
        raise DataError("standard output is closed")


def check_standard_input(input_paths: Sequence[str | None]) -> None:
    """Raise `UsageError` if `input_paths` would read standard input twice, or from a terminal."""
    if input_paths.count(STDIO_PATH) > 1:
        raise UsageError("only one input can be standard input")
    if STDIO_PATH in input_paths and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("no input: name a file, or pipe one in")


@cache  # A report may decode its input twice: developed, and as a raw mosaic.
def read_standard_input() -> memoryview:
    if not (data := PeekableReader(STDIO_PATH).read_all()):
        raise DataError(EMPTY_INPUT_MESSAGE)
    return data


def read_input(path: str) -> bytes | memoryview:
    """Return the content of the image file, pipe or device `path`."""
    if path == STDIO_PATH:
        return read_standard_input()
    if stat_input_file(path):
        return Path(path).read_bytes()
    reader = PeekableReader(path)
    with reader.file:
        return reader.read_all()


def read_list_file(path: str) -> bytes:
    """Return the content of the path list or manifest `path`, without a byte order mark."""
    check_standard_input([path])
    with about(get_input_name(path)):
        data = sys.stdin.buffer.read() if path == STDIO_PATH else Path(path).read_bytes()
        if _UTF16_PATTERN.search(data):
            raise DataError(
                "is UTF-16 or UTF-32 text; save the list as UTF-8 "
                "(in PowerShell, Out-File -Encoding utf8)"
            )
    return data.removeprefix(b"\xef\xbb\xbf")


def write_standard_output(chunks: Iterable[bytes | memoryview], sources: Sources) -> None:
    """Write `chunks`. If standard output is a file, make it no more readable than `sources`."""
    restrict_file(sys.stdout.fileno(), sources)
    posix.enlarge_pipe(sys.stdout.fileno())
    sys.stdout.buffer.writelines(chunks)
    sys.stdout.buffer.flush()
