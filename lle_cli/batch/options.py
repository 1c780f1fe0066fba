"""The options of a batch. Every image stage declares them, so this module has few imports."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from lle_cli.api import Option, UsageError


@dataclass(frozen=True, kw_only=True)
class BatchOptions:
    """Options for processing many files.

    Parameters
    ----------
    out_dir
        Write the result of each input into this directory.
    suffix
        Append this text to the name of each output, before the extension.
    files_from
        Read more input paths from this file, separated by newlines or NULs; - is standard input.
    jobs
        The number of worker processes. By default, as many as the cores and the memory allow.
    skip_existing
        Skip inputs whose output already exists, which resumes an interrupted run.
    overwrite
        Replace existing outputs. An input file is replaced only with -o, never by a batch.
    watch
        Keep running, and process each file of the input directory once it is completely written.
    scheduler
        Submit the files to the Dask scheduler at this address. Its workers must see the same paths.
    keep_dates
        Set the modification time of each output to that of its input.
    json
        Print a line of JSON for each file, with its paths, analysis results and processing time.
    dry_run
        Print the lines of --json, and write no file. It does not require --out-dir.
    """

    out_dir: Path | None = None
    suffix: str | None = None
    files_from: str | None = None
    jobs: Annotated[int | None, Option("-j", at_least=1, at_most=1024)] = None
    skip_existing: bool = False
    overwrite: bool = False
    watch: bool = False
    scheduler: str | None = None
    keep_dates: bool = False
    json: bool = False
    dry_run: bool = False

    def __post_init__(self) -> None:
        if {"/", "\\"} & set(self.suffix or ""):
            raise UsageError(f"--suffix must not contain a path separator, as {self.suffix!r} does")
