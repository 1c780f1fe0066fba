"""The outcome of a job."""

import json
from collections.abc import Sequence
from typing import Literal, NamedTuple

from lle_cli.errors import OutputExists, one_line
from lle_cli.jobs.job import FileJob
from lle_cli.pipeline.decisions import Decision

Status = Literal["enhanced", "unchanged", "skipped", "failed"]


class Record(NamedTuple):
    """The outcome for one input. `--json` prints the fields as one JSON object."""

    input: str
    output: str | None
    """None for an unsupported input, an in-memory result, or a dry run without --out-dir."""
    status: Status
    copied: bool = False
    """Whether the output is a byte-for-byte copy of the input."""
    steps: Sequence[Decision] = ()
    """The analysis result of each step that has an analysis."""
    seconds: float = 0.0
    reason: str | None = None
    """The input path and the cause, if `status` is "failed" or "skipped"."""
    omitted: Sequence[str] = ()
    """Content of the input that the output does not contain; see `files.omissions`."""

    def to_json(self) -> str:
        return json.dumps(self._asdict())


def create_failure_record(job: FileJob, error: Exception | str) -> Record:
    """Return the record of a `job` that ended with `error`, an exception or a message."""
    path, message = job.source.path, _describe_error(error)
    reason = message if message.startswith((f"{path}:", f"{path} ")) else f"{path}: {message}"
    is_skipped = isinstance(error, OutputExists) and job.destination.skip_existing
    return Record(path, job.destination.path, "skipped" if is_skipped else "failed", reason=reason)


def _describe_error(error: Exception | str) -> str:
    if isinstance(error, MemoryError):
        return "not enough memory"
    return error if isinstance(error, str) else one_line(error)
