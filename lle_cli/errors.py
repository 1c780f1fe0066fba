"""The errors that end a command with a one-line message and no traceback."""

import re
from collections.abc import Iterator
from contextlib import contextmanager


class LleError(Exception):
    """An error whose message is written for the user."""

    status = 1
    """The exit status."""
    method: str | None = None
    """The name of the method that raised it, which may have run lazily within a later step."""


class DataError(LleError, ValueError):
    """An input that cannot be used, or an output that cannot be written."""


class Undefined(DataError):
    """A metric has no value for this image. A report shows the message, and continues."""


class OutputExists(DataError):
    """An output path exists, and must not be replaced."""


class UsageError(LleError, ValueError):
    """An invalid command or option, independent of the content of the files."""

    status = 2


class PluginError(LleError):
    """A plugin violates the contract of `lle_cli.api` or `lle_cli.formats`."""


class OmissionWarning(UserWarning):
    """The file that `chains.apply` returns cannot hold some content of its input."""


class SkippedFrameWarning(UserWarning):
    """A method skipped frame `number`, counted from 1. Messages put `reason` after its name."""

    def __init__(self, number: int, reason: str) -> None:
        super().__init__(number, reason)
        self.number, self.reason = number, reason

    def __str__(self) -> str:
        return f"frame {self.number} {self.reason}, and is skipped"


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Prefix errors raised in this context with `subject`, usually a file name.

    An `OSError` other than `BrokenPipeError`, or a `MemoryError`, becomes a `DataError`.
    """
    try:
        yield
    except LleError as error:
        raise type(error)(f"{subject}: {error}") from error
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DataError(f"{subject}: {error.strerror or error}") from error
    except MemoryError as error:
        raise DataError(f"{subject}: not enough memory") from error


def one_line(error: BaseException) -> str:
    """Return the message of `error` as one line, after its type name unless it is an `LleError`."""
    text = " ".join(line.strip() for line in str(error).splitlines())
    return text if isinstance(error, LleError) else f"{type(error).__name__}: {text}".rstrip(": ")


def describe_missing_extra(extra: str) -> str:
    """Return the error message for a missing optional dependency, with its install command."""
    return f"requires the {extra} extra: run pip install '.[{extra}]' in lle's source directory"


def escape_controls(message: str) -> str:
    """Return `message` with its control and bidirectional override characters as Python escapes.

    A file name or a file's content in a message could otherwise send commands to the terminal.
    """
    controls = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"
    return re.sub(controls, lambda match: ascii(match[0])[1:-1], message)
